"""Random outcomes: posterior predictive draws, and the true values of censored rows."""

import zlib
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...arrays import Integers
from ...censoring import EXACT
from ...families import Family
from ...parallel import in_parallel
from ..model import own_seed
from .cases import Cases
from .estimates import Answer, Estimates, Layout, Report
from .population import Population
from .quantities import Cells, Inputs, Parameters, inputs_at

_DRAWS_AT_A_MODE = 4000


def impute(cases: Cases, seed: int, report: Report) -> Answer:
    """Draws of each fitted row that is not exact, inside its bounds and its truncation window."""
    observed = cases.response.observed
    bounds = observed.outcome.within(observed.window.lower, observed.window.upper)
    rows = np.flatnonzero(observed.outcome.code != EXACT)
    return _by_row(cases, rows, {"lower": bounds.lower, "upper": bounds.upper}, "imputed value", seed, report)


def sample_rows(cases: Cases, limits: Inputs, seed: int, report: Report) -> Answer:
    """A new outcome for each row and draw, clipped at any limits."""
    return _by_row(cases, np.arange(len(cases.frame)), limits, "sample", seed, report)


def sample_members(cases: Cases, by: Any, limits: Inputs, seed: int, report: Report) -> Answer:
    """For each draw, a new outcome of a random member of each population."""
    labels, members = cases.split(by)
    estimates = Estimates(
        "sample", Layout(cases.draws.shape, None if by is None else "group", labels), report
    )
    rng = np.random.default_rng(_stream(cases, "member", seed))
    cases = _with_enough_draws(cases, report)
    for item, rows in enumerate(members):
        values = Population(cases, rows, cases.weights[rows]).sample(partial(_draw, rng=rng), limits, rng)
        estimates.add(values[:, None], slice(item, item + 1))
    return estimates.result()


def _by_row(cases: Cases, rows: Integers, inputs: Inputs, name: str, seed: int, report: Report) -> Answer:
    estimates = Estimates(name, Layout(cases.draws.shape, "row", cases.frame.index[rows]), report)
    stream, cases = _stream(cases, name, seed), _with_enough_draws(cases, report)
    parameters = cases.parameters

    def block(part: slice) -> None:
        rng = np.random.default_rng([*stream, part.start])
        cells = _draw(cases.family, parameters(rows[part]), rng, **inputs_at(inputs, rows[part]))
        estimates.add(cells.values, part)

    in_parallel(block, cases.blocks(len(rows)))
    return estimates.result()


def _stream(cases: Cases, name: str, seed: int) -> list[int]:
    """Under one seed, other fits, outcomes and rows must still get unrelated random numbers."""
    rows = (
        b"" if cases.data is None else cases.thinned(1).parameters(slice(None))["mu"].astype("f4").tobytes()
    )
    return [own_seed(cases.model, seed), cases.outcome, zlib.crc32(name.encode() + rows)]


def _draw(
    family: Family,
    p: Parameters,
    rng: np.random.Generator,
    left: Any = None,
    right: Any = None,
    **bounds: Any,
) -> Cells:
    values = family.sample(rng, **bounds, **p)
    return Cells(values if left is None else np.clip(values, left, right))


def _with_enough_draws(cases: Cases, report: Report) -> Cases:
    """A mode's estimate is the median of many outcomes at that mode, not a single random one."""
    if cases.draws.size > 1 or report.draws:
        return cases
    return replace(cases, draws=cases.draws.take(np.zeros(_DRAWS_AT_A_MODE, dtype=int)))
