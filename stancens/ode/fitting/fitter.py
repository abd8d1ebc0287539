"""Fitting an ODE model: a search for the mode, and then the method asked for."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ...engine.inference import StanRun, infer, sample
from ...engine.nuts import Start
from ...engine.options import FitOptions
from ...engine.posterior import Posterior
from ...engine.progress import stage
from ...engine.toolchain import compile_program
from ...errors import ModelError
from ...parallel import map_in_threads
from ..accuracy import LARGEST_ERROR, kept_error, quick_solver, solver_error
from ..equations.generator import OPTIMIZE
from ..integrator import Integrator
from ..rows import solved_by
from ..solving import Solver
from ..stand_in import program as stand_in_program
from ..stand_in.layout import Layout
from ..unit_values import read_values
from .at_mode import laplace, mode_estimate
from .mode_search import Peak, find_peaks
from .on_stand_in import StandInSampler
from .tuning import Tuner

_POINTS_TO_CHECK = 20
_OTHER_MODE = 4.0  # posterior sds away
_RIVAL, _NEGLIGIBLE = 3.0, 10.0  # log density below the best


class OdeFitter:
    """One fit of one model."""

    def __init__(self, integrator: Integrator, form: str, options: FitOptions) -> None:
        self._integrator, self._target, self._choice = integrator, integrator.target, integrator.choice
        h = self._target.hierarchy
        threads = options.threads_per_chain or max(
            1, min(options.cores // options.chains, len(h.study.units))
        )
        self._options, self._form = replace(options, threads_per_chain=threads), form
        self._rng, self._layout = np.random.default_rng(options.seed), Layout(self._target)
        self._stands_in = options.stand_in and self._layout.suits
        # The solver under which Stan found gradients, if it did.
        self._in_stan: Solver | None = None
        if options.method == "laplace" and (h.random or h.grouped):
            raise ModelError(
                "method='laplace' needs a posterior that is nearly normal, which that of random effects and "
                "their sds is not. Use method='map' for a quick first look, or method='nuts'."
            )
        for values in options.chain_inits:
            for name in read_values(h, values, h.guess())[1].keys() - set(h.population_names):
                raise ModelError(f"inits takes the population's parameters, and {name!r} is not one of them.")

    def run(self) -> Posterior:
        """The posterior, with its rows solved and the solver's error measured."""
        options = replace(self._options, threads_per_chain=1)
        self._target.program.check()
        compiles: list[Callable[[], object]] = [partial(self._target.program.compile, options)]
        if self._stands_in and options.method == "nuts":
            code = stand_in_program.code(self._layout)
            compiles.append(partial(compile_program, code, optimize=OPTIMIZE, progress=options.progress))
        map_in_threads(lambda one: one(), compiles, options.cores)
        posterior = infer(self, self._options)
        if self._in_stan or options.method == "map":
            posterior = replace(posterior, draws=self._integrator.with_rows(posterior.draws, options))
        with stage("Checking the solver", options):
            return self._checked(posterior)

    def mode(self) -> Posterior:
        peak = self._peaks[0]
        with stage("Finding standard errors", self._options):
            return mode_estimate(self._target, peak, replace(self._options, threads_per_chain=1))

    def laplace(self) -> Posterior | str:
        peak = self._peaks[0]
        self._in_stan = peak.solver
        with stage("Drawing from the approximation", self._options):
            return laplace(self._target, peak, self._options)

    def for_pathfinder(self) -> StanRun:
        peak = self._peaks[0]
        self._in_stan = quick_solver(self._target, self._choice, peak.mode)
        start = Start(self._tuner.dispersed(self._options.chains), np.ones(self._target.size))
        return self._target.stan_run(peak.coordinates, self._in_stan, start, self._options)

    def nuts(self) -> Posterior:
        if not self._stands_in:
            return self._nuts_on_solver()
        self._in_stan = None
        if isinstance(
            attempt := StandInSampler(self._layout, self._integrator, self._tuner).run(), Posterior
        ):
            return attempt
        note = f"Polynomials could not stand in for the solver ({attempt}), so NUTS called it at every step."
        if self._options.progress:
            print(note, file=sys.stderr, flush=True)
        posterior = self._nuts_on_solver()
        return posterior.with_diagnostics(notes=(note, *posterior.diagnostics.notes))

    def _nuts_on_solver(self) -> Posterior:
        target, peak = self._target, self._peaks[0]
        rough = quick_solver(target, self._choice, peak.mode)
        pilot = self._tuner.pilot(lambda coordinates, options: target.open(coordinates, rough, options))
        with stage("Tuning from the pilot", self._options):
            self._in_stan = quick_solver(target, self._choice, target.draws(pilot).thinned(_POINTS_TO_CHECK))
            coordinates, start = self._tuner.start(pilot, solved_by(target, peak.solver, self._options.cores))
        return sample(target.stan_run(coordinates, self._in_stan, start, self._options), self._options)

    @cached_property
    def _peaks(self) -> list[Peak]:
        h = self._target.hierarchy
        start = read_values(h, self._options.chain_inits[0], h.guess())[0]
        with stage("Searching for the mode", self._options, counted="rounds") as line:
            return find_peaks(self._target, self._choice, start, self._options, self._rng, line.update)

    @cached_property
    def _tuner(self) -> Tuner:
        return Tuner(self._target, self._peaks[0], self._form, self._options, self._rng)

    def _checked(self, posterior: Posterior) -> Posterior:
        """The posterior, with what the search and the solver's check have to say."""
        h, diagnostics = self._target.hierarchy, posterior.diagnostics
        problems, notes, error = list(diagnostics.problems), list(diagnostics.notes), None
        best, *others = self._peaks
        problems += self._target.priors.conflicts(best.coordinates.centre, best.coordinates.factor)
        for other in others:
            drop = best.height - other.height
            moves = np.linalg.solve(
                best.coordinates.factor, other.coordinates.centre - best.coordinates.centre
            )
            if drop < _NEGLIGIBLE and (np.abs(moves[: len(h.owner)]) > _OTHER_MODE).any():
                k = np.abs(moves[: len(h.owner)]).argmax()
                (problems if drop < _RIVAL else notes).append(
                    f"The posterior has another mode, with {h.population_names[k]} = "
                    f"{h.to_user(other.coordinates.centre)[k]:.3g} and a log density {drop:.1f} lower, which "
                    "the draws may miss. Rule one of them out with bounds or priors."
                )
                break
        if self._target.program.system.initial and not self._target.program.exact:
            measure, solver = (solver_error, self._in_stan) if self._in_stan else (kept_error, best.solver)
            error = measure(self._target, solver, posterior.draws.thinned(_POINTS_TO_CHECK))
            finding = f"tighter tolerances move the log-likelihood by {error:.2g}"
            notes.append(f"Solver: {solver}; {finding}.")
            if not error < LARGEST_ERROR:
                problems.append(f"The solver is not accurate enough: {finding}. Lower rtol and atol.")
        return posterior.with_diagnostics(problems=tuple(problems), notes=tuple(notes), solver_error=error)
