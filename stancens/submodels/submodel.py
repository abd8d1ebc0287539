"""One outcome: its rows, its family, and a predictor or a number for each of the family's parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..censoring import Observed
from ..codegen.program import Fragment, library
from ..engine.differences import row_derivatives
from ..engine.posterior import Draws, Posterior
from ..errors import ModelError
from ..families import Family
from ..parallel import single_threaded_blas
from ..priors import PriorChoice
from ..results.model import Response, RowParameters
from . import likelihood, ridge, whitening
from .baseline import Baseline
from .component import Component
from .density import LogPosterior
from .identification import refuse_changing_predictors
from .parameters import Parameters, component_for, least_squares
from .pilot import Estimate, along, run_pilot
from .predictor import Predictor
from .random_effects import GroupEffect, Horseshoe, Mlp, RandomEffect, Spline
from .sandwich import with_sandwich
from .scalar import Scalar
from .scale import OutcomeScale
from .terms import Terms
from .whitening import Tuning


@dataclass(frozen=True, eq=False)
class Submodel:
    """Its Stan code depends on its structure alone: names, sizes and priors are all data."""

    response: Response
    scale: OutcomeScale
    parameters: Parameters

    @classmethod
    def build(
        cls,
        response: Response,
        formulas: Mapping[str, str],
        priors: PriorChoice,
        scope: Mapping[str, Any] | None,
    ) -> Self:
        """`formulas` holds the terms of each parameter that has any. `scope` is as for `Design.build`."""
        frame, family = response.data, response.family
        others = [name for name in frame.columns if name not in response.columns]
        with single_threaded_blas:
            terms = {name: Terms.build(text, frame, others, scope) for name, text in formulas.items()}
            response = response.predicted_by(name for part in terms.values() for name in part.columns)
            offset, predictors = (
                terms[family.location].fitted_offset,
                response.data[list(response.predictors)],
            )
            scale = OutcomeScale.of(response.observed, family, offset, predictors)
            response, scale, components = cls._components(response, terms, scale)
            parameters = Parameters.build(components, priors)
        for effect in parameters.effects:
            response.observed.require_unsampled(
                f"The estimate of {effect.scale_names[0]!r}",
                "Use ordinary terms: C(g) for groups, and cr(x, df=4, constraints='center') for a curve.",
            )
        return cls(response, scale, parameters)

    @classmethod
    def _components(
        cls, response: Response, terms: Mapping[str, Terms], scale: OutcomeScale
    ) -> tuple[Response, OutcomeScale, list[Component]]:
        """With the response and the scale, which a subclass may complete from the terms."""
        if any(part.strata or part.time_varying for part in terms.values()):
            raise ModelError(
                f"strata() and tve() need a family with a baseline hazard, such as 'cox', not "
                f"{response.family.name!r}. Or let the spread differ between groups, with sigma=."
            )
        refuse_changing_predictors(
            response,
            f"The {response.family.name} family assumes that predictors have held since time 0. Use a hazard "
            "family, such as 'cox' or 'weibull_ph'.",
        )
        return response, scale, [component_for(p, terms, scale) for p in response.family.free]

    @property
    def family(self) -> Family:
        return self.response.family

    @property
    def observed(self) -> Observed:
        return self.response.observed

    @property
    def is_location_scale(self) -> bool:
        """Whether nothing but a location and a scale is estimated, from rows that are not truncated."""
        return not self.response.truncated and all(p.role in ("location", "scale") for p in self.family.free)

    @property
    def may_have_several_modes(self) -> bool:
        return (
            not self.is_location_scale
            or len(self.parameters.predictors) > 1
            or bool(self.family.shape)
            or bool(self.response.background)
        )

    @property
    def baseline(self) -> Baseline | None:
        return next((part for part in self.parameters.components if isinstance(part, Baseline)), None)

    def without(self, held_out: Floats) -> Self:
        """With `held_out` taken from the rows' weights. The priors and the terms stay as they are."""
        observed = replace(self.observed, weights=np.maximum(self.observed.weights - held_out, 0))
        return replace(self, response=replace(self.response, observed=observed))

    def along_ridge(self) -> Self | None:
        """With the same posterior, in the coordinates of a `Ridge`. None if no one scale could make one."""
        location, *others = self.parameters.components
        if not others or not isinstance(others[0], Scalar) or others[0].parameter.link.name != "log":
            return None
        assert isinstance(location, Predictor)
        components = (replace(location, on_ridge=True), *others)
        return replace(self, parameters=replace(self.parameters, components=components))

    def row_parameters(self, draws: Draws, data: pd.DataFrame | None, groups: str) -> RowParameters:
        """As in the Model protocol."""
        parts = [part.row_parameters(draws, data, groups) for part in self.parameters.components]
        return lambda rows: {name: values for part in parts for name, values in part(rows).items()}

    @property
    def coefficient_scales(self) -> dict[str, str]:
        """The coefficients that are each one log ratio, or probit, at all times; with what they are."""
        location, *others = self.parameters.predictors
        if (
            not self.response.is_time
            or not self.family.positive
            or any(p.parameter.role == "scale" for p in others)
        ):
            return {}
        groups = dict.fromkeys(e.grouping.name for e in location.effects if isinstance(e, GroupEffect))
        scale = self.family.coefficient_scale.replace(
            "hazard", "excess hazard" if self.response.background else "hazard"
        )
        scale += f", conditional on the frailty of {' and '.join(groups)}" * bool(groups)
        curved = {name for e in location.effects if isinstance(e, Spline | Mlp) for name in e.design.names}
        shrunk = [name for e in location.effects if isinstance(e, Horseshoe) for name in e.coefficient_names]
        names = [
            name
            for k, name in enumerate(location.names)
            if name != "Intercept" and not name.startswith("strata(") and k not in location.terms.time_varying
        ]
        return dict.fromkeys([name for name in names + shrunk if name not in curved], scale)

    def header(self) -> list[str]:
        """The model in a few lines."""
        lines = [self._equation]
        for predictor in self.parameters.predictors:
            p = predictor.stan_name
            effects = "".join(f" + the effects {effect.setting.key}" for effect in predictor.effects)
            lines.append(f"{p} = {p}_offset + {p}_X * {p}_b{effects}")
        lines += ["Each row is in the data only because y lies in its window."] * self.response.truncated
        return lines + ["The hazard of y is in excess of the background."] * bool(self.response.background)

    def stan_priors(self) -> list[str]:
        """The priors under Stan's names, since users' names stay out of a program."""
        parts: list[Component | RandomEffect] = [*self.parameters.components, *self.parameters.effects]
        return [line for part in parts for line in part.stan_priors()]

    def fragments(self) -> list[Fragment]:
        declarations, statements = self._outcome_fragments()
        fragments = [*declarations, library("priors")]
        for part in self.parameters.components:
            fragments.append(part.fragment())
            if isinstance(part, Predictor) and part.effects:
                fragments += whitening.fragments(part)
            if isinstance(part, Predictor) and part.on_ridge:  # in place of mu_b, as the metric expects
                fragments.append(ridge.fragment(self.parameters.components[1].parameter.name))
        return [*fragments, *statements]

    def stan_data(self, tunings: Mapping[str, Tuning] | None = None) -> dict[str, Any]:
        """With no `tunings` from a pilot fit, effects are non-centred."""
        values = self._outcome_data()
        for part in self.parameters.components:
            values |= part.stan_data()
            if isinstance(part, Predictor) and part.effects:
                values |= whitening.stan_data(
                    part, tunings[part.parameter.name] if tunings else Tuning.neutral(part)
                )
        return values

    def stan_parameters(self, draws: Draws) -> dict[str, Floats]:
        """Values at which the untuned program has the draws' linear predictors."""
        parameters = self.parameters
        values: dict[str, Floats] = {}
        for part, own in parameters.split(parameters.from_user(draws.values[..., : len(parameters.names)])):
            if isinstance(part, Predictor) and part.effects:
                values |= whitening.untuned_parameters(part, own, draws)
            else:
                values |= part.to_stan(own)
        return values

    def log_posterior(self, cores: int) -> LogPosterior:
        """The Stan program's twin in NumPy, for a submodel with no effects."""
        return LogPosterior(self.family, self.parameters, self.observed, cores)

    def pilot(self) -> list[Estimate]:
        """A rough fit of each component, for a submodel with effects."""
        return run_pilot(
            self.family, self.parameters, self.observed, least_squares(self.parameters, self.scale)
        )

    def pull(self, estimates: list[Estimate], part: Component) -> tuple[Floats, Floats]:
        """At a pilot fit: the slope of each row's log-likelihood in one predictor, and its information."""
        observed = self.observed
        linears = {estimate.component: estimate.on_every_row() for estimate in estimates}
        log_lik, scales = along(part, linears, self.family, observed)
        slopes, bends = (
            np.where(np.isfinite(a) & (observed.weights > 0), a, 0).ravel()
            for a in row_derivatives(log_lik, [linears[part]], scales)[1:]
        )
        # Both estimate it. Their mean keeps a row with a slope but no curvature from running off.
        return observed.weights * slopes, observed.weights * (np.maximum(-bends, 0) + slopes**2) / 2

    def finished(self, posterior: Posterior) -> Posterior:
        """What to report of the program's posterior. That of a true likelihood needs no correction."""
        if not self.observed.sampled:
            return posterior
        return with_sandwich(posterior, self.parameters, self.log_posterior(1))

    @property
    def _equation(self) -> str:
        return self.family.equation

    def _outcome_fragments(self) -> tuple[list[Fragment], list[Fragment]]:
        """What comes before the parameters' fragments, and what comes after."""
        statements = likelihood.statements(self.response, self.parameters.predictors, self.baseline)
        return likelihood.declarations(self.response), statements

    def _outcome_data(self) -> dict[str, Any]:
        return likelihood.data(self.response)
