"""Proportional hazards whose baseline is a positive mixture: of cubic M-splines, or of constant pieces."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...arrays import Floats
from ...errors import ModelError
from ...priors import Normal, StudentT
from ..gumbel import GumbelError
from ..parameters import MU
from .base import BaselineParameter, HazardFamily
from .basis import Basis
from .knots import ENTRY_POWER, Events, read_df, read_times, refuse_empty_pieces

_FEWEST, _MOST_BY_DEFAULT = 3, 10
_TREND = 6


@dataclass(frozen=True, repr=False)
class _Mixture(HazardFamily):
    """The basis holds the integrals of the hazard's parts, whose log weights are linear in the parameters."""

    stan_name = "mixture_hazard"
    stan_curve = "log({height})"
    stan_log_slope = "log({slope}) - log({height})"
    stan_hazards = "{height}", "log({slope})"
    stan_weights = "exp({})"

    @property
    @abstractmethod
    def _centres(self) -> Floats:
        """The time that each part stands for."""

    @property
    @abstractmethod
    def _contrasts(self) -> Floats:
        """From the baseline's parameters to the log weights."""

    @cached_property
    def _mixing(self) -> Floats:
        effects = (
            Basis.of_slopes(np.log(knots), np.log(self.reference or 1))(
                np.log(np.clip(self._centres, knots[0], knots[-1]))
            )
            for knots in self.tve_knots
        )
        return np.hstack([self._contrasts, *effects])

    def _tve_knots(self, events: Events, df: int) -> tuple[float, ...]:
        if df >= len(self._centres):
            raise ModelError(
                f"tve(df={df}) needs a baseline with more parts than that, and it has {len(self._centres)}. "
                "Use a smaller df."
            )
        return super()._tve_knots(events, df)

    def _weights(self, values: Sequence[Floats]) -> Floats:
        return np.exp(np.tensordot(self._mixing, super()._weights(values), 1))

    def _curve(self, y: Floats, weights: Floats) -> Floats:
        return np.log(self.basis.curve(y, weights))

    def _time_at(self, curve: Floats, weights: Floats) -> Floats:
        return self.basis.solve(np.exp(curve), weights)

    def _log_slope(self, y: Floats, *values: Floats) -> Floats:
        weights = self._weights(values[1:])
        return np.log(self.basis.derivative.curve(y, weights) / self.basis.curve(y, weights))

    def stan_declarations(self) -> str:
        return f"""{super().stan_declarations()}
            int<lower=1> mixing_K;
            matrix[curve_K, mixing_K] mixing;  // from the parameters to the logarithms of the weights"""

    def stan_data(self) -> dict[str, Any]:
        return super().stan_data() | {"mixing": self._mixing, "mixing_K": self._mixing.shape[1]}

    def stan_mixed(self, parameters: str, by_row: bool) -> str:
        return f"{parameters} * mixing'" if by_row else f"mixing * {parameters}"


