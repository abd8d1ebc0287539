"""All of a regression's parameters: one vector of coordinates, and any effects."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Floats, spans
from ..engine.posterior import Draws
from ..errors import DataError, ModelError, no_such_parameter
from ..families.parameters import IDENTITY, Parameter
from ..priors import LKJ, Beta, Prior, PriorChoice, read_priors
from .basis import Basis
from .component import Component
from .predictor import Predictor
from .random_effects import RandomEffect
from .scalar import Scalar
from .scale import OutcomeScale
from .terms import Terms


@dataclass(frozen=True, eq=False)
class Parameters:
    """A component for each of the family's parameters, in Stan's order; and the user's priors."""

    components: tuple[Component, ...]
    given: Mapping[str, Prior]

    @classmethod
    def build(cls, components: Iterable[Component], priors: PriorChoice) -> "Parameters":
        """From components that have their default priors."""
        plain = cls(tuple(components), {})
        for name, count in Counter([*plain.names, *plain.pooled_names]).items():
            if count > 1:
                raise DataError(
                    f"Two parameters would be called {name!r}. Remove a repeated term, or rename the column."
                )
        positive = {name: flag for part in plain.components for name, flag in part.prior_names.items()}
        # A flat prior on an effect's scale leaves no posterior, so "flat" means the other parameters.
        if not isinstance(priors, str):
            positive |= {name: True for effect in plain.effects for name in effect.priors}
            positive |= {name: False for part in plain.components for name in part.smoothing_names}
        special = {name: type(prior) for name, prior in plain.priors.items() if isinstance(prior, Beta | LKJ)}
        given = read_priors(priors, positive, special)
        for name in (name for name in given if f"{name} (centred)" in given and not isinstance(priors, str)):
            raise ModelError(f"priors: give one for {name!r} or for '{name} (centred)', not for both.")
        chosen = cls(tuple(part.with_priors(given) for part in plain.components), given)
        for effect in chosen.effects:
            effect.check_priors()
        return chosen

    @property
    def predictors(self) -> list[Predictor]:
        return [part for part in self.components if isinstance(part, Predictor)]

    @property
    def effects(self) -> list[RandomEffect]:
        return [effect for predictor in self.predictors for effect in predictor.effects]

    @cached_property
    def names(self) -> tuple[str, ...]:
        """One for each coordinate."""
        return tuple(name for part in self.components for name in part.names)

    @cached_property
    def pooled_names(self) -> tuple[str, ...]:
        """The effects' scales, and then their coefficients."""
        scales = (name for effect in self.effects for name in effect.scale_names)
        return (*scales, *(name for effect in self.effects for name in effect.coefficient_names))

    @property
    def priors(self) -> dict[str, Prior]:
        parts: list[Component | RandomEffect] = [*self.components, *self.effects]
        return {name: prior for part in parts for name, prior in part.priors.items()}

    @cached_property
    def spans(self) -> list[slice]:
        """Where each component's coordinates are."""
        return spans(len(part.names) for part in self.components)

    @cached_property
    def linear_spans(self) -> list[slice]:
        """Where the coordinates of each of the family's parameters are."""
        return spans(matrix.shape[1] for part in self.components for matrix, _ in part.designs(slice(0)))

    def within_prior(self, centre: Floats, move: Floats) -> Floats:
        """`centre + move`, or less far if the prior rules that out."""
        with np.errstate(all="ignore"):
            for share in 0.5 ** np.arange(30):
                if all(np.isfinite(c.log_prior(own, True)) for c, own in self.split(centre + share * move)):
                    break
        return centre + share * move

    def split(self, array: Floats) -> list[tuple[Component, Floats]]:
        """Each component with its part of the last axis."""
        return [(part, array[..., span]) for part, span in zip(self.components, self.spans, strict=True)]

    def to_user(self, coordinates: Floats) -> Floats:
        return self._each(lambda part, piece: part.to_user(piece), coordinates)

    def from_user(self, values: Floats) -> Floats:
        return self._each(lambda part, piece: part.from_user(piece), values)

    def prior_quantile(self, p: Floats) -> Floats:
        return self._each(lambda part, piece: part.prior_quantile(piece), p)

    def to_stan(self, coordinates: Floats) -> dict[str, Floats]:
        return {
            name: value
            for part, piece in self.split(coordinates)
            for name, value in part.to_stan(piece).items()
        }

    def from_stan(self, variables: Mapping[str, Floats]) -> Floats:
        return np.concatenate([part.from_stan(variables) for part in self.components], axis=-1)

    def family_values(self, linear: Iterable[Floats]) -> dict[str, Floats]:
        """The family's parameters by name, from each one's linear predictor."""
        pairs = zip((p for part in self.components for p in part.parameters), linear, strict=True)
        return {parameter.name: parameter.link.inverse(values) for parameter, values in pairs}

    def draws(self, coordinates: Floats, pooled: Sequence[tuple[Floats, Floats]] = ()) -> Draws:
        """From coordinates, and each effect's scales and coefficients, all of shape (chain, draw, ...)."""
        columns, auxiliary = [self.to_user(coordinates), *(scales for scales, _ in pooled)], {}
        for effect, (_, coefficients) in zip(self.effects, pooled, strict=True):
            if effect.coefficient_names:
                columns.append(coefficients)
            else:
                auxiliary[effect.setting.key] = coefficients
        return Draws((*self.names, *self.pooled_names), np.concatenate(columns, axis=-1), auxiliary)

    def with_values(self, coordinates: Floats, given: Mapping[str, float]) -> Floats:
        """Coordinates, moved so that the named parameters have the given values in the user's units."""
        known = (*self.names, *self.pooled_names)
        for name in given.keys() - set(known):
            raise no_such_parameter(name, known)
        values = [
            given.get(name, value) for name, value in zip(self.names, self.to_user(coordinates), strict=True)
        ]
        links = {
            name: part.parameter.link
            for part in self.components
            for name in part.names
            if part.prior_names.get(name)
        }
        sds = {name for effect in self.effects for name in effect.scale_names[: effect.width]}
        for name, value in given.items():
            with np.errstate(all="ignore"):
                linked = links.get(name, IDENTITY).forward(np.array(value, float))
            if not np.isfinite(linked) or (name in sds and value < 0):
                raise ModelError(f"{value} is not a possible value of {name!r}.")
        return self.from_user(np.array(values, float)) if given else coordinates

    def _each(self, convert: Callable[[Component, Floats], Floats], array: Floats) -> Floats:
        return np.concatenate([convert(part, piece) for part, piece in self.split(array)], axis=-1)


