"""`OdeModel`: differential equations for each of many units, observed with error and censoring."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..censoring import Censored, Censoring, as_frame, read_observed
from ..engine.options import FitOptions
from ..engine.posterior import Diagnostics, Draws, Posterior
from ..engine.toolchain import find_toolchain
from ..errors import ModelError, suggest
from ..formulas import Design, callers_names
from ..priors import PriorChoice, prior_from_dict
from ..results.model import Response, RowParameters
from .beliefs import Beliefs
from .data.doses import Doses
from .data.study import Study
from .declarations import Constant, Estimated, Expression, Observation, State
from .effects import unit_values
from .equations.program import Program
from .equations.system import System
from .fit import OdeFit
from .fitting.inference import Inference
from .hierarchy import Correlated, Hierarchy
from .integrator import Integrator
from .simulation import at_guesses, prior_draws, simulate
from .solving import Solver, family_values, keep_flags
from .storage import system_from_dict, system_to_dict
from .target import FORMS, Target
from .trajectories import plot_units

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SPELLINGS = {"auto": "whitened", "centered": "centred", "non-centered": "non-centred"}


class OdeModel:
    """A hierarchical ODE model. Nothing is compiled until something has to be solved.

    Args:
        equations: Stan statements that set `ddt_X` for each state `X`, from `t`, the states, the parameters
            and `derived`. None if every state is in closed form.
        data: A long data frame: a row for each unit and time, in any order.
        unit: The column that labels the units. None if there is only one.
        time: The column of times.
        t0: When the initial values hold.
        states: A `State` for each name.
        parameters: A `Constant`, `Shared`, `Individual` or `Random` for each name.
        observations: An `Observation` for each outcome.
        derived: Expressions by name, for use in any other expression and in trajectories.
        correlated: Random parameters whose effects are correlated: a list, a list of lists, or True for all.
        lkj: The shape of the correlations' LKJ prior.
        priors: Priors by parameter name, in your units, or `"flat"`. Printing the model shows the defaults.
        doses: A data frame with the unit and time columns, `state` and `amount`; and optionally `duration`
            for an infusion, and `every` and `repeats`, the number of further doses. Without the unit
            column, every unit gets them all. A row of data at the time of a dose comes before it.
        lag: For a state, an expression for the delay of its doses.
        bioavailability: For a state, an expression for the share of its doses that arrives.
        switch_times: Numbers or expressions: times at which the equations jump, and the solver restarts.
        solver: `"rk45"`, `"ckrk"`, `"bdf"`, `"adams"`, or `"auto"`, which uses BDF if the system is stiff.
        rtol: The solver's relative tolerance. By default, the loosest that leaves the likelihood unchanged.
        atol: Its absolute tolerance, likewise.
        max_steps: The most steps that it may take between two rows.
        parameterisation: Of the effects: `"whitened"` by a pilot fit, `"centred"` or `"non-centred"`.

    Raises:
        DataError: The data cannot be used as given. The message names the column, the rows and the remedy.
        ModelError: An equation or an option does not make sense. The message shows your own line.
    """

    fit_class = OdeFit

    def __init__(
        self,
        equations: str | None,
        data: pd.DataFrame,
        *,
        unit: str | None = None,
        time: str,
        t0: float = 0.0,
        states: Mapping[str, State] | None = None,
        parameters: Mapping[str, Constant | Estimated],
        observations: Sequence[Observation] | Observation,
        derived: Mapping[str, Expression] | None = None,
        correlated: Correlated = None,
        lkj: float = 2.0,
        priors: PriorChoice = None,
        doses: pd.DataFrame | None = None,
        lag: Mapping[str, Expression] | None = None,
        bioavailability: Mapping[str, Expression] | None = None,
        switch_times: Sequence[Expression] | Expression = (),
        solver: str = "auto",
        rtol: float | None = None,
        atol: float | None = None,
        max_steps: int | None = None,
        parameterisation: str = "whitened",
    ) -> None:
        system = System(
            equations,
            states or {},
            parameters,
            [observations] if isinstance(observations, Observation) else observations,
            derived or {},
            lag or {},
            bioavailability or {},
            list(np.array(switch_times, dtype=object).reshape(-1)),
        )
        frame, scope = as_frame(data), callers_names()
        study = Study(
            system, frame, unit, time, t0, doses, lambda text, rows: Design.build(text, rows, scope)
        )
        program = Program(system, (choice := Solver(solver, rtol, atol, max_steps)).methods, trusted=True)
        self._build(program, study, frame, choice, correlated, lkj, priors, parameterisation)
        if find_toolchain():  # building a model should not set off an install; the first solve checks too
            program.check()

    def _build(
        self,
        program: Program,
        study: Study,
        frame: pd.DataFrame,
        choice: Solver,
        correlated: Correlated,
        lkj: float,
        priors: PriorChoice,
        form: str,
    ) -> None:
        self._system, self._study, self._choice = program.system, study, choice
        self._form = _SPELLINGS.get(form, form)
        if self._form not in FORMS:
            raise ModelError(f"There is no parameterisation {form!r}. {suggest(form, FORMS)}")
        self.responses = tuple(
            Response(
                read_observed(one.left_side, frame, positive=one.family.positive), one.family, one.left_side
            )
            for one in self._system.observations
        )
        self.predictor_columns = (study.time, *study.unit_level_columns)
        outcome_columns = (name for response in self.responses for name in response.left_side.columns)
        used = {study.unit, study.group, *self.predictor_columns, *outcome_columns}
        self.data = frame[[name for name in frame.columns if name in used]].copy()
        self._hierarchy = hierarchy = Hierarchy(self._system, study, correlated)
        outcomes = [response.observed.outcome for response in self.responses]
        self._target = Target(program, hierarchy, Beliefs(hierarchy, priors, lkj), outcomes)
        self.integrator = Integrator(self._target, choice)

    @property
    def unit_column(self) -> str | None:
        """The column that labels the units."""
        return self._study.unit

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The names by which parameters are reported."""
        return self._hierarchy.names

    @property
    def population_names(self) -> tuple[str, ...]:
        """Those that do not belong to one unit or group."""
        return self._hierarchy.population_names

    @property
    def stan_code(self) -> str:
        """The Stan program. It runs alone in CmdStan, with `stan_data`."""
        return self._target.program.code

    @property
    def stan_data(self) -> dict[str, Any]:
        """The program's data, as they are before any pilot fit: non-centred, with 0 at the guesses."""
        solver = self._choice.filled(self._choice.methods[0], 1e-8, 1e-10)
        return self._target.data(self._target.around(self._hierarchy.guess()), solver) | keep_flags("log_lik")

    def fit(self, method: str = "nuts", **options: Any) -> OdeFit:
        """Draw from the posterior.

        Args:
            method: `"nuts"`; or `"pathfinder"`, which is checked and gives way to NUTS if it fails. With no
                random effects, also `"laplace"` and `"map"`.
            **options: `seed`, `chains`, `draws`, `progress` and the other `FitOptions`.
        """
        return OdeFit.run(self, FitOptions.read(method=method, **options))

    def sample_prior(
        self, draws: int = 1000, *, chains: int = 4, seed: int | None = None, progress: bool = True
    ) -> OdeFit:
        """Independent draws from the prior, for looking at what it predicts."""
        options = FitOptions.read(draws=draws, chains=chains, seed=seed, progress=progress)
        self._target.program.compile(options)
        prior = self.integrator.with_rows(prior_draws(self._target, options), options)
        return OdeFit(self, Posterior(prior, Diagnostics("prior", "Draws from the prior")), options)

    def simulate(
        self,
        parameters: Mapping[str, float] | None = None,
        *,
        censoring: Censoring | list[Censoring] = None,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """The model's columns with new outcomes, and their values before censoring as `truth`.

        With several outcomes there is a `truth_` column for each. `attrs["parameters"]` holds every value
        that was used, the units' own too.

        Args:
            parameters: Values by name. A median that is left out is its guess, an sd 0.2, a coefficient or
                correlation 0; and units' values are drawn.
            censoring: `{"left": ..., "right": ...}` with numbers, columns or arrays, or a function
                `(truth, rng) -> Censored`; or a list with one for each outcome. It can be left out when
                every row's limits are known.
            seed: For the random numbers.
        """
        given, rng = {} if parameters is None else parameters, np.random.default_rng(seed)
        return simulate(self.integrator, self.data, self.responses, given, censoring, rng)

    def plot_init_check(
        self,
        *,
        units: Sequence[Any] | None = None,
        states: Sequence[str] | bool = (),
        log: bool | None = None,
    ) -> "Figure":
        """The trajectories at the guesses, over the data. The arguments are those of `plot_trajectories`."""
        guesses = at_guesses(self._hierarchy)
        return plot_units(self.integrator, self.responses, guesses, units, states, log, prob=None)

    def __repr__(self) -> str:
        system, study = self._system, self._study
        doses = sum(map(len, study.schedule.doses))
        by_kind: dict[str, list[str]] = {"states": list(system.states), "derived": list(system.derived)}
        for name, parameter in system.parameters.items():
            by_kind.setdefault(type(parameter).__name__.lower(), []).append(name)
        lines = [
            *(f"{kind}: {', '.join(names)}" for kind, names in by_kind.items() if names),
            *[f"doses: {doses:,}"] * bool(doses),
            *[f"solver: {self._choice}"] * bool(system.initial),
        ]
        for observation, response in zip(system.observations, self.responses, strict=True):
            lines += [repr(observation), f"  rows: {response.observed.outcome.describe()}"]
        lines += ["priors:", *(f"  {line}" for line in self._target.beliefs.describe())]
        return "\n  ".join([f"OdeModel of {len(study.units):,} unit{'s' * (len(study.units) > 1)}", *lines])

    # The rest is the Model protocol.

    def row_parameters(
        self, draws: Draws, data: pd.DataFrame | None = None, response: int = 0, groups: str = "known"
    ) -> RowParameters:
        if data is None and groups in ("known", "new"):
            values = {
                name: draws.hidden_samples(f"{name}_{response}") for name in self._system.outcomes[response]
            }
        else:
            frame, study = self.data if data is None else as_frame(data), self._study
            cohort, unit = study.read(frame, labelled=groups == "known")
            theta = unit_values(self._hierarchy, draws, cohort, groups)
            family = self.integrator.solve(study.rows(cohort, unit, study.times(frame)), theta, "family")[
                "family"
            ]
            values = family_values(self._system, family, response)
        return lambda rows: {
            name: array if array.shape[1] == 1 else array[:, rows] for name, array in values.items()
        }

    def stan_log_lik(self, draws: Draws) -> Floats:
        theta = unit_values(self._hierarchy, draws, self._study.cohort)
        solved = self.integrator.solve(self._study.schedule, theta, "log_lik", outcomes=self._target.outcomes)
        return solved["log_lik"].reshape(*draws.shape, -1)

    def infer(self, options: FitOptions, held_out: Floats | None = None) -> Posterior:
        target = self._target
        if held_out is not None:
            pairs = zip(target.outcomes, held_out.reshape(len(self.responses), -1) > 0, strict=True)
            kept = [
                Censored(np.where(out, np.nan, y.lower), np.where(out, np.nan, y.upper)) for y, out in pairs
            ]
            target = replace(target, outcomes=kept)
        posterior = Inference(target, self._choice, self._form, options).run()
        return replace(posterior, draws=self.integrator.with_rows(posterior.draws, options))

    def to_dict(self) -> dict[str, Any]:
        study, hierarchy, beliefs = self._study, self._hierarchy, self._target.beliefs
        for design in study.designs.values():
            design.check_storable()
        return {
            "system": system_to_dict(self._system),
            "unit": study.unit,
            "time": study.time,
            "t0": study.t0,
            "doses": study.doses.to_dict(),
            "solver": asdict(self._choice),
            "correlated": [
                [hierarchy.parameter_names[hierarchy.random[r]] for r in b] for b in hierarchy.blocks
            ],
            "lkj": beliefs.lkj,
            "priors": {name: prior.to_dict() for name, prior in beliefs.given.items()},
            "parameterisation": self._form,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any], data: pd.DataFrame, trust: bool = False) -> "OdeModel":
        """The model that `to_dict` described. Without `trust`, its equations never reach stanc."""
        system, choice = system_from_dict(stored["system"]), Solver(**stored["solver"])
        doses = Doses.from_dict(stored["doses"])
        study = Study(
            system,
            data,
            stored["unit"],
            stored["time"],
            stored["t0"],
            doses,
            lambda text, rows: Design.build(text, rows, None),
        )
        priors = {name: prior_from_dict(prior) for name, prior in stored["priors"].items()}
        model, program = cls.__new__(cls), Program(system, choice.methods, trusted=trust)
        model._build(
            program,
            study,
            data,
            choice,
            stored["correlated"],
            stored["lkj"],
            priors,
            stored["parameterisation"],
        )
        return model
