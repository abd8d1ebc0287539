"""Solving at given parameter values, by the same compiled program that fits the model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Floats, Integers, blocks
from ..censoring import Censored
from ..codegen.rows import encode
from ..engine.options import FitOptions
from ..errors import ModelError, suggest
from ..parallel import map_in_threads
from .data.schedule import Schedule
from .declarations import finite_number
from .equations.functions import family_width
from .equations.generator import OdeProgram
from .equations.source import Source
from .equations.system import System

# What "auto" chooses between: the quickest of Stan's explicit methods, and one for stiff systems.
EXPLICIT, STIFF = "ckrk", "bdf"
_METHODS = ("auto", "rk45", "ckrk", "bdf", "adams")
_FEWEST_CELLS, _CELLS_PER_RUN = 20_000, 1_000_000


@dataclass(frozen=True)
class Solver:
    """One of Stan's ODE solvers. In the user's own choice, "auto" and None leave it to the pilot."""

    method: str = "auto"
    rtol: float | None = None
    atol: float | None = None
    max_steps: int | None = None

    def __post_init__(self) -> None:
        if self.method not in _METHODS:
            raise ModelError(f"There is no solver {self.method!r}. {suggest(self.method, _METHODS)}")
        for name, kind, least in (("rtol", float, 0), ("atol", float, 0), ("max_steps", int, 0.99)):
            if (value := getattr(self, name)) is not None:
                if not least < finite_number(value, name) < 2**31:
                    raise ModelError(f"{name} must be positive and below 2**31, not {value!r}.")
                object.__setattr__(self, name, kind(value))

    @property
    def methods(self) -> tuple[str, ...]:
        """Those that the program must hold."""
        return (EXPLICIT, STIFF) if self.method == "auto" else (self.method,)

    def filled(self, method: str, rtol: float, atol: float, max_steps: int = 10_000) -> "Solver":
        """This choice, with whatever it left open filled in."""
        method = method if self.method == "auto" else self.method
        return Solver(method, self.rtol or rtol, self.atol or atol, self.max_steps or max_steps)

    def stan_row(self, program: OdeProgram) -> Floats:
        return np.array(
            [program.methods.index(self.method) + 1, self.rtol, self.atol, self.max_steps], dtype=float
        )

    def __str__(self) -> str:
        settings = {"rtol": self.rtol, "atol": self.atol}
        return ", ".join([self.method, *(f"{name} {value:.2g}" for name, value in settings.items() if value)])


def outcome_data(
    system: System, schedule: Schedule, outcomes: list[Censored] | None = None
) -> dict[str, Any]:
    """Stan's data for the outcomes, which are all missing unless given."""
    missing = Censored(np.full(len(schedule.time), -np.inf), np.full(len(schedule.time), np.inf))
    outcomes = outcomes or [missing] * len(system.observations)
    encoded = [
        encode(sets, one.family.positive) for one, sets in zip(system.observations, outcomes, strict=True)
    ]
    return {key: np.stack([part[key][schedule.order] for part in encoded]) for key in encoded[0]}


def keep_flags(*kept: str, family: int = 1) -> dict[str, list[int]]:
    """Stan's data that say which generated quantities to write, and how many `family` parameters."""
    return {"keep": [int("log_lik" in kept), family * ("family" in kept), int("quantity" in kept)]}


