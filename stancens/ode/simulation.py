"""Parameters and outcomes made by the model itself: at the guesses, from the prior, or at given values."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..censoring import Censoring, refuse_rows
from ..engine.options import FitOptions
from ..engine.posterior import Draws
from ..errors import DataError, ModelError
from .hierarchy import Hierarchy
from .integrator import Integrator
from .solving import family_values
from .target import Target
from .unit_values import draw_units, read_values


def at_guesses(hierarchy: Hierarchy) -> Draws:
    """One draw, in which every unit has the guesses."""
    population = hierarchy.guess()[None, None]
    group_effects = np.zeros((1, 1, len(hierarchy.group_labels), len(hierarchy.grouped)))
    return hierarchy.draws(population, group_effects, hierarchy.unit_means(population, group_effects))


def prior_draws(target: Target, options: FitOptions) -> Draws:
    rng, hierarchy = np.random.default_rng(options.seed), target.hierarchy
    shape = (options.chains, options.draws)
    population, unpooled = target.priors.sample(rng, options.chains * options.draws)
    group_effects, eta = draw_units(hierarchy, population, rng)
    eta[..., hierarchy.unpooled] = unpooled
    return hierarchy.draws(
        *(array.reshape(*shape, *array.shape[1:]) for array in (population, group_effects, eta))
    )


def simulate(
    integrator: Integrator,
    data: pd.DataFrame,
    parameters: Mapping[str, float],
    censoring: Censoring | list[Censoring],
    rng: np.random.Generator,
) -> pd.DataFrame:
    hierarchy, system = integrator.target.hierarchy, integrator.target.program.system
    responses, count = integrator.target.responses, len(system.observations)
    each: list[Any] = censoring if isinstance(censoring, list) else [censoring] * count
    if len(each) != count:
        raise ModelError(f"censoring is a list, so it needs an entry for each of the {count} outcomes.")
    names = ["truth"] if count == 1 else [f"truth_{response.observed.name}" for response in responses]
    for name in set(names) & set(data.columns):
        raise DataError(f"The model uses a column called {name!r}, which simulate would overwrite.")
    population, given = read_values(hierarchy, parameters, hierarchy.guess())
    group_effects, eta = draw_units(hierarchy, population[None], rng, given)
    family = integrator.solve(hierarchy.study.schedule, hierarchy.natural(eta), "family")["family"][0]
    for o, (name, response) in enumerate(zip(names, responses, strict=True)):
        truth = response.family.sample(rng, **family_values(system, family, o))
        refuse_rows(
            data.index,
            np.isnan(truth),
            f"At these values, {system.observations[o]!r} is not a distribution",
            "Check that each expression is defined there, and that scales and shapes are above 0.",
        )
        data = response.left_side.record(data, truth, each[o], rng).assign(**{name: truth})
    values = hierarchy.draws(population[None, None], group_effects[None], eta[None]).values.ravel()
    data.attrs["parameters"] = dict(zip(hierarchy.names, values.tolist(), strict=True))
    return data
