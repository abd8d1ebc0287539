"""A prediction along one predictor, over the data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..arrays import Floats, Integers
from ..censoring import MISSING, Censored, label_text
from ..errors import DataError, ModelError
from ..results.answers.covariates import Covariate, population_predictors, typical_row
from ..results.answers.estimates import Report
from ..results.answers.prediction import Estimand
from ..results.answers.predictive import Predictive
from .style import COLOURS, add_legend, draw_band, draw_outcomes, log_axis, one_panel, plain, short_labels

_POINTS, _MOST_ROWS, _MOST_LEVELS = 120, 4000, 40
_DATA_GREY = "#666666"
_OWN_SCALE = {"cdf": "P({} ≤ {t})", "survival": "P({} > {t})", "hazard": "Hazard of {} at {t}"}
_OWN_SCALE["prob_censored"] = "P({} is censored)"


def plot_effect(
    predictive: Predictive,
    column: str | None,
    by: str | None,
    quantity: str | None,
    arguments: Mapping[str, Any],
    log: bool | None,
    prob: float,
    given_ax: Axes | None,
) -> Figure:
    """Curves for a number, and points with intervals for a category."""
    if column is None and (column := next(iter(population_predictors(predictive)), None)) is None:
        raise ModelError("The model has no predictor to plot along. Try plot_survival().")
    if quantity is None:
        tau = predictive.family.central_quantile
        quantity, arguments = ("median", arguments) if tau == 0.5 else ("quantile", {"q": tau, **arguments})
    if any(np.ndim(value) for value in arguments.values()):
        raise ModelError(f"plot_effect takes a single value of {', '.join(arguments)}.")
    along = Covariate.of(predictive, column)
    levels = along.levels if along.is_categorical else None
    if levels and len(levels) > _MOST_LEVELS:
        raise DataError(f"{column!r} has {len(levels):,} levels, and {_MOST_LEVELS} can be shown.")
    grid = levels or np.linspace(along.values.min(), along.values.max(), _POINTS)
    typical = replace(predictive, data=typical_row(predictive).iloc[np.zeros(len(grid), int)]).with_column(
        column, grid
    )
    series, membership = _series(predictive, by, column)
    tables = []
    for value in series.values():
        rows = typical if by is None else typical.with_column(by, value)
        tables.append(_answer(rows, Estimand.read(rows, quantity, **arguments), Report(prob)))

    figure, ax = one_panel(given_ax, (max(5.5, 0.3 * len(levels or ())), 4.2))
    name = predictive.response.observed.name
    described = " ".join(
        [quantity.replace("_", " "), *(f"{key}={value}" for key, value in arguments.items())]
    )
    interval = f", {prob * 100:g}% {'interval' if levels else 'band'}" * (predictive.draws.size > 1)
    shifts = (np.arange(len(series)) - (len(series) - 1) / 2) * 0.8 / len(series)
    labels = short_labels([label or described + interval for label in series], 50)
    for label, table, colour, shift in zip(labels, tables, COLOURS, shifts, strict=False):
        label += " (infinite)" * bool(np.isinf(table["estimate"]).all())
        if levels:
            _draw_points(ax, np.arange(len(levels)) + shift, table, colour, label)
        else:
            draw_band(ax, np.asarray(grid), table, colour, label)
    if quantity in _OWN_SCALE:
        name = _OWN_SCALE[quantity].format(name, t=arguments.get("t"))
        name += f" given > {arguments['given']}" if "given" in arguments else ""
    else:
        x = along.values.to_numpy()
        if levels:
            jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(x)) / len(series)
            x = pd.Index(levels).get_indexer(x) + jitter + (0 if membership is None else shifts[membership])
        _draw_data(ax, predictive, x, membership)
    if log or (log is None and predictive.family.positive and quantity not in _OWN_SCALE):
        log_axis(ax, "y")
    if levels:
        ticks = short_labels([label_text(level) for level in levels], 24)
        slant: Any = {"rotation": 40, "ha": "right"} if max(map(len, ticks)) * len(ticks) > 50 else {}
        ax.set_xticks(range(len(ticks)), ticks, rotation_mode="anchor", **slant)
        ax.set_xlim(-0.6, len(ticks) - 0.4)
    if by is not None:
        ax.set_title(plain(described + interval), loc="left", fontsize="small")
    ax.set(xlabel=plain(column), ylabel=plain(name))
    add_legend(figure, given_ax)
    return figure


def _answer(rows: Predictive, estimand: Estimand, report: Report) -> pd.DataFrame:
    try:
        return pd.DataFrame(estimand.by_row(rows, report))
    except DataError:
        # An ODE unit's covariate cannot vary between its rows, so each value is solved alone.
        singles = (replace(rows, data=rows.frame.iloc[[k]]) for k in range(len(rows.frame)))
        return pd.concat(estimand.by_row(single, report) for single in singles)


def _series(predictive: Predictive, by: str | None, column: str) -> tuple[dict[str, Any], Integers | None]:
    """Each curve's label and value of `by`, and each row's curve if `by` is a category."""
    if by is None:
        return {"": None}, None
    if by == column:
        raise ModelError(f"by= must be another predictor than {column!r}.")
    covariate = Covariate.of(predictive, by)
    if covariate.levels is None or not covariate.is_categorical:
        values = np.unique(np.quantile(covariate.values, [0.1, 0.5, 0.9]))
        digits = next(k for k in range(3, 18) if len({f"{v:.{k}g}" for v in values}) == len(values))
        return {f"{by} = {label_text(float(f'{v:.{digits}g}'))}": v for v in values}, None
    if len(covariate.levels) > len(COLOURS):
        raise DataError(f"{by!r} has {len(covariate.levels):,} levels, and by= can show {len(COLOURS)}.")
    membership = pd.Index(covariate.levels).get_indexer(covariate.values.to_numpy())
    return {f"{by} = {label_text(level)}": level for level in covariate.levels}, membership


def _draw_points(ax: Axes, x: Floats, table: pd.DataFrame, colour: str, label: str) -> None:
    ax.vlines(x, table["lower"], table["upper"], color=colour, lw=3, zorder=4)
    ax.plot(x, table["estimate"], "D", color=colour, mec="white", ms=8, zorder=5, label=label)


def _draw_data(ax: Axes, predictive: Predictive, x: Floats, membership: Integers | None) -> None:
    outcome = predictive.response.observed.outcome
    if predictive.family.positive:
        # An interval from 0 is left censoring, and a row known only to be above 0 tells nothing.
        outcome = Censored(np.where(outcome.lower > 0, outcome.lower, -np.inf), outcome.upper)
    rows = np.flatnonzero((outcome.code != MISSING) & (predictive.weights > 0))
    if len(rows) > _MOST_ROWS:
        ax.set_title(
            f"{_MOST_ROWS:,} of {len(rows):,} rows shown", loc="right", fontsize="small", color="0.4"
        )
        rows = np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False)
    if membership is None:
        draw_outcomes(ax, x[rows], outcome[rows], _DATA_GREY)
        return
    for k in np.unique(membership[rows]):
        own = rows[membership[rows] == k]
        draw_outcomes(ax, x[own], outcome[own], COLOURS[k])