def solve(
    program: OdeProgram,
    schedule: Schedule,
    theta: Floats,
    solver: Solver,
    kept: tuple[str, ...],
    outcomes: list[Censored] | None = None,
    cores: int = 1,
    on_solved: Callable[[int], object] = int,
) -> dict[str, Floats]:
    """The generated quantities `kept`, at values (sample, unit, parameter); NaN where the solver fails.

    Their shapes are: `log_lik` (sample, observation); `family` (sample, outcome, row, family parameter);
    `quantity` (sample, row, quantity). `on_solved` is told of each batch of samples.
    """
    system = program.system
    data = schedule.stan_data(system) | outcome_data(system, schedule, outcomes)
    data |= keep_flags(*kept, family=_written(system))
    data |= _values_as_given(*theta.shape[1:]) | {"solver": solver.stan_row(program)}
    sound = np.asarray(np.isfinite(theta).all(axis=(1, 2)))
    values = np.where(sound[:, None, None], theta, 1.0)

    def run(block: slice) -> Mapping[str, Floats]:
        with program.open(data, FitOptions(progress=False)) as runner:
            generated = runner.generate({"unit_z": values[None, block]}).variables
        on_solved(block.stop - block.start)
        return generated

    size = width(system, schedule)
    cells = min(_CELLS_PER_RUN, max(_FEWEST_CELLS, -(-len(theta) // cores) * size))
    parts = map_in_threads(run, blocks(len(theta), size, cells), cores)
    results = {name: np.concatenate([part[name][0] for part in parts]) for name in kept}
    if "family" in kept:
        results["family"] = _with_copies(system, results["family"], theta, schedule.unit)
    for array in results.values():
        array[~sound] = np.nan
    return results


def plain_parameter(system: System, source: Source) -> int | None:
    """The position of the estimated parameter that is the whole of an expression, if one is."""
    name = source.text.strip()
    return list(system.estimated).index(name) if name in system.estimated else None


def _written(system: System) -> int:
    """Writing takes as long as solving, so Stan leaves out any last family parameters that are plain."""
    by_outcome = (enumerate(outcome.values(), 1) for outcome in system.outcomes)
    return max((j for one in by_outcome for j, s in one if plain_parameter(system, s) is None), default=1)


def _with_copies(system: System, written: Floats, theta: Floats, unit: Integers) -> Floats:
    count = written.shape[-1]
    family = np.pad(written, [(0, 0)] * 3 + [(0, family_width(system) - count)])
    for o, outcome in enumerate(system.outcomes):
        for j, source in list(enumerate(outcome.values()))[count:]:
            family[:, o, :, j] = theta[:, unit, plain_parameter(system, source)]
    family[failures(written)] = np.nan
    return family


def width(system: System, schedule: Schedule) -> int:
    """About how many numbers one sample's solution has."""
    return len(schedule.time) * (len(system.outcomes) * family_width(system) + len(system.quantities))


def failures(solved: Floats) -> Any:
    """The samples at which the solver gave up, which leaves every output unwritten."""
    return np.isnan(solved.reshape(len(solved), -1)).all(axis=1)


def advice_on_failure(program: OdeProgram) -> str:
    causes = {
        "a division by zero": True,
        f"a lag that puts a dose before t0{' or a reset' * ('periods' in program.needs)}": program.system.lag,
        "an infusion whose rate or duration is negative": "rates" in program.needs,
        "doses that lead to no steady state": "steady" in program.needs,
    }
    listed = ", ".join(cause for cause, possible in causes.items() if possible)
    steps = "" if program.exact else ", or raise max_steps"
    return f"Check for {listed} or a state that grows without limit{steps}."


def family_values(system: System, family: Floats, outcome: int) -> dict[str, Floats]:
    """One outcome's part of the generated `family`, by the parameters' names."""
    return {name: family[..., outcome, :, i] for i, name in enumerate(system.outcomes[outcome])}


def _values_as_given(units: int, count: int) -> dict[str, Any]:
    """A hierarchy in which `unit_z` is theta itself: all unpooled, unbounded and not whitened."""
    empty = "owner pair pair_shape grouped prior_map centre factor covariates"
    pilot = [f"{level}_{name}" for level in ("unit", "group") for name in ("H", "h", "precision")]
    none = "n_population n_coefficients n_random n_pairs n_groups n_grouped whitened"
    return {
        **dict.fromkeys([*empty.split(), *pilot], np.empty(0, dtype=int)),
        **dict.fromkeys(none.split(), 0),
        **dict.fromkeys(["bounds", "prior_bounds"], np.zeros((count, 3))),
        **dict.fromkeys(["n_parameters", "n_varying", "n_priors"], count),
        "varying": np.arange(count) + 1,
        "offset_eta": np.zeros((units, count)),
        "unpooled_scale": np.ones(count),
        "group": np.ones(units, dtype=int),
        "prior": np.zeros((count, 4)),
    }
