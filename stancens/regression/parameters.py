"""All of a regression's parameters: one vector of coordinates, and any effects."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Floats, spans
from ..engine.posterior import Draws
from ..errors import DataError, ModelError, no_such_parameter
from ..families import Family
from ..priors import LKJ, Beta, HalfStudentT, LogNormal, Normal, Prior, PriorChoice, read_priors
from .basis import Basis
from .component import Component
from .effects import Effect
from .links import IDENTITY, LOG, LOGIT, Link
from .predictor import Predictor
from .scalar import Scalar
from .scale import OutcomeScale
from .terms import Terms

# The spread that log sigma or logit cure is taken to have between rows, which sets their default priors.
_LINKED_SPREAD = 0.5


@dataclass(frozen=True, eq=False)
class Parameters:
    """A component for each of the family's parameters, in Stan's order; and the user's priors."""

    components: tuple[Component, ...]
    given: Mapping[str, Prior]

    @classmethod
    def build(
        cls, family: Family, terms: Mapping[str, Terms], scale: OutcomeScale, priors: PriorChoice
    ) -> "Parameters":
        plain = cls(tuple(_component(name, family, terms, scale) for name in family.parameters), {})
        for name, count in Counter([*plain.names, *plain.pooled_names]).items():
            if count > 1:
                raise DataError(
                    f"Two parameters would be called {name!r}. Remove a repeated term, or rename the column."
                )
        positive = {name: flag for part in plain.components for name, flag in part.prior_names.items()}
        # A flat prior on an effect's scale leaves no posterior, so "flat" means the other parameters.
        if not isinstance(priors, str):
            positive |= {name: True for effect in plain.effects for name in effect.priors}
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
    def effects(self) -> list[Effect]:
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
        parts: list[Component | Effect] = [*self.components, *self.effects]
        return {name: prior for part in parts for name, prior in part.priors.items()}

    @cached_property
    def spans(self) -> list[slice]:
        """Where each component's coordinates are."""
        return spans(len(part.names) for part in self.components)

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

    def draws(self, coordinates: Floats, pooled: Sequence[tuple[Floats, Floats]] = ()) -> Draws:
        """From coordinates, and each effect's scales and coefficients, all of shape (chain, draw, ...)."""
        columns, hidden = [self.to_user(coordinates), *(scales for scales, _ in pooled)], {}
        for effect, (_, coefficients) in zip(self.effects, pooled, strict=True):
            if effect.coefficient_names:
                columns.append(coefficients)
            else:
                hidden[effect.setting.key] = coefficients
        return Draws((*self.names, *self.pooled_names), np.concatenate(columns, axis=-1), hidden)

    def with_values(self, coordinates: Floats, given: Mapping[str, float]) -> Floats:
        """Coordinates, moved so that the named parameters have the given values in the user's units."""
        known = (*self.names, *self.pooled_names)
        for name in given.keys() - set(known):
            raise no_such_parameter(name, known)
        values = [
            given.get(name, value) for name, value in zip(self.names, self.to_user(coordinates), strict=True)
        ]
        links = {part.parameter: part.link for part in self.components if isinstance(part, Scalar)}
        sds = {name for effect in self.effects for name in effect.scale_names[: effect.width]}
        for name, value in given.items():
            with np.errstate(all="ignore"):
                linked = links.get(name, IDENTITY).forward(np.array(value, float))
            if not np.isfinite(linked) or (name in sds and value < 0):
                raise ModelError(f"{value} is not a possible value of {name!r}.")
        return self.from_user(np.array(values, float)) if given else coordinates

    def _each(self, convert: Callable[[Component, Floats], Floats], array: Floats) -> Floats:
        return np.concatenate([convert(part, piece) for part, piece in self.split(array)], axis=-1)


def _component(parameter: str, family: Family, terms: Mapping[str, Terms], scale: OutcomeScale) -> Component:
    def predictor(link: Link, centre: float, spread: float, intercept: Prior | None = None) -> Predictor:
        fixed = terms[parameter].fixed
        basis = Basis.of(fixed.fitted, fixed.names, scale.weights, centre, spread)
        return Predictor(parameter, link, terms[parameter], basis, scale, intercept)

    # Under heavy truncation each coefficient has room that grows as a power of sigma, which would pull the
    # posterior to the far end of their priors. So the tail of the prior of sigma falls as fast.
    count = len(terms["mu"].fixed.names)
    match parameter, terms.get(parameter):
        case "mu", _:
            return predictor(IDENTITY, scale.centre, scale.spread)
        case "sigma", Terms():
            held = Normal(float(np.log(scale.sigma)), 0.85 / (count + 1) ** 0.5)
            return predictor(
                LOG, np.log(scale.sigma), _LINKED_SPREAD, held if scale.heavily_truncated else None
            )
        case "sigma", None if scale.heavily_truncated:
            nu = family.error.tail_power * count + 1
            return Scalar(parameter, LOG, HalfStudentT(nu, 2 * scale.sigma / nu**0.5))
        case "sigma", None if scale.mostly_censored:
            # A prior that is flat in sigma, not in its logarithm, overstates it when events are few.
            return Scalar(parameter, LOG, LogNormal(float(np.log(scale.sigma / 2)), 1.25))
        case "sigma", None:
            return Scalar(parameter, LOG, HalfStudentT(3, 2.5 * scale.sigma))
        case "cure", Terms():
            return predictor(LOGIT, 0.0, _LINKED_SPREAD)
        case "cure", None:
            return Scalar(parameter, LOGIT, Beta(1, 1))
    assert family.shape is not None
    return Scalar(parameter, LOG if family.shape.positive else IDENTITY, family.shape.prior)
