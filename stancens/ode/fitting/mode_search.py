"""The search for the population's mode, with the effects integrated out (Lindstrom and Bates 1990).

Each round solves the equations around the units' values, and finds the mode under the quadratics that this
gives. A unit whose quadratic promised too much stays where it was and is damped, as in Levenberg's method.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...arrays import Floats
from ...censoring import EXACT, MISSING, describe_rows
from ...engine.options import FitOptions
from ...engine.posterior import Draws
from ...errors import DataError, EngineError, ModelError
from ...parallel import map_in_threads
from ..accuracy import search_solver
from ..equations.functions import SMALLEST_SIGMA
from ..rows import solved_by
from ..solving import Solver, advice_on_failure, failures, family_values
from ..target import Coordinates, Target
from .linearise import Quadratics, Tangent, tangents
from .marginal import Marginal, Standard, towards_mode

# Of the other starts around the guesses: a factor of 4, so that rates 16 times apart can swap roles.
_SPREAD = 1.4
_SAME_HEIGHT, _FURTHER_PAIRS = 2.0, 3
_MOST_ROUNDS, _FAIR_TRIAL, _HOPELESS = 80, 20, 100.0
_NEAR_MODE, _AT_MODE = 2e-3, 1e-5  # a round's gain in log density, for each unit
_RELAXED, _CIRCLING = 1.25, 0.02
_SAME_PLACE = 0.1  # for the average unit, as a share of each parameter's scale
_CURVATURE_STEP, _ROUNDS_FOR_EFFECTS = 0.01, 3
_AT_FLOOR = -250  # below this, mu is the logarithm of 0


@dataclass(frozen=True, eq=False)
class Peak:
    """Where a search ended.

    Attributes:
        coordinates: Centred on it, scaled by its curvature, and whitened by its quadratics.
        height: Laplace's approximation to the population's log density.
        found: Whether the search settled, at a clear maximum.
    """

    tangent: Tangent
    quadratics: Quadratics
    coordinates: Coordinates
    solver: Solver
    height: float
    found: bool

    def draws(self, moves: Floats, *standard: Standard) -> tuple[Floats, Floats, Floats]:
        """The population vectors at `moves` in its coordinates, with the result of `Marginal.effects`."""
        population = self.coordinates.centre + moves @ self.coordinates.factor.T
        return population, *Marginal(self.tangent.target, self.quadratics, population).effects(*standard)

    def named(self, moves: Floats, *standard: Standard) -> Draws:
        """The same by name, as one chain."""
        return self.tangent.target.hierarchy.draws(*(part[None] for part in self.draws(moves, *standard)))

    @property
    def mode(self) -> Draws:
        return self.named(0 * self.coordinates.centre[None])


def find_peaks(
    target: Target,
    choice: Solver,
    start: Floats,
    options: FitOptions,
    rng: np.random.Generator,
    on_round: Callable[[], object],
) -> list[Peak]:
    """Searches from the population vector `start` and from around it, more if it is beaten; best first."""
    h = target.hierarchy
    eta = h.means(start, h.study.cohort.X)[None]
    solver = search_solver(target, choice, eta)
    _check_start(target, eta, solver)
    owners = sorted(set(h.owner))
    steps = _SPREAD * h.scales[owners, None] * np.eye(len(start))[[h.owner.index(k) for k in owners]]
    tolerance = _AT_MODE if options.method == "map" else _NEAR_MODE

    def search(starts: list[Floats], known: list[Peak]) -> list[Peak]:
        def climb(population: Floats) -> Peak | None:
            return _climb(target, population, solver, choice, known, tolerance, on_round)

        found = map_in_threads(climb, starts, options.cores)
        return sorted([*known, *filter(None, found)], key=lambda peak: -peak.height)

    # Signs from the bits of each parameter's number: any two move apart in some start, so may swap roles.
    bits = np.arange(max(1, (len(owners) - 1).bit_length()) if owners else 0)[:, None]
    moves = (1 - 2 * (np.arange(len(owners)) >> bits & 1)) @ steps
    first = search([start], [])
    peaks = search([*(start + moves), *(start - moves)], first)
    if owners and (not first or peaks[0].height - first[0].height > _SAME_HEIGHT):
        # The guesses led into a trap. A new start from the best population frees any unit still in one.
        moves = rng.standard_normal((_FURTHER_PAIRS, len(owners))) @ steps
        again = [peak.coordinates.centre for peak in peaks[:1]]
        peaks = search([*again, *(start + moves), *(start - moves)], peaks)
    if not peaks:
        raise EngineError(
            "The search for the posterior's mode failed. Look at model.plot_init_check(), and check that no "
            "expression has an infinite slope, as sqrt has at 0."
        )
    return peaks


def _climb(
    target: Target,
    population: Floats,
    solver: Solver,
    choice: Solver,
    known: Sequence[Peak],
    tolerance: float,
    on_round: Callable[[], object],
) -> Peak | None:
    """None if the search cannot begin, is on its way to a `known` peak, or stays far below the best."""
    h = target.hierarchy

    def tangent_at(eta: Floats) -> Tangent:
        return tangents(target, eta[None], solved_by(target, solver))[0]

    current = tangent_at(h.means(population, h.study.cohort.X)).quadratics(population)
    if not current.usable.all():
        return None
    # So much damping keeps the first step within one scale.
    damping, settled = np.linalg.norm(current.slope * h.scales, axis=1), False
    effects = 0 * current.eta[:, h.varying]
    for rounds in range(_MOST_ROUNDS):
        on_round()
        damped = current._replace(H=current.H + damping[:, None, None] * np.diag(h.scales**-2))
        population = towards_mode(target, damped, population)
        marginal = Marginal(target, damped, population[None])
        by_group, eta = (part[0] for part in marginal.effects())
        if rounds >= _FAIR_TRIAL and known and not marginal.log_density[0] > known[0].height - _HOPELESS:
            return None
        if any(
            (np.abs(eta - peak.quadratics.eta).mean(axis=0) < _SAME_PLACE * h.scales).all() for peak in known
        ):
            return None
        new = tangent_at(eta).quadratics(population)
        if not new.usable.any():  # the equations may have become stiff
            solver = search_solver(target, choice, current.eta[None])
        new_effects = (eta - h.unit_means(population, by_group))[:, h.varying]
        gain, shortfall = _progress(damped, new)
        gain += _half_square(new_effects - effects, h.unit_precision(population))
        shortfall /= gain + tolerance
        taken = shortfall < 0.9
        current, effects = current.updated(taken, new), np.where(taken[:, None], new_effects, effects)
        damping *= np.select([shortfall < 0.1, shortfall < 0.4, shortfall < 0.7], [0.1, 0.3, 1], 4)
        damping[shortfall >= 0.7] += 1
        if settled := bool(gain.mean() < tolerance):
            break
        # The rounds can circle, since no one function is being climbed.
        tolerance = min(_RELAXED * tolerance, _CIRCLING)
    solver = search_solver(target, choice, eta[None])
    return _peak(tangent_at(eta), population, solver, settled)


def _progress(damped: Quadratics, new: Quadratics) -> tuple[Floats, Floats]:
    """The size of each unit's step in log-likelihood, and how far that fell short of what was promised."""
    step = new.eta - damped.eta
    size = _half_square(step, damped.H)
    promised = damped.value + (damped.slope * step).sum(axis=1) - size
    return size, np.where(new.usable, promised - new.value, np.inf)


