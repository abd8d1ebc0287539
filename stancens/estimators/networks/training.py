"""Takes a model's networks to a mode in Stan, in turns with a pilot fit of everything else."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from tqdm.auto import trange

from ...arrays import Floats
from ...engine.inference import refuse_joint_mode
from ...engine.options import FitOptions
from ...engine.posterior import Posterior
from ...parallel import single_threaded_blas
from ...submodels.component import Component
from ...submodels.pilot import Estimate
from ...submodels.predictor import Predictor
from ...submodels.program import Program
from ...submodels.random_effects import Mlp
from ...submodels.submodel import Submodel
from .least_squares import Quadratic

_ROUNDS = 3
_NETWORK_NOTE = (
    "The networks of mlp(...) were trained to a mode, and the draws are of their linear expansion there. "
    "loo() and kfold() train the networks again without each fold, which ArviZ's own LOO cannot do."
)


def infer(submodel: Submodel, options: FitOptions, retrain: bool) -> Posterior:
    """A refit must `retrain`: networks that have seen the held-out rows would leak them into it."""
    if retrain := retrain or any(network.trained is None for network in networks_of(submodel)):
        submodel = train(submodel, options)
    posterior = Program({"": submodel}).infer(options)
    draws = posterior.draws
    if retrain:  # draws that hold their networks suit the same model with other networks or none
        arrays = {key: a for network in networks_of(submodel) for key, a in network.carried(draws).items()}
        posterior = replace(posterior, draws=replace(draws, auxiliary={**draws.auxiliary, **arrays}))
    return posterior.with_diagnostics(notes=(*posterior.diagnostics.notes, _NETWORK_NOTE))


@single_threaded_blas
def train(submodel: Submodel, options: FitOptions) -> Submodel:
    """The submodel with its networks trained afresh on these rows."""
    refuse_joint_mode([network.scale_names[0] for network in networks_of(submodel)], options)
    submodel = _replaced(submodel, [replace(one, trained=None) for one in networks_of(submodel)])
    output_sds: dict[str, float] = {}
    for _ in trange(_ROUNDS, desc="Training networks", leave=False, disable=not options.progress):
        estimates, improved = submodel.pilot(), []
        for network, part, values, sd in _pilot_networks(estimates):
            key, (slopes, precision) = network.setting.key, submodel.pull(estimates, part)
            rows = Quadratic.of(network, values, slopes, precision)
            if network.trained:
                start = network.trained.ensemble
            else:
                # The prior is set once. Set by the evidence for trained networks, it would count the
                # rows twice, and each round would fit more of their noise.
                start, output_sds[key] = rows.likeliest_prior()
            ensemble = rows.improved(start, output_sds[key], options)
            improved.append(replace(network, trained=network.linearised(ensemble, precision, sd)))
        submodel = _replaced(submodel, improved)
    return submodel


def _pilot_networks(estimates: list[Estimate]) -> Iterator[tuple[Mlp, Component, Floats, float]]:
    """Each network, with its predictor, what it adds to each row, and its sd."""
    for estimate in estimates:
        for effect, values, covariance in zip(
            estimate.effects, estimate.by_effect(), estimate.covariances, strict=True
        ):
            if isinstance(effect, Mlp):
                yield effect, estimate.component, values, float(covariance[0, 0, 0] ** 0.5)


def networks_of(submodel: Submodel) -> list[Mlp]:
    return [effect for effect in submodel.parameters.effects if isinstance(effect, Mlp)]


def _replaced(submodel: Submodel, networks: list[Mlp]) -> Submodel:
    """The submodel with these networks in place of its own of the same keys."""
    components, by_key = list(submodel.parameters.components), {n.setting.key: n for n in networks}
    for i, part in enumerate(components):
        if isinstance(part, Predictor):
            effects = tuple(by_key.get(effect.setting.key, effect) for effect in part.effects)
            components[i] = replace(part, terms=replace(part.terms, effects=effects))
    return replace(submodel, parameters=replace(submodel.parameters, components=tuple(components)))


def stored(submodel: Submodel) -> dict[str, dict[str, Any]]:
    """The trained networks, fit for JSON."""
    return {
        network.setting.key: {name: array.tolist() for name, array in network.trained.arrays().items()}
        for network in networks_of(submodel)
        if network.trained
    }


def restored(submodel: Submodel, saved: Mapping[str, Mapping[str, Any]]) -> Submodel:
    own = {network.setting.key: network for network in networks_of(submodel)}
    return _replaced(submodel, [own[key].restored(arrays) for key, arrays in saved.items()])
