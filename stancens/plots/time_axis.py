"""The outcome's axis in a figure of curves: where it starts and ends, and the points along it."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..arrays import Floats, Integers
from ..censoring import MISSING, Observed
from ..errors import DataError, ModelError
from ..results.model import Response
from .style import log_axis, plain

_POINTS = 80
# Positive values whose largest is this many medians get a log axis. Readers expect times on a linear one.
_SKEWED, _SKEWED_TIMES = 5, 50


@dataclass(frozen=True, eq=False)
class TimeAxis:
    """`times` are even along it, with more where the data are. Those end at `last`."""

    times: Floats
    last: float
    given: float | None
    extrapolates: bool
    log: bool
    is_time: bool
    label: str

    @classmethod
    def of(cls, response: Response, given: Any, until: Any, log: bool | None) -> "TimeAxis":
        observed, family = response.observed, response.family
        for name, value in (("given", given), ("until", until)):
            if value is not None and (not isinstance(value, Real) or not np.isfinite(float(value))):
                raise ModelError(f"{name}= must be one time, not {value!r}.")
        if given is not None and not observed.is_follow_up:
            raise ModelError("given= needs exact or right-censored times, to know who was left by then.")
        ends, is_time = observed.outcome.finite_ends, response.is_time
        last, positive = float(ends.max(initial=-np.inf)), ends[ends > 0]
        if log is None:
            skewed = _SKEWED_TIMES if is_time else _SKEWED
            log = (
                family.positive and len(positive) > 0 and bool(positive.max() > skewed * np.median(positive))
            )
        log = bool(log)
        ends = positive if log else ends
        ends = ends if given is None else ends[ends > given]
        if not len(ends) or (until is not None and until <= ends.min()):
            raise DataError("No row has a value that this axis can show.")
        forward = np.log if log else np.asarray
        scaled = forward(ends)
        margin = 0.03 * (np.ptp(scaled) or abs(scaled[0]) or 1)
        first = scaled.min() - margin
        if not log:
            first = max(observed.window.lower.min(), 0 if family.positive else first)
        first = first if given is None or (log and given <= 0) else float(forward(given))
        end = scaled.max() + margin if until is None else float(forward(until))
        within = np.quantile(scaled, np.linspace(0, 1, _POINTS // 2)).clip(first, end)
        grid = np.union1d(np.linspace(first, end, _POINTS // 2), within)
        label = plain(response.left_side.name) + " (log scale)" * (log and is_time)
        return cls(np.exp(grid) if log else grid, last, given, (until or last) > last, log, is_time, label)

    def followed(self, observed: Observed, rows: Integers) -> tuple[Integers, Observed]:
        """Those of the rows that a nonparametric estimate uses, from the axis's start."""
        seen = observed.outcome.code[rows] != MISSING
        rows = rows[seen] if seen.any() else rows
        if self.given is None:
            return rows, observed[rows]
        if not len(rows := rows[observed.outcome.lower[rows] > self.given]):
            raise DataError(
                f"In one group, nobody is followed past given={self.given:g}. Choose an earlier time."
            )
        return rows, replace(observed[rows], window=observed.window[rows].within(self.given, np.inf))

    def finish(self, ax: Axes) -> None:
        if self.log:
            log_axis(ax, "x")
        if self.extrapolates:
            ax.axvline(self.last, color="0.5", lw=0.8, ls=":", label="end of follow-up", zorder=1)
        ax.set(xlim=(self.times[0], self.times[-1]), xlabel=self.label)
