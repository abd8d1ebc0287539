"""A system's declarations as plain values, and back. Nothing stored is run."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ..families import family_from_dict
from .declarations import Constant, Individual, Observation, Random, Shared, State
from .equations.system import System

_KINDS = {kind.__name__: kind for kind in (Constant, Shared, Individual, Random)}


def system_to_dict(system: System) -> dict[str, Any]:
    """Names are kept in lists, since their order matters and JSON's objects promise none."""
    return {
        "equations": system.equations.text,
        "states": [[name, asdict(state)] for name, state in system.states.items()],
        "parameters": [[name, type(p).__name__, asdict(p)] for name, p in system.parameters.items()],
        "observations": [
            [one.left_side.text, one.family.to_dict(), one.parameters] for one in system.observations
        ],
        "derived": [[name, system.definitions[name].text] for name in system.derived],
        "lag": {name: source.text for name, source in system.lag.items()},
        "bioavailability": {name: source.text for name, source in system.bioavailability.items()},
        "switch_times": [*(source.text for source in system.switches), *system.known_switches],
    }


def system_from_dict(stored: Mapping[str, Any]) -> System:
    return System(
        stored["equations"],
        {name: State(**fields) for name, fields in stored["states"]},
        {name: _KINDS[kind](**fields) for name, kind, fields in stored["parameters"]},
        [
            Observation(text, family_from_dict(family), **values)
            for text, family, values in stored["observations"]
        ],
        dict(stored["derived"]),
        stored["lag"],
        stored["bioavailability"],
        stored["switch_times"],
    )
