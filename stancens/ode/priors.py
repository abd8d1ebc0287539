"""The priors of an ODE model: weak defaults around the guesses, and the user's own by name."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Floats
from ..errors import ModelError
from ..priors import Flat, HalfNormal, Normal, Prior, PriorChoice, read_priors
from .bounds import POSITIVE, UNBOUNDED, Bounds
from .declarations import finite_number
from .hierarchy import Hierarchy

# On the log scale, 95% of a default prior lies within a factor of 19 of the guess.
_WIDTH = 1.5
_TRIES_PER_DRAW = 200
DEFAULT_LKJ = 2.0
# A prior that holds the truth moves an estimate by this many posterior sds 3 times in 1,000, at most.
_LARGEST_PULL = 1.5
_UNINFORMED = 0.8  # of the prior's sd


@dataclass(frozen=True)
class BoundedPrior:
    """A prior on `bounds.natural(x)`, cut to the bounds, for an unconstrained x."""

    subject: str
    prior: Prior
    bounds: Bounds = UNBOUNDED

    @property
    def stan_row(self) -> tuple[float, ...]:
        return self.prior.form(positive=False)

    def log_density(self, x: Floats) -> Floats:
        """Of x, up to a constant."""
        return self.prior.log_density(self.bounds.natural(x)) + self.bounds.log_slope(x)

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        """Draws of x."""
        values, outside = np.empty(shape), np.ones(shape, dtype=bool)
        for _ in range(_TRIES_PER_DRAW):
            values[outside] = self.prior.quantile(rng.random(outside.sum()), self.bounds.lower >= 0)
            if not (outside := ~self.bounds.holds(values)).any():
                return self.bounds.link(values)
        raise ModelError(f"Almost all of the prior {self.prior!r} of {self.subject} is outside its bounds.")


class OdePriors:
    """Every prior of a model.

    Attributes:
        given: The user's own.
        standardise: Maps the population vector to what the default priors are about: the value at the
            mean covariates, in place of the intercept.
    """

    def __init__(self, hierarchy: Hierarchy, priors: PriorChoice, lkj: float) -> None:
        self._hierarchy, self.lkj = hierarchy, finite_number(lkj, "lkj")
        if self.lkj <= 0:
            raise ModelError(f"lkj must be above 0, not {lkj!r}.")
        h, X = hierarchy, hierarchy.study.cohort.X[:, : len(hierarchy.owner)]
        bounds = h.bounds | {h.parameter_names[k]: h.parameters[k].bounds for k in h.unpooled}
        self.given = read_priors(priors, {name: ends.lower >= 0 for name, ends in bounds.items()})
        self.standardise, self._map = np.eye(len(h.population_names)), np.eye(len(h.bounds))
        self.steps = np.ones(len(h.population_names))
        self._priors, self._defaults = [], []
        for i, (name, ends) in enumerate(bounds.items()):
            k = [*h.owner, *h.random, *h.grouped, *h.unpooled][i]
            if h.sds.start <= i < h.sds.stop:
                self._priors.append(
                    BoundedPrior(name, self.given.get(name, HalfNormal(h.scales[k])), POSITIVE)
                )
                self._defaults.append((0.0, h.scales[k]))
                continue
            if name == h.parameter_names[k]:
                self._defaults.append((h.link_guesses[k], _WIDTH * h.scales[k]))
            else:
                self._defaults.append((0.0, h.scales[k] / X[:, i].std()))
            default = BoundedPrior(ends.describe_link(name), Normal(*self._defaults[-1]))
            if i < len(h.owner):
                self.steps[i] = h.scales[k] / (X[:, i].std() or 1)
            if name == h.parameter_names[k] and h.owner.count(k) > 1:
                self.standardise[i, : len(h.owner)] = X.mean(axis=0) * np.equal(h.owner, k)
                if name not in self.given:
                    self._map[i] = self.standardise[i, : len(h.bounds)]
                    default = BoundedPrior(f"{default.subject} at the mean covariates", default.prior)
            if isinstance(self.given.get(name), Flat):
                self._priors.append(BoundedPrior(default.subject, Flat()))
            else:
                self._priors.append(
                    BoundedPrior(name, self.given[name], ends) if name in self.given else default
                )
        # LKJ makes the partial correlations independent betas (Lewandowski, Kurowicka and Joe 2009).
        after = {c: len(block) - 2 - j for block in h.blocks for j, c in enumerate(block)}
        self._pair_shapes = np.array([self.lkj + after[c] / 2 for _, c in h.pairs])

    @property
    def unpooled(self) -> list[BoundedPrior]:
        return self._priors[len(self._map) :]

    def log_density(self, population: Floats) -> Floats:
        """Of population vectors (..., parameter), up to a constant."""
        count = len(self._map)
        subjects = population[..., :count] @ self._map.T
        total = -2 * np.log(np.cosh(population[..., count:])) @ self._pair_shapes
        return total + sum(self._priors[i].log_density(subjects[..., i]) for i in range(count))

    def describe(self) -> list[str]:
        return [
            *(f"{bounded.subject} ~ {bounded.prior!r}" for bounded in self._priors),
            *(f"cor({', '.join(block)}) ~ LKJ({self.lkj:g})" for block in self._hierarchy.correlated),
        ]

    def conflicts(self, centre: Floats, root: Floats) -> Iterator[str]:
        """Default priors that overrule the data, given the population vector's mode and covariance root."""
        h, count = self._hierarchy, len(self._map)
        modes, spreads = self._map @ centre[:count], np.linalg.norm(self._map @ root[:count], axis=1)
        for i, (name, mode, spread) in enumerate(zip(h.bounds, modes, spreads, strict=True)):
            if name in self.given:
                continue
            middle, width = self._defaults[i]
            if i >= h.sds.start:
                mode, spread = np.exp(mode), np.exp(mode) * spread
            default = f"{self._priors[i].subject} ~ {self._priors[i].prior!r}"
            remedy = f"Give a guess of the right size, or a prior for {name!r} in priors=."
            # Nothing says how large an unbounded parameter with a guess near 0 may be.
            sizeless = name in h.parameter_names and h.bounds[name] == UNBOUNDED and abs(middle) < 1
            if abs(mode - middle) * spread / width**2 > _LARGEST_PULL:
                yield f"The default prior {default} pulls its estimate away from the data. {remedy}"
            elif sizeless and spread > _UNINFORMED * width:
                yield f"The default prior {default} sets its size, and the data do not. {remedy}"

    def sample(self, rng: np.random.Generator, size: int) -> tuple[Floats, Floats]:
        """Draws of the population vector, and of the unpooled parameters: (sample, unit, parameter)."""
        count, units = len(self._map), len(self._hierarchy.study.units)
        subjects = np.reshape(
            [bounded.sample(rng, (size,)) for bounded in self._priors[:count]], (count, size)
        )
        partial = 2 * rng.beta(self._pair_shapes, self._pair_shapes, (size, len(self._pair_shapes))) - 1
        unpooled = np.reshape([b.sample(rng, (units, size)) for b in self.unpooled], (-1, units, size))
        return np.hstack([np.linalg.solve(self._map, subjects).T, np.arctanh(partial)]), unpooled.T

    def stan_data(self) -> dict[str, Any]:
        return {
            "n_priors": len(self._priors),
            "prior_map": np.pad(self._map, [(0, 0), (0, len(self._pair_shapes))]),
            "prior": np.array([bounded.stan_row for bounded in self._priors], dtype=float),
            "prior_bounds": np.array([bounded.bounds.stan_row for bounded in self._priors], dtype=float),
            "pair_shape": self._pair_shapes,
        }
