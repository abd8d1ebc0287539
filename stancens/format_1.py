"""A fit saved in format 1 is rebuilt under the rules that it was fitted by.

Its draws belong to its table as that was read then, even where the same input is now refused or read
another way. Rows that are given to it later are read under today's rules.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_rebuilding: ContextVar[bool] = ContextVar("rebuilding", default=False)


def in_format_1() -> bool:
    """Whether the model that is being built comes from such a fit."""
    return _rebuilding.get()


@contextmanager
def format_1_rules(apply: bool = True) -> Iterator[None]:
    token = _rebuilding.set(apply)
    try:
        yield
    finally:
        _rebuilding.reset(token)
