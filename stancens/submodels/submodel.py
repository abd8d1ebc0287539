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
from ..families import Family
from ..parallel import single_threaded_blas
from ..priors import PriorChoice
from ..results.model import Response, RowParameters
from . import likelihood, ridge, whitening
from .component import Component
from .density import LogPosterior
from .parameters import Parameters, least_squares
from .pilot import Estimate, along, run_pilot
from .predictor import Predictor
from .random_effects import RandomEffect
from .sandwich import with_sandwich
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
            parameters = Parameters.build(family, terms, scale, priors)
        for effect in parameters.effects:
            response.observed.require_unsampled(
                f"The estimate of {effect.scale_names[0]!r}",
                "Use ordinary terms: C(g) for groups, and cr(x, df=4, constraints='center') for a curve.",
            )
        return cls(response, scale, parameters)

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

    def without(self, held_out: Floats) -> Self:
        """With `held_out` taken from the rows' weights. The priors and the terms stay as they are."""
        observed = replace(self.observed, weights=np.maximum(self.observed.weights - held_out, 0))
        return replace(self, response=replace(self.response, observed=observed))

    def along_ridge(self) -> Self | None:
        """With the same posterior, in the coordinates of a `Ridge`. None if no one scale could make one."""
        location, *others = self.parameters.components
        if not others or isinstance(others[0], Predictor) or others[0].parameter.link.name != "log":
            return None
        assert isinstance(location, Predictor)
        components = (replace(location, on_ridge=True), *others)
        return replace(self, parameters=replace(self.parameters, components=components))

    def row_parameters(self, draws: Draws, data: pd.DataFrame | None, groups: str) -> RowParameters:
        """As in the Model protocol."""
        parts = {c.parameter.name: c.row_values(draws, data, groups) for c in self.parameters.components}
        return lambda rows: {name: values(rows) for name, values in parts.items()}

    def header(self) -> list[str]:
        """The model in a few lines."""
        lines = [self._equation]
        for predictor in self.parameters.predictors:
            p = predictor.stan_name
            effects = "".join(f" + the effects {effect.setting.key}" for effect in predictor.effects)
            lines.append(f"{p} = {p}_offset + {p}_X * {p}_b{effects}")
        return (
            lines + ["Each row is in the data only because y lies in its window."] * self.response.truncated
        )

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
        log_lik, scale = along(part, linears, self.family, observed)
        slopes, bends = (
            np.where(np.isfinite(a) & (observed.weights > 0), a, 0).ravel()
            for a in row_derivatives(log_lik, [linears[part]], [scale])[1:]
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
        structure = self.family, self.response.truncated
        return likelihood.declarations(*structure), likelihood.statements(
            *structure, self.parameters.predictors
        )

    def _outcome_data(self) -> dict[str, Any]:
        return likelihood.data(self.family, self.response.truncated, self.observed)
