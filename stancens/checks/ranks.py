"""Whether ranks are uniform, judged on their whole distribution function (Säilynoja and others, 2022)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from ..arrays import Floats, Integers

_SIMULATIONS = 50_000


@dataclass(frozen=True)
class RankTest:
    """For `count` ranks, each from 0 to `levels - 1`."""

    count: int
    levels: int

    @property
    def positions(self) -> Floats:
        """Where the distribution function is read."""
        return np.arange(1, self.levels) / self.levels

    def totals(self, ranks: Integers) -> Integers:
        """How many ranks lie below each position."""
        return np.bincount(ranks, minlength=self.levels).cumsum()[:-1]

    def p_value(self, ranks: Integers) -> float:
        """The chance that uniform ranks stray as far anywhere."""
        as_extreme = np.searchsorted(self._null, self._extremity(self.totals(ranks)), side="right")
        return float((as_extreme + 1) / (_SIMULATIONS + 1))

    def band(self, alpha: float) -> tuple[Integers, Integers]:
        """The least and most `totals` that pass at every position at once, but for a chance of `alpha`."""
        passes = self._tails > self._null[int(alpha * _SIMULATIONS)]
        return passes.argmax(axis=1), self.count - passes[:, ::-1].argmax(axis=1)

    @cached_property
    def _tails(self) -> Floats:
        """By (position, total): the smaller binomial tail."""
        totals, p = np.arange(self.count + 1), self.positions[:, None]
        return np.minimum(special.bdtr(totals, self.count, p), special.bdtrc(totals - 1, self.count, p))

    def _extremity(self, totals: Integers) -> Floats:
        return self._tails[np.arange(self.levels - 1), totals].min(axis=-1)

    @cached_property
    def _null(self) -> Floats:
        uniform = np.full(self.levels, 1 / self.levels)
        counts = np.random.default_rng(0).multinomial(self.count, uniform, _SIMULATIONS)
        return np.sort(self._extremity(counts.cumsum(axis=1)[:, :-1]))
