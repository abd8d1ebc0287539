"""The working log-likelihood: minus a smoothed check loss, averaged over where each row's value may be."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from ...arrays import Floats, Integers
from .algebra import totals

_LOGISTIC_SD = np.pi / np.sqrt(3)


@dataclass(frozen=True, eq=False)
class CheckLoss:
    """A sum over *pieces*. An exact row is one piece; a censored row is shared among several.

    A piece's value is logistic about its centre, which makes its expected check loss smooth and convex.

    Attributes:
        tau: The quantile's level.
        row: The row that each piece belongs to.
        centre: On the scale of mu.
        width: The logistic's scale.
        weight: What the piece's loss is multiplied by.
    """

    tau: float
    row: Integers
    centre: Floats
    width: Floats
    weight: Floats

    def log_lik(self, mu: Floats) -> Floats:
        """The total, given every row's mu on the last axis."""
        gap = mu[..., self.row] - self.centre
        rounding = self.width * np.log1p(np.exp(-np.minimum(np.abs(gap) / self.width, 40)))
        return (self.tau * gap - np.maximum(gap, 0) - rounding) @ self.weight

    def blurred(self, sd: Floats) -> "CheckLoss":
        """The loss with further noise in each value, of its row's `sd`."""
        return replace(self, width=np.hypot(self.width, sd[self.row] / _LOGISTIC_SD))

    def derivatives(self, mu: Floats) -> tuple[Floats, Floats]:
        """The first and second derivatives of `log_lik` in each row's mu."""
        below = special.expit((mu[self.row] - self.centre) / self.width)
        slopes = totals(self.row, self.weight * (self.tau - below), len(mu))
        return slopes, totals(self.row, self.weight * below * (below - 1) / self.width, len(mu))

    def stan_data(self) -> dict[str, Any]:
        """What `codegen.quantile` declares, but for the number of rows."""
        return {
            "tau": self.tau,
            "M": len(self.row),
            "piece_row": self.row + 1,
            "piece_centre": self.centre,
            "piece_width": self.width,
            "piece_weight": self.weight,
        }
