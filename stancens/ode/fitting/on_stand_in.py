"""NUTS on the stand-in, with importance weights from the exact solution to correct its draws."""

import sys
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial

import numpy as np

from ...arrays import Floats, blocks
from ...engine.importance import smoothed_weights
from ...engine.inference import StanRun, sample
from ...engine.nuts import PoorRun, sampling_problems
from ...engine.options import FitOptions
from ...engine.posterior import Posterior
from ...engine.process import StanFailure
from ...engine.progress import stage
from ...engine.runner import Runner, StanOutput, open_runner
from ...parallel import BLOCK_CELLS, in_parallel
from ..equations.generator import OPTIMIZE
from ..integrator import Integrator
from ..rows import kept_values, solved_by, unit_log_lik
from ..stand_in import program
from ..stand_in.layout import Layout
from ..stand_in.units import StandIn
from ..target import Coordinates
from .tuning import PILOT_DRAWS, Tuner, evenly

_POINTS_PER_INPUT, _MOST_POINTS = 40, 1500
# The points that polynomials are fitted to are draws, jittered by other draws and then spread wider.
_JITTER, _WIDER = 0.5, (0.9, 1.15, 1.45, 1.7)
_MOST_PILOTS, _POINTS_TO_CHECK = 4, 50
# Sds of the log weights. With an sd of s, about exp(-s ** 2) of the draws stay effective.
_GOOD_ERROR, _LARGEST_ERROR = 0.35, 0.8
_LEAST_SHARE = 0.4
_CAUTIOUS_ADAPT_DELTA = 0.95


