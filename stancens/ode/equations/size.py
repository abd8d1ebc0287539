"""Limits on the size of a model's text, past which stanc or the compiler would run for hours, or crash."""

from collections.abc import Iterable, Mapping
from typing import Any

from ...errors import ModelError
from ..declarations import Observation, State
from .tokens import nesting, tokens

_MOST_CHARACTERS, _MOST_DECLARATIONS = 100_000, 1000
_MOST_OPERATORS, _DEEPEST = 1000, 50
_OPERATORS = frozenset(
    {*"+-*/^%!?<>|&'[", "<=", ">=", "==", "!=", "%/%", ".*", "./", ".^", "if", "for", "while"}
)


def check_size(equations: Any, *arguments: Any) -> None:
    """Refuse too large a model, from its equations and its dicts and lists of declarations as given."""
    lists = [given.values() if isinstance(given, Mapping) else given for given in arguments]
    declarations = [one for given in lists if isinstance(given, Iterable) for one in given]
    if len(declarations) > _MOST_DECLARATIONS:
        raise ModelError(
            f"The model has {len(declarations):,} states, parameters, observations and other declarations; "
            f"the limit is {_MOST_DECLARATIONS:,}. Use fewer."
        )
    texts = [text for one in (equations, *declarations) for text in _texts(one) if isinstance(text, str)]
    if (length := sum(map(len, texts))) > _MOST_CHARACTERS:
        raise ModelError(
            f"The equations and expressions have {length:,} characters; the limit is {_MOST_CHARACTERS:,}. "
            "Name the parts that are repeated, or write them as loops."
        )
    for text in texts:
        _check_nesting(text)


def _texts(declared: Any) -> Iterable[Any]:
    if isinstance(declared, State):
        return declared.initial, declared.solution
    return declared.parameters.values() if isinstance(declared, Observation) else (declared,)


def _check_nesting(text: str) -> None:
    depth = operators = 0
    for token in tokens(text):
        depth += nesting(token)
        operators = 0 if token.text == ";" else operators + (token.text in _OPERATORS)
        if depth > _DEEPEST or operators > _MOST_OPERATORS:
            shown = text.strip().split("\n")[token.line].strip()[:40]
            raise ModelError(
                f"The expression at {shown!r} is past the limit of {_MOST_OPERATORS:,} operators, or of "
                f"brackets {_DEEPEST} deep. Name its parts, as local variables or under derived."
            )
