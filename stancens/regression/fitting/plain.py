"""The four ways of fitting a regression with no effects. All begin at the mode, which NumPy finds."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cached_property, partial
from itertools import count, cycle
from typing import Any

import numpy as np

from ...arrays import Floats
from ...censoring import Observed
from ...engine.approximations import Laplace, or_nuts, run_pathfinder
from ...engine.importance import smoothed_weights
from ...engine.newton import NO_MAXIMUM, Mode, find_mode, standard_errors
from ...engine.nuts import NEARLY_NORMAL, Start, run_nuts
from ...engine.options import FitOptions
from ...engine.posterior import Draws, Posterior
from ...engine.runner import Runner, StanOutput, open_runner
from ..program import Program
from ..ridge import Ridge
from ..scalar import Scalar
from ..scale import OutcomeScale
from ..starts import starting_points

_DRAWS_TO_CHECK = 400
_SAME_MODE = 0.5  # posterior sds
_NEGLIGIBLE_MODE = 15.0  # log density below the best


class PlainInference:
    """One fit of one model."""

    def __init__(
        self, program: Program, observed: Observed, scale: OutcomeScale, options: FitOptions
    ) -> None:
        self._program, self._observed, self._scale, self._options = program, observed, scale, options
        self._parameters = program.parameters
        self._density = program.log_posterior(observed, options.cores)
        self._rng = np.random.default_rng(options.seed)

    def run(self) -> Posterior:
        method = self._options.method
        if method == "nuts":
            return self._nuts()
        if method == "map":
            return self._map()
        return or_nuts(self._laplace() if method == "laplace" else self._pathfinder(), method, self._nuts)

    def _nuts(self) -> Posterior:
        mode, doubt, efficiency = self._modes[0], self._mode_doubt, 0.0
        if doubt is None:
            doubt, efficiency = self._check(self._normal)
            only_a_tail = self._program.truncated or self._scale.mostly_censored
            if only_a_tail and efficiency < NEARLY_NORMAL and (posterior := self._nuts_along_ridge()):
                return posterior
        covariance = mode.covariance if mode.found else np.eye(len(mode.point))
        start = Start(self._inits(), covariance, doubt, normality=efficiency)
        with self._open(self._program) as runner:
            return run_nuts(runner, start, self._to_draws)

    def _nuts_along_ridge(self) -> Posterior | None:
        program, size = self._program.along_ridge(), self._parameters.spans[0].stop
        if not program or not (traced := Ridge.trace(self._density.derivatives, self._modes[0], size)):
            return None
        ridge, mean, covariance = traced
        normal = Laplace(mean, np.linalg.cholesky(covariance), partial(ridge.log_density, self._density))
        doubt, efficiency = self._check(normal)
        points = self._with_given_values(ridge.bend(self._dispersed(mean, normal.root)) for _ in count())
        inits = [program.parameters.to_stan(ridge.straighten(point)) for point in points]
        with self._open(program, **ridge.stan_data()) as runner:
            return run_nuts(runner, Start(inits, covariance, doubt, normality=efficiency), self._to_draws)

    def _check(self, normal: Laplace) -> tuple[str | None, float]:
        """Why a normal approximation is poor, if it is; and the share of its draws that are effective."""
        weights = smoothed_weights(normal.propose(_DRAWS_TO_CHECK, self._rng)[1])
        efficiency = weights.ess / _DRAWS_TO_CHECK
        # Among nearly equal weights, the shape of the tail is noise.
        if (fault := weights.fault(least_share=0.1)) and efficiency < NEARLY_NORMAL:
            return f"a normal approximation fits the posterior poorly ({fault})", efficiency
        return None, efficiency

    def _laplace(self) -> Posterior | str:
        if self._mode_doubt:
            return self._mode_doubt
        return self._normal.run(lambda at: self._parameters.draws(at[None]), self._options, self._rng)

    def _pathfinder(self) -> Posterior | str:
        if self._mode_doubt:
            return self._mode_doubt
        with self._open(self._program) as runner:
            return run_pathfinder(runner, self._inits(width=10), self._to_draws)

    def _map(self) -> Posterior:
        mode, parameters = self._modes[0], self._parameters
        positive = [isinstance(c, Scalar) and c.positive for c in parameters.components for _ in c.names]
        estimate, error = parameters.to_user(mode.point), np.full(len(mode.point), np.nan)
        if mode.found:
            error = standard_errors(parameters.to_user, mode.point, mode.root, step=1e-3)
        return Posterior.at_mode(parameters.names, estimate, error, positive, self._mode_doubt)

    @cached_property
    def _modes(self) -> list[Mode]:
        """The distinct modes that dispersed searches find, best first."""
        derivatives = partial(self._density.derivatives, jacobian=self._options.method != "map")
        starts = starting_points(self._program, self._scale, self._rng)
        starts += [
            self._parameters.with_values(starts[0], values)
            for values in self._options.chain_inits[:1]
            if values
        ]
        ends = sorted((find_mode(derivatives, start) for start in starts), key=lambda end: -end.log_density)
        best = ends[0]
        rivals = [
            end for end in ends[1:] if end.found and end.log_density > best.log_density - _NEGLIGIBLE_MODE
        ]
        return [best, *(end for end in rivals if best.distance(end.point) > _SAME_MODE)]

    @property
    def _mode_doubt(self) -> str | None:
        if not self._modes[0].found:
            return NO_MAXIMUM
        return "the posterior has more than one mode" if len(self._modes) > 1 else None

    @property
    def _normal(self) -> Laplace:
        return Laplace(self._modes[0].point, self._modes[0].root, self._density)

    def _inits(self, width: float = 2) -> list[dict[str, Floats]]:
        """Chains take turns at the posterior's modes."""
        points = (self._dispersed(mode.point, mode.root, width) for mode in cycle(self._modes))
        return [self._parameters.to_stan(point) for point in self._with_given_values(points)]

    def _dispersed(self, centre: Floats, root: Floats, width: float = 2) -> Floats:
        """A start that is `width` times as dispersed as the posterior."""
        move = width * root @ self._rng.standard_normal(len(centre))
        return centre + move / max(1, np.abs(move).max())  # a skewed posterior has a steep side

    def _with_given_values(self, points: Iterator[Floats]) -> list[Floats]:
        """One for each chain."""
        return [self._parameters.with_values(next(points), given) for given in self._options.chain_inits]

    def _open(self, program: Program, **tuning: Any) -> AbstractContextManager[Runner]:
        data = program.data(self._observed) | tuning | {"with_log_lik": 0}
        return open_runner(program.code, data, self._options)

    def _to_draws(self, output: StanOutput) -> Draws:
        return self._parameters.draws(self._parameters.from_stan(output.variables))
