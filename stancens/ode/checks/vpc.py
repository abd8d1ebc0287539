"""The visual predictive check of an ODE fit: its options, and the studies of new units that it compares."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...arrays import Floats, Mask
from ...censoring import LEFT, RIGHT, Observed, refuse_rows
from ...checks.bins import bin_rows
from ...checks.recorders import recorder, with_limits
from ...checks.subsets import levels_of
from ...checks.vpc import VpcPanel, VpcRows
from ...engine.posterior import Draws
from ...errors import ModelError, suggest, true_or_false, whole_number
from ...results.grouping import Labels, row_labels
from ...results.model import Response
from ...results.summary import tail_probabilities
from ..integrator import Integrator
from .simulated import population_predictions, replicates

_CORRECTIONS = ("proportional", "additive")
_SOLVER_NOISE = 1e-6


class VpcOptions(NamedTuple):
    """As `OdeFit.vpc` takes them."""

    by: Labels | None = None
    bins: Any = None
    prediction_correction: bool | str = False
    against: Labels | None = None
    percentiles: Sequence[float] = (5, 50, 95)
    prob: float = 0.95
    samples: int = 500
    seed: int = 0


def vpc(integrator: Integrator, draws: Draws, asked: Sequence[int], options: VpcOptions) -> list[VpcPanel]:
    responses, study = integrator.target.responses, integrator.target.hierarchy.study
    by, bins, against, data = options.by, options.bins, options.against, responses[0].data
    tails, correction = tail_probabilities(options.prob), _read_correction(options.prediction_correction)
    levels, samples = _read_percentiles(options.percentiles), whole_number(options.samples, "samples", 20)
    x, x_name = study.schedule.time, study.time
    if against is not None:
        given = row_labels(data, against, argument="against")
        x, x_name = study.clock.numbers(given, "against"), given.name or "time"
        refuse_rows(data.index, ~np.isfinite(x), "against= is not finite", "Give every row a number.")
    edges = study.clock.numbers(bins, "bins") if np.ndim(bins) == 1 else bins
    strata = {"": np.arange(len(data))} if by is None else levels_of(row_labels(data, by))
    binned = {
        o: {
            stratum: [rows[at] for at in bin_rows(x[rows], edges, len(np.unique(study.schedule.unit[rows])))]
            for stratum, members in strata.items()
            if len(rows := members[responses[o].observed.counted[members]])
        }
        for o in _measured(responses, asked)
    }

    rng, panels = np.random.default_rng([whole_number(options.seed, "seed", 0), 3]), []
    simulated = replicates(integrator, draws, samples, rng)
    predictions = population_predictions(integrator, draws) if correction else np.zeros(simulated[:, 0].shape)
    for o, by_stratum in binned.items():
        if correction == "proportional":
            _require_positive(responses[o], predictions[o])
        outcome = with_limits(responses[o].observed.outcome)
        past_limit = _past_limits(replace(responses[o].observed, outcome=outcome), simulated[o], rng)
        whole = VpcRows(x, outcome, simulated[o], past_limit, predictions[o])
        panels += [
            VpcPanel(responses[o], stratum, str(x_name), *whole.compare(own, correction, levels, tails))
            for stratum, own in by_stratum.items()
        ]
    return panels


def vpc_table(panels: Sequence[VpcPanel]) -> pd.DataFrame:
    tables = [one.table.assign(outcome=one.response.observed.name, stratum=one.stratum) for one in panels]
    return pd.concat(tables, ignore_index=True)[["outcome", "stratum", *panels[0].table]]


def _past_limits(observed: Observed, simulated: Floats, rng: np.random.Generator) -> dict[int, Mask]:
    """For each side that has a limit, which simulated values would have been censored there."""
    rows, outcome = np.flatnonzero(observed.counted), observed.outcome
    record = recorder(observed[rows], np.median(simulated[:, rows], axis=0))
    marks = np.zeros((2, *simulated.shape), bool)
    marks[:, :, rows] = np.isinf(np.stack(record(simulated[:, rows], np.arange(len(rows)), rng)))
    sides = zip((LEFT, RIGHT), (outcome.left, outcome.right), marks, strict=True)
    return {
        code: own
        for code, limit, own in sides
        if (outcome.code == code).any() or (limit is not None and np.isfinite(limit).any())
    }


def _measured(responses: Sequence[Response], asked: Sequence[int]) -> list[int]:
    if measured := [o for o in asked if not responses[o].is_time and responses[o].observed.counted.any()]:
        return measured
    raise ModelError(
        "A visual predictive check needs measurements over time, and this outcome has none. "
        "For a time to an event, use plot_survival()."
    )


def _read_correction(given: bool | str) -> str | None:
    if not isinstance(given, str):
        return _CORRECTIONS[0] if true_or_false(given, "prediction_correction") else None
    if given not in _CORRECTIONS:
        raise ModelError(f"There is no prediction_correction={given!r}. {suggest(given, _CORRECTIONS)}")
    return given


def _read_percentiles(given: Any) -> Floats:
    levels = np.asarray(given).ravel()
    if levels.dtype.kind not in "iuf" or not len(levels) or not ((levels >= 1) & (levels <= 99)).all():
        raise ModelError(f"percentiles must be numbers from 1 to 99, such as (5, 50, 95), not {given!r}.")
    return np.unique(levels)


def _require_positive(response: Response, predictions: Floats) -> None:
    refuse_rows(
        response.observed.index,
        response.observed.counted & (predictions < -_SOLVER_NOISE * np.nanmax(np.abs(predictions))),
        f"The prediction of {response.observed.name!r} is negative",
        "It cannot be corrected in proportion. Pass prediction_correction='additive'.",
    )
