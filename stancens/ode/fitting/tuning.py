"""From a peak to a start for NUTS, by way of a short pilot run."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ...arrays import Floats
from ...engine.nuts import Start, step_size_only
from ...engine.options import FitOptions
from ...engine.runner import Runner, StanOutput
from ..rows import RowValues
from ..target import Coordinates, Target
from ..unit_values import read_values
from .linearise import linearise
from .mode_search import Peak

_PILOT_WARMUP, PILOT_DRAWS = 25, 200
_POINTS_TO_LINEARISE = 60
_ADAPT_DELTA = 0.85
# On a standard normal, 7, 15 or 31 such steps just pass half an orbit.
_HALF_ORBIT_STEPS = (0.48, 0.22, 0.106)
_MANY_PARAMETERS, _LEAST_ACCEPTANCE = 250, 0.6

Opener = Callable[[Coordinates, FitOptions], AbstractContextManager[Runner]]


@dataclass(frozen=True, eq=False)
class Tuner:
    """The same steps serve the exact program and the stand-in's."""

    target: Target
    peak: Peak
    form: str
    options: FitOptions
    rng: np.random.Generator

    def pilot(self, open_program: Opener, draws: int = PILOT_DRAWS) -> StanOutput:
        """About so many draws by NUTS, from chains that start wider than the posterior."""
        chains = max(2, self.options.chains)
        options = replace(self.options, chains=chains, draws=draws // chains + 1, inits=None)
        with open_program(self.peak.coordinates, options) as runner:
            return runner.sample(
                "Pilot",
                _PILOT_WARMUP,
                stream=100,
                inits=self.dispersed(chains),
                step_size=0.1,
                max_treedepth=6,
                **step_size_only(_PILOT_WARMUP),
            )

    def start(self, pilot: StanOutput, row_values: RowValues) -> tuple[Coordinates, Start]:
        whitened = self.form == "whitened"
        coordinates, points, variances = self._settle(pilot, row_values) if whitened else self._by_hand(pilot)
        pairs = zip(points[: self.options.chains, -1], self.options.chain_inits, strict=True)
        inits = [self._init(coordinates, *pair) for pair in pairs]
        doubt = None if whitened else f"the {self.form} form was asked for"
        step_size = _half_orbit_step(pilot) if whitened and self.target.size >= _MANY_PARAMETERS else None
        return coordinates, Start(inits, variances, doubt, 50, 400, _ADAPT_DELTA, step_size=step_size)

    def dispersed(self, count: int) -> list[dict[str, Floats]]:
        """Starts with the population's parameters twice as spread as in the posterior."""
        moves: Floats = self.rng.standard_normal((count, self.target.size))
        size = len(self.peak.coordinates.centre)
        moves[:, size:] *= 0.5
        moves[:, :size] = self.within_a_step(moves[:, :size] * 4) / 2
        return [self.target.split(move) for move in moves]

    def within_a_step(self, moves: Floats) -> Floats:
        """Moves of the population's coordinates, cut short, since a skewed posterior has a steep side."""
        coordinates = self.peak.coordinates
        steps = np.linalg.solve(self.target.around(coordinates.centre).factor, coordinates.factor)
        return moves / np.maximum(1, np.abs(moves @ steps.T))

    def _settle(self, pilot: StanOutput, row_values: RowValues) -> tuple[Coordinates, Floats, Floats]:
        """Coordinates whitened over the pilot's draws, those draws, and the metric."""
        target, coordinates = self.target, self.peak.coordinates
        eta = evenly(np.concatenate(pilot.variables["unit_eta"]), _POINTS_TO_LINEARISE)
        H, h = linearise(target, coordinates.centre, eta, row_values)
        points, count = target.join(pilot), len(coordinates.centre)
        variances = np.ones(target.size)
        variances[:count] = np.maximum(points[..., :count].var(axis=(0, 1)), 0.5)
        return replace(coordinates, H=H, h=h), points, variances

    def _by_hand(self, pilot: StanOutput) -> tuple[Coordinates, Floats, Floats]:
        """The same for the centred or non-centred form."""
        h, (population, group_effects, eta) = self.target.hierarchy, self.target.read(pilot)
        group_z, unit_z = group_effects, eta
        if self.form == "non-centred":
            unit_z = eta - h.unit_means(population, group_effects)
            unit_z[..., h.varying] @= np.linalg.cholesky(h.unit_precision(population))
            group_z = group_z / h.effect_scales(population)[1][..., None, :]
        parts = [self.target.join(pilot)[..., : population.shape[-1]], group_z, unit_z[..., h.varying]]
        points = np.concatenate([part.reshape(*eta.shape[:2], -1) for part in parts], axis=-1)
        coordinates = Coordinates(self.peak.coordinates.centre, self.peak.coordinates.factor, self.form)
        return coordinates, points, points.var(axis=(0, 1)) + 1e-12

    def _init(self, coordinates: Coordinates, point: Floats, given: Mapping[str, float]) -> dict[str, Floats]:
        values = self.target.split(point)
        if given:
            drawn = coordinates.centre + coordinates.factor @ values["population_z"]
            population = read_values(self.target.hierarchy, given, drawn)[0]
            values["population_z"] = np.linalg.solve(coordinates.factor, population - coordinates.centre)
        return values


def _half_orbit_step(pilot: StanOutput) -> float | None:
    """The longest that would be accepted often enough. The energy error's sd grows as a step's square."""
    if pilot.stats["diverging"].any():
        return None
    acceptance, step_size = pilot.stats["acceptance_rate"].mean(axis=1), pilot.stats["step_size"][:, 0]
    slope = np.mean(special.ndtri(acceptance / 2) / step_size**2)
    return next((s for s in _HALF_ORBIT_STEPS if 2 * special.ndtr(slope * s**2) > _LEAST_ACCEPTANCE), None)


def evenly(samples: Floats, count: int) -> Floats:
    """So many of them at most, evenly spaced."""
    return samples[np.linspace(0, len(samples) - 1, min(count, len(samples))).astype(int)]
