"""A model formula, cut into its left side and its kinds of term."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from ..censoring import LeftSide
from ..errors import ModelError
from ..formulas import split_outside_brackets


@dataclass(frozen=True)
class RightSide:
    """A predictor's terms. `fixed` is what formulaic reads."""

    fixed: str
    offsets: tuple[str, ...]

    @classmethod
    def parse(cls, text: str, other_columns: Collection[str]) -> "RightSide":
        """Read a sum of terms, in which `.` stands for `other_columns`."""
        fixed, offsets = [], []
        for sign, term in split_outside_brackets(text.strip().removeprefix("~"), "+-"):
            if offset := _argument_of("offset", term):
                offsets.append(f"I(-({offset}))" if sign == "-" else f"I({offset})")
            elif term == ".":
                fixed.append(f"{sign} ({' + '.join(f'`{name}`' for name in other_columns) or '1'})")
            else:
                fixed.append(f"{sign} {term}")
        return cls(" ".join(fixed).strip() or "1", tuple(offsets))


def split_formula(formula: str) -> tuple[LeftSide, str]:
    """The left side, and the text of the right."""
    sides = [side for _, side in split_outside_brackets(formula, "~")] if isinstance(formula, str) else []
    if len(sides) != 2 or not all(sides):
        raise ModelError(
            f"The formula must be text such as 'survival(time, event) ~ age + sex', not {formula!r}."
        )
    return LeftSide.parse(sides[0]), sides[1]


def _argument_of(function: str, term: str) -> str | None:
    """What is inside `function(...)`, if the term is just that call."""
    match = re.fullmatch(rf"{function}\s*\((.*)\)", term, re.DOTALL)
    return match[1] if match and len(split_outside_brackets(term, ":*/^")) == 1 else None
