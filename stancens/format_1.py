"""A fit saved in format 1 is rebuilt under the rules that it was fitted by.

Its draws belong to its table as that was read then, even where the same input is now refused or read
another way. Rows that are given to it later are read under today's rules.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

_variant: ContextVar[int | None] = ContextVar("variant", default=None)


def in_format_1() -> bool:
    """Whether the model that is being built comes from such a fit."""
    return _variant.get() is not None


@contextmanager
def format_1_rules(variant: int | None) -> Iterator[None]:
    """`variant` picks among the ways of `shared_states`. None leaves today's rules in force."""
    token = _variant.set(variant)
    try:
        yield
    finally:
        _variant.reset(token)


def shared_states(terms: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Pairs of positions: a term, and another that took its mean or knots from it.

    That happened to terms that differ only in punctuation, and chance decided which of them led.
    """
    if (variant := _variant.get()) is None:
        return
    alike = defaultdict(list)
    for position, term in enumerate(terms):
        alike[re.sub(r"`[^`]+`", lambda name: re.sub(r"\W", "_", name[0][1:-1]), term)].append(position)
    for group in alike.values():
        variant, leader = divmod(variant, len(group))
        yield from ((group[leader], other) for other in group if other != group[leader])
