"""Takes a model's networks to a mode in Stan, in turns with a pilot fit of everything else."""

from collections.abc import Iterator
from dataclasses import replace

from tqdm.auto import trange

from ...arrays import Floats
from ...censoring import Observed
from ...engine.options import FitOptions
from ...parallel import single_threaded_blas
from ..component import Component
from ..effects import Mlp
from ..pilot import Estimate
from ..program import Program
from ..scale import OutcomeScale
from ..starts import least_squares
from . import networks
from .hierarchical import refuse_joint_mode
from .quadratic import Quadratic

_ROUNDS = 3


@single_threaded_blas
def train(program: Program, observed: Observed, scale: OutcomeScale, options: FitOptions) -> Program:
    """The program with its networks trained afresh on these rows."""
    refuse_joint_mode(program, options)
    program = networks.replaced(program, [replace(one, trained=None) for one in networks.of(program)])
    output_sds: dict[str, float] = {}
    for _ in trange(_ROUNDS, desc="Training networks", leave=False, disable=not options.progress):
        estimates, improved = program.pilot(observed, least_squares(program, scale)), []
        for network, part, values, sd in _pilot_networks(estimates):
            key, (slopes, precision) = network.setting.key, program.pull(observed, estimates, part)
            rows = Quadratic.of(network, values, slopes, precision)
            if network.trained:
                start = network.trained.ensemble
            else:
                # The prior is set once. Set by the evidence for trained networks, it would count the
                # rows twice, and each round would fit more of their noise.
                start, output_sds[key] = rows.likeliest_prior()
            ensemble = rows.improved(start, output_sds[key], options)
            improved.append(replace(network, trained=network.linearised(ensemble, precision, sd)))
        program = networks.replaced(program, improved)
    return program


def _pilot_networks(estimates: list[Estimate]) -> Iterator[tuple[Mlp, Component, Floats, float]]:
    """Each network, with its predictor, what it adds to each row, and its sd."""
    for estimate in estimates:
        for effect, values, covariance in zip(
            estimate.effects, estimate.by_effect(), estimate.covariances, strict=True
        ):
            if isinstance(effect, Mlp):
                yield effect, estimate.component, values, float(covariance[0, 0, 0] ** 0.5)
