"""From censored rows and a design to a working likelihood for any predictor of the quantile."""

from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Floats
from ...censoring import Observed
from ...families.quantile import QuantileFamily
from .algebra import eigen_relative, totals, whitened
from .bounds import Bounds
from .estimate import QuantileFit, Spread
from .hidden import hidden
from .loss import CheckLoss
from .ruler import Ruler, features_of
from .sandwich import sandwich


@dataclass(frozen=True, eq=False)
class Working:
    """A loss, scaled so that as a log-likelihood it holds about as much information as the data do.

    Attributes:
        loss: A function of the mu of every row in the data.
        mu: The fit about which it was made; the offset alone on rows that do not count.
        curvature: Minus its expected Hessian in the coefficients of the design.
        noise: The covariance of its gradient. For a true likelihood this would equal `curvature`.
        information: Minus its expected second derivative in the mu of one typical row.
        problems: For the diagnostics, if censoring hides the quantile.
        notes: Likewise.
    """

    loss: CheckLoss
    mu: Floats
    curvature: Floats
    noise: Floats
    information: float
    problems: tuple[str, ...]
    notes: tuple[str, ...]

    @classmethod
    def of(
        cls,
        family: QuantileFamily,
        observed: Observed,
        design: Floats,
        offset: Floats,
        around: Floats | None = None,
    ) -> "Working":
        """Estimate the quantile as `offset + around + design @ coefficients`, and build the loss there.

        Args:
            family: The quantile and the scale.
            observed: The outcome and its weights.
            design: The columns that have ordinary coefficients, with a row for each of the data's.
            offset: The part of mu that is known.
            around: For a flexible predictor, a first fit of what it adds to mu; a fit of the mean will do.
                Rows whose quantile is beyond their limits are then kept, since nothing else would hold
                the predictor there.
        """
        base = offset if around is None else offset + around
        bounds = Bounds.of(observed, family, base)
        rows, weights = bounds.rows, bounds.weights
        columns = whitened(design[rows], weights)
        features = features_of(design[rows] if around is None else np.c_[design, around][rows], weights)
        ruler, trim = Ruler.fit(bounds, columns, features), around is None
        first = QuantileFit.fit(family.tau, Spread.of(bounds, ruler, features), columns, trim)
        # Once the rows' quantiles line up on the ruler, the histogram is sharpest where it matters.
        spread = Spread.of(bounds, ruler.aligned(first.mu, first.weights), features)
        estimate = QuantileFit.fit(family.tau, spread, columns, trim)

        curvature, covariance = sandwich(estimate, columns)
        rate = np.exp(-np.log(eigen_relative(covariance, np.linalg.inv(curvature))[0]).mean())
        to_design = rate * curvature @ (columns.T * (weights / weights.sum()) @ design[rows])
        loss, mu = _merged(estimate), base.copy()
        mu[rows] += estimate.mu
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
            rate * np.trace(curvature) / len(curvature) / weights.sum(),
            *hidden(estimate, columns, observed.index),
        )


def _merged(estimate: QuantileFit) -> CheckLoss:
    """The same loss near the fit, from fewer pieces: further off, cells are pooled by twos, fours..."""
    loss, spread = estimate.loss, estimate.spread
    own_cell = np.searchsorted(spread.histogram.edges, spread.ruler.position(estimate.mu)) - 1
    apart = spread.cell - own_cell[loss.row]
    band = np.sign(apart) * np.ceil(np.log2(np.maximum(2 * np.abs(apart), 1))).astype(int)
    _, first, pool = np.unique(32 * loss.row + band, return_index=True, return_inverse=True)
    weight = totals(pool, loss.weight)
    centre, width = (totals(pool, loss.weight * values) / weight for values in (loss.centre, loss.width))
    return CheckLoss(loss.tau, loss.row[first], centre, width, weight)
