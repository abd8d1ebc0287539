"""One posterior: a model's program with its data, in any of the sampler's coordinates."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask
from ..censoring import Censored
from ..engine.inference import StanRun
from ..engine.nuts import Start
from ..engine.options import FitOptions
from ..engine.posterior import Draws
from ..engine.runner import Runner, StanOutput
from ..errors import ModelError, suggest
from ..priors import PriorChoice
from ..results.model import Response
from .data.clock import AFTER_DOSE
from .data.study import Study
from .equations.generator import OPTIMIZE, OdeProgram
from .hierarchy import Correlated, Hierarchy
from .priors import OdePriors
from .solving import Solver, keep_flags, outcome_data, solve

FORMS = ("whitened", "non-centred", "centred")
_SPELLINGS = {"auto": "whitened", "centered": "centred", "non-centered": "non-centred"}


@dataclass(frozen=True, eq=False)
class Coordinates:
    """How Stan's parameters map to the model's. The posterior is the same whatever these are.

    Attributes:
        centre: The population vector is `centre + factor @ population_z`.
        form: How effects are parameterised: one of `FORMS`.
        H: With `h`, each unit's log-likelihood as a quadratic in eta. Only the whitened form has them.
    """

    centre: Floats
    factor: Floats
    form: str = "non-centred"
    H: Floats = field(default_factory=lambda: np.empty(0))
    h: Floats = field(default_factory=lambda: np.empty(0))


@dataclass(frozen=True, eq=False)
class Target:
    """All that fitting needs."""

    program: OdeProgram
    hierarchy: Hierarchy
    priors: OdePriors
    responses: tuple[Response, ...]

    @classmethod
    def of(
        cls,
        program: OdeProgram,
        study: Study,
        frame: pd.DataFrame,
        correlated: Correlated,
        priors: PriorChoice,
        lkj: float,
    ) -> "Target":
        read = [Response.read(frame, one.family, one.left_side) for one in program.system.observations]
        # A Varying acts through its whole course, so it has no effect row by row, as a predictor has.
        others = [study.unit, study.group, AFTER_DOSE, *study.varying_columns]
        others += [name for one in read for name in one.columns]
        responses = (one.predicted_by([study.time, *study.unit_level_columns], *others) for one in read)
        hierarchy = Hierarchy(program.system, study, correlated)
        return cls(program, hierarchy, OdePriors(hierarchy, priors, lkj), tuple(responses))

    def without(self, held_out: Mask) -> "Target":
        """With these observations missing."""
        responses = []
        for response, out in zip(self.responses, held_out.reshape(len(self.responses), -1), strict=True):
            y = response.observed.outcome
            kept = Censored(np.where(out, np.nan, y.lower), np.where(out, np.nan, y.upper))
            responses.append(replace(response, observed=replace(response.observed, outcome=kept)))
        return replace(self, responses=tuple(responses))

    @property
    def outcomes(self) -> list[Censored]:
        return [response.observed.outcome for response in self.responses]

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Those of Stan's parameters, in the order of its unconstrained vector."""
        h = self.hierarchy
        return {
            "population_z": (len(h.population_names),),
            "group_z": (len(h.group_labels), len(h.grouped)),
            "unit_z": (len(h.study.units), len(h.varying)),
        }

    @property
    def size(self) -> int:
        return int(sum(map(np.prod, self.shapes.values())))

    def around(self, population: Floats) -> Coordinates:
        """Non-centred coordinates in which a step of 1 is large for every parameter."""
        return Coordinates(population, np.linalg.inv(self.priors.standardise) * self.priors.steps)

    def data(self, coordinates: Coordinates, solver: Solver, threads: int = 1) -> dict[str, Any]:
        system, schedule = self.program.system, self.hierarchy.study.schedule
        data = schedule.stan_data(system) | outcome_data(system, schedule, self.outcomes)
        if threads > 1:  # a few tasks for each thread even out their work
            data["units_per_task"] = -(-data["n_units"] // (3 * threads))
        return (
            data | self.hierarchy_data(coordinates) | keep_flags() | {"solver": solver.stan_row(self.program)}
        )

    def hierarchy_data(self, coordinates: Coordinates) -> dict[str, Any]:
        return self.hierarchy.stan_data() | self.priors.stan_data() | self._pilot_data(coordinates)

    def _pilot_data(self, coordinates: Coordinates) -> dict[str, Any]:
        """The non-centred form is the whitened one after a pilot that has learnt nothing."""
        layout, whitened = self.hierarchy, coordinates.form != "centred"
        own, grouped, groups = layout.varying, layout.grouped, layout.study.groups
        H, h = coordinates.H, coordinates.h
        if not H.size:
            h = np.zeros((len(layout.study.units), len(layout.parameters)))
            H = np.zeros((*h.shape, h.shape[1]))
        block = H[:, own][:, :, own]
        pilot = {"unit_H": H, "unit_h": h, "unit_precision": np.moveaxis(block, 0, -1)}
        if groups:  # a group's likelihood is its units', with their effects integrated out
            gain = np.linalg.solve(block + layout.unit_precision(coordinates.centre), H[:, own]).mT
            H, h = H - gain @ H[:, own], h - (gain @ h[:, own, None])[..., 0]
            totals = np.zeros((len(groups), len(grouped), len(grouped)))
            np.add.at(totals, groups.of_row, H[:, grouped][:, :, grouped])
            pilot |= {"group_H": H, "group_h": h, "group_precision": np.moveaxis(totals, 0, -1)}
        pilot = {name: values if whitened else np.empty(0) for name, values in pilot.items()}
        return pilot | {"centre": coordinates.centre, "factor": coordinates.factor, "whitened": int(whitened)}

    def stan_run(
        self, coordinates: Coordinates, solver: Solver, start: Start, options: FitOptions
    ) -> StanRun:
        data = self.data(coordinates, solver, options.threads_per_chain or 1)
        return StanRun(self.program.code, data, start, self.draws, OPTIMIZE)

    def open(
        self, coordinates: Coordinates, solver: Solver, options: FitOptions
    ) -> AbstractContextManager[Runner]:
        return self.program.open(self.data(coordinates, solver, options.threads_per_chain or 1), options)

    def solve(self, eta: Floats, solver: Solver, *kept: str, cores: int = 1) -> dict[str, Floats]:
        """Generated quantities of the fitted rows at `eta`, of shape (sample, unit, parameter)."""
        theta = self.hierarchy.natural(eta)
        return solve(self.program, self.hierarchy.study.schedule, theta, solver, kept, self.outcomes, cores)

    def centred(self, draws: Draws) -> tuple[Coordinates, Floats]:
        """Coordinates in which Stan's parameters are the model's own, and the draws in them."""
        population, group_effects, own = self.hierarchy.parts(draws)
        points = np.hstack([part.reshape(draws.size, -1) for part in (population, group_effects, own)])
        count = population.shape[1]
        return Coordinates(np.zeros(count), np.eye(count), "centred"), points

    def eta(self, draws: Draws) -> Floats:
        """By (sample, unit, parameter)."""
        population, group_effects, own = self.hierarchy.parts(draws)
        eta = self.hierarchy.unit_means(population, group_effects)
        eta[..., self.hierarchy.varying] = own
        return eta

    def split(self, point: Floats) -> dict[str, Floats]:
        """Stan's parameters by name, from its unconstrained vector."""
        ends = np.cumsum([np.prod(shape) for shape in self.shapes.values()])
        parts = zip(self.shapes.items(), np.split(point, ends[:-1]), strict=True)
        return {name: values.reshape(shape) for (name, shape), values in parts if values.size}

    def join(self, output: StanOutput) -> Floats:
        """Stan's unconstrained vectors, of shape (chain, draw, size)."""
        shape = output.variables["unit_eta"].shape[:2]
        parts = [
            output.variables[name].reshape(*shape, -1) for name in self.shapes if name in output.variables
        ]
        return np.concatenate(parts, axis=-1)

    def read(self, output: StanOutput) -> tuple[Floats, Floats, Floats]:
        """The population vector, the groups' effects and eta. Stan writes nothing of an empty variable."""
        eta = output.variables["unit_eta"]
        population = output.variables.get("population", np.empty((*eta.shape[:2], 0)))
        by_group = output.variables.get("group_effect", np.empty(0))
        return population, by_group.reshape(*eta.shape[:2], *self.shapes["group_z"][::-1]).mT, eta

    def draws(self, output: StanOutput) -> Draws:
        return self.hierarchy.draws(*self.read(output))


def read_form(given: str) -> str:
    """The one of `FORMS` that `parameterisation=` names."""
    if (form := _SPELLINGS.get(given, given)) not in FORMS:
        raise ModelError(f"There is no parameterisation {given!r}. {suggest(given, FORMS)}")
    return form
