"""The search for the posterior's mode, with each unit's effects integrated out approximately."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Floats
from ...censoring import EXACT, MISSING, describe_rows
from ...engine.options import FitOptions
from ...engine.runner import StanOutput
from ...errors import DataError, EngineError, ModelError
from ...parallel import map_in_threads
from ..accuracy import search_solver
from ..equations.functions import SMALLEST_SIGMA
from ..solving import Solver, advice_on_failure, failures, family_values
from ..target import Coordinates, Target
from .linearise import linearise

_SPREAD = 0.7  # of the other starts around the guesses: a factor of 2
_SAME_HEIGHT, _FURTHER_PAIRS = 2.0, 3
_MOST_ROUNDS, _ITERATIONS, _SETTLED = 6, 100, 0.3
_STEP = 1e-3
_AT_FLOOR = -250  # below this, mu is the logarithm of 0


@dataclass(frozen=True, eq=False)
class Peak:
    """Where a search ended.

    Attributes:
        coordinates: Centred on it, and scaled by its curvature.
        point: Stan's unconstrained parameters there.
        output: All of Stan's variables there.
    """

    coordinates: Coordinates
    point: Floats
    output: StanOutput
    solver: Solver

    @property
    def eta(self) -> Floats:
        """The units' values, as one sample."""
        return self.output.variables["unit_eta"][0]

    @property
    def height(self) -> float:
        """The log density. In whitened coordinates it is Laplace's approximation to the population's."""
        return float(self.output.stats["lp"][0, 0])


def find_peaks(
    target: Target,
    choice: Solver,
    start: Floats,
    options: FitOptions,
    rng: np.random.Generator,
    on_round: Callable[[], object],
) -> list[Peak]:
    """Searches from the population vector `start` and from around it, more if they disagree; best first."""
    h = target.hierarchy
    eta = h.means(start, h.study.cohort.X)[None]
    solver = search_solver(target, choice, eta)
    _check_start(target, eta, solver)
    owners = sorted(set(h.owner))
    steps = _SPREAD * h.scales[owners, None] * np.eye(len(start))[[h.owner.index(k) for k in owners]]
    errors = []

    def climb(population: Floats) -> list[Peak]:
        try:
            return [_climb(target, population, solver, choice, options, on_round)]
        except EngineError as error:
            errors.append(error)
            return []

    def search(starts: list[Floats]) -> list[Peak]:
        return [peak for found in map_in_threads(climb, starts, options.cores) for peak in found]

    # Signs from the bits of each parameter's number: any two move apart in some start, so may swap roles.
    bits = np.arange(max(1, (len(owners) - 1).bit_length()) if owners else 0)[:, None]
    moves = (1 - 2 * (np.arange(len(owners)) >> bits & 1)) @ steps
    peaks = search([start, *(start + moves), *(start - moves)])
    if owners and (errors or np.ptp([peak.height for peak in peaks]) > _SAME_HEIGHT):
        # There are traps. Starting afresh from the best population also frees any unit that is in one.
        again = [max(peaks, key=lambda peak: peak.height).coordinates.centre] if peaks else []
        moves = 2 * rng.standard_normal((_FURTHER_PAIRS, len(owners))) @ steps
        peaks += search([*again, *(start + moves), *(start - moves)])
    if not peaks:
        raise EngineError(
            "The search for the posterior's mode failed. Look at model.plot_init_check(), and check that no "
            f"expression has an infinite slope, as sqrt has at 0. {errors[0]}"
        )
    return sorted(peaks, key=lambda peak: -peak.height)


def curvature(target: Target, peak: Peak, options: FitOptions, count: int, step: float = _STEP) -> Floats:
    """Minus the Hessian of the log density in the first `count` of Stan's parameters."""
    moves = step * np.eye(count, target.size)
    with target.open(peak.coordinates, peak.solver, options) as runner:
        gradient = runner.log_density(peak.point + np.vstack([-moves, moves]))[1][:, :count]
    hessian = (gradient[:count] - gradient[count:]) / (2 * step)
    return (hessian + hessian.T) / 2


