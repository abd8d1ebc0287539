"""The sampling covariance of the estimate, with the histogram's own error in it."""

import numpy as np

from ...arrays import Floats
from .algebra import eigen_relative, gram, totals
from .estimate import QuantileFit

# The estimating equation's slope, as a share of the loss's curvature, is noisy and so is kept within these.
_SLOPE_SHARES = (0.2, 1.25)
# The density is trusted no finer than this share of the sd that its set leaves a value near the quantile.
_RESOLUTION = 0.5


def sandwich(estimate: QuantileFit, design: Floats) -> tuple[Floats, Floats]:
    """The loss's expected curvature in the coefficients of `design`, and the covariance of their estimate."""
    tau, histogram, bounds = estimate.tau, estimate.spread.histogram, estimate.spread.bounds
    weights, squares = bounds.weights, bounds.weights * bounds.unit
    used, shares = design * estimate.use[:, None], bounds.leverage(design, estimate.use)
    curvature = gram(design, estimate.weights * _density(estimate, design, shares))

    below = histogram.below(estimate.spread.standardiser.position(estimate.mu))
    response = histogram.response(tau - below, used * weights[:, None])
    influence = used * estimate.loss.derivatives(estimate.mu)[0][:, None]
    influence += _imputation(estimate, used, response, np.zeros(len(design)))
    # A fit passes through as many rows as it has coefficients, and those rows show no noise of their own.
    noise = gram(influence, squares) + gram(used, squares * shares * tau * (1 - tau))
    noise += histogram.prior_covariance(response)

    # Spread rows lend the loss curvature, but the histogram moves with the quantile, so not all of that is
    # information. Exact values tie the histogram down, and where they abound this term is only noise.
    step = estimate.window * estimate.sparsity
    change = _imputation(estimate, used, response, -step) - _imputation(estimate, used, response, step)
    lost = coarseness(estimate) * (change.T * (weights / (2 * step))) @ design
    sizes, root = eigen_relative(curvature + lost, curvature)
    inverse_slope = np.linalg.inv(root * sizes.clip(*_SLOPE_SHARES) @ root.T) / _resolved(estimate)
    return curvature, inverse_slope @ noise @ inverse_slope


def coarseness(estimate: QuantileFit) -> float:
    """From 0 when every row with two bounds is exact, to 1 when all are wider than the density's window."""
    bounds = estimate.spread.bounds
    widths = (bounds.upper - bounds.lower) / (2 * estimate.window * estimate.sparsity)
    if not (closed := np.isfinite(widths)).any():
        return 1.0
    return np.sqrt(np.average(np.minimum(widths[closed], 1) ** 2, weights=bounds.weights[closed]))


def _resolved(estimate: QuantileFit) -> float:
    """The share of the density at the quantile that is left at the resolution of the rows' sets.

    A peak or an edge that is much narrower than the sets is placed far less well than its height implies:
    the error falls as the cube root of the rows. A smooth density loses almost nothing here.
    """
    spread, scale, bandwidth = estimate.spread, estimate.spread.standardiser.scale, _bandwidth(estimate)
    means = totals(spread.row, spread.share * spread.centre) / totals(spread.row, spread.share)
    squares = (spread.centre - means[spread.row]) ** 2 + (np.pi * spread.width) ** 2 / 3
    sds = np.sqrt(totals(spread.row, spread.share * squares)) / scale
    sharp = _kernel(estimate, bandwidth) * scale * estimate.weights
    blur = _RESOLUTION * coarseness(estimate) * np.average(sds, weights=sharp + 1e-300) * scale
    blurred = _kernel(estimate, np.hypot(bandwidth, blur)) * scale * estimate.weights
    return blurred.sum() / sharp.sum() if blurred.sum() < sharp.sum() else 1.0


def _bandwidth(estimate: QuantileFit) -> Floats:
    return estimate.window * estimate.sparsity / np.sqrt(3)


def _kernel(estimate: QuantileFit, bandwidth: Floats) -> Floats:
    """Each row's density at its quantile, once its value is blurred by this sd."""
    return -estimate.blurred(bandwidth).derivatives(estimate.mu)[1]


def _density(estimate: QuantileFit, design: Floats, shares: Floats) -> Floats:
    """A kernel estimate at each row's quantile, drawn towards the standardiser's where rows are few."""
    sparsity, window = estimate.sparsity, estimate.window
    kernel = _kernel(estimate, _bandwidth(estimate))
    # The rows that the fit passes through are near it whatever the density.
    kernel *= 1 - estimate.spread.bounds.leverage(design, kernel * estimate.use)
    usual = max(np.average(kernel * sparsity, weights=estimate.weights), 0.25) / sparsity
    pull = shares / (shares + window)
    return (1 - pull) * kernel + pull * usual


def _imputation(estimate: QuantileFit, used: Floats, response: Floats, move: Floats) -> Floats:
    """What each row adds to the estimating equation through the histogram, if that and mu both move."""
    bounds, standardiser, histogram = (
        estimate.spread.bounds,
        estimate.spread.standardiser,
        estimate.spread.histogram,
    )
    lower, upper, mu = (
        standardiser.position(x) for x in (bounds.lower - move, bounds.upper - move, estimate.mu)
    )
    scores, below = histogram.scores(lower, upper, mu)
    unmoved = (histogram.shares * histogram.below(standardiser.position(estimate.mu + move))).sum(axis=1)
    return scores @ response + used * (unmoved - below)[:, None]
