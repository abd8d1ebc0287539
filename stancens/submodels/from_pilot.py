"""Fitting a submodel that has random effects. A pilot fit tunes its parameterisation and its starts."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..arrays import Floats
from ..engine.nuts import Start
from ..engine.options import FitOptions
from ..engine.posterior import Draws
from . import whitening
from .from_mode import Tuned
from .pilot import Estimate
from .predictor import Predictor
from .random_effects import GroupEffect, RandomEffect
from .submodel import Submodel
from .whitening import EffectTuning

_SHORT_WARMUP, _WARMUP = 100, 350
# With fewer groups than this that the data tell apart, the posterior of their sd is far from normal.
_ENOUGH_GROUPS = 15


class PilotFitter:
    """One fit of one submodel. It has no `mode` or `laplace`, since a joint mode says nothing of an sd."""

    def __init__(self, submodel: Submodel, options: FitOptions) -> None:
        self._submodel, self._parameters, self._options = submodel, submodel.parameters, options
        self._rng = np.random.default_rng(options.seed)
        self._estimates = submodel.pilot()
        self._tunings = {
            e.component.parameter.name: e.system.tuning(e.point) for e in self._estimates if e.effects
        }

    def for_nuts(self) -> Tuned:
        inits = [self._init(given) for given in self._options.chain_inits]
        start = Start(inits, self._variances(), short_warmup=0, full_warmup=_WARMUP, adapt_delta=0.95)
        if self._is_nearly_normal():
            start = replace(start, short_warmup=_SHORT_WARMUP, adapt_delta=0.7)
        return Tuned(self._submodel, self._submodel.stan_data(self._tunings), start, self._to_draws)

    for_pathfinder = for_nuts

    def _tuned_effects(self, estimate: Estimate) -> list[tuple[RandomEffect, EffectTuning]]:
        tuning = self._tunings.get(estimate.component.parameter.name)
        return list(zip(estimate.effects, tuning.effects, strict=True)) if tuning else []

    def _is_nearly_normal(self) -> bool:
        """With many groups that the data tell apart, and a plain likelihood, the pilot's metric will do."""
        pairs = [pair for estimate in self._estimates for pair in self._tuned_effects(estimate)]
        return self._submodel.is_location_scale and all(
            isinstance(e, GroupEffect) and _known_units(tuned).min() > max(_ENOUGH_GROUPS, e.units / 3)
            for e, tuned in pairs
        )

    def _variances(self) -> Floats:
        """Rough posterior variances of Stan's unconstrained parameters, in Stan's order."""
        parts = []
        for estimate in self._estimates:
            fixed = np.diag(estimate.system.fixed_covariance)
            parts.append(np.ones_like(fixed) if estimate.effects else fixed)
            for effect, tuned in self._tuned_effects(estimate):
                parts += [*effect.scale_variances(1 / (1 + 2 * _known_units(tuned))), np.ones(effect.size)]
        return np.concatenate(parts)

    def _init(self, given: Mapping[str, float]) -> dict[str, Floats]:
        """Twice as dispersed as the pilot's posterior."""
        rng, parameters = self._rng, self._parameters
        moves = [
            2 * np.linalg.cholesky(e.system.fixed_covariance) @ rng.standard_normal(len(e.component.names))
            for e in self._estimates
        ]
        centre = np.concatenate([e.point[: len(e.component.names)] for e in self._estimates])
        point = parameters.within_prior(centre, np.concatenate([m / max(1, np.abs(m).max()) for m in moves]))
        point = parameters.with_values(point, given)
        values: dict[str, Floats] = {}
        for estimate, (component, own) in zip(self._estimates, parameters.split(point), strict=True):
            if not estimate.effects:
                values |= component.to_stan(own)
                continue
            assert isinstance(component, Predictor)
            tuning = self._tunings[component.parameter.name]
            covariances = [self._init_covariance(*pair, given) for pair in self._tuned_effects(estimate)]
            z = [rng.standard_normal(effect.size) for effect in estimate.effects]
            values |= whitening.stan_parameters(
                component, np.linalg.solve(tuning.root, own - tuning.centre), covariances, z
            )
        return values

    def _init_covariance(
        self, effect: RandomEffect, tuned: EffectTuning, given: Mapping[str, float]
    ) -> Floats:
        sds = np.sqrt(np.diag(tuned.covariance[0]))
        dispersed = sds * np.exp(
            self._rng.standard_normal(effect.width) * np.sqrt(2 / (2 + _known_units(tuned)))
        )
        factor = (
            np.array([given.get(name, sd) for name, sd in zip(effect.scale_names, dispersed, strict=False)])
            / sds
        )
        return tuned.covariance * factor * factor[:, None]

    def _to_draws(self, variables: Mapping[str, Floats]) -> Draws:
        pooled = [(e.scales_from_stan(variables), variables[e.setting.key]) for e in self._parameters.effects]
        return self._parameters.draws(self._parameters.from_stan(variables), pooled)


def _known_units(tuned: EffectTuning) -> Floats:
    """For each varying coefficient, about how many units the data tell apart."""
    posterior = np.linalg.inv(tuned.H + np.linalg.inv(tuned.covariance))
    return np.square(1 - np.einsum("jcc->jc", posterior) / np.einsum("jcc->jc", tuned.covariance)).sum(axis=0)
