"""The ways of recording a censored outcome in numbers. Each is also a left side of a formula."""

from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..errors import DataError, DataWarning, ModelError, warn
from ..format_1 import in_format_1
from .arguments import Arguments
from .coercion import read_cells, read_number
from .frames import describe_values
from .outcome import EXACT, INTERVAL, KINDS, LEFT, MISSING, RIGHT, Censored

_CODES = "The codes are 0 (exact), -1 (left-censored), 1 (right-censored), 2 (missing) and 3 (interval)."


def exact(y: Any) -> Censored:
    """An outcome without censoring. NaN is missing."""
    given = Arguments(y=y)
    values = given.numbers("y")
    return given.outcome(values, values)


def limits(y: Any, left: Any = None, right: Any = None) -> Censored:
    """A Tobit outcome: a value at or past a limit is censored at that limit.

    Args:
        y: The recorded values. NaN is missing.
        left: The floor: a number, or one per row with -inf where there is none.
        right: The ceiling, likewise.
    """
    if left is None and right is None:
        raise ModelError("limits(...) needs left=, right= or both, as in limits(y, left=0).")
    given = Arguments(y=y, left=left, right=right)
    values, floor, ceiling = given.numbers("y"), given.numbers("left"), given.numbers("right")
    # Arithmetic, such as a change of units, can leave a value a few bits short of its limit.
    slack = 1e-14 * np.abs(np.where(np.isfinite(values), values, 0))
    below, above = values - slack <= floor, values + slack >= ceiling
    values = np.where(below, floor, np.where(above, ceiling, values))
    remedy = f"put the limit in them, as with data[{given.name('y')!r}].fillna(limit)"
    return given.outcome(np.where(below, -np.inf, values), np.where(above, np.inf, values), remedy)


def survival(time: Any, event: Any, *, left: Any = None, right: Any = None) -> Censored:
    """Times to an event, right-censored where it had not yet happened.

    Args:
        time: The time of the event, or of the last follow-up. Durations are read in days.
        event: 1 or True for an event; 0 or False for a right-censored row. A row is missing if this and
            its time are both empty.
        left: The lower limit in force on each row, if there is one.
        right: The time at which each row's follow-up would have ended, also for rows with an event.
            A row with an empty time is censored there, or had its event by then.
    """
    given = Arguments(time=time, event=event, left=left, right=right)
    times = given.numbers("time")
    happened = given.flags("event", "an event", needed=~np.isnan(times))
    untimed = np.isnan(times) & ~np.isnan(given.flag_values("event", "an event")) & (not in_format_1())
    end = np.where(untimed & np.isfinite(given.numbers("right")), given.numbers("right"), np.nan)
    time, event = given.name("time"), given.name("event")
    given.refuse(
        untimed & ~happened & np.isnan(end),
        f"{time!r} is empty, though {event!r} says that the row is censored,",
        "Fill in the time of the last follow-up, or give the end of follow-up as right=. If nothing is "
        f"known of these rows, empty {event!r} too.",
    )
    given.warn(
        untimed & np.isnan(end),
        f"{time!r} is empty, though {event!r} says that there was an event,",
        "These rows count as missing, and leaving out events makes survival look longer. Give the end of "
        "follow-up as right=, or what is known of each time through interval(lower, upper).",
    )
    lower, upper = np.where(untimed & ~happened, end, times), np.where(untimed, end, times)
    return given.outcome(lower, np.where(happened, upper, np.inf))


def nondetect(y: Any, flag: Any, *, left: Any = None, right: Any = None) -> Censored:
    """Measurements of which some are below a detection limit.

    Args:
        y: The measurement or, on a flagged row, its limit. NaN is missing.
        flag: 1 or True where the true value is below the limit.
        left: The detection limit in force on each row, detected ones too. A flagged row with an empty
            `y` is censored there.
        right: The upper limit in force on each row, if there is one.
    """
    given = Arguments(y=y, flag=flag, left=left, right=right)
    values = given.numbers("y")
    below = given.flags("flag", "below the limit", needed=~np.isnan(values))
    values = np.where(below & np.isnan(values), given.numbers("left"), values)
    given.refuse(
        below & np.isnan(values),
        f"{given.name('y')!r} is empty, though it is flagged as below its limit,",
        "Put the limit there, or give the limits as left=.",
    )
    return given.outcome(np.where(below, -np.inf, values), values)


def interval(lower: Any, upper: Any, *, left: Any = None, right: Any = None) -> Censored:
    """Values known to lie in (lower, upper]. Equal ends are exact.

    Args:
        lower: Lower ends. An empty or infinite end is open.
        upper: Upper ends, likewise.
        left: The lower limit in force on each row, if there is one.
        right: The upper limit, likewise.
    """
    given = Arguments(lower=lower, upper=upper, left=left, right=right)
    return given.outcome(*_bounds(given, rows=True))


