"""`Observed`: an outcome with its truncation windows, weights and row labels, checked against each other."""

import zlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask
from ..errors import DataError, DataWarning, ModelError, warn
from .coercion import per_row
from .frames import describe_rows, refuse_rows
from .left_side import LeftSide
from .outcome import EXACT, LEFT, MISSING, RIGHT, Censored, recorded_value
from .subjects import Subjects
from .weights import read_weights


@dataclass(frozen=True, eq=False)
class Observed:
    """All that the likelihood needs to know about each row, apart from its predictors.

    Attributes:
        name: The outcome's name, for labels.
        outcome: The set that holds each row's true value.
        window: The set outside which the row would not be in the data. Both ends are open without truncation.
        weights: How many times each row counts.
        index: The user's row labels.
        sampled: Whether the weights are sampling weights, under which a row is still one observation.
        subjects: Which rows are one subject's, if `id=` says.
        background: For relative survival, the population's hazard on exact rows, and 0 on the others.
        moves: The kinds of event, if the likelihood tells several apart.
    """

    name: str
    outcome: Censored
    window: Censored
    weights: Floats
    index: pd.Index
    sampled: bool = False
    subjects: Subjects | None = None
    background: Floats | None = None
    moves: tuple[str, ...] = ()

    @property
    def counted(self) -> Mask:
        """The rows that the likelihood counts: not missing, and with some weight."""
        return (self.outcome.code != MISSING) & (self.weights > 0)

    @property
    def is_follow_up(self) -> bool:
        """Whether each row is at risk from its entry to a known time, as counting processes need."""
        kinds = np.isin(self.outcome.code[self.counted], (EXACT, RIGHT)).all()
        return bool(kinds and np.isposinf(self.window.upper).all())

    @property
    def continued(self) -> Mask:
        """The rows that end only because their subject's next row starts."""
        if self.subjects is None:
            return np.zeros(len(self), bool)
        following = self.subjects.following
        return (
            (following >= 0)
            & np.isclose(self.window.lower[following], self.outcome.lower, 1e-9, 0)
            & (self.outcome.code == RIGHT)
        )

    @property
    def fingerprint(self) -> int:
        """A number that differs between outcomes, but not with their units or how they are cut into rows."""
        rows = self.counted & (self.outcome.code != RIGHT)
        values, weights = recorded_value(self.outcome.lower, self.outcome.upper)[rows], self.weights[rows]
        skewness = 0.0
        if rows.any() and (span := np.ptp(values)):
            deviations = (values - np.average(values, weights=weights)) / span
            skewness = weights @ deviations**3 / (weights @ np.abs(deviations) ** 3)
        return zlib.crc32(f"{weights.sum():.6g} {1 + skewness:.6f}".encode())

    def require_unsampled(self, what: str, remedy: str) -> None:
        if self.sampled:
            raise ModelError(f"{what} does not hold under sampling weights. {remedy}")

    def require_all_causes(self, what: str) -> None:
        if self.background is not None:
            raise ModelError(
                f"{what} needs deaths from all causes, but under background= the model describes only the "
                "excess, and the column gives the population's hazard at one time alone. Use loo(), "
                "residuals() and plot_hazard()."
            )

    def require_simulable(self, remedy: str) -> None:
        """A row can be simulated alone unless it is part of a subject, or shares its deaths with a table."""
        if self.background is not None:
            why = "background= gives the population's hazard at one time alone"
        elif self.subjects is not None and len(self.subjects) < len(self):
            why = "under id= a subject's later rows exist only because of its earlier outcomes"
        else:
            return
        raise ModelError(f"These rows cannot be simulated: {why}. {remedy}")

    def require_rows(self) -> None:
        """Only a fit needs them: a model with an empty outcome can still simulate."""
        if not self.counted.any():
            raise DataError(
                f"{self.name!r} is empty in every row{' that has a weight' * (not self.weights.all())}, so "
                "there is nothing to fit. Check the column and how it was read. If blanks stand for values "
                "past a limit, fill in the limit. For the prior alone, use sample_prior()."
            )

    def __len__(self) -> int:
        return len(self.outcome)

    def __getitem__(self, rows: Any) -> "Observed":
        rows = rows if isinstance(rows, slice) else np.atleast_1d(rows)
        return Observed(
            self.name,
            self.outcome[rows],
            self.window[rows],
            self.weights[rows],
            self.index[rows],
            self.sampled,
            None if self.subjects is None else self.subjects[rows],
            None if self.background is None else self.background[rows],
            self.moves,
        )


def read_observed(
    left_side: LeftSide,
    frame: pd.DataFrame,
    *,
    positive: bool,
    truncation: tuple[Any, Any] | None = None,
    weights: str | None = None,
    weight_kind: str | None = None,
    id: str | None = None,
    background: str | None = None,
) -> Observed:
    """Read and check everything about the outcome.

    Args:
        left_side: How the outcome was recorded.
        frame: The data.
        positive: Whether the family holds only positive values.
        truncation: The lower and upper end of the window, each a column's name, a number or None.
        weights: The name of a column of weights.
        weight_kind: `"frequency"` or `"sampling"`. With neither, they must be whole, and are frequencies.
        id: The name of a column that says which rows are one subject's.
        background: The name of a column of the population's hazard.

    Raises:
        DataError: If a row is impossible under the family or its window, or a weight is unusable.
    """
    outcome, window = left_side.evaluate(frame), _read_window(frame, truncation)
    counts = read_weights(frame, weights, weight_kind, outcome)
    observed = Observed(left_side.name, outcome, window, counts, frame.index, weight_kind == "sampling")
    if positive:
        _check_positive(observed, left_side.is_time)
    if truncation is not None:
        _check_inside_window(observed, f"truncation={describe_truncation(truncation)}")
    if id is not None:
        observed = replace(observed, subjects=_read_subjects(observed, frame, id, weights))
    if background is not None:
        observed = replace(observed, background=_read_background(observed, frame, background))
    return observed


