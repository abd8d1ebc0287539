"""How parameters vary between units and groups, and what their draws are called.

Stan's `population` vector holds, unconstrained: the coefficients, the sds between units, the sds between
groups, and the partial correlations.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from ..arrays import Floats
from ..engine.posterior import Draws
from ..errors import DataError, ModelError, suggest
from ..random_effects import correlation_root, correlations
from .bounds import POSITIVE, UNBOUNDED
from .data.study import Study
from .declarations import Individual, Random
from .equations.system import System

Correlated = bool | Sequence[str] | Sequence[Sequence[str]] | None
# Where searches and simulations begin, as a share of each parameter's scale.
_STARTING_SD = 0.2


class Hierarchy:
    """The layout of the parameters. Its Stan twin is in stan/ode_hierarchy.stan.

    Attributes:
        random: The positions, among the estimated parameters, of the random ones. `unpooled` and `grouped`
            are alike, and `varying` is the random and then the unpooled.
        owner: The parameter that each coefficient belongs to.
        bounds: Those of each member of the population vector but the correlations, by name.
        blocks: The sets of correlated parameters, as positions in `random`. `correlated` has their names.
        pairs: Correlated pairs, as (later, earlier) positions in `random`.
    """

    def __init__(self, system: System, study: Study, correlated: Correlated) -> None:
        self.study, self.parameters = study, list(system.estimated.values())
        self.parameter_names = names = list(system.estimated)
        self.random = [k for k, p in enumerate(self.parameters) if isinstance(p, Random)]
        self.unpooled = [k for k, p in enumerate(self.parameters) if isinstance(p, Individual)]
        self.grouped = [k for k, p in enumerate(self.parameters) if p.group is not None]
        self.varying = self.random + self.unpooled
        self.owner, self.bounds = [], {}
        for name, design in study.designs.items():
            _check_design(name, design.names, design.fitted)
            self.owner += [names.index(name)] * len(design.names)
            self.bounds[name] = system.estimated[name].bounds
            self.bounds |= {f"{name}:{term}": UNBOUNDED for term in design.names[1:]}
        self.bounds |= {f"sd({names[k]})": POSITIVE for k in self.random}
        self.bounds |= {f"sd({names[k]} | {study.group})": POSITIVE for k in self.grouped}
        random = [names[k] for k in self.random]
        self.blocks = _read_blocks(correlated, random)
        self.correlated = [[random[r] for r in block] for block in self.blocks]
        self.pairs = [(r, c) for block in self.blocks for c, r in combinations(block, 2)]
        self.population_names = (*self.bounds, *(f"cor({random[c]}, {random[r]})" for r, c in self.pairs))
        self.group_labels = study.groups.labels if study.groups else ()
        self.names = (
            *self.population_names,
            *(self.group_name(k, label) for k in self.grouped for label in self.group_labels),
            *(self.unit_name(k, label) for k in self.varying for label in study.units.labels),
        )
        self.sds = slice(len(self.owner), len(self.bounds))
        self.link_guesses = np.array([p.bounds.link(p.guess) for p in self.parameters])
        self.scales = np.array([p.scale for p in self.parameters])

    def unit_name(self, k: int, label: str) -> str:
        return f"{self.parameter_names[k]}[{label}]"

    def group_name(self, k: int, label: str) -> str:
        return f"effect({self.parameter_names[k]} | {self.study.group})[{label}]"

    def guess(self) -> Floats:
        """The population vector that the guesses imply."""
        is_intercept = np.diff(self.owner, prepend=-1) != 0
        sds = _STARTING_SD * self.scales[self.random + self.grouped]
        return np.concatenate(
            [self.link_guesses[self.owner] * is_intercept, np.log(sds), [0.0] * len(self.pairs)]
        )

    def natural(self, eta: Floats) -> Floats:
        """Values of shape (..., parameter) in the user's units."""
        return np.stack([p.bounds.natural(eta[..., k]) for k, p in enumerate(self.parameters)], axis=-1)

    def means(self, population: Floats, X: Floats) -> Floats:
        """The mean of eta, (..., unit, parameter), given covariates. An unpooled parameter's is its guess."""
        means = np.zeros((*population.shape[:-1], len(X), len(self.parameters)))
        means[..., self.unpooled] = self.link_guesses[self.unpooled]
        for c, k in enumerate(self.owner):
            means[..., k] += population[..., c, None] * X[:, c]
        for c, (name, _) in enumerate(self.study.offsets, len(self.owner)):
            means[..., self.parameter_names.index(name)] += X[:, c]
        return means

    def unit_means(self, population: Floats, group_effects: Floats) -> Floats:
        """The fitted units' eta before their own effects, given their groups': (..., group, grouped)."""
        means = self.means(population, self.study.cohort.X)
        if self.study.groups:
            means[..., self.grouped] += group_effects[..., self.study.groups.of_row, :]
        return means

    def effect_scales(self, population: Floats) -> tuple[Floats, Floats]:
        """The Cholesky factor of the random effects' covariance, and the sds between groups."""
        sds = np.exp(population[..., self.sds])
        between_units, between_groups = np.split(sds, [len(self.random)], axis=-1)
        return between_units[..., None] * self._correlation_root(population), between_groups

    def unit_precision(self, population: Floats) -> Floats:
        """The inverse covariance of the `varying` parameters' effects. An unpooled one's sd is its scale."""
        count, diagonal = len(self.random), np.diag(self.scales[self.varying])
        root = np.tile(diagonal, (*population.shape[:-1], 1, 1))
        root[..., :count, :count] = self.effect_scales(population)[0]
        return np.linalg.inv(root @ root.mT)

    def to_user(self, population: Floats) -> Floats:
        """The values of `population_names`."""
        values = population.astype(float)
        for i, bounds in enumerate(self.bounds.values()):
            values[..., i] = bounds.natural(population[..., i])
        values[..., len(self.bounds) :] = correlations(self._correlation_root(population), self.pairs)
        return values

    def from_user(self, values: Floats) -> Floats:
        """The inverse of `to_user`."""
        population = values.astype(float)
        for i, bounds in enumerate(self.bounds.values()):
            population[..., i] = bounds.link(values[..., i])
        root = correlation_root(len(self.random), self.pairs, values[..., len(self.bounds) :])
        for i, (r, c) in enumerate(self.pairs, len(self.bounds)):
            population[..., i] = np.arctanh(root[..., r, c] / np.linalg.norm(root[..., r, c:], axis=-1))
        return population

    def draws(self, population: Floats, group_effects: Floats, eta: Floats) -> Draws:
        """Named draws from arrays of shape (chain, draw, ...)."""
        theta = self.natural(eta)
        parts = [*np.moveaxis(group_effects, -1, 0), *(theta[..., k] for k in self.varying)]
        return Draws(self.names, np.concatenate([self.to_user(population), *parts], axis=-1))

    def parts(self, draws: Draws) -> tuple[Floats, Floats, Floats]:
        """By sample: the population vector, effects (group, grouped), and eta (unit, varying)."""
        groups = len(self.group_labels)
        ends = np.cumsum([len(self.population_names), groups * len(self.grouped)])
        population, group_effects, own = np.split(draws.samples(self.names), ends, axis=1)
        own = own.reshape(draws.size, len(self.varying), len(self.study.units))
        for i, k in enumerate(self.varying):
            own[:, i] = self.parameters[k].bounds.link(own[:, i])
        return (
            self.from_user(population),
            group_effects.reshape(draws.size, len(self.grouped), groups).mT,
            own.mT,
        )

    def stan_data(self) -> dict[str, Any]:
        study = self.study
        return {
            "n_parameters": len(self.parameters),
            "bounds": np.array([p.bounds.stan_row for p in self.parameters]),
            "n_coefficients": len(self.owner),
            "covariates": study.cohort.X[:, : len(self.owner)],
            "owner": _from_one(self.owner),
            "n_population": len(self.population_names),
            "n_random": len(self.random),
            "n_varying": len(self.varying),
            "varying": _from_one(self.varying),
            "offset_eta": self.means(np.zeros(len(self.population_names)), study.cohort.X),
            "unpooled_scale": self.scales[self.unpooled],
            "n_pairs": len(self.pairs),
            "pair": _from_one(self.pairs).reshape(-1, 2),
            "n_groups": len(self.group_labels),
            "n_grouped": len(self.grouped),
            "grouped": _from_one(self.grouped),
            "group": _from_one(study.groups.of_row if study.groups else []),
        }

    def _correlation_root(self, population: Floats) -> Floats:
        root = np.tile(np.eye(len(self.random)), (*population.shape[:-1], 1, 1))
        for i, (r, c) in enumerate(self.pairs, len(self.bounds)):
            root[..., r, c] = root[..., r, r] * np.tanh(population[..., i])
            root[..., r, r] /= np.cosh(population[..., i])
        return root


