"""`Score`: ArviZ's result for an expected log predictive density, with weights and the user's row labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from arviz_stats.utils import ELPDData

from ..arrays import Floats, Integers, Mask
from ..censoring import Observed
from ..errors import DataError
from ..results.labelled import row_coords
from ..results.log_lik import describe_observations, split_by_response

# ArviZ divides the rows' variance by n before 1.0, and by n - 1 since. We follow the one installed.
_LOST_DEGREES = round(2 - 4 / array_stats.loo_summary(np.array([0.0, 2.0]), np.zeros(2))[1] ** 2)


@dataclass(kw_only=True, repr=False, eq=False)
class Score(ELPDData):
    """How well a fit predicts rows that it has not seen. Higher is better.

    Attributes:
        elpd: The sum of the rows' log predictive densities, each counted by its weight.
        se: Its standard error.
        p: The effective number of parameters; NaN for a score on new data.
        elpd_i: Each row's log predictive density, by your index. Missing rows are left out.
        pareto_k: For LOO, each row's Pareto k. It is 0 for a row that was refitted.
        warning: Whether the estimate is in doubt. `notes` says why.
        notes: What was refitted, and what cannot be trusted.
    """

    kind: str = "loo"
    pareto_k: Any = None
    title: str = ""
    notes: tuple[str, ...] = ()
    n_folds: Any = None
    log_weights: Any = None
    # What `compare` needs: the rows that were scored, and which of them were held out together.
    outcomes: Sequence[Observed] = field(default_factory=list)
    weights: Floats = field(default_factory=lambda: np.empty(0))
    clusters: Integers | None = None

    @classmethod
    def of(
        cls,
        observed: Sequence[Observed],
        elpd_i: Floats,
        lpd_i: Floats | float,
        *,
        pareto_k: Floats | None = None,
        clusters: Integers | None = None,
        **facts: Any,
    ) -> "Score":
        """From each counted row's log predictive density when held out, and when fitted."""
        mask = counted_observations(observed)
        weights = np.concatenate([part.weights for part in observed])[mask]
        if observed[0].sampled:  # each row is one observation, whatever its weight
            weights = weights / weights.mean()
            clusters = np.arange(len(weights)) if clusters is None else clusters
        coords = row_coords(observed, split_by_response(mask, observed))
        return cls(
            elpd=float(weights @ elpd_i),
            se=standard_error(elpd_i, weights, clusters),
            p=float(weights @ (lpd_i - elpd_i)),
            n_data_points=round(weights.sum()),
            scale="log",
            elpd_i=xr.DataArray(elpd_i, coords, "row", "elpd_i"),
            pareto_k=None if pareto_k is None else xr.DataArray(pareto_k, coords, "row", "pareto_k"),
            outcomes=observed,
            weights=weights,
            clusters=clusters,
            **{"good_k": None, "warning": False, **facts},
        )

    @property
    def elpd_loo(self) -> float:
        """`elpd`, under its name in ArviZ 0.x."""
        return self.elpd

    @property
    def p_loo(self) -> float:
        """`p`, under its name in ArviZ 0.x."""
        return self.p

    def __str__(self) -> str:
        lines = [
            f"{self.title}: {self.n_data_points:,} observations, {self.n_samples:,} draws",
            f"  elpd {self.elpd:10.2f}  (standard error {self.se:.2f})",
        ]
        if not np.isnan(self.p):
            lines.append(f"  p    {self.p:10.2f}")
        if self.pareto_k is not None and not (self.warning or self.n_folds):
            lines.append(f"Every Pareto k is good (at most {self.good_k:.2f}).")
        return "\n".join([*lines, *self.notes])


def standard_error(values: Floats, weights: Floats, clusters: Integers | None) -> float:
    """Of the weighted sum. A row of weight 3 is three independent rows, unless clusters make them one."""
    with np.errstate(invalid="ignore"):
        deviations = values - np.average(values, weights=weights)
    squares, total = float(weights @ deviations**2), float(weights.sum())
    if clusters is not None:
        sums: Any = np.bincount(clusters, weights * deviations)
        squares, total = sums @ sums, len(sums)
    return float(np.sqrt(squares * total / (total - _LOST_DEGREES))) if total > 1 else np.nan


def counted_observations(observed: Sequence[Observed]) -> Mask:
    """Which of all responses' rows, end to end, are scored."""
    mask = np.concatenate([part.counted for part in observed])
    if not mask.any():
        raise DataError("Every outcome is missing, so there is nothing to score.")
    return mask


def describe_counted(observed: Sequence[Observed], marked: Mask) -> str:
    """By the user's labels, the rows that a mask over the counted observations marks."""
    mask = counted_observations(observed)
    mask[mask] = marked
    return describe_observations(observed, mask)


def refuse_non_finite(observed: Sequence[Observed], faulty: Mask) -> None:
    if faulty.any():
        rows = describe_counted(observed, faulty)
        raise DataError(
            f"The log-likelihood is NaN or infinite under some draws in {rows}, so no score can be given. "
            "Check those rows for extreme values, and look at fit.diagnostics."
        )


def log_mean_exp(log_lik: Floats) -> Floats:
    """Over the last axis. SciPy's logsumexp takes several times as long."""
    top = np.nan_to_num(log_lik.max(axis=-1, keepdims=True), neginf=0)
    with np.errstate(divide="ignore", over="ignore"):
        return np.log(np.exp(log_lik - top).mean(axis=-1)) + top[..., 0]