class _CoxFamily(_Mixture):
    """Its log weights are a random walk about a Weibull's trend. Its parameters are principal components."""

    smoothed = True
    equation = "the hazard at y is exp(mu) times a cubic M-spline, which is constant outside its knots"

    @property
    def _settings(self) -> list[str]:
        if not self.knots:
            return [f"df={self.df}"] if self.df else []
        return [f"M-spline baseline with df={len(self.knots)}, constant after {self.knots[-1]:.4g}"]

    @property
    def default_tve_df(self) -> int:
        return 2 if self.df == _FEWEST else 3

    @cached_property
    def _padded(self) -> Floats:
        return np.pad(self.knots, 3, mode="edge")

    @cached_property
    def basis(self) -> Basis:
        from scipy.interpolate import BSpline

        # The last three B-splines share a weight, so that the hazard levels off smoothly.
        count, knots = len(self.knots), np.array(self.knots)
        shared = np.eye(count)[np.minimum(np.arange(count + 2), count - 1)]
        basis = Basis.through(knots, BSpline(self._padded, shared, 3).antiderivative(), 4)
        # Before anyone has entered, the hazard is taken to be what it is at the first knot.
        pieces = np.insert(basis.pieces, 0, basis.pieces[0], 0)
        pieces[2:, 0, 0] += knots[0]
        return Basis(np.append(0, knots), pieces) if knots[0] else basis

    @property
    def _centres(self) -> Floats:
        centres = np.convolve(self._padded[1:-1], np.ones(3) / 3, "valid")
        return np.append(centres[:-3], centres[-3:].mean())

    @property
    def _contrasts(self) -> Floats:
        """Its columns are nearly independent in the posterior. The prior is the same under any rotation."""
        # A prior that drew the hazard towards a constant would shrink hazard ratios in small data sets.
        trend = np.diff(np.log(np.maximum(self._centres, self._centres[1] / 2)))
        stretch = np.eye(len(trend)) + (_TREND - 1) * np.outer(trend, trend) / (trend @ trend)
        totals = np.tri(len(self.knots), len(trend), -1) @ stretch
        levels = np.pad(np.linspace(0, 1, len(self.knots)) ** ENTRY_POWER, 3, mode="edge")
        shares = (levels[4:] - levels[:-4]) / 4  # of the events, for each B-spline
        shares = np.append(shares[:-3], shares[-3:].sum())
        centred = totals - shares @ totals
        rotated = centred @ np.linalg.svd(np.sqrt(shares)[:, None] * centred)[2].T
        return rotated * np.sign(rotated[-1] - rotated[0])

    def _chosen_knots(self, events: Events) -> tuple[float, ...]:
        possible = len(np.unique(events.times[events.times > events.first])) + 1
        usual = min(round(events.weights.sum() ** (1 / 3)) + 3, _MOST_BY_DEFAULT, possible)
        count = self.df or max(usual, _FEWEST)
        return events.knots(count - 1, f"Cox(df={count})", from_entry=True)

    def _baseline_parameters(self, events: Events) -> list[BaselineParameter]:
        prior = StudentT(10, 0, 0.6)
        return [BaselineParameter(f"baseline_{j}", prior=prior) for j in range(1, len(self.knots))]


class _PiecewiseFamily(_Mixture):
    """Its `knots` are the breaks, and its parameters each later piece's log hazard ratio to the first."""

    equation = "the hazard at y is exp(mu) times a step function"

    @property
    def _settings(self) -> list[str]:
        return [f"breaks at {', '.join(f'{knot:g}' for knot in self.knots)}"]

    @property
    def default_tve_df(self) -> int:
        return min(3, len(self.knots))

    @property
    def breaks(self) -> tuple[float, ...]:
        return self.knots

    @cached_property
    def basis(self) -> Basis:
        starts = np.array([0, *self.knots])
        heights = np.tri(len(starts), k=-1) * np.diff(starts, append=0)
        pieces = np.stack([heights, np.eye(len(starts))], axis=1)
        return Basis(starts, np.insert(pieces, 0, pieces[0], 0))

    @property
    def _centres(self) -> Floats:
        edges = np.array([0, *self.knots, 2 * self.knots[-1]])
        return (edges[:-1] + edges[1:]) / 2

    @property
    def _contrasts(self) -> Floats:
        return np.eye(len(self.knots) + 1)[:, 1:]

    def _chosen_knots(self, events: Events) -> tuple[float, ...]:
        refuse_empty_pieces(self.knots, events, "Piecewise(breaks)")
        return self.knots

    def _baseline_parameters(self, events: Events) -> list[BaselineParameter]:
        return [BaselineParameter(f"piece_{j + 2}", prior=Normal(0, 5)) for j in range(len(self.knots))]


COX = _CoxFamily("cox", (MU,), GumbelError(), aliases="coxph mspline ms ph")
PIECEWISE = _PiecewiseFamily("piecewise", (MU,), GumbelError())


def Cox(df: int | None = None) -> HazardFamily:
    """Proportional hazards with a smooth baseline that the data shape: a cubic M-spline.

    Args:
        df: The number of the spline's weights, at least 3. By default it grows with the events, up to 10.
    """
    return replace(COX, df=None if df is None else read_df(df, _FEWEST))


def Piecewise(breaks: Any) -> HazardFamily:
    """Proportional hazards with a baseline that is constant between `breaks`.

    Args:
        breaks: The times at which the hazard changes. An event at one belongs to the earlier piece.
    """
    return replace(PIECEWISE, knots=read_times(breaks, "breaks", 1))
