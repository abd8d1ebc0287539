"""The outer syntax of a formula: its two sides, its top-level terms, and the calls that are ours."""

import ast
import re
from collections.abc import Collection
from typing import Any

from ..censoring import LeftSide
from ..errors import ModelError

_QUOTED = r"""`[^`]*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_TOKEN = re.compile(f"{_QUOTED}|.", re.DOTALL)


def split_outside_brackets(text: str, separators: str) -> list[tuple[str, str]]:
    """The pieces between separators that are in no bracket or quote, each with the separator before it."""
    pieces, depth = [("", "")], 0
    for token in _TOKEN.findall(text):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if depth < 0:
            break
        if depth == 0 and token in tuple(separators):
            pieces.append((token, ""))
        else:
            pieces[-1] = (pieces[-1][0], pieces[-1][1] + token)
    if depth:
        raise ModelError(f"The brackets in {text!r} do not match.")
    return [(separator, piece.strip()) for separator, piece in pieces]


def split_formula(formula: str) -> tuple[LeftSide, str]:
    """The left side, and the text of the right."""
    sides = [side for _, side in split_outside_brackets(formula, "~")] if isinstance(formula, str) else []
    if len(sides) != 2 or not all(sides):
        raise ModelError(
            f"The formula must be text such as 'survival(time, event) ~ age + sex', not {formula!r}."
        )
    return LeftSide.parse(sides[0]), sides[1]


def read_call(term: str, function: str, **defaults: Any) -> tuple[list[str], dict[str, Any]] | None:
    """If the term is just a call of `function`: its arguments as text, and its literal options."""
    match = re.fullmatch(rf"{function}\s*\((.*)\)", term, re.DOTALL)
    if not match or len(split_outside_brackets(term, ":*/^%")) > 1:
        return None
    arguments, options = [], dict(defaults)
    for _, argument in split_outside_brackets(match[1], ","):
        if option := re.fullmatch(r"(\w+)\s*=(?!=)\s*(.*)", argument, re.DOTALL):
            if option[1] not in defaults:
                raise ModelError(
                    f"{term!r} has no option {option[1]!r}. It takes: {', '.join(defaults) or 'none'}."
                )
            try:
                options[option[1]] = ast.literal_eval(option[2])
            except (SyntaxError, ValueError):
                raise ModelError(f"In {term!r}, write {option[1]}= out in numbers.") from None
        elif argument:
            arguments.append(argument)
    return arguments, options


def quote_columns(text: str, columns: Collection[object]) -> str:
    """Protect the names that formulaic would misread: R's `ph.ecog` inside a call, and `0` and `1`."""

    def quoted(match: re.Match[str]) -> str:
        if match[0] in ("`0`", "`1`"):  # even in backticks, these would be the intercept
            return f"Q('{match[0][1]}')"
        return f"`{match[0]}`" if match["dotted"] and match[0] in columns else match[0]

    return re.sub(rf"{_QUOTED}|(?P<dotted>(?<![\w.])[^\W\d]\w*(?:\.\w*)+)", quoted, text)


def expand_dot(text: str, columns: Collection[str]) -> str:
    """Write out each `.` that stands alone as the sum of `columns`."""
    total = f"({' + '.join(f'`{name}`' for name in columns) or '1'})"
    return re.sub(rf"{_QUOTED}|(?<![\w.)\]`])\.(?![\w.])", lambda m: total if m[0] == "." else m[0], text)
