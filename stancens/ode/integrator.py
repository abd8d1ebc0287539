"""Solving a model under its draws, accurately and with a second try wherever the solver gives up."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..censoring import Censored
from ..engine.options import FitOptions
from ..engine.posterior import Draws
from ..engine.progress import stage
from ..errors import ConvergenceWarning, DataError, ModelError, warn
from ..memory import require_memory
from ..parallel import available_cores
from .accuracy import careful_solver
from .data.schedule import Schedule
from .derived import DerivedParameters
from .solving import Solver, advice_on_failure, failures, family_values, solve, width
from .target import Target
from .unit_values import unit_values

_SAMPLES_TO_CHOOSE_SOLVER = 12
_PATIENT_STEPS = 100_000
_BATCH_ENDS = (1, 5, 25, 125)
# With no sensitivities to carry, following a state far towards 0 costs little.
_DEEPER = 1e-5


@dataclass(frozen=True)
class Integrator:
    """A model's target with the user's choice of solver."""

    target: Target
    choice: Solver

    def solve(
        self,
        schedule: Schedule,
        theta: Floats,
        *kept: str,
        outcomes: list[Censored] | None = None,
        cores: int | None = None,
        allow_failures: bool = False,
        on_solved: Callable[[int], object] = int,
    ) -> dict[str, Floats]:
        """As `solving.solve`. A sample that cannot be solved is an error or, if allowed, NaN."""
        program, cores = self.target.program.suited_to(schedule.doses), cores or available_cores()
        size = 16 * len(theta) * width(program.system, schedule)
        require_memory(size, "Solving under every draw", "Ask for fewer times, units or draws.")
        schedule.dose_counts(program.system)
        program.compile(FitOptions())
        some = theta[:: max(1, len(theta) // _SAMPLES_TO_CHOOSE_SOLVER)]
        solver, doubtful = careful_solver(program, schedule, some, self.choice)
        solver = replace(solver, atol=self.choice.atol or _DEEPER * (solver.atol or 1))
        patient = replace(
            solver, method=program.methods[-1], max_steps=self.choice.max_steps or _PATIENT_STEPS
        )

        def attempt(values: Floats, solver: Solver) -> dict[str, Floats]:
            return solve(program, schedule, values, solver, kept, outcomes, cores)

        # Failing takes far longer than solving, so a few samples are tried before many.
        if len(doubtful) >= (len(some) if allow_failures else 1):
            values = doubtful[:1]
            if all(failures(attempt(values, one)[kept[0]]).all() for one in (solver, patient)):
                raise self._unsolvable(schedule, values, solver)
        results = solve(program, schedule, theta, solver, kept, outcomes, cores, on_solved)
        failed = np.flatnonzero(failures(results[kept[0]]))
        for batch in filter(len, np.split(failed, _BATCH_ENDS)):
            for name, array in attempt(theta[batch], patient).items():
                results[name][batch] = array
            still = failures(results[kept[0]][batch])
            if still.any() and not allow_failures:
                raise self._unsolvable(schedule, theta[batch[still][:1]], solver)
            if still.all() and len(batch) > 1:
                break
        if (unsolved := failures(results[kept[0]])).all():
            raise self._unsolvable(schedule, theta[:1], solver)
        if unsolved.any():
            warn(
                f"The equations could not be solved under {unsolved.sum():,} of {len(theta):,} draws, whose "
                "predictions are NaN. Narrower priors would rule out such values.",
                ConvergenceWarning,
            )
        return results

    def _unsolvable(self, schedule: Schedule, theta: Floats, solver: Solver) -> ModelError:
        """The error for one sample that fails, with the first of the times that it cannot reach."""
        program, times = self.target.program.suited_to(schedule.doses), np.unique(schedule.time)

        def fails(end: float) -> bool:
            shortened = replace(schedule, time=np.minimum(schedule.time, end))
            return bool(failures(solve(program, shortened, theta, solver, ("family",))["family"])[0])

        first = times[bisect_left(times[:-1], True, key=fails)]
        named = "" if program.exact else f" ({solver})"
        return ModelError(
            f"The equations cannot be solved as far as t = {first:g}, under some or all of the parameter "
            f"values{named}. Ask for earlier times. {advice_on_failure(program)}"
        )

    def with_rows(self, draws: Draws, options: FitOptions) -> Draws:
        """The draws with derived parameters, and the rows' family parameters, so that LOO needs no solver."""

        def quantities(schedule: Schedule, theta: Floats) -> Floats:
            return self.solve(schedule, theta, "quantity", cores=options.cores, allow_failures=True)[
                "quantity"
            ]

        draws = DerivedParameters(self.target).added_to(draws, quantities)
        system, auxiliary = self.target.program.system, dict(draws.auxiliary)
        with stage("Solving under each draw", options, total=draws.size) as bar:
            family = self._fitted(draws, "family", cores=options.cores, on_solved=bar.update)
        for o in range(len(system.outcomes)):
            for name, values in family_values(system, family, o).items():
                if np.array_equal(values[:, 1:], values[:, :-1], equal_nan=True):
                    values = values[:, :1]
                auxiliary[f"{name}_{o}"] = values.reshape(*draws.shape, -1).copy()
        return replace(draws, auxiliary=auxiliary)

    def kept_parameters(self, draws: Draws, outcome: int) -> dict[str, Floats]:
        """What `with_rows` kept of one outcome, by (sample, row). One column may serve all rows."""
        names = self.target.program.system.outcomes[outcome]
        return {name: draws.auxiliary_samples(f"{name}_{outcome}") for name in names}

    def parameters(
        self, draws: Draws, frame: pd.DataFrame, outcome: int, groups: str, doses: Any = None
    ) -> dict[str, Floats]:
        """The same of any rows, by solving under the fitted doses or under `doses`."""
        hierarchy, study = self.target.hierarchy, self.target.hierarchy.study
        cohort, unit = study.read(frame, labelled=groups == "known")
        if None in cohort.labels and {study.unit, "unit"} & set(() if doses is None else doses):
            raise DataError(f"The doses name units, but the rows have no column {study.unit!r}. Add it.")
        theta = unit_values(hierarchy, draws, cohort, groups)
        solved = self.solve(study.rows_in(frame, cohort, unit, doses), theta, "family")
        return family_values(self.target.program.system, solved["family"], outcome)

    def log_lik(self, draws: Draws) -> Floats:
        """Stan's, by (sample, observation)."""
        return self._fitted(draws, "log_lik", outcomes=self.target.outcomes)

    def _fitted(self, draws: Draws, kept: str, **settings: Any) -> Floats:
        hierarchy = self.target.hierarchy
        theta = unit_values(hierarchy, draws, hierarchy.study.cohort)
        return self.solve(hierarchy.study.schedule, theta, kept, allow_failures=True, **settings)[kept]
