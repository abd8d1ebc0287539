"""A laboratory's results as text: `12.3`, `<0.5`, `> 1e5`, `ND`."""

import math
import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Integers
from ..errors import ModelError
from .arguments import Arguments
from .coercion import distinct_cells, read_number
from .frames import describe_values, refuse_rows
from .outcome import EXACT, LEFT, MISSING, RIGHT, Censored

_UNREADABLE = -9
_SIGNS = dict.fromkeys(["<", "<=", "=<", "≤", "⩽", "≦"], LEFT) | {"": EXACT, "=": EXACT}
_SIGNS |= dict.fromkeys([">", ">=", "=>", "≥", "⩾", "≧"], RIGHT)
# Matched in upper case, without spaces, dots and hyphens.
_LOWER_LIMIT = r"(L?LO[DQ]|LOR|[MI]?DL|[MP]?QL|M?RL|(DETECTION|QUANTIFICATION|REPORTING)LIMIT)"
_BELOW = re.compile(
    rf"ND|BLQ|BLD|(B|BELOW|<=?|≤){_LOWER_LIMIT}|(NOT|NON|UN)DETECT(ED|ABLE)?|TND|TARGETNOTDETECTED"
)
_ABOVE = re.compile(r"ALQ|AQL|ALOQ|(A|ABOVE|>=?|≥)(ULO?Q|UQL)")


def reported(
    text: Any,
    limit: Any = None,
    decimal: str = ".",
    thousands: str | None = None,
    *,
    left: Any = None,
    right: Any = None,
) -> Censored:
    """Results as a laboratory writes them: `12.3`, `<0.5`, `> 1e5`, `≤ 50`, `ND`. Empty is missing.

    Args:
        text: The results. Cells that are already numbers are exact.
        limit: The limit that `ND`, `BQL`, `<LOD` and the like stand for: a number, or one per row.
            Defaults to `left`.
        decimal: The decimal mark, "." or ",".
        thousands: The mark between groups of three digits, if there is one.
        left: The lower limit in force on each row, detected ones too.
        right: The upper limit, likewise. `>ULOQ` and `ALQ` stand for it.

    Raises:
        DataError: On any other text, or a word such as `ND` without its limit.
    """
    notation = _Notation(decimal, thousands)
    limit, left, right = (notation.convert(values) for values in (limit, left, right))
    given = Arguments(text=text, limit=limit, left=left, right=right)
    name, cells = given.name("text"), given["text"]
    codes, values = notation.read_column(cells)

    def refuse(rows: Any, problem: str, remedy: str) -> None:
        if rows.any():
            found = describe_values(np.broadcast_to(cells.to_numpy(), rows.shape)[rows])
            given.refuse(rows, f"{name!r} has {found}, {problem},", remedy)

    refuse(
        codes == _UNREADABLE,
        f"which cannot be read with decimal={decimal!r} and thousands={thousands!r}",
        "Set decimal= and thousands= to match, or rewrite these cells as 12.3, <0.5, >100 or ND. "
        "Leave a missing result empty.",
    )
    below = "left" if limit is None and left is not None else "limit"
    for code, key in ((LEFT, below), (RIGHT, "right")):
        in_words = (codes == code) & np.isnan(values)
        values = np.where(in_words, given.numbers(key), values)
        refuse(in_words & np.isnan(values), "but no limit", f"Give the limit of these rows as {key}=.")
    return given.outcome(np.where(codes == LEFT, -np.inf, values), np.where(codes == RIGHT, np.inf, values))


def write_results(outcome: Censored, decimal: str) -> list[str]:
    """The text that `reported` reads as this outcome, which has no intervals."""
    signs = {EXACT: "", LEFT: "<", RIGHT: ">"}
    return [
        signs[code] + repr(value).replace(".", decimal) if code in signs else ""
        for code, value in zip(outcome.code.tolist(), outcome.value.tolist(), strict=True)
    ]


class _Notation:
    """One way of writing numbers. A mark in the wrong place is refused, never skipped."""

    def __init__(self, decimal: str, thousands: str | None) -> None:
        if decimal not in (".", ",") or thousands not in {None, ",", ".", " ", "'", "’"} - {decimal}:
            raise ModelError(
                "decimal= must be '.' or ',', and thousands= None or a different mark (comma, point, space "
                f"or apostrophe), not {decimal!r} and {thousands!r}."
            )
        self.decimal, self.thousands = decimal, thousands
        point = re.escape(decimal)
        whole = rf"[1-9]\d{{0,2}}(?:{re.escape(thousands)}\d{{3}})+|\d+" if thousands else r"\d+"
        number = rf"[-+]?(?:(?:{whole})(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"
        self.result = re.compile(rf"({'|'.join(_SIGNS)})\s*({number})")

    def read_column(self, series: pd.Series) -> tuple[Integers, Floats]:
        """Each row's code and number. The number is NaN where a word stands for the limit."""
        positions, cells = distinct_cells(series)
        codes, values = zip(*map(self.read, cells), (MISSING, math.nan), strict=True)
        return np.array(codes)[positions], np.array(values)[positions]

    def read(self, cell: Any) -> tuple[int, float]:
        is_text = isinstance(cell, str)
        if self.decimal == "." or not is_text:
            value = read_number(cell)
            if value is not None and (math.isfinite(value) if is_text else not isinstance(cell, bool)):
                return EXACT, value
        # Normalising turns no-break spaces and full-width signs into plain ones, but also 10³ into 103.
        text = "".join(c if c.isdigit() else unicodedata.normalize("NFKC", c) for c in str(cell))
        text = text.strip().replace("−", "-")
        if match := self.result.fullmatch(text):
            digits = match[2].replace(self.thousands or "", "").replace(self.decimal, ".")
            return _SIGNS[match[1]], float(digits)
        word = re.sub(r"[\s.\-]", "", text).upper()
        if _BELOW.fullmatch(word):
            return LEFT, math.nan
        if _ABOVE.fullmatch(word):
            return RIGHT, math.nan
        return _UNREADABLE if text else MISSING, math.nan

    def convert(self, limits: Any) -> Any:
        """A column of limits, with any that are text in this notation turned into numbers."""
        if not isinstance(limits, pd.Series) or limits.dtype.kind != "O":
            return limits
        codes, values = self.read_column(limits)
        refuse_rows(
            limits.index,
            (codes != EXACT) & (codes != MISSING),
            f"The limit {limits.name!r} is not a number with decimal={self.decimal!r}",
            "Write limits as the results are written, without a sign.",
        )
        return pd.Series(values, index=limits.index, name=limits.name)
