"""A laboratory's results as text: `12.3`, `<0.5`, `> 1e5`, `ND`."""

import math
import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Integers
from ..errors import ModelError
from ..format_1 import in_format_1
from .arguments import Arguments
from .coercion import as_series, distinct_cells, read_number
from .frames import describe_values, refuse_rows
from .outcome import EXACT, LEFT, MISSING, RIGHT, Censored

# Beside the codes of rows: text that means nothing, and the words for each lower limit.
_UNREADABLE, _BELOW_LOD, _BELOW_LOQ = -9, -8, -7
_SIGNS = dict.fromkeys(["<", "<=", "=<", "≤", "⩽", "≦"], LEFT) | {"": EXACT, "=": EXACT}
_SIGNS |= dict.fromkeys([">", ">=", "=>", "≥", "⩾", "≧"], RIGHT)
# Matched in upper case, without spaces, dots and hyphens.
_BELOW = r"(B|BELOW|<=?|≤)"
_WORDS = {
    _BELOW_LOD: rf"T?ND|BLD|{_BELOW}(L?LOD|[MI]?DL|DETECTIONLIMIT)|(NOT|NON|UN)DETECT(ED|ABLE)?"
    "|TARGETNOTDETECTED",
    _BELOW_LOQ: rf"BLQ|{_BELOW}(L?LOQ|LOR|[MP]?QL|M?RL|(QUANTIFICATION|REPORTING)LIMIT)",
    RIGHT: r"ALQ|AQL|ALOQ|(A|ABOVE|>=?|≥)(ULO?Q|UQL)",
}


def reported(
    text: Any,
    limit: Any = None,
    decimal: str = ".",
    thousands: str | None = None,
    *,
    lod: Any = None,
    loq: Any = None,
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
        lod: The limit of detection, for `ND`, `<LOD` and the like. With `loq`, it takes the place of `limit`
            where the results have words for both limits.
        loq: The limit of quantification, for `BQL`, `<LOQ` and the like. If `lod` is given too, such a
            result was detected, and lies in (lod, loq].
        left: The lower limit in force on each row, detected ones too.
        right: The upper limit, likewise. `>ULOQ` and `ALQ` stand for it.

    Raises:
        DataError: On any other text, or a word such as `ND` without its limit.
    """
    notation = _Notation(decimal, thousands)
    if limit is not None and (lod is not None or loq is not None):
        raise ModelError("Give reported(...) either one limit=, or lod= and loq=.")
    limits = {"limit": limit, "lod": lod, "loq": loq, "left": left, "right": right}
    given = Arguments(text=text, **{key: notation.convert(values, key) for key, values in limits.items()})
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
    if (lod is None or loq is None) and _BELOW_LOD in codes and _BELOW_LOQ in codes and not in_format_1():
        refuse(
            (codes == _BELOW_LOD) | (codes == _BELOW_LOQ),
            "which are words for two different limits",
            "Give those of detection and of quantification as lod= and loq=. If only the higher is known, "
            "give it as both.",
        )
    given.refuse(given.numbers("lod") > given.numbers("loq"), "lod= is above loq=", "Check for a swap.")
    common = "left" if limit is None and left is not None else "limit"
    for code, own in ((_BELOW_LOD, "lod"), (_BELOW_LOQ, "loq"), (RIGHT, "right")):
        key = own if code == RIGHT or "lod" in given or "loq" in given else common
        in_words = (codes == code) & np.isnan(values)
        values = np.where(in_words, given.numbers(key), values)
        refuse(in_words & np.isnan(values), "but no limit", f"Give the limit of these rows as {key}=.")
    floor = np.where(codes == _BELOW_LOQ, given.numbers("lod", -np.inf), -np.inf)
    refuse(np.isnan(floor), "but no limit of detection", "Give the limit of these rows as lod=.")
    lower = np.where(codes <= LEFT, np.where(floor < values, floor, -np.inf), values)
    remedy = f"write ND in them, as with data[{name!r}].fillna('ND')"
    return given.outcome(lower, np.where(codes == RIGHT, np.inf, values), remedy)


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
        meant = (code for code, words in _WORDS.items() if re.fullmatch(words, word))
        return next(meant, _UNREADABLE if text else MISSING), math.nan

    def convert(self, limits: Any, argument: str) -> Any:
        """Limits, with any that are text in this notation turned into numbers."""
        if limits is None or (series := as_series(limits, argument)).dtype.kind not in "OSUT":
            return limits
        codes, values = self.read_column(series)
        refuse_rows(
            series.index,
            (codes != EXACT) & (codes != MISSING),
            f"The limit {series.name or argument!r} is not a number with decimal={self.decimal!r}",
            "Write limits as the results are written, without a sign.",
        )
        if isinstance(limits, pd.Series):
            return pd.Series(values, index=limits.index, name=limits.name)
        return values.reshape(np.shape(limits))
