"""An ODE model's declarations as plain values, and back. Nothing stored is run."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import pandas as pd

from ..families import family_from_dict
from ..priors import prior_from_dict
from .data.doses import Doses
from .data.study import Study
from .declarations import Constant, Expression, Individual, Observation, Random, Shared, State, Varying
from .equations.generator import OdeProgram
from .equations.system import System
from .integrator import Integrator
from .solving import Solver
from .target import Target

_KINDS = {kind.__name__: kind for kind in (Constant, Varying, Shared, Individual, Random)}


def to_dict(integrator: Integrator, form: str) -> dict[str, Any]:
    target = integrator.target
    h, study, system = target.hierarchy, target.hierarchy.study, target.program.system
    for design in study.formulas:
        design.check_storable()
    return {
        "system": _system_to_dict(system),
        "unit": study.unit,
        "time": study.time,
        "t0": system.start.text if system.start else study.clock.t0,
        "doses": study.doses.to_dict(),
        "solver": asdict(integrator.choice),
        "correlated": h.correlated,
        "lkj": target.priors.lkj,
        "priors": {name: prior.to_dict() for name, prior in target.priors.given.items()},
        "parameterisation": form,
    }


def from_dict(stored: Mapping[str, Any], data: pd.DataFrame, trust: bool) -> tuple[Integrator, str]:
    """The arguments of `to_dict`, rebuilt on `data`."""
    system, choice = _system_from_dict(stored["system"], stored["t0"]), Solver(**stored["solver"])
    doses = Doses.from_dict(stored["doses"])
    study = Study(system, data, stored["unit"], stored["time"], stored["t0"], doses, scope=None)
    priors = {name: prior_from_dict(prior) for name, prior in stored["priors"].items()}
    program = OdeProgram(
        system, choice.methods, study.schedule.doses, trusted=trust, any_solver=choice == Solver()
    )
    target = Target.of(program, study, data, stored["correlated"], priors, stored["lkj"])
    return Integrator(target, choice), stored["parameterisation"]


def _system_to_dict(system: System) -> dict[str, Any]:
    """Names are kept in lists, since their order matters and JSON's objects promise none."""
    return {
        "equations": system.equations.text,
        "states": [[name, asdict(state)] for name, state in system.states.items()],
        "parameters": [[name, type(p).__name__, asdict(p)] for name, p in system.parameters.items()],
        "observations": [
            [one.left_side.text, one.family.to_dict(), one.parameters] for one in system.observations
        ],
        "derived": [[name, system.definitions[name].text] for name in system.derived],
        **{
            argument: {name: source.text for name, source in getattr(system, argument).items()}
            for argument in ("lag", "bioavailability", "rate", "duration")
        },
        "switch_times": system.switch_times,
        "real_division": system.real_division,
    }


def _system_from_dict(stored: Mapping[str, Any], t0: Expression) -> System:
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
        stored.get("rate", {}),
        stored.get("duration", {}),
        t0,
        stored.get("real_division", False),
    )
