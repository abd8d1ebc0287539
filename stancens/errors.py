"""Errors and warnings, and the wording that their messages share."""

import contextlib
import difflib
import functools
import inspect
import os
import warnings
from collections.abc import Hashable, Iterable, Iterator
from contextvars import ContextVar
from numbers import Integral

# Our own frames, and the standard library's decorators between them.
_NOT_THE_USERS = (os.path.dirname(__file__) + os.sep, contextlib.__file__, functools.__file__)
_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


class StancensError(Exception):
    """Base of every error that stancens raises on purpose."""


class DataError(StancensError, ValueError):
    """The data, or a name that should refer to them, cannot be used as given."""


class ModelError(StancensError, ValueError):
    """A model, an option or a request does not make sense."""


class EngineError(StancensError, RuntimeError):
    """CmdStan could not be found, installed, compiled with or run."""


class StancensWarning(UserWarning):
    """Base of every warning from stancens."""


class DataWarning(StancensWarning):
    """The data can be used, but probably do not mean what was intended."""


class ConvergenceWarning(StancensWarning):
    """A fit failed a diagnostic, or took another route than the one asked for."""


def warn(message: str, category: type[StancensWarning]) -> None:
    """Warn against the user's own line, however deep in the package the cause was found."""
    if (messages := _collected.get()) is not None:
        messages.append(message)
        return
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_NOT_THE_USERS):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextlib.contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Keep our warnings in a list. Unlike `warnings.catch_warnings`, this leaves other threads alone."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)


def suggest(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or else lists some."""
    names = [str(candidate) for candidate in known]
    by_lower_case = {candidate.lower(): candidate for candidate in names}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    return f"Choose from {', '.join(map(repr, names[:12]))}{', ...' if len(names) > 12 else '.'}"


def no_such_parameter(name: object, known: Iterable[object]) -> DataError:
    return DataError(f"The model has no parameter {name!r}. {suggest(name, known)}")


def whole_number(value: object, name: str, least: int) -> int:
    """The argument `name` as an int, or an error."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ModelError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def true_or_false(value: object, name: str) -> bool:
    """The argument `name` as a bool, or an error. Python would take "no", or a count, as true."""
    if not isinstance(value, Hashable) or value not in (True, False):
        raise ModelError(f"{name} must be True or False, not {value!r}.")
    return bool(value)
