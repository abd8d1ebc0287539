"""Random outcomes: posterior predictive draws, and the true values of censored rows."""

import zlib
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...arrays import Integers
from ...censoring import EXACT
from ...families import Distribution
from ...parallel import in_parallel
from ..model import own_seed
from .estimates import Answer, Estimates, Layout, Report
from .population import Population
from .predictive import Inputs, Parameters, Predictive, QuantityValues, inputs_at

_DRAWS_AT_A_MODE = 4000


def impute(predictive: Predictive, seed: int, report: Report) -> Answer:
    """Draws of each fitted row that is not exact, inside its bounds and its truncation window."""
    observed = predictive.response.observed
    bounds = observed.outcome.within(observed.window.lower, observed.window.upper)
    rows = np.flatnonzero(observed.outcome.code != EXACT)
    return _by_row(
        predictive, rows, {"lower": bounds.lower, "upper": bounds.upper}, "imputed value", seed, report
    )


def sample_rows(predictive: Predictive, limits: Inputs, seed: int, report: Report) -> Answer:
    """A new outcome for each row and draw, clipped at any limits."""
    return _by_row(predictive, np.arange(len(predictive.frame)), limits, "sample", seed, report)


def sample_members(predictive: Predictive, by: Any, limits: Inputs, seed: int, report: Report) -> Answer:
    """For each draw, a new outcome of a random member of each population."""
    labels, members = predictive.split(by)
    estimates = Estimates(
        "sample", Layout(predictive.draws.shape, None if by is None else "group", labels), report
    )
    rng = np.random.default_rng(_stream(predictive, "member", seed))
    predictive = _with_enough_draws(predictive, report)
    for item, rows in enumerate(members):
        values = Population(predictive, rows, predictive.weights[rows]).sample(
            partial(_draw, rng=rng), limits, rng
        )
        estimates.add(values[:, None], slice(item, item + 1))
    return estimates.result()


def _by_row(
    predictive: Predictive, rows: Integers, inputs: Inputs, name: str, seed: int, report: Report
) -> Answer:
    estimates = Estimates(name, Layout(predictive.draws.shape, "row", predictive.frame.index[rows]), report)
    stream, predictive = _stream(predictive, name, seed), _with_enough_draws(predictive, report)
    parameters = predictive.parameters

    def block(part: slice) -> None:
        rng = np.random.default_rng([*stream, part.start])
        cells = _draw(predictive.family, parameters(rows[part]), rng, **inputs_at(inputs, rows[part]))
        estimates.add(cells.values, part)

    in_parallel(block, predictive.blocks(len(rows)))
    return estimates.result()


def _stream(predictive: Predictive, name: str, seed: int) -> list[int]:
    """Under one seed, other fits, outcomes and rows must still get unrelated random numbers."""
    rows = b""
    if predictive.data is not None:
        rows = (
            predictive.thinned(1).parameters(slice(None))[predictive.family.location].astype("f4").tobytes()
        )
    return [own_seed(predictive.model, seed), predictive.outcome, zlib.crc32(name.encode() + rows)]


def _draw(
    family: Distribution,
    p: Parameters,
    rng: np.random.Generator,
    left: Any = None,
    right: Any = None,
    **bounds: Any,
) -> QuantityValues:
    values = family.sample(rng, **bounds, **p)
    return QuantityValues(values if left is None else np.clip(values, left, right))


def _with_enough_draws(predictive: Predictive, report: Report) -> Predictive:
    """A mode's estimate is the median of many outcomes at that mode, not a single random one."""
    if predictive.draws.size > 1 or report.draws:
        return predictive
    return replace(predictive, draws=predictive.draws.take(np.zeros(_DRAWS_AT_A_MODE, dtype=int)))
