"""Text that would make a category of each value, but was probably meant as something else."""

import re
import unicodedata
from collections import defaultdict
from datetime import date, time

import pandas as pd

from ..censoring import as_cells, describe_values
from ..errors import DataError, DataWarning, warn

_MONTH = r"(?:jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
_DAY, _YEAR, _CLOCK = r"(?:[0-2]?\d|3[01])", r"(?:19|20)\d\d", r"[0-2]?\d:[0-5]\d"
_DATES = (
    rf"{_YEAR}([-/.])[01]?\d\1{_DAY}",
    rf"{_DAY}([-/]){_DAY}\2(?:{_YEAR}|\d\d)",
    rf"{_DAY}\. ?[01]?\d\. ?{_YEAR}|[0-3]\d\.[01]\d\.\d\d",
    rf"{_DAY}(?:st|nd|rd|th|\.)?[-/ ]?{_MONTH}[-/, ]*(?:{_YEAR}|\d\d)",
    rf"{_MONTH}[-/ ]{_DAY}(?:st|nd|rd|th)?[-/, ]+{_YEAR}",
)
_DATE = re.compile(rf"(?:[a-z]{{3,9}}, )?(?:{'|'.join(_DATES)})(?:[T :]+{_CLOCK}.*)?", re.IGNORECASE)
# A few of these may well be categories, such as three doses or four quarters.
_MEASURE = re.compile(
    rf"{_YEAR}[-/](?:0\d|1[0-2])|{_MONTH}[- ]{_YEAR}|{_CLOCK}(?::\d\d)?(?: ?[ap]m)?"
    r"|[$€£] ?[\d.,]+|[-+]?[\d.,]+(?: ?[%$€£]| ?°[CF]?| [^\W\d][\w/]*)",
    re.IGNORECASE,
)
_FEW = 12
_MISSING = {"nan", "<na>", "n/a", "#n/a", "nat", "null", "."}


def refuse_dates_and_measures(values: pd.Series, name: str) -> None:
    distinct = as_cells(values.dropna().unique()[:1000])

    def mostly(pattern: re.Pattern[str], kinds: tuple[type, ...]) -> bool:
        found = [isinstance(v, kinds) or bool(pattern.fullmatch(str(v).strip())) for v in distinct]
        return 2 * sum(found) > len(found)

    categories = f"For a category of each value, write C({name})."
    if mostly(_DATE, (date,)):
        raise DataError(
            f"The predictor {name!r} holds dates, such as {str(distinct[0])!r}. For a trend, make it the "
            f"time since a start: pandas.to_datetime(data[{name!r}]) - start, which is read in days. "
            + categories
        )
    if len(distinct) > _FEW and mostly(_MEASURE, (time, pd.Period)):
        raise DataError(
            f"The predictor {name!r} holds times, or numbers with units, such as {str(distinct[0])!r}. "
            f"Turn them into plain numbers. {categories}"
        )


def warn_of_doubtful_levels(levels: pd.Index, name: str) -> None:
    alike = defaultdict(list)
    for label in (level for level in levels if isinstance(level, str)):
        if label.casefold() in _MISSING:
            warn(
                f"Column {name!r} has the level {label!r}, which counts as a category of its own. If it "
                "stands for a missing value, fill those rows in or drop them.",
                DataWarning,
            )
        alike[_outline(label)].append(label)
    if sets := [labels for labels in alike.values() if len(labels) > 1]:
        warn(
            f"Column {name!r} has levels that differ only in case, accents, spaces or punctuation: "
            f"{'; '.join(map(describe_values, sets[:5]))}{'; ...' * (len(sets) > 5)}. They count as "
            "different levels. If they are one, spell them alike.",
            DataWarning,
        )


def _outline(label: str) -> str:
    """Signs that carry meaning stay: those of `A+` and `A-`, and a mark between two digits."""
    letters = "".join(
        c for c in unicodedata.normalize("NFKD", label.casefold()) if not unicodedata.combining(c)
    )
    marks = r"[\s_.,;:'’\"/()\[\]!?\u200b\ufeff]|(?<=.)[-‐–—](?=.)"
    return (
        re.sub(rf"(?<=\d)((?:{marks})+)(?=\d)|{marks}", lambda found: "." * bool(found[1]), letters) or label
    )