def censored(
    y: Any, code: Any, lower: Any = None, upper: Any = None, *, left: Any = None, right: Any = None
) -> Censored:
    """Values with a code that says what each one means.

    Args:
        y: The exact value, or the limit of a left- or right-censored row.
        code: 0 exact, -1 left-censored, 1 right-censored, 2 missing, 3 in (lower, upper].
        lower: Lower ends, read only where the code is 3.
        upper: Upper ends, likewise.
        left: The lower limit in force on each row, exact ones too.
        right: The upper limit, likewise.

    Raises:
        DataError: If the codes seem to follow another convention: booleans, unknown codes, only 1 and 2,
            code 3 without bounds, or two different bounds on a row coded 0 or 2.
    """
    given = Arguments(y=y, code=code, lower=lower, upper=upper, left=left, right=right)
    values = given.numbers("y")
    codes = _read_codes(given, values)
    for side, own in (("left", LEFT), ("right", RIGHT)):
        values = np.where(np.isnan(values) & (codes == own), given.numbers(side), values)
    given.refuse(
        np.isnan(values) & (np.abs(codes) == 1),
        f"{given.name('y')!r} is empty, though it is coded as censored,",
        "Put the limit there or in left= or right=, or use code 2 for a missing value.",
    )
    _check_bounds_against_codes(given, values, codes)
    _warn_if_lowest_are_coded_right(given, values, codes)
    _warn_if_two_is_an_event(given, values, codes)
    low, high = _bounds(given, rows=codes == INTERVAL)
    low = np.where((codes == EXACT) | (codes == RIGHT), values, low)
    high = np.where((codes == EXACT) | (codes == LEFT), values, high)
    return given.outcome(low, high)


def _bounds(given: Arguments, rows: Any) -> tuple[Floats, Floats]:
    lower, upper = (np.where(rows, given.numbers(end), np.nan) for end in ("lower", "upper"))
    given.refuse(
        lower > upper,
        f"The lower bound {given.name('lower')!r} is above the upper bound {given.name('upper')!r}",
        "Check whether the two are swapped. An open end is empty or infinite.",
    )
    return lower, upper


def _read_codes(given: Arguments, values: Floats) -> Floats:
    name, series = given.name("code"), given["code"]
    if series.dtype.kind in "iuf":
        codes, unknown = given.numbers("code"), np.zeros(1, dtype=bool)
    elif pd.api.types.infer_dtype(series.dropna().tolist()) == "boolean":
        raise DataError(
            f"{name!r} holds booleans, which do not say on which side a row is censored. Use "
            "survival(time, event) if True is an event, survival(time, ~flag) if it is right-censored, "
            "or nondetect(y, flag) if it is below a limit."
        )
    else:
        codes, unread = map(given.spread, read_cells(series, read_number))
        unknown = unread.astype(bool)
    unknown = unknown | ~(np.isin(codes, list(KINDS.values())) | np.isnan(codes))
    if unknown.any():
        found = describe_values(np.broadcast_to(series.to_numpy(), unknown.shape)[unknown])
        given.refuse(unknown, f"{name!r} has unknown codes ({found})", f"{_CODES} Recode these rows.")
    given.refuse(np.isnan(codes) & ~np.isnan(values), f"The code {name!r} is missing", _CODES)
    if (codes == 1).any() and (codes == 2).any() and not ((codes < 1) | (codes > 2)).any():
        raise DataError(
            f"{name!r} holds only 1 and 2, which would make every row right-censored or missing. {_CODES} "
            f"If 2 is an event, as in R's survival, write survival({given.name('y')}, {name} == 2)."
        )
    return codes


def _check_bounds_against_codes(given: Arguments, values: Floats, codes: Floats) -> None:
    lower, upper = given.numbers("lower"), given.numbers("upper")
    both_given = "lower" in given and "upper" in given
    given.refuse(
        (codes == INTERVAL) & ((np.isnan(lower) & np.isnan(upper)) | (not both_given)),
        f"{given.name('code')!r} is 3, an interval, without both bounds",
        "Give them as censored(y, code, lower=..., upper=...).",
    )
    lower = lower if "lower" in given else values  # brms keeps the lower end in y
    given.refuse(
        ((codes == EXACT) | (codes == MISSING)) & np.isfinite(lower) & np.isfinite(upper) & (lower != upper),
        f"{given.name('code')!r} is 0 (exact) or 2 (missing), yet there are two different bounds",
        "Code an interval as 3, or use interval(lower, upper). Otherwise empty the bounds.",
    )


def _warn_if_two_is_an_event(given: Arguments, values: Floats, codes: Floats) -> None:
    valued = (codes == MISSING) & ~np.isnan(values)
    if len(np.unique(values[valued])) > 1 and not ((codes == LEFT) | (codes == INTERVAL)).any():
        y, code = given.name("y"), given.name("code")
        given.warn(
            valued,
            f"{code!r} is 2, which means missing, though {y!r} has a value",
            f"These values are not used. If 2 is a kind of event, write survival({y}, {code} == 2).",
        )


def _warn_if_lowest_are_coded_right(given: Arguments, values: Floats, codes: Floats) -> None:
    coded, others = values[codes == RIGHT], values[((codes == EXACT) | (codes == LEFT)) & ~np.isnan(values)]
    if coded.size and others.size and coded.max() <= others.min() and coded.min() < others.max():
        y, code = given.name("y"), given.name("code")
        warn(
            f"The rows where {code!r} is 1 hold the lowest values of {y!r}, but 1 means right-censored: "
            f"the true value is higher. If they are below a limit, write nondetect({y}, {code}).",
            DataWarning,
        )
