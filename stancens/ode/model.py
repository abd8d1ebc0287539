"""`OdeModel`: differential equations for each of many units, observed with error and censoring."""

import os
from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..censoring import Censoring, as_frame
from ..codegen.program import assemble, variables
from ..engine.options import FitOptions
from ..engine.posterior import Draws, Posterior
from ..engine.toolchain import find_toolchain
from ..engine.writing import write_program
from ..errors import ModelError
from ..formulas import callers_names
from ..priors import PriorChoice
from ..results.model import RowParameters
from . import readable, storage
from .data.study import Study
from .declarations import Constant, Estimated, Expression, Observation, State, Varying
from .derived import DerivedParameters
from .display import as_text
from .equations.generator import OdeProgram
from .equations.size import check_size
from .equations.system import System
from .fit import OdeFit
from .fitting.fitter import OdeFitter
from .forecasting.new_units import new_target
from .forecasting.population import Population
from .forecasting.sampler import forecast
from .hierarchy import Correlated
from .integrator import Integrator
from .mistakes import check_model, require_measurements
from .nonmem.mistakes import warn_of_unread_flags
from .panels import plot_units
from .priors import DEFAULT_LKJ
from .simulation import at_guesses, prior_draws, simulate
from .solving import Solver, keep_flags
from .target import Target, read_form

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class OdeModel:
    """A hierarchical ODE model. Nothing is compiled until something has to be solved.

    Args:
        equations: Stan statements that set `ddt_X` for each state `X`, from `t`, the states, the parameters
            and `derived`. None if every state is in closed form.
        data: A long data frame: a row for each unit and time, in any order.
        unit: The column that labels the units. None if there is only one.
        time: The column of times.
        t0: When the initial values hold: a number, or an expression in the parameters for each unit's own.
        states: A `State` for each name.
        parameters: A `Constant`, `Varying`, `Shared`, `Individual` or `Random` for each name.
        observations: An `Observation` for each outcome.
        derived: Expressions by name, for use in any other expression and in trajectories.
        correlated: Random parameters whose effects are correlated: a list, a list of lists, or True for all.
        lkj: The shape of the correlations' LKJ prior.
        priors: Priors by parameter name, in your units, or `"flat"`. Printing the model shows the defaults.
        doses: A data frame with the unit and time columns, `state` and `amount`; and optionally `duration`
            or `rate` for an infusion, `every` and `repeats`, the number of further doses, `steady_state` and
            `reset`. Without the unit column, every unit gets them all. Any other column is refused. A row of
            data at the time of a dose comes before it, unless the data's column `after_dose` is true there.
        lag: For a state, an expression for the delay of its doses.
        bioavailability: For a state, an expression for the share of its doses that arrives.
        rate: For a state, an expression for the rate of its doses whose `rate` is -1.
        duration: For a state, an expression for the duration of its doses whose `rate` is -2.
        switch_times: Numbers or expressions: times at which the equations jump, and the solver restarts.
            Those of plain comparisons, such as `t < tau`, are found without it.
        solver: `"rk45"`, `"ckrk"`, `"bdf"`, `"adams"`, or `"auto"`, which solves linear equations exactly
            and uses BDF if the system is stiff.
        rtol: The solver's relative tolerance. By default, the loosest that leaves the likelihood unchanged.
        atol: Its absolute tolerance, likewise.
        max_steps: The most steps that it may take between two rows.
        parameterisation: Of the effects: `"whitened"` by a pilot fit, `"centred"` or `"non-centred"`.

    Raises:
        DataError: The data cannot be used as given. The message names the column, the rows and the remedy.
        ModelError: An equation or an option does not make sense. The message shows your own line.
    """

    fit_class = OdeFit
    # The doses that `under` put in place of the fitted ones, and the posterior given to `of_new_units`.
    _other_doses: pd.DataFrame | None = None
    _population: Population | None = None
    # Fits that were saved before derived parameters were reported have no draws of them.
    _reports_derived = True

    def __init__(
        self,
        equations: str | None,
        data: pd.DataFrame,
        *,
        unit: str | None = None,
        time: str,
        t0: Expression = 0.0,
        states: Mapping[str, State] | None = None,
        parameters: Mapping[str, Constant | Varying | Estimated],
        observations: Sequence[Observation] | Observation,
        derived: Mapping[str, Expression] | None = None,
        correlated: Correlated = None,
        lkj: float = DEFAULT_LKJ,
        priors: PriorChoice = None,
        doses: pd.DataFrame | None = None,
        lag: Mapping[str, Expression] | None = None,
        bioavailability: Mapping[str, Expression] | None = None,
        rate: Mapping[str, Expression] | None = None,
        duration: Mapping[str, Expression] | None = None,
        switch_times: Sequence[Expression] | Expression = (),
        solver: str = "auto",
        rtol: float | None = None,
        atol: float | None = None,
        max_steps: int | None = None,
        parameterisation: str = "whitened",
    ) -> None:
        declarations = (
            states or {},
            parameters,
            [observations] if isinstance(observations, Observation) else observations,
            derived or {},
            lag or {},
            bioavailability or {},
            list(np.array(switch_times, dtype=object).reshape(-1)),
            rate or {},
            duration or {},
        )
        check_size(equations, *declarations, [t0])
        system = System(equations, *declarations, t0)
        frame, choice = as_frame(data), Solver(solver, rtol, atol, max_steps)
        study = Study(system, frame, unit, time, t0, doses, callers_names())
        program = OdeProgram(
            system, choice.methods, study.schedule.doses, trusted=True, any_solver=choice == Solver()
        )
        target = Target.of(program, study, frame, correlated, priors, lkj)
        self._adopt(Integrator(target, choice), parameterisation)
        if find_toolchain():  # building a model should not set off an install; the first solve checks too
            program.check()
        check_model(target)
        warn_of_unread_flags(frame, target.responses)

    def _adopt(self, integrator: Integrator, form: str) -> None:
        self.integrator, self._form = integrator, read_form(form)
        self._target, self._hierarchy = integrator.target, integrator.target.hierarchy
        self.responses = self._target.responses
        self.data, self.predictor_columns = self.responses[0].data, self.responses[0].predictors

    @property
    def unit_column(self) -> str | None:
        """The column that labels the units."""
        return self._hierarchy.study.unit

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The names by which parameters are reported."""
        return DerivedParameters(self._target).all_names if self._reports_derived else self._hierarchy.names

    @property
    def population_names(self) -> tuple[str, ...]:
        """Those that do not belong to one unit or group."""
        derived = DerivedParameters(self._target).population_names if self._reports_derived else ()
        return (*self._hierarchy.population_names, *derived)

    @property
    def stan_code(self) -> str:
        """The Stan program. It runs alone in CmdStan, with `stan_data`."""
        return assemble(readable.header(self._target), readable.fragments(self._target))

    @property
    def stan_data(self) -> dict[str, Any]:
        """The program's data, as they are before any pilot fit: non-centred, with 0 at the guesses."""
        choice = self.integrator.choice
        solver = choice.filled(choice.methods[0], 1e-8, 1e-10)
        data = self._target.data(self._target.around(self._hierarchy.guess()), solver) | keep_flags("log_lik")
        declared = variables(readable.fragments(self._target))
        return {name: value for name, value in data.items() if name in declared}

    def write_stan(self, folder: str | os.PathLike[str]) -> Path:
        """Write `model.stan`, the functions that it includes, and `data.json`, as a `Regression` does."""
        target = self._target
        return write_program(
            folder,
            readable.header(target),
            readable.fragments(target),
            self.stan_data,
            readable.priors(target),
        )

    def fit(self, method: str = "nuts", **options: Any) -> OdeFit:
        """Draw from the posterior.

        Args:
            method: `"nuts"`; or `"pathfinder"`, which is checked and gives way to NUTS if it fails. With no
                random effects, also `"laplace"` and `"map"`.
            **options: `seed`, `chains`, `draws`, `progress` and the other `FitOptions`.
        """
        require_measurements(self._target)
        return OdeFit.run(self, FitOptions.read(method=method, **options))

    def sample_prior(
        self, draws: int = 1000, *, chains: int = 4, seed: int | None = None, progress: bool = True
    ) -> OdeFit:
        """Independent draws from the prior, for looking at what it predicts."""
        options = FitOptions.read(draws=draws, chains=chains, seed=seed, progress=progress)
        self._target.program.compile(options)
        prior = self.integrator.with_rows(prior_draws(self._target, options), options)
        return OdeFit(self, Posterior.of_prior(prior), options)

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
        given = DerivedParameters(self._target).left_out_of({} if parameters is None else parameters)
        return simulate(self.integrator, self.data, given, censoring, np.random.default_rng(seed))

    def plot_init_check(
        self,
        *,
        units: Sequence[Any] | None = None,
        states: Sequence[str] | bool = (),
        log: bool | None = None,
    ) -> "Figure":
        """The trajectories at the guesses, over the data. The arguments are those of `plot_trajectories`."""
        guesses = at_guesses(self._hierarchy)
        return plot_units(self.integrator, guesses, units, states, log, prob=None)

    def __repr__(self) -> str:
        return as_text(self.integrator)

    # The rest is for fits: two variants of the model, and the Model protocol.

    def under(self, doses: pd.DataFrame | None) -> "OdeModel":
        """The model that predicts under other doses."""
        model = copy(self)
        model._other_doses = doses if doses is None or len(doses) == 0 else as_frame(doses)
        return model

    def of_new_units(self, rows: pd.DataFrame, doses: pd.DataFrame | None, fitted: Posterior) -> "OdeModel":
        """The model of other units, with the `fitted` posterior as the prior of the population."""
        model = copy(self)
        model._adopt(Integrator(new_target(self._target, rows, doses), self.integrator.choice), self._form)
        model._population = Population.of(self._hierarchy, fitted, model._hierarchy)
        model._reports_derived = True
        return model

    def row_parameters(
        self, draws: Draws, data: pd.DataFrame | None = None, response: int = 0, groups: str = "known"
    ) -> RowParameters:
        if data is None and groups in ("known", "new") and self._other_doses is None:
            values = self.integrator.kept_parameters(draws, response)
        else:
            frame = self.data if data is None else data
            values = self.integrator.parameters(draws, frame, response, groups, self._other_doses)
        return lambda rows: {
            name: array if array.shape[1] == 1 else array[:, rows] for name, array in values.items()
        }

    def stan_log_lik(self, draws: Draws) -> Floats:
        return self.integrator.log_lik(draws).reshape(*draws.shape, -1)

    def infer(self, options: FitOptions, held_out: Floats | None = None) -> Posterior:
        target = self._target if held_out is None else self._target.without(held_out > 0)
        integrator = Integrator(target, self.integrator.choice)
        if self._population is not None:
            return forecast(integrator, self._population, options)
        return OdeFitter(integrator, self._form, options).run()

    def to_dict(self) -> dict[str, Any]:
        if self._population is not None:
            raise ModelError(
                "A forecast cannot be saved. Save the fit that it came from, and forecast again."
            )
        return storage.to_dict(self.integrator, self._form) | {"reports_derived": self._reports_derived}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any], data: pd.DataFrame, trust: bool = False) -> "OdeModel":
        """The model that `to_dict` described. Without `trust`, its equations never reach stanc."""
        model = cls.__new__(cls)
        model._adopt(*storage.from_dict(stored, as_frame(data), trust))
        model._reports_derived = stored.get("reports_derived", False)
        return model
