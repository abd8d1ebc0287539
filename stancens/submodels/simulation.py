"""Parameters for simulation: drawn from the prior, or given by name."""

from collections.abc import Mapping

import numpy as np

from ..engine.posterior import Draws
from ..errors import ModelError
from .parameters import Parameters


def prior_draws(parameters: Parameters, shape: tuple[int, int], rng: np.random.Generator) -> Draws:
    """Independent draws, by (chain, draw)."""
    coordinates = parameters.prior_quantile(rng.random((*shape, len(parameters.names))))
    pooled = []
    for effect in parameters.effects:
        scales = effect.draw_scales(rng, shape[0] * shape[1])
        pooled.append((scales.reshape(*shape, -1), effect.draw_coefficients(rng, scales).reshape(*shape, -1)))
    return parameters.draws(coordinates, pooled)


def one_draw(parameters: Parameters, given: Mapping[str, float], rng: np.random.Generator) -> Draws:
    """The given values. Effects' coefficients that are left out are drawn given their scales."""
    coordinates = parameters.with_values(np.zeros(len(parameters.names)), given)
    drawn = [
        e for e in parameters.effects if not e.coefficient_names or set(e.coefficient_names) - given.keys()
    ]
    needed = [*parameters.names, *(name for effect in drawn for name in effect.scale_names)]
    if absent := [name for name in needed if name not in given]:
        raise ModelError(f"Give a value for every parameter. These have none: {', '.join(absent)}.")
    pooled = []
    for effect in parameters.effects:
        scales = np.array([[given.get(name, 0.0) for name in effect.scale_names]], float)
        coefficients = (
            effect.draw_coefficients(rng, scales) if effect in drawn else np.zeros((1, effect.size))
        )
        for k, name in enumerate(effect.coefficient_names):
            coefficients[0, k] = given.get(name, coefficients[0, k])
        pooled.append((scales[None], coefficients[None]))
    return parameters.draws(coordinates[None, None], pooled)
