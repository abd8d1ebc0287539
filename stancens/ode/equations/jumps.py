"""Where the equations jump in time. A solver that is not stopped there can step over a short pulse."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from .source import Source
from .tokens import ASSIGNMENTS, EQUALITIES, ORDERINGS, Token, as_text, bracketed, operands

_STEPS, _ROUNDINGS = ("step", "int_step"), ("floor", "ceil", "round", "trunc", "fmod")


class Jump(NamedTuple):
    """A comparison or a step.

    Attributes:
        names: The names in it.
        time: An expression for when it happens, if it compares `t` (plus any terms) with a fixed value.
    """

    line: int
    names: frozenset[str]
    time: str | None


def jumps(source: Source, changing: Collection[str]) -> Iterator[Jump]:
    """Those of a source. `changing` are the names whose values are not known before solving."""
    code, unknown = source.code, {*changing, *source.declared}

    def crossing(side: Sequence[Token], other: Sequence[Token]) -> str | None:
        first, after = ([token.text for token in side[:2]] + ["", ""])[:2]
        if first != "t" or after not in ("", "+", "-") or any(t.text in unknown for t in (*side[1:], *other)):
            return None
        value = as_text(other) or "0"
        return f"{value} - (0 {as_text(side[1:])})" if after else value

    for i, token in enumerate(code):
        time = None
        if token.text in (*ORDERINGS, *EQUALITIES):
            left, right = operands(code, i)
            if token.text in ORDERINGS:
                time = crossing(left, right) or crossing(right, left)
            elif "0" in (as_text(left), as_text(right)):  # a guard against dividing by zero
                continue
        elif token.text == "(" and i and code[i - 1].text in (*_STEPS, *_ROUNDINGS):
            left, right = bracketed(code, i), ()
            if code[i - 1].text in _STEPS:
                time = crossing(left, right)
        else:
            continue
        yield Jump(token.line, frozenset(t.text for t in (*left, *right) if t.kind == "name"), time)


def locals_that_use(source: Source, names: Collection[str]) -> set[str]:
    """The local variables that are set from `names`, directly or through each other."""
    found, being_set = set[str](), ""
    for token, after in pairwise(source.code):
        if token.text == ";":
            being_set = ""
        elif token.text in source.declared and after.text in ASSIGNMENTS:
            being_set = token.text
        elif being_set and (token.text in names or token.text in found):
            found.add(being_set)
    return found