def component_for(parameter: Parameter, formulas: Mapping[str, Terms], scale: OutcomeScale) -> Component:
    """`formulas` has the location's terms first."""
    coefficients = len(next(iter(formulas.values())).fixed.names)
    if (terms := formulas.get(parameter.name)) is None:
        return Scalar(parameter, parameter.default_prior(scale, coefficients))
    centre, spread, intercept = parameter.predictor_prior(scale, coefficients)
    basis = Basis.of(terms.fixed.fitted, terms.fixed.names, scale.weights, centre, spread)
    return Predictor(parameter, terms, basis, scale, intercept)


def least_squares(parameters: Parameters, scale: OutcomeScale, coefficients: Floats | None = None) -> Floats:
    """A fit to a stand-in for each row's value; of sigma alone, if mu's coordinates are given."""
    basis = parameters.predictors[0].basis
    shares = scale.weights / (scale.weights.sum() or 1)
    residuals = scale.values - basis.base
    if coefficients is None:
        coefficients = (shares * residuals) @ basis.matrix / basis.scale**2
    residuals = (residuals - basis.matrix @ coefficients) * (shares > 0)
    # An outlier hundreds of sds out would overflow a light-tailed family.
    sigma = max(np.sqrt(shares @ residuals**2), np.abs(residuals).max() / 10)
    sigma = float(sigma if sigma > 1e-9 * scale.spread else scale.spread)
    others = (part.start(sigma) for part in parameters.components[1:])
    return np.concatenate([coefficients, *others])
