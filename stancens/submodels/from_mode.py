"""Fitting a submodel with no random effects. Every method begins at the mode, which NumPy finds."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from itertools import count, cycle
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats
from ..engine.approximations import Laplace
from ..engine.importance import smoothed_weights
from ..engine.newton import NO_MAXIMUM, Mode, find_mode, standard_errors
from ..engine.nuts import NEARLY_NORMAL, Start
from ..engine.options import FitOptions
from ..engine.posterior import Draws, Posterior
from ..priors import Flat
from .parameters import least_squares
from .ridge import Ridge
from .submodel import Submodel

_DRAWS_TO_CHECK = 400
_SAME_MODE = 0.5  # posterior sds
_NEGLIGIBLE_MODE = 15.0  # log density below the best


class Tuned(NamedTuple):
    """A submodel made ready for Stan: in the coordinates that suit it, with their data and its starts."""

    submodel: Submodel
    data: dict[str, Any]
    start: Start
    to_draws: Callable[[Mapping[str, Floats]], Draws]


class ModeFitter:
    """One fit of one submodel."""

    def __init__(self, submodel: Submodel, options: FitOptions) -> None:
        self._submodel, self._parameters, self._options = submodel, submodel.parameters, options
        self._density = submodel.log_posterior(options.cores)
        self._rng = np.random.default_rng(options.seed)

    def for_nuts(self) -> Tuned:
        mode, doubt, efficiency = self._modes[0], self._mode_doubt, 0.0
        if doubt is None:
            doubt, efficiency = self._check(self._normal)
            only_a_tail = self._submodel.response.truncated or self._submodel.scale.mostly_censored
            if only_a_tail and efficiency < NEARLY_NORMAL and (tuned := self._along_ridge()):
                return tuned
        covariance = mode.covariance if mode.found else np.eye(len(mode.point))
        return self._tuned(self._submodel, Start(self._inits(), covariance, doubt, normality=efficiency))

    def _along_ridge(self) -> Tuned | None:
        submodel, size = self._submodel.along_ridge(), self._parameters.spans[0].stop
        if not submodel or not (traced := Ridge.trace(self._density.derivatives, self._modes[0], size)):
            return None
        ridge, mean, covariance = traced
        normal = Laplace(mean, np.linalg.cholesky(covariance), partial(ridge.log_density, self._density))
        doubt, efficiency = self._check(normal)
        points = self._with_given_values(ridge.bend(self._dispersed(mean, normal.root)) for _ in count())
        inits = [submodel.parameters.to_stan(ridge.straighten(point)) for point in points]
        return self._tuned(
            submodel, Start(inits, covariance, doubt, normality=efficiency), **ridge.stan_data()
        )

    def _check(self, normal: Laplace) -> tuple[str | None, float]:
        """Why a normal approximation is poor, if it is; and the share of its draws that are effective."""
        weights = smoothed_weights(normal.propose(_DRAWS_TO_CHECK, self._rng)[1])
        efficiency = weights.ess / _DRAWS_TO_CHECK
        # Among nearly equal weights, the shape of the tail is noise.
        if (fault := weights.fault(least_share=0.1)) and efficiency < NEARLY_NORMAL:
            return f"a normal approximation fits the posterior poorly ({fault})", efficiency
        return None, efficiency

    def laplace(self) -> Posterior | str:
        if self._mode_doubt:
            return self._mode_doubt
        return self._normal.run(lambda at: self._parameters.draws(at[None]), self._options, self._rng)

    def for_pathfinder(self) -> Tuned | str:
        return self._mode_doubt or self._tuned(
            self._submodel, Start(self._inits(width=10), self._modes[0].covariance)
        )

    def mode(self) -> Posterior:
        mode, parameters = self._modes[0], self._parameters
        positive = [c.prior_names.get(name, False) for c in parameters.components for name in c.names]
        estimate, error = parameters.to_user(mode.point), np.full(len(mode.point), np.nan)
        if mode.found:
            error = standard_errors(parameters.to_user, mode.point, mode.root, step=1e-3)
        return Posterior.at_mode(parameters.names, estimate, error, positive, self._mode_doubt)

    @property
    def best(self) -> Mode:
        return self._modes[0]

    @cached_property
    def _modes(self) -> list[Mode]:
        """The distinct modes that dispersed searches find, best first."""
        derivatives = partial(self._density.derivatives, jacobian=self._options.method != "map")
        starts = starting_points(self._submodel, self._rng)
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
        move /= max(1, np.abs(move).max())  # a skewed posterior has a steep side
        return self._parameters.within_prior(centre, move)

    def _with_given_values(self, points: Iterator[Floats]) -> list[Floats]:
        """One for each chain."""
        return [self._parameters.with_values(next(points), given) for given in self._options.chain_inits]

    def _tuned(self, submodel: Submodel, start: Start, **tuning: Any) -> Tuned:
        parameters = self._parameters
        data = submodel.stan_data() | tuning
        return Tuned(
            submodel, data, start, lambda variables: parameters.draws(parameters.from_stan(variables))
        )


def starting_points(submodel: Submodel, rng: np.random.Generator) -> list[Floats]:
    """Least squares; and dispersed points too, unless the likelihood is log-concave and priors weak."""
    parameters, scale = submodel.parameters, submodel.scale
    start = least_squares(parameters, scale)
    starts = [start]
    medians = {
        name: float(prior.quantile(0.5, part.prior_names[name]))
        for part in parameters.components
        for name, prior in part.priors.items()
        if name in parameters.given and name in part.names and not isinstance(prior, Flat)
    }
    if medians:  # a prior at odds with the data makes a mode of its own
        at_priors = parameters.with_values(start, medians)
        refitted = least_squares(parameters, scale, at_priors[parameters.spans[0]])
        starts.append(parameters.with_values(refitted, medians))
    if submodel.may_have_several_modes:
        move = rng.standard_normal(len(start))
        starts += [parameters.within_prior(start, sign * move / np.linalg.norm(move)) for sign in (1, -1)]
    return starts
