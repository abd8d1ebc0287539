"""The outer syntax of a formula: its two sides, its top-level terms, and the calls that are ours."""

import ast
import re
from collections.abc import Collection
from typing import Any

from ..censoring import LeftSide, check_length
from ..errors import ModelError

_QUOTED = r"""`[^`]*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_MOST_NESTED = 30


def split_outside_brackets(text: str, separators: str) -> list[tuple[str, str]]:
    """The pieces between separators that are in no bracket or quote, each with the separator before it."""
    check_length(text)
    pieces, separator, start, depth = [], "", 0, 0
    for token in re.finditer(rf"{_QUOTED}|[][(){{}}{re.escape(separators)}]", text, re.DOTALL):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if depth < 0:
            break
        if depth > _MOST_NESTED:
            raise ModelError(f"The formula's brackets are nested more than {_MOST_NESTED} deep, the limit.")
        if depth == 0 and token[0] in tuple(separators):
            pieces.append((separator, text[start : token.start()].strip()))
            separator, start = token[0], token.end()
    if depth:
        raise ModelError(f"The brackets in {text!r} do not match.")
    return [*pieces, (separator, text[start:].strip())]


def split_terms(text: str) -> list[tuple[str, str]]:
    """The parts of a sum, each with its sign."""
    pieces = split_outside_brackets(text, "+-")
    if sum(sign == "-" and not term for sign, term in pieces) > _MOST_NESTED:
        raise ModelError(f"The formula has more than {_MOST_NESTED} minus signs with no term, the limit.")
    return pieces


def split_formula(formula: str) -> tuple[LeftSide, str]:
    """The left side, and the text of the right."""
    left, right = split_sides(formula)
    return LeftSide.parse(left), right


def split_sides(formula: str) -> tuple[str, str]:
    sides = [side for _, side in split_outside_brackets(formula, "~")] if isinstance(formula, str) else []
    if len(sides) != 2 or not all(sides):
        raise ModelError(
            f"The formula must be text such as 'survival(time, event) ~ age + sex', not {formula!r}."
        )
    return sides[0], sides[1]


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
            except SyntaxError, ValueError, RecursionError, MemoryError:
                raise ModelError(f"In {term!r}, write {option[1]}= out in numbers.") from None
        elif argument:
            arguments.append(argument)
    return arguments, options


def column_name(text: str) -> str:
    """The column that a word, a name in backticks or `Q("name")` stands for."""
    if quoted := re.fullmatch(rf"Q\(\s*(?!`)({_QUOTED})\s*\)", text):
        return str(ast.literal_eval(quoted[1]))
    return text.strip("`")


def expand_dot(text: str, columns: Collection[str]) -> str:
    """Write out each `.` that stands alone as the sum of `columns`."""
    names = (f"`{name}`" if name and "`" not in name else f"Q({name!r})" for name in columns)
    total = f"({' + '.join(names) or '1'})"
    return re.sub(rf"{_QUOTED}|(?<![\w.)\]`])\.(?![\w.])", lambda m: total if m[0] == "." else m[0], text)