def _half_square(steps: Floats, matrices: Floats) -> Floats:
    return (steps[:, None] @ matrices @ steps[..., None])[:, 0, 0] / 2


def _peak(tangent: Tangent, population: Floats, solver: Solver, settled: bool) -> Peak | None:
    target, quadratics = tangent.target, tangent.quadratics(population)
    if not quadratics.usable.all():
        return None
    factor = target.around(population).factor

    def gradient(move: Floats) -> Floats:
        """With the units at their new modes, since a residual sd changes their quadratics."""
        moved, near = population + factor @ move, quadratics
        for _ in range(_ROUNDS_FOR_EFFECTS):
            near = tangent.moved(Marginal(target, near, moved[None]).effects()[1][0]).quadratics(moved)
        return Marginal(target, near, moved[None]).gradient()[0] @ factor

    moves = _CURVATURE_STEP * np.eye(len(population))
    changes = np.reshape([gradient(-move) - gradient(move) for move in moves], moves.shape)
    values, vectors = np.linalg.eigh(np.nan_to_num(changes + changes.T) / (4 * _CURVATURE_STEP))
    # The symmetric root keeps each coordinate closest to one parameter. No sd is over two steps.
    root = vectors / np.sqrt(np.maximum(np.abs(values), 0.25)) @ vectors.T
    coordinates = Coordinates(population, factor @ root, "whitened", quadratics.H, quadratics.h)
    height = float(Marginal(target, quadratics, population[None]).log_density[0])
    return Peak(tangent, quadratics, coordinates, solver, height, settled and bool((values > 0.25).all()))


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