def _from_one(positions: Any) -> Any:
    return np.array(positions, dtype=int) + 1


def _check_design(name: str, terms: Sequence[str], matrix: Floats) -> None:
    if not terms or terms[0] != "Intercept":
        raise ModelError(f"The formula of {name!r} must keep its intercept, which is what its guess is for.")
    for term, values in zip(terms[1:], matrix.T[1:], strict=True):
        if np.ptp(values) == 0:
            raise DataError(f"In the formula of {name!r}, {term!r} is the same for every unit. Remove it.")


def _read_blocks(correlated: Correlated, random: list[str]) -> list[list[int]]:
    if not correlated:
        return []
    given: Any = [random] if correlated is True else correlated
    if all(isinstance(name, str) for name in given):
        given = [given]
    if any(isinstance(block, str) or len(set(block)) < 2 for block in given):
        raise ModelError(
            "correlated must be True, a list of two or more Random parameters, or a list of lists."
        )
    names = [name for block in given for name in block]
    for name in names:
        if name not in random:
            raise ModelError(f"correlated: {name!r} is not a Random parameter. {suggest(name, random)}")
        if names.count(name) > 1:
            raise ModelError(f"correlated: {name!r} is named twice. Put all that it goes with in one list.")
    return [sorted(map(random.index, block)) for block in given]
