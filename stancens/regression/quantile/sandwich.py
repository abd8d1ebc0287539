"""The sampling covariance of the estimate, with the histogram's own error in it."""

import numpy as np

from ...arrays import Floats
from .algebra import eigen_relative, gram, leverage
from .bounds import Bounds
from .estimate import QuantileFit

# The estimating equation's slope, as a share of the loss's curvature, is noisy and so is kept within these.
_SLOPE_SHARES = (0.2, 1.25)


def sandwich(estimate: QuantileFit, design: Floats) -> tuple[Floats, Floats]:
    """The loss's expected curvature in the coefficients of `design`, and the covariance of their estimate."""
    tau, histogram, frequencies = estimate.tau, estimate.spread.histogram, estimate.spread.bounds.weights
    used, shares = design * estimate.use[:, None], leverage(design, estimate.use, frequencies)
    curvature = gram(design, estimate.weights * _density(estimate, design, shares))

    below = histogram.below(estimate.spread.ruler.position(estimate.mu))
    response = histogram.response(tau - below, used * frequencies[:, None])
    influence = used * estimate.loss.derivatives(estimate.mu)[0][:, None]
    influence += _imputation(estimate, used, response, np.zeros(len(design)))
    # A fit passes through as many rows as it has coefficients, and those rows show no noise of their own.
    noise = gram(influence, frequencies) + gram(used, frequencies * shares * tau * (1 - tau))
    noise += histogram.prior_covariance(response)

    # Spread rows lend the loss curvature, but the histogram moves with the quantile, so not all of that is
    # information. Exact values tie the histogram down, and where they abound this term is only noise.
    step = estimate.window * estimate.sparsity
    change = _imputation(estimate, used, response, -step) - _imputation(estimate, used, response, step)
    lost = _coarseness(estimate.spread.bounds) * (change.T * (frequencies / (2 * step))) @ design
    sizes, root = eigen_relative(curvature + lost, curvature)
    inverse_slope = np.linalg.inv(root * sizes.clip(*_SLOPE_SHARES) @ root.T)
    return curvature, inverse_slope @ noise @ inverse_slope


def _coarseness(bounds: Bounds) -> float:
    """From 0 when every row with two bounds is exact, to 1 when none is."""
    closed = bounds.weights @ np.isfinite(bounds.upper - bounds.lower)
    return np.sqrt(1 - bounds.weights @ (bounds.lower == bounds.upper) / closed) if closed else 1.0


def _density(estimate: QuantileFit, design: Floats, shares: Floats) -> Floats:
    """A kernel estimate at each row's quantile, drawn towards the ruler's where rows are few."""
    sparsity, window = estimate.sparsity, estimate.window
    kernel = -estimate.blurred(window * sparsity / np.sqrt(3)).derivatives(estimate.mu)[1]
    # The rows that the fit passes through are near it whatever the density.
    kernel *= 1 - leverage(design, kernel * estimate.use, estimate.spread.bounds.weights)
    usual = max(np.average(kernel * sparsity, weights=estimate.weights), 0.25) / sparsity
    pull = shares / (shares + window)
    return (1 - pull) * kernel + pull * usual


def _imputation(estimate: QuantileFit, used: Floats, response: Floats, move: Floats) -> Floats:
    """What each row adds to the estimating equation through the histogram, if that and mu both move."""
    bounds, ruler, histogram = estimate.spread.bounds, estimate.spread.ruler, estimate.spread.histogram
    lower, upper, mu = (ruler.position(x) for x in (bounds.lower - move, bounds.upper - move, estimate.mu))
    scores, below = histogram.scores(lower, upper, mu)
    unmoved = (histogram.shares * histogram.below(ruler.position(estimate.mu + move))).sum(axis=1)
    return scores @ response + used * (unmoved - below)[:, None]
