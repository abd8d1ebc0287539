"""Each unit's row values as polynomials in its parameters, fitted to exact solutions."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats
from ...parallel import in_parallel
from ..rows import row_log_lik, unit_log_lik
from .layout import Layout
from .polynomial import Polynomial

# An error in the whole data's log-likelihood, at points wider than the posterior, that needs no more terms.
_SMALL_ERROR = 0.15
_STEP = 1e-6


@dataclass(frozen=True, eq=False)
class StandIn:
    """Polynomials for the cells of each unit, in the order of `layout.cells`."""

    layout: Layout
    units: list[Polynomial]

    @classmethod
    def fit(cls, layout: Layout, eta: Floats, values: Floats) -> "StandIn":
        """To the exact `values` at `eta`."""
        weights = _weights(unit_log_lik(layout.target, values), len(layout.inputs))
        sizes = _sizes(layout, values, weights)
        values, error = np.nan_to_num(values, posinf=0, neginf=0), _SMALL_ERROR / len(layout.cells) ** 0.5

        def fit_unit(u: int) -> Polynomial:
            cells = layout.cells[u]
            return Polynomial.fit(
                eta[:, u, layout.inputs], values[:, *cells], weights[:, u], sizes[cells], error
            )

        return cls(layout, in_parallel(fit_unit, range(len(layout.cells))))

    def row_values(self, eta: Floats) -> Floats:
        layout, target = self.layout, self.layout.target
        unit_of_row = target.hierarchy.study.schedule.unit
        width = max(len(response.family.free) for response in target.responses)
        values = np.zeros((len(eta), len(target.responses), len(unit_of_row), width))
        for (o, j), k in layout.sources.items():
            values[:, o, :, j] = eta[:, unit_of_row, k]
        for u, (unit, cells) in enumerate(zip(self.units, layout.cells, strict=True)):
            values[:, *cells] = unit(eta[:, u, layout.inputs])
        return values

    def log_lik(self, eta: Floats) -> Floats:
        """By (sample, unit), with the walls, as in Stan."""
        walls = [unit.wall(eta[:, u, self.layout.inputs]) for u, unit in enumerate(self.units)]
        return unit_log_lik(self.layout.target, self.row_values(eta)) + np.transpose(walls)


def _weights(log_lik: Floats, inputs: int) -> Floats:
    """Points that fit the data far worse than most need only stay unlikely, so they count for less."""
    log_lik = np.where(np.isfinite(log_lik), log_lik, -np.inf)
    good = np.quantile(log_lik, 0.75, axis=0, method="higher")
    return 1 / (1 + np.maximum(good - log_lik, 0) / (inputs + 2))


def _sizes(layout: Layout, values: Floats, weights: Floats) -> Floats:
    """How much an error in each row value matters: the root mean square of the log-likelihood's slope."""
    target, sizes = layout.target, np.zeros(values.shape[1:])
    by_row = weights[:, target.hierarchy.study.schedule.unit] ** 2
    for o, j in layout.fitted:
        step = _STEP * np.abs(np.nan_to_num(values[:, o, :, j])).max(axis=0) + 1e-200
        moved = values[:, o] + step[:, None] * np.eye(values.shape[-1])[j]
        with np.errstate(all="ignore"):
            slopes = (row_log_lik(target, o, moved) - row_log_lik(target, o, values[:, o])) / step
        sizes[o, :, j] = np.linalg.norm(np.nan_to_num(slopes * by_row), axis=0) / np.linalg.norm(
            by_row, axis=0
        )
    return sizes
