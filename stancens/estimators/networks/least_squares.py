"""One network's task when all else is held still: weighted least squares, whatever the family."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from typing import Self

import numpy as np

from ...arrays import Floats, Integers
from ...engine.options import FitOptions
from ...engine.runner import open_runner
from ...submodels.network.ensemble import SMOOTH_GAIN, Ensemble
from ...submodels.network.stan_code import training_program
from ...submodels.network.tangent import Bends
from ...submodels.random_effects import Mlp

_STEPS = 40
# Priors on the hidden weights are centred on this share of a draw. At 0 most units die, and with them
# the uncertainty about whatever the data did not clearly show.
_ANCHOR = 0.3
_MOST_ROWS = 5000  # train the weights; all rows inform the sampled coefficients
_GAIN_STEP, _GAIN_STEPS = 3.0, range(-1, 4)  # a factor, and its powers that may multiply the smooth gain
_COST_OF_STEP = 1.0  # in log evidence
_REACHES = (2, 1)  # how many steps a gain may move in each sweep over the inputs
_MOST_SEARCHED = 40  # inputs, beyond which all have one gain
_LANDMARKS = 100  # enough to compare priors


@dataclass(frozen=True, eq=False)
class Quadratic:
    """Near the current fit, each of `rows` is like a normal `value` of the network with this `precision`."""

    network: Mlp
    rows: Integers
    value: Floats
    precision: Floats

    @classmethod
    def of(cls, network: Mlp, current: Floats, slopes: Floats, precision: Floats) -> Self:
        """From the log-likelihood's slope and curvature at what the network now adds to each row."""
        rows = np.flatnonzero(precision > 0)
        if len(rows) > _MOST_ROWS:
            rows = np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False)
        return cls(network, rows, current[rows] + slopes[rows] / precision[rows], precision[rows])

    def likeliest_prior(self) -> tuple[Ensemble, float]:
        """Where to start, and the output's prior sd, by the evidence for untrained networks."""
        widths = self.network.tangent.ensemble.widths

        def prior(steps: tuple[int, ...]) -> Ensemble:
            return Ensemble.from_prior(widths, SMOOTH_GAIN * _GAIN_STEP ** np.array(steps))

        tried = cache(lambda steps: self._evidence(prior(steps)))

        def merit(steps: tuple[int, ...]) -> float:
            return tried(steps)[0] - _COST_OF_STEP * np.abs(steps).sum()

        # All inputs alike at first, then a step up or down for each in turn.
        best = max(((step,) * widths[0] for step in range(3)), key=merit)
        for reach, i in product(_REACHES, range(widths[0] if widths[0] <= _MOST_SEARCHED else 0)):
            near = [step for step in _GAIN_STEPS if abs(step - best[i]) <= reach]
            best = max(((*best[:i], step, *best[i + 1 :]) for step in near), key=merit)
        start = prior(best)
        return replace(start, output=0 * start.output), tried(best)[1]

    def improved(self, start: Ensemble, output_sd: float, options: FitOptions) -> Ensemble:
        """After some steps of L-BFGS in Stan towards the mode."""
        prior, depth = Ensemble.from_prior(start.widths, start.gain), len(start.weights)
        if len(self.rows) <= start.widths[0] + 1:  # a line already fits them
            return prior
        anchors = replace(prior, weights=tuple(_ANCHOR * layer for layer in prior.weights))
        data = {
            "N": len(self.rows),
            "X": self.network.inputs[self.rows] * start.gain,
            "value": self.value,
            "precision": self.precision,
            "line": self._line,
            "output_sd": output_sd,
            **start.stan_sizes(),
            **{f"{name}_anchor": array for name, array in anchors.arrays().items()},
        }
        with open_runner(training_program(depth), data, options) as runner:
            mode = runner.optimize(start.arrays(), algorithm="lbfgs", iter=_STEPS, history_size=20)
        return Ensemble.from_arrays({name: a[0, 0] for name, a in mode.variables.items()}, depth, start.gain)

    @cached_property
    def _line(self) -> Floats:
        line = np.c_[np.ones(len(self.rows)), self.network.inputs[self.rows]]
        return np.linalg.qr(line * np.sqrt(self.precision)[:, None])[0]

    def _evidence(self, ensemble: Ensemble) -> tuple[float, float]:
        """The highest log posterior of the log sd of the bends, and the output's prior sd that gives it."""
        prior, total = self.network.sd_priors[0], self.precision.sum()
        bends = Bends.of(ensemble, self.network.inputs[self.rows], self.precision, _LANDMARKS)
        size = np.sqrt(bends.variances.sum())
        estimates = (self.precision * self.value) @ bends.columns / np.sqrt(total)  # in standard errors
        low, high = prior.quantile(np.array([1e-4, 0.9999]), True)
        sds = np.geomspace(low, high, 300)
        ratios = np.outer((sds / size) ** 2, total * bends.variances)
        evidence = (estimates**2 * ratios / (1 + ratios) - np.log1p(ratios)).sum(axis=1) / 2
        evidence += prior.log_density(sds, True) + np.log(sds)
        return float(evidence.max()), float(sds[evidence.argmax()] / size)