def _read_subjects(observed: Observed, frame: pd.DataFrame, name: str, weights: str | None) -> Subjects:
    if np.isfinite(observed.window.upper).any():
        raise ModelError("id= is for follow-up with delayed entry, so truncation= cannot have an upper end.")
    subjects = Subjects.read(frame, name, observed.window.lower)
    subjects.refuse_overlaps(observed.outcome, frame.index)
    refuse_rows(
        frame.index,
        subjects.changes(observed.weights) & (not observed.sampled),
        f"The weight {weights!r} changes within one {name!r}",
        "A frequency counts whole subjects. For weights that change in time, pass weight_kind='sampling'.",
    )
    return subjects


def _read_background(observed: Observed, frame: pd.DataFrame, name: str) -> Floats:
    if not isinstance(name, str):
        raise ModelError(f"background= must be the name of a column, not {type(name).__name__}.")
    rates, code = per_row(frame, name, "background"), observed.outcome.code
    refuse_rows(
        frame.index,
        (rates < 0) | (~np.isfinite(rates) & (code == EXACT)),
        f"The background rate {name!r} is negative, infinite or missing",
        "Give the population's hazard at each row's time, in events per unit of that time.",
    )
    refuse_rows(
        frame.index,
        ~np.isin(code, (EXACT, RIGHT, MISSING)) | np.isfinite(observed.window.upper),
        f"{observed.name!r} is left- or interval-censored, or truncated above,",
        "background= gives the population's hazard at one time, so it needs exact or right-censored times.",
    )
    rates = np.where(code == EXACT, rates, 0.0)
    events = observed.weights * (code == EXACT)
    followed = np.where(observed.counted, observed.outcome.lower - np.maximum(observed.window.lower, 0), 0)
    if events.any() and (ratio := events @ rates * (observed.weights @ followed) / events.sum() ** 2) > 10:
        raise DataError(
            f"The background rate {name!r} is on average {ratio:,.0f} times the rate of all events in the "
            f"data. Give it in events per unit of {observed.name!r}: per day, say, if that is in days."
        )
    return rates


def _read_window(frame: pd.DataFrame, truncation: tuple[Any, Any] | None) -> Censored:
    """Each row's truncation window, from a pair of column names, numbers or None."""
    pair = (None, None) if truncation is None else truncation
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ModelError(
            "truncation= must be a (lower, upper) pair of column names, numbers or None, such as "
            f"('entry', None) for delayed entry, not {truncation!r}."
        )
    ends, window = [], f"The window truncation={describe_truncation(pair)}"
    for end, open_end in zip(pair, (-np.inf, np.inf), strict=True):
        ends.append(np.full(len(frame), open_end) if end is None else per_row(frame, end, "truncation"))
        remedy = f"Fill it in, with {open_end} where the row was not truncated."
        refuse_rows(frame.index, np.isnan(ends[-1]), f"{window} has a missing end", remedy)
    lower, upper = ends
    remedy = "Its lower end must be below its upper end."
    refuse_rows(frame.index, lower >= upper, f"{window} is empty", remedy)
    return Censored(lower, upper)


def describe_truncation(truncation: tuple[Any, Any]) -> str:
    """The pair as it was given, with any array left out."""
    return f"({', '.join('...' if np.ndim(end) else repr(end) for end in truncation)})"


def _check_positive(observed: Observed, is_time: bool) -> None:
    outcome, name = observed.outcome, observed.name
    remedy = "If these values were too small to measure, censor them at a positive limit."
    if is_time:
        remedy = (
            "An event at time 0 happened within the first unit of time: give it half a unit, or record it "
            "as (0, 1] with interval(lower, upper). Correct any negative time."
        )
    elif (outcome.upper < 0).any():
        remedy += " If values can be negative, or are logarithms already, this family does not suit them."
    problem = f"The family holds only positive values, but {name!r} is at or below 0"
    refuse_rows(observed.index, outcome.upper <= 0, problem, remedy)
    if (empty := (outcome.code == RIGHT) & (outcome.lower < 0)).any():
        warn(
            f"{name!r} is right-censored below 0 in {describe_rows(observed.index, empty)}, which under a "
            "family of positive values therefore tell nothing. Correct these rows.",
            DataWarning,
        )
    refuse_rows(
        observed.index,
        observed.window.upper <= 0,
        "The family holds only positive values, but the truncation window ends at or below 0",
        "Correct the window's upper end.",
    )


def _check_inside_window(observed: Observed, truncation: str) -> None:
    outcome, window = observed.outcome, observed.window
    lower, upper = np.maximum(outcome.lower, window.lower), np.minimum(outcome.upper, window.upper)
    refuse_rows(
        observed.index,
        np.where(outcome.code == EXACT, lower > upper, lower >= upper),
        f"{observed.name!r} lies outside its window, {truncation},",
        "Such a row could not have been sampled. Check that both are on the same scale, or drop the row.",
    )
    early = (outcome.code == RIGHT) & (outcome.lower < window.lower)
    late = (outcome.code == LEFT) & (outcome.upper > window.upper)
    if (early | late).any():
        warn(
            f"{observed.name!r} is censored outside its window, {truncation}, in "
            f"{describe_rows(observed.index, early | late)}, which therefore tell nothing. "
            "Check that both are on the same scale.",
            DataWarning,
        )
