"""The quantile's estimate: censored rows are spread over their sets, and the check loss is minimised."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from ...arrays import Floats, Integers
from ...engine.newton import Derivatives, find_mode
from .algebra import gram, mixture_quantile
from .bounds import Bounds
from .histogram import Histogram
from .loss import CheckLoss
from .standardiser import Standardiser

_SMOOTHING = 1.5  # the sd by which values are blurred, in standard errors of the quantile
_LEAST_SPARSITY = 0.02  # of the standardiser's scale; tied values would take it to 0
_LEAST_SHARE = 1e-5
# Where the quantile is beyond a row's limits, the row counts just enough to hold what no other row does.
_BEYOND_LIMITS = 0.01
_FIRST_MARGIN = 2  # standard errors of a row's mu
_MOST_ROUNDS, _SETTLED = 20, 0.02  # standard errors


@dataclass(frozen=True, eq=False)
class Spread:
    """Each row's value as pieces, one in each cell of the histogram that its set covers."""

    bounds: Bounds
    standardiser: Standardiser
    histogram: Histogram
    row: Integers
    cell: Integers
    share: Floats
    centre: Floats
    width: Floats

    @classmethod
    def of(cls, bounds: Bounds, standardiser: Standardiser, features: Floats) -> "Spread":
        lower, upper = standardiser.position(bounds.lower), standardiser.position(bounds.upper)
        histogram = Histogram.of(lower, upper, features, bounds.weights)
        row, cell = np.nonzero(histogram.shares > _LEAST_SHARE)
        positions = histogram.starts[row, cell] + np.outer([0.25, 0.5, 0.75], histogram.lengths[row, cell])
        low, centre, high = standardiser.value(positions, row).clip(bounds.lower[row], bounds.upper[row])
        width = (high - low) / np.pi  # of the logistic with the variance of a uniform piece
        return cls(bounds, standardiser, histogram, row, cell, histogram.shares[row, cell], centre, width)


@dataclass(frozen=True, eq=False)
class QuantileFit:
    """A fit of the quantile `mu`, in which each row counts by its weight times `use`."""

    tau: float
    spread: Spread
    mu: Floats
    use: Floats

    @classmethod
    def fit(cls, tau: float, spread: Spread, design: Floats, trim: bool) -> "QuantileFit":
        """With `trim`, rows whose quantile is beyond their limits are left out, as in Powell's estimator."""
        rough = cls(tau, spread, spread.standardiser.location, np.ones(len(design)))
        estimate = replace(rough, mu=rough.mu + rough._residual_quantiles[1] * spread.standardiser.scale)
        for done in range(_MOST_ROUNDS):
            mu = estimate._minimum(design)
            moved = np.average(((mu - estimate.mu) / estimate.standard_error) ** 2, weights=estimate.weights)
            # Powell's loss has many minima. Come to one from the rows that are well within their limits.
            margin = max(_FIRST_MARGIN - done, 0) * np.sqrt(design.shape[1]) * estimate.standard_error
            use = np.where(spread.bounds.within_limits(mu, margin) | (not trim), 1, _BEYOND_LIMITS)
            trimming = min(use.min(), estimate.use.min()) < 1
            settled = moved < _SETTLED**2 and done > (_FIRST_MARGIN if trimming else 0)
            if settled or done == _MOST_ROUNDS - 1:
                break
            estimate = cls(tau, spread, mu, use / use.max())
        return replace(estimate, mu=mu)

    @cached_property
    def weights(self) -> Floats:
        return self.spread.bounds.weights * self.use

    @cached_property
    def window(self) -> float:
        """Hall and Sheather's half width, as a probability, over which to measure the density."""
        z = special.ndtri(self.tau)
        width = 1.566 * (1.5 * np.exp(-z * z) / (2 * np.pi) / (2 * z * z + 1) / self.weights.sum()) ** (1 / 3)
        return max(min(width, 0.9 * self.tau, 0.9 * (1 - self.tau)), min(2 / self.weights.sum(), 0.4))

    @cached_property
    def sparsity(self) -> Floats:
        """Roughly, one over each row's density at its quantile."""
        low, _, high = self._residual_quantiles
        return max((high - low) / (2 * self.window), _LEAST_SPARSITY) * self.spread.standardiser.scale

    @cached_property
    def standard_error(self) -> Floats:
        """That of the quantile of a sample of this size, all of it like each row."""
        return np.sqrt(self.tau * (1 - self.tau) / self.weights.sum()) * self.sparsity

    def blurred(self, sd: Floats) -> CheckLoss:
        """The loss of one copy of each row, with each value blurred by its row's `sd`."""
        spread = self.spread
        return CheckLoss(self.tau, spread.row, spread.centre, spread.width, spread.share).blurred(sd)

    @cached_property
    def loss(self) -> CheckLoss:
        """The loss that is minimised, for one copy of each row."""
        return self.blurred(_SMOOTHING * self.standard_error)

    @cached_property
    def _residual_quantiles(self) -> Floats:
        spread, row = self.spread, self.spread.row
        # The pieces of one cell have the same residual, so their centres alone would look like a spike.
        residuals, lengths = [
            spread.centre - self.mu[row],
            2 * np.pi * spread.width,
        ] / spread.standardiser.scale[row]
        levels = self.tau + self.window * np.array([-1, 0, 1])
        return mixture_quantile(residuals, lengths, spread.share * self.weights[row], levels)

    def _minimum(self, design: Floats) -> Floats:
        frequencies = self.spread.bounds.weights
        unit = np.average(self.sparsity, weights=self.weights)
        rate = self.weights / (unit * self.tau * (1 - self.tau))
        loss, matrix = replace(self.loss, weight=self.loss.weight * rate[self.loss.row]), unit * design
        start = design @ (frequencies * self.mu @ design) / frequencies.sum()

        def derivatives(move: Floats) -> Derivatives:
            mu = start + matrix @ move
            slopes, bends = loss.derivatives(mu)
            return float(loss.log_lik(mu)), slopes @ matrix, gram(matrix, bends)

        return start + matrix @ find_mode(derivatives, np.zeros(design.shape[1])).point
