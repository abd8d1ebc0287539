"""Where a baseline's knots go: at quantiles of the event times, or where the user says."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Floats
from ...censoring import RIGHT, Observed, numbers, recorded_value
from ...errors import DataError, ModelError, whole_number

MOST_COEFFICIENTS = 50
ENTRY_POWER = 1.25


@dataclass(frozen=True, eq=False)
class Events:
    """The times of the events, with an interval's at its middle; and the range that rows were followed."""

    times: Floats
    weights: Floats
    first: float
    last: float

    @classmethod
    def of(cls, observed: Observed) -> "Events":
        rows = observed[observed.counted]
        outcome = rows.outcome.within(np.maximum(rows.window.lower, 0), rows.window.upper)
        happened = np.isfinite(outcome.upper) & (rows.outcome.code != RIGHT)
        if not happened.any():
            raise DataError(
                f"{observed.name!r} has no event, so no baseline hazard can be estimated. "
                "Check how events are coded."
            )
        times = recorded_value(outcome.lower, outcome.upper)[happened]
        first, last = max(rows.window.lower.min(), 0), outcome.finite_ends.max()
        return cls(times, rows.weights[happened], float(first), float(last))

    def quantile(self, p: Any) -> Floats:
        return np.quantile(self.times, p, weights=self.weights, method="inverted_cdf")

    def knots(self, pieces: int, name: str, from_entry: bool = False) -> tuple[float, ...]:
        """From the first event or entry to the last event, at quantiles of the events, or of their times.

        On the time scale itself, a hazard can change fastest just after entry, so the knots are closer there.
        """
        first = self.first if from_entry else self.times.min()
        shares, distinct = (
            np.linspace(0, 1, pieces + 1) ** (ENTRY_POWER if from_entry else 1),
            np.union1d(self.times, first),
        )
        if len(distinct) <= pieces:
            if pieces == 1:  # the knots of a line do not matter
                return float(distinct[0]) / 2, float(distinct[0])
            raise DataError(
                f"{name} needs events at {pieces + 1 - from_entry} different times, but there are "
                f"{len(distinct) - from_entry}. Use a smaller df, or a simpler family such as 'weibull_ph'."
            )
        if len(found := np.union1d(self.quantile(shares[1:]), first)) <= pieces:
            found = np.quantile(distinct, shares)
        return tuple(found.tolist())

    @property
    def log_spread(self) -> float:
        """The sd of their logarithms. A few can fall close together, so it is drawn towards 1."""
        logs, count = np.log(self.times), self.weights.sum()
        variance = np.average((logs - np.average(logs, weights=self.weights)) ** 2, weights=self.weights)
        return float(max(np.sqrt(variance), 0.01) ** (count / (count + 2)))


def read_times(given: Any, name: str, fewest: int) -> tuple[float, ...]:
    """Knots or breaks, as a user gave them."""
    times = numbers(given, name)
    if len(times) > MOST_COEFFICIENTS:
        raise ModelError(f"{name} has {len(times):,} times, and the limit is {MOST_COEFFICIENTS}.")
    if len(times) < fewest or not (np.isfinite(times).all() and (np.diff(times, prepend=0) > 0).all()):
        raise ModelError(
            f"{name} must be at least {fewest} time{'s' * (fewest > 1)}, above 0 and increasing, "
            f"not {given!r}. They are on the outcome's own scale, and not logarithms."
        )
    return tuple(times.tolist())


def read_df(df: Any, least: int = 1) -> int:
    if (count := whole_number(df, "df", least)) > MOST_COEFFICIENTS:
        raise ModelError(f"df is {count:,}, and the limit is {MOST_COEFFICIENTS}.")
    return count


def refuse_empty_pieces(edges: tuple[float, ...], events: Events, name: str) -> None:
    """Each of `edges` must have follow-up on both sides."""
    if outside := [f"{edge:g}" for edge in edges if not events.first < edge < events.last]:
        raise DataError(
            f"{name} has {', '.join(outside)}, outside the follow-up, which runs from {events.first:g} to "
            f"{events.last:g}. Give times within it, in the outcome's own unit."
        )
