"""A submodel whose family has a baseline, which is placed on the events and shaped by `strata` and `tve`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..arrays import Floats
from ..censoring import RIGHT, Observed, describe_values, recorded_value
from ..errors import DataError, ModelError
from ..families import HazardFamily
from ..families.cure import Cured
from ..families.gumbel import GumbelError
from ..families.hazards.knots import Events
from ..results.model import Response
from .baseline import Baseline
from .component import Component
from .identification import refuse_changing_predictors
from .parameters import Parameters, component_for
from .predictor import Predictor
from .random_effects import Mlp
from .scale import OutcomeScale
from .submodel import Submodel
from .terms import Terms


class HazardSubmodel(Submodel):
    """Its default priors are on the scale of a log hazard ratio, whatever the spread of the times."""

    @classmethod
    def _components(
        cls, response: Response, terms: Mapping[str, Terms], scale: OutcomeScale
    ) -> tuple[Response, OutcomeScale, list[Component]]:
        observed, (own, *others), inner = response.observed, terms.values(), response.family.inner
        assert isinstance(inner, HazardFamily)
        cured = isinstance(response.family, Cured)
        _check_terms(own, others, observed)
        if cured:
            remedy = "Whether a subject is cured is settled at time 0. Leave out cure=, or that predictor."
            refuse_changing_predictors(response, remedy)
        events = Events.of(observed)
        dfs = {k: df or inner.default_tve_df for k, df in own.time_varying.items()}
        inner = inner.bound(events, sorted(set(dfs.values())))
        family = Cured.of(inner) if cured else inner

        level = _level(inner, observed, events, own.fitted_offset)
        scale = replace(scale, centre=level, spread=1.0, values=np.full(len(observed), level))
        scale = replace(scale, mostly_censored=False, heavily_truncated=False)
        baseline = Baseline.of(inner, own, dfs, observed, events, scale.weights)
        location = component_for(family.free[0], terms, scale)
        assert isinstance(location, Predictor)
        components = [replace(location, widening=baseline.widening), baseline]
        components += [component_for(p, terms, scale) for p in family.free[len(inner.free) :]]
        return replace(response, family=family), scale, components

    def with_trends(self) -> "HazardSubmodel":
        """With default priors, and a trend in time for each effect that has none."""
        terms = {predictor.parameter.name: predictor.terms for predictor in self.parameters.predictors}
        own = terms[self.family.location]
        added = {k: 1 for k, name in enumerate(own.fixed.names) if k and not name.startswith("strata(")}
        terms[self.family.location] = replace(own, time_varying=added | dict(own.time_varying))
        response, scale, components = self._components(self.response, terms, self.scale)
        return HazardSubmodel(response, scale, Parameters.build(components, None))

    @property
    def may_have_several_modes(self) -> bool:
        return self.family is not self.family.inner or bool(self.response.background)


def _check_terms(own: Terms, others: list[Terms], observed: Observed) -> None:
    if any(part.strata or part.time_varying for part in others):
        raise ModelError("strata() and tve() belong in the main formula, not in cure=.")
    if any(isinstance(effect, Mlp) for part in (own, *others) for effect in part.effects):
        raise ModelError(
            "mlp() is not available with a hazard family. Use s(x), or a family such as 'weibull'."
        )
    if own.fixed.names[0] != "Intercept":
        raise ModelError("The intercept is the level of the baseline hazard. Leave out 0 + or - 1.")
    if own.strata is not None:
        events = observed.counted & (observed.outcome.code != RIGHT)
        counts = np.bincount(own.strata.fitted, events)
        at_risk = np.bincount(own.strata.fitted, observed.counted)
        if empty := [own.strata.labels[k] for k in np.flatnonzero((counts == 0) & (at_risk > 0))]:
            raise DataError(
                f"In strata({own.strata.name}), there is no event in {describe_values(empty)}, so no "
                "baseline can be estimated there. Merge those rows with another stratum, or drop them."
            )


def _level(family: HazardFamily, observed: Observed, events: Events, offset: Floats) -> float:
    """The mu at which the starting baseline, with no predictors, expects as many events as there are."""
    start = {"mu": 0.0} | {p.name: p.start for p in family.free[1:]}
    as_hazard = replace(family, error=GumbelError())
    rows, outcome = observed.counted, observed.outcome.within(np.maximum(observed.window.lower, 0), np.inf)
    ends = recorded_value(outcome.lower, outcome.upper)[rows], observed.window.lower[rows]
    until_exit, until_entry = (-as_hazard.log_sf(end, **start) for end in ends)
    centre = np.average(offset[rows], weights=observed.weights[rows])
    exposure = (observed.weights * np.exp(offset - centre))[rows] @ (until_exit - until_entry)
    return float(family.error.inverse_log_sf(-events.weights.sum() / exposure) - centre)
