"""From censored rows and a design to a working likelihood for any predictor of the quantile."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...arrays import Floats
from ...censoring import EXACT, Observed
from .algebra import eigen_relative, totals, weighted_quantile, whitened
from .bounds import Bounds
from .estimate import QuantileFit, Spread
from .family import QuantileFamily
from .identification import hidden
from .loss import CheckLoss
from .rounding import unrounded
from .sandwich import coarseness, sandwich
from .standardiser import Standardiser, features_of

_COARSE = 0.7
_HARMLESS_STEP = 1.5  # in scales over the root of the rows: about a median's standard error
_ROUNDED = (
    "Most values are tied, so each is taken as rounded from within half a step of it, and the quantile is "
    "that of the values before rounding. If they were rounded down or up, give interval(lower, upper)."
)


class FirstFit(NamedTuple):
    """What the effects add to each row's mu in a parametric fit, and what a typical row tells that fit."""

    effects: Floats
    information: float


@dataclass(frozen=True, eq=False)
class WorkingLikelihood:
    """A loss, scaled so that as a log-likelihood it holds about as much information as the data do.

    Attributes:
        loss: A function of the mu of every row in the data.
        mu: The fit about which it was made; the offset alone on rows that do not count.
        curvature: Minus its expected Hessian in the coefficients of the design.
        noise: The covariance of its gradient. For a true likelihood this would equal `curvature`.
        information: Minus its expected second derivative in the mu of one typical row.
        problems: For the diagnostics, if censoring hides the quantile.
        notes: Likewise.
        excess: How many times more the loss claims to know of any effects than the data do.
    """

    loss: CheckLoss
    mu: Floats
    curvature: Floats
    noise: Floats
    information: float
    problems: tuple[str, ...]
    notes: tuple[str, ...]
    excess: float

    @classmethod
    def of(
        cls,
        family: QuantileFamily,
        observed: Observed,
        design: Floats,
        offset: Floats,
        first: FirstFit | None = None,
    ) -> "WorkingLikelihood":
        """Estimate the quantile as `offset + effects + design @ coefficients`, and build the loss there.

        Args:
            family: The quantile and the scale.
            observed: The outcome and its weights.
            design: The columns that have ordinary coefficients, with a row for each of the data's.
            offset: The part of mu that is known.
            first: For a flexible predictor, a first fit of it; a fit of the mean will do. Rows whose quantile
                is beyond their limits are then kept, since nothing else would hold the predictor there.
        """
        around = first.effects if first else None
        base = offset if around is None else offset + around
        bounds = Bounds.of(observed, family, base)
        rows, weights = bounds.rows, bounds.weights
        columns = whitened(design[rows], weights)
        features = features_of(design[rows] if around is None else np.c_[design, around][rows], weights)
        standardiser, trim = Standardiser.fit(bounds, columns, features), around is None
        rounded = _as_rounded(observed, family, base, standardiser)
        if rounded:
            bounds, standardiser = rounded, Standardiser.fit(rounded, columns, features)
        rough = QuantileFit.fit(family.tau, Spread.of(bounds, standardiser, features), columns, trim)
        # Once the rows' quantiles standardise alike, the histogram is sharpest where it matters.
        spread = Spread.of(bounds, standardiser.aligned(rough.mu, rough.weights), features)
        estimate = QuantileFit.fit(family.tau, spread, columns, trim)

        curvature, covariance = sandwich(estimate, columns)
        rate = float(np.exp(-np.log(eigen_relative(covariance, np.linalg.inv(curvature))[0]).mean()))
        density = float(np.trace(curvature) / len(curvature) / weights.sum())
        excess = 1.0
        if first and coarseness(estimate) > _COARSE:
            # The sets were spread about effects that are already shrunk, and a loss as weak as the sets
            # would shrink them again. So it is as strong as for exact values, and the draws are widened.
            true_rate = max(rate, first.information / density)
            rate = max(rate, density / (family.tau * (1 - family.tau)))
            excess = max(rate / true_rate, 1)
        to_design = rate * curvature @ (columns.T * (weights / weights.sum()) @ design[rows])
        loss, mu = _merged(estimate), base.copy()
        mu[rows] += estimate.mu
        problems, notes = hidden(estimate, columns, observed.index)
        return cls(
            replace(
                loss,
                row=rows[loss.row],
                centre=loss.centre + base[rows[loss.row]],
                weight=loss.weight * rate * estimate.weights[loss.row],
            ),
            mu,
            to_design.T @ np.linalg.solve(rate * curvature, to_design),
            to_design.T @ covariance @ to_design,
            rate * density,
            problems,
            (*notes, _ROUNDED) if rounded else notes,
            excess,
        )


def _as_rounded(
    observed: Observed, family: QuantileFamily, base: Floats, standardiser: Standardiser
) -> Bounds | None:
    """The rows with tied values as intervals, if those are wide enough to matter."""
    if (sets := unrounded(observed, family.positive)) is None:
        return None
    bounds = Bounds.of(observed, family, base, sets)
    exact = observed.outcome.code[bounds.rows] == EXACT
    steps = ((bounds.upper - bounds.lower) / standardiser.scale)[exact]
    usual = weighted_quantile(steps, bounds.weights[exact], [0.5])[0]
    return bounds if usual * np.sqrt(bounds.weights.sum()) > _HARMLESS_STEP else None


def _merged(estimate: QuantileFit) -> CheckLoss:
    """The same loss near the fit, from fewer pieces: further off, cells are pooled by twos, fours..."""
    loss, spread = estimate.loss, estimate.spread
    own_cell = np.searchsorted(spread.histogram.edges, spread.standardiser.position(estimate.mu)) - 1
    apart = spread.cell - own_cell[loss.row]
    band = np.sign(apart) * np.ceil(np.log2(np.maximum(2 * np.abs(apart), 1))).astype(int)
    _, first, pool = np.unique(32 * loss.row + band, return_index=True, return_inverse=True)
    weight = totals(pool, loss.weight)
    centre, width = (totals(pool, loss.weight * values) / weight for values in (loss.centre, loss.width))
    return CheckLoss(loss.tau, loss.row[first], centre, width, weight)
