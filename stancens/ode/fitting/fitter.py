"""Fitting an ODE model: a search for the mode, a short pilot run, and then the method asked for."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...arrays import Floats
from ...engine.inference import StanRun, infer, refuse_joint_mode
from ...engine.nuts import Start, step_size_only
from ...engine.options import FitOptions
from ...engine.posterior import Posterior
from ...engine.progress import stage
from ...engine.runner import StanOutput
from ...errors import ModelError
from ..accuracy import LARGEST_ERROR, quick_solver, solver_error
from ..integrator import Integrator
from ..target import Coordinates
from ..unit_values import read_values
from .at_mode import laplace, mode_estimate
from .linearise import linearise
from .mode_search import Peak, find_peaks

_PILOT_WARMUP, _PILOT_DRAWS = 25, 50
_POINTS_TO_LINEARISE, _POINTS_TO_CHECK = 60, 20
_ADAPT_DELTA = 0.85
_OTHER_MODE = 4.0  # posterior sds away
_RIVAL, _NEGLIGIBLE = 3.0, 10.0  # log density below the best


class OdeFitter:
    """One fit of one model."""

    def __init__(self, integrator: Integrator, form: str, options: FitOptions) -> None:
        target, choice, self._integrator = integrator.target, integrator.choice, integrator
        units = len(target.hierarchy.study.units)
        threads = options.threads_per_chain or max(1, min(options.cores // options.chains, units))
        self._options = replace(options, threads_per_chain=threads)
        self._target, self._choice, self._form = target, choice, form
        self._rng = np.random.default_rng(options.seed)
        h = target.hierarchy
        sds = list(h.population_names[h.sds])
        refuse_joint_mode(sds, options, ", or make the parameters Shared or Individual")
        for values in options.chain_inits:
            for name in read_values(h, values, h.guess())[1].keys() - set(h.population_names):
                raise ModelError(f"inits takes the population's parameters, and {name!r} is not one of them.")

    def run(self) -> Posterior:
        """The posterior, with the solver's error measured."""
        self._target.program.compile(self._options)
        self._solver = self._peaks[0].solver
        posterior = infer(self, self._options)
        with stage("Checking the solver", self._options):
            posterior = self._checked(posterior)
        with stage("Solving under each draw", self._options):
            return replace(posterior, draws=self._integrator.with_rows(posterior.draws, self._options))

    def mode(self) -> Posterior:
        with stage("Finding standard errors", self._options):
            return mode_estimate(self._target, self._peaks[0], self._options)

    def laplace(self) -> Posterior | str:
        with stage("Drawing from the approximation", self._options):
            return laplace(self._target, self._peaks[0], self._options)

    @cached_property
    def _peaks(self) -> list[Peak]:
        h = self._target.hierarchy
        start = read_values(h, self._options.chain_inits[0], h.guess())[0]
        with stage("Searching for the mode", self._options, counted="rounds") as line:
            return find_peaks(self._target, self._choice, start, self._options, self._rng, line.update)

    def for_nuts(self) -> StanRun:
        target = self._target
        pilot = self._pilot()
        with stage("Tuning from the pilot", self._options):
            self._solver = quick_solver(target, self._choice, target.draws(pilot).thinned(_POINTS_TO_CHECK))
            tune = self._settle if self._form == "whitened" else self._by_hand
            coordinates, points, variances = tune(pilot)
        inits = [
            self._init(coordinates, *pair) for pair in zip(points, self._options.chain_inits, strict=True)
        ]
        doubt = None if self._form == "whitened" else f"the {self._form} form was asked for"
        start = Start(inits, variances, doubt, short_warmup=50, full_warmup=400, adapt_delta=_ADAPT_DELTA)
        return target.stan_run(coordinates, self._solver, start, self._options)

    def _pilot(self) -> StanOutput:
        """A few draws by NUTS, from chains that start wider than the posterior."""
        target, peak = self._target, self._peaks[0]
        self._solver = quick_solver(target, self._choice, target.draws(peak.output))
        chains = max(2, self._options.chains)
        options = replace(self._options, chains=chains, draws=4 * _PILOT_DRAWS // chains + 1, inits=None)
        with target.open(peak.coordinates, self._solver, options) as runner:
            return runner.sample(
                "Pilot",
                _PILOT_WARMUP,
                stream=100,
                inits=self._dispersed(chains),
                step_size=0.1,
                max_treedepth=6,
                **step_size_only(_PILOT_WARMUP),
            )

    def _settle(self, pilot: StanOutput) -> tuple[Coordinates, Floats, Floats]:
        """Coordinates whitened over the pilot's draws, a point for each chain, and the metric."""
        target, peak = self._target, self._peaks[0]
        eta = np.concatenate(pilot.variables["unit_eta"])
        some = np.linspace(0, len(eta) - 1, _POINTS_TO_LINEARISE).astype(int)
        H, h = linearise(target, eta[some], peak.solver)
        points, count = target.join(pilot), len(peak.coordinates.centre)
        variances = np.ones(target.size)
        variances[:count] = np.maximum(points[..., :count].var(axis=(0, 1)), 0.5)
        return replace(peak.coordinates, H=H, h=h), points[: self._options.chains, -1], variances

    def _by_hand(self, pilot: StanOutput) -> tuple[Coordinates, Floats, Floats]:
        """The same for the centred or non-centred form."""
        h, (population, group_effects, eta) = self._target.hierarchy, self._target.read(pilot)
        group_z, unit_z = group_effects, eta
        if self._form == "non-centred":
            unit_z = eta - h.unit_means(population, group_effects)
            unit_z[..., h.varying] @= np.linalg.cholesky(h.unit_precision(population))
            group_z = group_z / h.effect_scales(population)[1][..., None, :]
        parts = [self._target.join(pilot)[..., : population.shape[-1]], group_z, unit_z[..., h.varying]]
        points = np.concatenate([part.reshape(*eta.shape[:2], -1) for part in parts], axis=-1)
        coordinates = Coordinates(
            self._peaks[0].coordinates.centre, self._peaks[0].coordinates.factor, self._form
        )
        return coordinates, points[: self._options.chains, -1], points.var(axis=(0, 1)) + 1e-12

    def for_pathfinder(self) -> StanRun:
        peak = self._peaks[0]
        self._solver = quick_solver(self._target, self._choice, self._target.draws(peak.output))
        start = Start(self._dispersed(self._options.chains), np.ones(self._target.size))
        return self._target.stan_run(peak.coordinates, self._solver, start, self._options)

    def _dispersed(self, count: int) -> list[dict[str, Floats]]:
        """Starts with the population's parameters twice as spread as in the posterior."""
        target, peak = self._target, self._peaks[0]
        moves: Floats = self._rng.standard_normal((count, target.size))
        size = len(peak.coordinates.centre)
        moves[:, size:] *= 0.5
        # A skewed posterior has a steep side, so no start is more than half a step from the mode.
        steps = np.linalg.solve(target.around(peak.coordinates.centre).factor, peak.coordinates.factor)
        moves[:, :size] *= 2 / np.maximum(1, 4 * np.abs(moves[:, :size] @ steps.T))
        return [target.split(peak.point + move) for move in moves]

    def _init(self, coordinates: Coordinates, point: Floats, given: Mapping[str, float]) -> dict[str, Floats]:
        values = self._target.split(point)
        if given:
            drawn = coordinates.centre + coordinates.factor @ values["population_z"]
            population = read_values(self._target.hierarchy, given, drawn)[0]
            values["population_z"] = np.linalg.solve(coordinates.factor, population - coordinates.centre)
        return values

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
        if self._target.program.system.initial:
            error = solver_error(self._target, self._solver, posterior.draws.thinned(_POINTS_TO_CHECK))
            finding = f"tighter tolerances move the log-likelihood by {error:.2g}"
            notes.append(f"Solver: {self._solver}; {finding}.")
            if not error < LARGEST_ERROR:
                problems.append(f"The solver is not accurate enough: {finding}. Lower rtol and atol.")
        return posterior.with_diagnostics(problems=tuple(problems), notes=tuple(notes), solver_error=error)
