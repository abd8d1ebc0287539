"""One network's task when all else is held still: weighted least squares, whatever the family."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ...arrays import Floats, Integers
from ...engine.options import FitOptions
from ...engine.runner import open_runner
from ..effects import Mlp
from ..network.ensemble import GAINS, Ensemble
from ..network.stan_code import training_program

_STEPS = 40
# Priors on the hidden weights are centred on this share of a draw. At 0 most units die, and with them
# the uncertainty about whatever the data did not clearly show.
_ANCHOR = 0.3
_MOST_ROWS = 5000  # train the weights; all rows inform the sampled coefficients
_COST_OF_SHARPNESS = 5.0  # the log evidence that each step up in gain must add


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
        network, found = self.network, []
        for step, gain in enumerate(GAINS):
            prior = Ensemble.from_prior(network.tangent.ensemble.widths, gain)
            tangent = network.linearised(prior, network.setting.weights)
            evidence, sd = self._evidence(tangent.columns(network.inputs[self.rows], network.inputs))
            found.append((evidence - step * _COST_OF_SHARPNESS, prior, sd / tangent.size))
        _, prior, output_sd = max(found, key=lambda candidate: candidate[0])
        return replace(prior, output=0 * prior.output), output_sd

    def improved(self, start: Ensemble, output_sd: float, options: FitOptions) -> Ensemble:
        """After some steps of L-BFGS in Stan towards the mode."""
        prior, depth = Ensemble.from_prior(start.widths, start.gain), len(start.weights)
        if len(self.rows) <= start.widths[0] + 1:  # a line already fits them
            return prior
        anchors = replace(prior, weights=tuple(_ANCHOR * layer for layer in prior.weights))
        data = {
            "N": len(self.rows),
            "X": self.network.inputs[self.rows],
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

    def _evidence(self, columns: Floats) -> tuple[float, float]:
        """The highest log posterior of the log sd of the columns' coefficients, and the sd there."""
        root, prior = np.sqrt(self.precision), self.network.sd_priors[0]
        columns = columns * root[:, None]
        columns -= self._line @ (self._line.T @ columns)
        sizes, directions = np.linalg.eigh(columns.T @ columns)
        pulls = (root * self.value) @ columns @ directions
        low, high = prior.quantile(np.array([1e-4, 0.9999]), True)
        sds = np.geomspace(low, high, 300)
        shares = np.outer(sds**2, np.maximum(sizes, 0))
        evidence = (np.outer(sds, pulls) ** 2 / (1 + shares) - np.log1p(shares)).sum(axis=1) / 2
        evidence += prior.log_density(sds, True) + np.log(sds)
        return float(evidence.max()), float(sds[evidence.argmax()])
