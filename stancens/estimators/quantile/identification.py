"""Whether censoring, or a lack of rows, hides the quantile."""

import numpy as np
import pandas as pd

from ...arrays import Floats, Mask
from ...censoring import describe_rows
from .algebra import eigen_relative, gram
from .bounds import Bounds
from .estimate import QuantileFit

_MOST_ROWS_BEYOND = 0.5
_FEWEST_PAST = 3
# Of the mass on one side of the quantile, in any direction of the coefficients.
_MOST_UNSEEN = 0.98


def hidden(estimate: QuantileFit, design: Floats, index: pd.Index) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Problems and notes for the diagnostics."""
    bounds, tau, mu = estimate.spread.bounds, estimate.tau, estimate.mu

    def described(chosen: Mask) -> str:
        return describe_rows(index, np.bincount(bounds.rows, chosen, len(index)) > 0)

    beyond = ~bounds.within_limits(mu)
    share = np.average(beyond, weights=bounds.weights)
    below = tau - estimate.loss.derivatives(mu)[0]
    sides = {
        "lower": (mu >= bounds.ceiling, 1 - below, np.isposinf(bounds.upper) & (bounds.lower < mu)),
        "higher": (mu <= bounds.floor, below, np.isneginf(bounds.lower) & (bounds.upper > mu)),
    }
    where = f"beyond the censoring limits in {100 * share:.3g}% of the data ({described(beyond)})"
    if share > _MOST_ROWS_BEYOND:
        way = max(sides, key=lambda way: bounds.weights @ sides[way][0])
        return (_problem(tau, f"it is {where}", way),), ()
    for way, (_, mass, unseen) in sides.items():
        if (rows := _unseen_rows(design, bounds, mass, unseen)).any():
            fact = f"it is seldom or never reached in one part of the data ({described(rows)})"
            return (_problem(tau, fact, way),), ()
    if (expected := min(tau, 1 - tau) * bounds.weights.sum()) < max(_FEWEST_PAST, design.shape[1]):
        return (
            f"There are too few rows for the {tau:g} quantile: only {expected:.2g} would be expected past "
            "it, so the intervals cannot be trusted. Fit a more central quantile, use fewer terms, or "
            "assume a family.",
        ), ()
    return (), (f"The fitted quantile is {where}, where it is an extrapolation.",) if beyond.any() else ()


def _problem(tau: float, fact: str, way: str) -> str:
    return (
        f"Censoring hides the {tau:g} quantile: {fact}. The data do not identify it there, so the estimate "
        f"is an extrapolation and its intervals may be too narrow. Fit a {way} quantile, use fewer terms, "
        "or assume a family."
    )


def _unseen_rows(design: Floats, bounds: Bounds, mass: Floats, unseen: Mask) -> Mask:
    """The rows that hold some coefficient, if hardly any of them is known to be past the quantile."""
    weights, slack = bounds.weights, 0.05 * bounds.leverage(design, np.ones(len(design)))
    sizes, root = eigen_relative(
        gram(design, weights * mass * unseen), gram(design, weights * (mass + slack))
    )
    pull = np.abs(design @ np.linalg.inv(root)[-1]) * unseen
    return (pull > pull.max() / 2) & (sizes[-1] > _MOST_UNSEEN)
