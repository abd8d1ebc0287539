"""The networks that a program holds: finding, replacing and storing them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...engine.posterior import Draws
from ..effects import Mlp
from ..predictor import Predictor
from ..program import Program


def of(program: Program) -> list[Mlp]:
    return [effect for effect in program.parameters.effects if isinstance(effect, Mlp)]


def replaced(program: Program, networks: list[Mlp]) -> Program:
    """The program with these networks in place of its own of the same keys."""
    components, by_key = list(program.parameters.components), {n.setting.key: n for n in networks}
    for i, part in enumerate(components):
        if isinstance(part, Predictor):
            effects = tuple(by_key.get(effect.setting.key, effect) for effect in part.effects)
            components[i] = replace(part, terms=replace(part.terms, effects=effects))
    return replace(program, parameters=replace(program.parameters, components=tuple(components)))


def stored(program: Program) -> dict[str, dict[str, Any]]:
    """The trained networks, fit for JSON."""
    return {
        network.setting.key: {name: array.tolist() for name, array in network.trained.arrays().items()}
        for network in of(program)
        if network.trained
    }


def restored(program: Program, saved: Mapping[str, Mapping[str, Any]]) -> Program:
    own = {network.setting.key: network for network in of(program)}
    return replaced(program, [own[key].restored(arrays) for key, arrays in saved.items()])


def carried(program: Program, draws: Draws) -> Draws:
    """Draws that hold the program's networks, and so suit the same model with other networks or none."""
    arrays = {key: array for network in of(program) for key, array in network.carried(draws).items()}
    return replace(draws, hidden={**draws.hidden, **arrays})