class StandInSampler:
    """Fits the stand-in, improves it until a pilot run finds it good, and then samples."""

    def __init__(self, layout: Layout, integrator: Integrator, tuner: Tuner) -> None:
        self._layout, self._integrator, self._tuner = layout, integrator, tuner
        self._target, self._code = layout.target, program.code(layout)
        self._options = replace(tuner.options, threads_per_chain=1)
        self._solve = solved_by(self._target, tuner.peak.solver, self._options.cores)
        self._points = _POINTS_PER_INPUT * max(3, len(layout.inputs))

    def run(self) -> Posterior | str:
        """The exact model's posterior, with its rows solved; or why the stand-in cannot give it."""
        try:
            return self._attempts()
        except StanFailure:
            return "Stan could not sample on them"

    def _attempts(self) -> Posterior | str:
        tuner, normal = self._tuner, self._tuner.rng.standard_normal
        moves = normal((self._points, len(tuner.peak.coordinates.centre)))
        eta = tuner.peak.draws(tuner.within_a_step(moves), normal, normal)[-1]
        if isinstance(found := self._improve(eta), str):
            return found
        try:
            posterior = self._sample(*found, is_first=True)
            if isinstance(attempt := self._corrected(posterior, found[0]), Posterior):
                return attempt
            fault, draws = attempt, posterior.draws
        except PoorRun as run:
            fault, draws = str(run), run.draws
        # So many draws show the tails, in which a polynomial may have gone astray, as the pilot's did not.
        note, self._points = f"The polynomials were fitted again after a first run: {fault}.", _MOST_POINTS
        if self._options.progress:
            print(note, file=sys.stderr, flush=True)
        if isinstance(stand_in := self._fit(self._target.eta(draws)), str):
            return stand_in
        posterior = self._sample(stand_in, found[1], is_first=False)
        notes = (note, *posterior.diagnostics.notes)
        return self._corrected(posterior.with_diagnostics(notes=notes), stand_in)

    def _fit(self, eta: Floats) -> StandIn | str:
        """Around these draws."""
        with stage("Fitting polynomials to the solution", self._options):
            away = evenly(eta, self._points) - eta.mean(axis=0)
            away = np.resize(away, (self._points, *away.shape[1:]))
            wider = self._tuner.rng.permutation(np.resize(_WIDER, len(away)))[:, None, None]
            points = eta.mean(axis=0) + wider * (away + _JITTER * self._tuner.rng.permutation(away))
            values = self._solve(points)
            if np.isfinite(unit_log_lik(self._target, values)).mean(axis=0).min() < 0.5:
                return "the equations could not be solved at enough points around the mode"
            return StandIn.fit(self._layout, points, values)

    def _improve(self, eta: Floats) -> tuple[StandIn, StanOutput] | str:
        """A stand-in with its pilot. It is fitted around `eta`, and then around its own pilots' draws."""
        tried: list[tuple[float, StandIn, StanOutput]] = []
        for count in range(1, _MOST_PILOTS + 1):
            if isinstance(stand_in := self._fit(eta), str):
                return stand_in
            pilot = self._tuner.pilot(partial(self._open, stand_in), count * PILOT_DRAWS)
            drawn = np.concatenate(pilot.variables["unit_eta"])
            error = self._error(stand_in, evenly(drawn, count * _POINTS_TO_CHECK))
            tried.append((error, stand_in, pilot))
            if error < _GOOD_ERROR * count**0.5:  # each pilot costs more than the last
                break
            # Some earlier draws stay, lest the next pilot stray where the last but one did.
            eta = np.concatenate([evenly(eta, len(drawn) // 4), drawn])
            self._points = _MOST_POINTS
        error, stand_in, pilot = min(tried, key=lambda one: one[0])
        return (stand_in, pilot) if error < _LARGEST_ERROR else f"their log-likelihood is out by {error:.2g}"

    def _error(self, stand_in: StandIn, eta: Floats) -> float:
        with stage("Checking the polynomials", self._options):
            errors = unit_log_lik(self._target, self._solve(eta)) - stand_in.log_lik(eta)
        return float(np.nan_to_num(errors.sum(axis=1).std(), nan=np.inf))

    def _open(
        self, stand_in: StandIn, coordinates: Coordinates, options: FitOptions
    ) -> AbstractContextManager[Runner]:
        data = program.data(stand_in, coordinates)
        return open_runner(self._code, data, replace(options, threads_per_chain=1), OPTIMIZE)

    def _sample(self, stand_in: StandIn, pilot: StanOutput, is_first: bool) -> Posterior:
        with stage("Tuning from the pilot", self._options):
            coordinates, start = self._tuner.start(pilot, stand_in.row_values)
        data = program.data(stand_in, coordinates)
        if self._points == _MOST_POINTS:  # only a posterior that is far from normal needs so many
            start = replace(start, step_size=None, adapt_delta=_CAUTIOUS_ADAPT_DELTA)
        run = StanRun(self._code, data, start, self._target.draws, OPTIMIZE)
        return sample(run, self._options, repeat=not is_first)

    def _corrected(self, posterior: Posterior, stand_in: StandIn) -> Posterior | str:
        """Each chain is resampled by itself and in order, so that R-hat and ESS still mean what they did."""
        eta = self._target.eta(posterior.draws)
        draws, rng = self._integrator.with_rows(posterior.draws, self._options), self._tuner.rng

        def log_ratios(block: slice) -> Floats:
            exact = unit_log_lik(self._target, kept_values(self._target, draws, block))
            return (exact - stand_in.log_lik(eta[block])).sum(axis=1)

        with stage("Weighing the draws", self._options):
            parts = blocks(draws.size, len(self._target.outcomes[0]), 2 * BLOCK_CELLS)
            ratios = np.concatenate(in_parallel(log_ratios, parts))
            weights = smoothed_weights(ratios)
            if fault := weights.fault(_LEAST_SHARE):
                return fault
            draws = draws.take(weights.resample_chains(rng, draws.shape))
            # A divergence counts even if its draw was not kept.
            problems = tuple(sampling_problems(replace(draws, stats=posterior.draws.stats), self._options))
        route = f"{posterior.diagnostics.route} on polynomials, corrected by the solver"
        return Posterior(draws, posterior.diagnostics).with_diagnostics(
            route=route, problems=problems, pareto_k=weights.pareto_k, importance_ess=weights.ess
        )
