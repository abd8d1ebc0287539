"""All of a regression's parameters, as one vector of coordinates."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from ..arrays import Floats
from ..engine.posterior import Draws
from ..errors import DataError, ModelError, suggest
from ..families import Family
from ..priors import HalfStudentT, Prior, PriorChoice, read_priors
from .basis import Basis
from .component import Component
from .predictor import Predictor
from .scalar import Scalar
from .scale import OutcomeScale
from .terms import Terms

# The spread that log sigma is taken to have between rows, which sets its coefficients' default priors.
_LOG_SIGMA_SPREAD = 0.5


@dataclass(frozen=True, eq=False)
class Parameters:
    """A component for each of the family's parameters, in the family's order and Stan's; and the user's priors."""

    components: tuple[Component, ...]
    given: Mapping[str, Prior]

    @classmethod
    def build(
        cls, family: Family, terms: Mapping[str, Terms], scale: OutcomeScale, priors: PriorChoice
    ) -> "Parameters":
        def predictor(parameter: str, centre: float, spread: float) -> Predictor:
            fixed = terms[parameter].fixed
            return Predictor(
                parameter,
                terms[parameter],
                Basis.of(fixed.fitted, fixed.names, scale.weights, centre, spread),
            )

        components: list[Component] = [predictor("mu", scale.centre, scale.spread)]
        if "sigma" in terms:
            components.append(predictor("sigma", np.log(scale.spread), _LOG_SIGMA_SPREAD))
        elif family.has_sigma:
            components.append(Scalar("sigma", True, HalfStudentT(3, 2.5 * scale.spread)))
        if family.shape and family.shape.fixed is None:
            components.append(Scalar(family.shape.name, family.shape.positive, family.shape.prior))
        for name, count in Counter(name for part in components for name in part.names).items():
            if count > 1:
                raise DataError(
                    f"The column {name!r} has the name of a parameter. Rename it, or write I({name})."
                )
        given = read_priors(
            priors, {name: positive for part in components for name, positive in part.prior_names.items()}
        )
        return cls(tuple(part.with_priors(given) for part in components), given)

    @property
    def predictors(self) -> list[Predictor]:
        return [part for part in self.components if isinstance(part, Predictor)]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(name for part in self.components for name in part.names)

    @property
    def priors(self) -> dict[str, Prior]:
        return {name: prior for part in self.components for name, prior in part.priors.items()}

    @cached_property
    def spans(self) -> list[slice]:
        """Where each component's coordinates are."""
        ends = accumulate((len(part.names) for part in self.components), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]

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

    def draws(self, coordinates: Floats) -> Draws:
        """From coordinates of shape (chain, draw, parameter)."""
        return Draws(self.names, self.to_user(coordinates))

    def read_values(self, given: Mapping[str, float], others: Floats | None = None) -> Floats:
        """The user's values by name as a vector, with `others` for those left out."""
        for name in given.keys() - set(self.names):
            raise DataError(f"The model has no parameter {name!r}. {suggest(name, self.names)}")
        if others is None and (absent := [name for name in self.names if name not in given]):
            raise ModelError(f"Give a value for every parameter. These have none: {', '.join(absent)}.")
        values = np.array(
            [given[name] if name in given else others[k] for k, name in enumerate(self.names)], float
        )  # type: ignore[index]
        positive = {name: flag for part in self.components for name, flag in part.prior_names.items()}
        for name, value in zip(self.names, values, strict=True):
            if not np.isfinite(value) or (positive[name] and value <= 0):
                raise ModelError(
                    f"{name!r} must be a finite number{' above 0' * positive[name]}, not {value}."
                )
        return values

    def _each(self, convert: Callable[[Component, Floats], Floats], array: Floats) -> Floats:
        return np.concatenate([convert(part, piece) for part, piece in self.split(array)], axis=-1)
