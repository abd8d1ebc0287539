"""The steps of a fit: train any networks, sample, and finish the posterior."""

from dataclasses import replace

import numpy as np

from ...arrays import Floats
from ...engine.options import FitOptions
from ...engine.posterior import Posterior
from ...parallel import single_threaded_blas
from ..assembly import Assembly
from . import networks
from .hierarchical import HierarchicalInference
from .plain import PlainInference
from .training import train

_NETWORK_NOTE = (
    "The networks of mlp(...) were trained to a mode, and the draws are of their linear expansion there. "
    "loo() and kfold() train the networks again without each fold, which ArviZ's own LOO cannot do."
)


def trained(parts: Assembly, options: FitOptions) -> Assembly:
    """With its networks trained afresh; itself if it has none."""
    if not networks.of(parts.program):
        return parts
    return replace(parts, program=train(parts.program, parts.response.observed, parts.scale, options))


@single_threaded_blas
def infer(parts: Assembly, options: FitOptions, held_out: Floats | None) -> Posterior:
    """As in the Model protocol."""
    program, observed, own = parts.program, parts.response.observed, networks.of(parts.program)
    if held_out is not None:
        observed = replace(observed, weights=np.maximum(observed.weights - held_out, 0))
    # Networks that have seen the held-out rows would leak them into the refit.
    if retrain := any(held_out is not None or network.trained is None for network in own):
        program = train(program, observed, parts.scale, options)
    inference = HierarchicalInference if program.parameters.effects else PlainInference
    posterior = program.finished(inference(program, observed, parts.scale, options).run(), observed)
    if retrain:
        posterior = replace(posterior, draws=networks.carried(program, posterior.draws))
    return posterior.with_diagnostics(notes=posterior.diagnostics.notes + (_NETWORK_NOTE,) * bool(own))
