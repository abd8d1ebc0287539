"""New units' exact log-likelihood."""

import numpy as np

from ...arrays import Floats, Integers, blocks
from ...errors import collect_warnings
from ..integrator import Integrator

_CELLS = 10_000_000


class Likelihood:
    """It counts the values that it was `asked` about, and those that were `unsolved`."""

    def __init__(self, integrator: Integrator, cores: int) -> None:
        self._integrator, self._cores, self._h = integrator, cores, integrator.target.hierarchy
        self.asked = self.unsolved = 0

    def __call__(self, eta: Floats, units: Integers) -> Floats:
        """Of these `units`, in ascending order, by (sample, unit)."""
        schedule, rows = self._h.study.schedule.of_units(units)
        outcomes = [outcome[rows] for outcome in self._integrator.target.outcomes]
        totals = np.zeros(eta.shape[:2])
        for block in blocks(len(eta), len(rows) * len(outcomes), _CELLS):
            with collect_warnings(), np.errstate(over="ignore"):
                theta = self._h.natural(eta[block])
                solved = self._integrator.solve(
                    schedule, theta, "log_lik", outcomes=outcomes, cores=self._cores, allow_failures=True
                )
            np.add.at(totals[block].T, np.tile(schedule.unit, len(outcomes)), solved["log_lik"].T)
        self.asked, self.unsolved = self.asked + totals.size, self.unsolved + int(np.isnan(totals).sum())
        return np.where(np.isfinite(totals), totals, -np.inf)
