"""Takes a model's networks to a mode in Stan, in turns with a pilot fit of everything else."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from tqdm.auto import trange

from ...arrays import Floats
from ...censoring import Observed
from ...engine.options import FitOptions
from ...engine.posterior import Posterior
from ...parallel import single_threaded_blas
from ..differences import row_derivatives
from ..effects import Mlp
from ..pilot import Estimate
from ..predictor import Predictor
from ..program import Program
from ..quantile.program import QuantileProgram
from ..scale import OutcomeScale
from ..starts import least_squares
from .hierarchical import refuse_joint_mode
from .quadratic import Quadratic

_ROUNDS = 3
_NOTE = (
    "The networks of mlp(...) were trained to a mode, and the draws are of their linear expansion there. "
    "Intervals and LOO take that expansion as given, though it was learnt from these rows, so they can be "
    "somewhat optimistic. kfold() trains the networks again."
)


def networks(program: Program) -> list[Mlp]:
    return [effect for effect in program.parameters.effects if isinstance(effect, Mlp)]


def with_networks(program: Program, by_key: Mapping[str, Mlp]) -> Program:
    """The program with these networks in place of its own."""
    components = list(program.parameters.components)
    for i, part in enumerate(components):
        if isinstance(part, Predictor):
            effects = tuple(by_key.get(effect.setting.key, effect) for effect in part.effects)
            components[i] = replace(part, terms=replace(part.terms, effects=effects))
    return replace(program, parameters=replace(program.parameters, components=tuple(components)))


def stored(program: Program) -> dict[str, dict[str, Any]]:
    """The trained networks, fit for JSON."""
    return {
        network.setting.key: {name: array.tolist() for name, array in network.trained.arrays().items()}
        for network in networks(program)
        if network.trained
    }


def restored(program: Program, saved: Mapping[str, Mapping[str, Any]]) -> Program:
    own = {network.setting.key: network for network in networks(program)}
    return with_networks(program, {key: own[key].restored(arrays) for key, arrays in saved.items()})


def carrying(posterior: Posterior, program: Program) -> Posterior:
    """Draws that hold the program's networks, and so suit the same model with other networks or none."""
    draws = posterior.draws
    carried = {key: array for network in networks(program) for key, array in network.carried(draws).items()}
    return replace(posterior, draws=replace(draws, hidden={**draws.hidden, **carried}))


def noted(posterior: Posterior) -> Posterior:
    """With a note on what the draws of a model with networks mean."""
    diagnostics = posterior.diagnostics
    return replace(posterior, diagnostics=replace(diagnostics, notes=(*diagnostics.notes, _NOTE)))


@single_threaded_blas()
def train(program: Program, observed: Observed, scale: OutcomeScale, options: FitOptions) -> Program:
    """The program with its networks trained afresh on these rows."""
    refuse_joint_mode(program, options)
    program = with_networks(program, {n.setting.key: replace(n, trained=None) for n in networks(program)})
    output_sds: dict[str, float] = {}
    for _ in trange(_ROUNDS, desc="Training networks", leave=False, disable=not options.progress):
        estimates, improved = program.pilot(observed, least_squares(program, scale)), {}
        for network, estimate, values in _pilot_networks(estimates):
            key, (slopes, precision) = network.setting.key, _pull(program, observed, estimates, estimate)
            rows = Quadratic.of(network, values, slopes, precision)
            if network.trained:
                start = network.trained.ensemble
            else:
                # The prior is set once. Set by the evidence for trained networks, it would count the
                # rows twice, and each round would fit more of their noise.
                start, output_sds[key] = rows.likeliest_prior()
            ensemble = rows.improved(start, output_sds[key], options)
            improved[key] = replace(network, trained=network.linearised(ensemble, precision))
        program = with_networks(program, improved)
    return program


def _pilot_networks(estimates: list[Estimate]) -> Iterator[tuple[Mlp, Estimate, Floats]]:
    """Each network, with its predictor's estimate and what it adds to each row."""
    for estimate in estimates:
        for effect, span in zip(estimate.effects, estimate.system.spans, strict=True):
            if isinstance(effect, Mlp):
                yield effect, estimate, effect.sparse_matrix() @ estimate.point[span]


def _linear(estimate: Estimate) -> Floats:
    """On every row; the pilot's own leaves out those that do not count."""
    (matrix, base), point = estimate.component.design(slice(None)), estimate.point
    pairs = zip(estimate.effects, estimate.system.spans, strict=True)
    return (
        base + matrix @ point[: matrix.shape[1]] + sum(e.sparse_matrix() @ point[span] for e, span in pairs)
    )


def _pull(
    program: Program, observed: Observed, estimates: list[Estimate], estimate: Estimate
) -> tuple[Floats, Floats]:
    """The slope of each row's log-likelihood in one predictor, and the row's information about it."""
    linear, part = _linear(estimate), estimate.component
    if isinstance(program, QuantileProgram):
        working = program.working(observed)
        counted = np.bincount(working.loss.row, minlength=len(linear)) > 0
        return working.loss.derivatives(linear)[0], working.information * observed.weights * counted
    values = {e.component.parameter: e.component.link.inverse(_linear(e)) for e in estimates}
    outcome, window = observed.outcome, (observed.window.lower, observed.window.upper)

    def log_lik(moved: Floats) -> Floats:
        own = {part.parameter: part.link.inverse(moved)}
        return program.family.log_lik(outcome.lower, outcome.upper, window, **values | own)

    step = values.get("sigma", 1.0) if part.parameter == "mu" else 1.0
    slopes, bends = (
        np.where(np.isfinite(a) & (observed.weights > 0), a, 0).ravel()
        for a in row_derivatives(log_lik, [linear], [step])[1:]
    )
    # Both estimate the information. Their mean keeps a row with a slope but no curvature from running off.
    return observed.weights * slopes, observed.weights * (np.maximum(-bends, 0) + slopes**2) / 2
