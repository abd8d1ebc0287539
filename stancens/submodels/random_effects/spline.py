"""`s(x, k=15)`: a natural cubic spline with a penalty on its curvature, straight beyond the data."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ...arrays import Floats
from ...errors import DataError, ModelError
from ...formulas import Design, read_call
from ...formulas.functions import LARGEST_BASIS
from ...priors import HalfStudentT, Prior
from .base import RandomEffect

_FEWEST_KNOTS = 3


@dataclass(frozen=True, eq=False)
class Spline(RandomEffect):
    """The curved part alone: the slope is an ordinary coefficient of `x`."""

    stan_label = "spline"
    knot_count: int

    @classmethod
    def fixed_part(cls, term: str) -> str | None:
        call = read_call(term, "s", k=15)
        return ":".join(call[0]) if call else None

    @classmethod
    def build(
        cls, term: str, frame: pd.DataFrame, fixed: Design, scope: Mapping[str, Any] | None
    ) -> list[Self]:
        arguments, options = read_call(term, "s", k=15) or ([], {})
        if len(arguments) != 1 or not isinstance(options["k"], int) or options["k"] < _FEWEST_KNOTS:
            raise ModelError(
                f"Cannot read {term!r}: write s(x), or s(x, k=20) with at least {_FEWEST_KNOTS} knots."
            )
        design = Design.build(f"0 + {arguments[0]}", frame, scope)
        if len(design.names) != 1 or len(np.unique(design.fitted)) < _FEWEST_KNOTS:
            raise DataError(
                f"{term} needs one numeric column with at least {_FEWEST_KNOTS} different values."
            )
        if min(options["k"], len(np.unique(design.fitted))) > LARGEST_BASIS:
            raise ModelError(f"In {term!r}, k is past the limit of {LARGEST_BASIS:,} knots. Use fewer.")
        return [cls(design, options["k"])]

    def default_priors(self) -> dict[str, Prior]:
        # A curve with many turns needs an sd far above its own height, hence the heavy tail.
        return {
            f"{self.setting.prefix}sd(s({self.design.names[0]}))": HalfStudentT(3, 2.5 * self.setting.spread)
        }

    def matrix(self, frame: pd.DataFrame | None) -> Floats:
        return self._raw(self.design.matrix(frame)[:, 0]) @ self._mixing

    @cached_property
    def _knots(self) -> Floats:
        x = self.design.fitted[:, 0]
        distinct = np.unique(x[self.setting.weights > 0])
        distinct = distinct if len(distinct) >= _FEWEST_KNOTS else np.unique(x)
        return np.quantile(distinct, np.linspace(0, 1, min(self.knot_count, len(distinct))))

    def _unit(self, x: Floats) -> Floats:
        return (x - self._knots[0]) / (self._knots[-1] - self._knots[0])

    def _raw(self, x: Floats) -> Floats:
        """1, x, and |x - knot|^3 continued by its tangent, which spares far points any cancellation."""
        x = self._unit(x)[:, None]
        gap = np.clip(x, 0, 1) - self._unit(self._knots)
        cubes = np.abs(gap) * gap * (gap + 3 * (x - np.clip(x, 0, 1)))
        return np.hstack([np.ones_like(x), x, cubes])

    @cached_property
    def _mixing(self) -> Floats:
        """To orthogonal columns, with no slope, whose coefficients' sum of squares is the curvature."""
        at_knots = self._raw(self._knots)
        natural = np.linalg.svd(at_knots[:, :2])[0][:, 2:]
        penalties, directions = np.linalg.eigh(natural.T @ at_knots[:, 2:] @ natural)
        curves = natural @ directions / np.sqrt(np.maximum(penalties, 1e-14 * penalties[-1]))
        weights = self.setting.positive_weights
        raw = self._raw(self.design.fitted[:, 0]) * np.sqrt(weights / weights.sum())[:, None]
        mixing = np.vstack([-np.linalg.lstsq(raw[:, :2], raw[:, 2:] @ curves)[0], curves])
        _, sizes, rotation = np.linalg.svd(raw @ mixing, full_matrices=False)
        mixing = mixing @ rotation.T / np.linalg.norm(sizes)
        # Signs are fixed by the curve's value at the first knot, so that a saved fit means the same anywhere.
        return mixing * np.sign(at_knots[0] @ mixing)