def _climb(
    target: Target,
    population: Floats,
    solver: Solver,
    choice: Solver,
    options: FitOptions,
    on_round: Callable[[], object],
) -> Peak:
    """Optimise, whiten the effects where that ended, and repeat."""
    peak = _optimise(target, target.around(population), solver, options)
    solver = search_solver(target, choice, peak.eta)
    for _ in range(_MOST_ROUNDS):
        on_round()
        H, h = linearise(target, peak.eta, solver)
        coordinates = replace(peak.coordinates, form="whitened", H=H, h=h)
        try:
            previous, peak = peak, _optimise(target, coordinates, solver, options)
        except EngineError:
            if peak.coordinates.form != "whitened":
                raise
            break
        if previous.coordinates.form == "whitened" and abs(peak.height - previous.height) < _SETTLED:
            break
    return _rescaled(target, peak, options)


def _optimise(target: Target, coordinates: Coordinates, solver: Solver, options: FitOptions) -> Peak:
    with target.open(coordinates, solver, options) as runner:
        # A short first step: far from the mode the gradient is huge, and the equations may be stiff there.
        settings = {"iter": _ITERATIONS, "init_alpha": 1e-6, "history_size": 30, "tol_obj": 1e-4}
        output = runner.optimize(
            target.split(np.zeros(target.size)), jacobian=True, algorithm="lbfgs", **settings
        )
    population = target.read(output)[0][0, 0]
    point = target.join(output)[0, 0]
    point[: len(population)] = 0
    return Peak(replace(coordinates, centre=population), point, output, solver)


def _rescaled(target: Target, peak: Peak, options: FitOptions) -> Peak:
    """The peak in coordinates in which the population's parameters are uncorrelated, with sd 1."""
    if not (count := len(peak.coordinates.centre)):
        return peak
    values, vectors = np.linalg.eigh(np.nan_to_num(curvature(target, peak, options, count)))
    # The symmetric root keeps each coordinate closest to one parameter. No sd is over two steps.
    root = vectors / np.sqrt(np.maximum(np.abs(values), 0.25)) @ vectors.T
    return replace(peak, coordinates=replace(peak.coordinates, factor=peak.coordinates.factor @ root))


def _check_start(target: Target, eta: Floats, solver: Solver) -> None:
    solved = target.solve(eta, solver, "log_lik", "family")
    if failures(solved["family"])[0]:
        raise ModelError(
            f"The equations cannot be solved at the guesses ({solver}). Try other guesses. "
            + advice_on_failure(target.program)
        )
    index = target.hierarchy.study.index
    for o, (observation, outcome) in enumerate(
        zip(target.program.system.observations, target.outcomes, strict=True)
    ):
        log_lik = solved["log_lik"][0].reshape(len(target.outcomes), -1)[o]
        positive_at_zero = (
            observation.family.positive & (solved["family"][0, o, :, 0] < _AT_FLOOR) & (outcome.lower > 0)
        )
        sigma = family_values(target.program.system, solved["family"][0], o).get(
            observation.family.scale or "", 1.0
        )
        # With no error left, a row is certain if its set holds mu, and has no density if it is exact.
        no_error = (sigma <= SMALLEST_SIGMA) & ((outcome.code == EXACT) | (log_lik < -1))
        if (bad := (~np.isfinite(log_lik) | positive_at_zero | no_error) & (outcome.code != MISSING)).any():
            raise DataError(
                f"At the guesses, {observation!r} cannot have given {describe_rows(index, bad)}. Is a state "
                "0 there, under a log or in a proportional error? A row at the time of a dose comes before "
                "it. Mark such rows as censored or missing, or add an additive error. If a state has only "
                "decayed to nothing, correct the guesses or declare it with positive=True."
            )
