"""A fitted survival curve over the nonparametric one."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..arrays import Floats
from ..censoring import INTERVAL, LEFT, MISSING, RIGHT, Censored, Observed, label_text
from ..checks.nonparametric import SurvivalCurve, nonparametric_survival
from ..errors import DataError
from ..results.answers.curves import expected_survival
from ..results.answers.predictive import Predictive
from .style import (
    COLOURS,
    DATA_COLOUR,
    add_key,
    add_legend,
    draw_band,
    log_axis,
    mark_censored,
    panels,
    plain,
    short_labels,
)

_POINTS, _MOST_STEPS, _MOST_MARKS = 70, 2000, 60
_MOST_OVERLAID, _MOST_PANELS = 4, 24
# Positive values whose largest is this many medians get a log axis. Readers expect times on a linear one.
_SKEWED, _SKEWED_TIMES = 5, 50


def plot_survival(predictive: Predictive, by: Any, log: bool | None, prob: float) -> Figure:
    """A few groups share a panel, and more get one each."""
    observed = predictive.response.observed
    labels, members = predictive.split(by)
    if len(labels) > _MOST_PANELS:
        raise DataError(
            f"by= makes {len(labels):,} groups, and {_MOST_PANELS} can be shown. Bin it with pandas.cut."
        )
    ends = observed.outcome.finite_ends
    positive = ends[ends > 0]
    is_time = predictive.response.left_side.form == "survival"
    if log is None:
        skewed = _SKEWED_TIMES if is_time else _SKEWED
        log = (
            predictive.family.positive and len(positive) > 0 and positive.max() > skewed * np.median(positive)
        )
    times = _grid(positive if log else ends, log, predictive.family.positive, observed.window.lower.min())
    # The nonparametric estimate knows nothing of missing rows, so the model's curve leaves them out too.
    seen = observed.outcome.code != MISSING
    members = [rows[seen[rows]] if seen[rows].any() else rows for rows in members]
    curves = [expected_survival(predictive, rows, times, prob) for rows in members]

    overlaid = len(labels) <= _MOST_OVERLAID
    figure, axes = (
        panels(size=(5.5, 4.2)) if overlaid else panels(len(labels), (3, 2.3), sharex=True, sharey=True)
    )
    names = short_labels([_name(labels, label) for label in labels], 50 if overlaid else 34)
    for k, (name, rows, curve) in enumerate(zip(names, members, curves, strict=True)):
        ax, colour = (axes[0], COLOURS[k]) if overlaid else (axes[k], COLOURS[0])
        shares_panel = overlaid and by is not None
        draw_band(ax, times, curve, colour, name if shares_panel else None)
        _draw_estimate(ax, observed[rows], times[0], colour if shares_panel else DATA_COLOUR)
        if not overlaid:
            ax.set_title(name, fontsize="medium")
    for ax in axes:
        if log:
            log_axis(ax, "x")
        ax.set(xlim=(times[0], times[-1]), ylim=(-0.02, 1.02))

    x_label, y_label = plain(observed.name), "Survival probability" if is_time else "Share above"
    if overlaid:
        axes[0].set(xlabel=x_label, ylabel=y_label)
    else:
        figure.supylabel(y_label, fontsize="medium")
        for ax in axes[-3:]:
            ax.set_xlabel(x_label)
    model_colour = DATA_COLOUR if overlaid and by is not None else COLOURS[0]
    add_key(
        axes[0], "model" + f", {prob * 100:g}% band" * (predictive.draws.size > 1), color=model_colour, lw=1.8
    )
    add_key(axes[0], _estimator(observed.outcome), color=DATA_COLOUR, lw=0.9)
    add_legend(figure)
    return figure


def _name(labels: pd.Index, label: Any) -> str:
    parts = zip(labels.names, label if labels.nlevels > 1 else [label], strict=True)
    return ", ".join(f"{key} = {label_text(value)}" if key else label_text(value) for key, value in parts)


def _grid(ends: Floats, log: bool, from_zero: bool, entry: float) -> Floats:
    """Times that are even along the axis, with more where the data are."""
    if not len(ends):
        raise DataError("No row has a value that this axis can show.")
    scaled = np.log(ends) if log else ends
    margin = 0.03 * (np.ptp(scaled) or abs(scaled[0]) or 1)
    first = scaled.min() - margin if log else max(entry, 0 if from_zero else scaled.min() - margin)
    even = np.linspace(first, scaled.max() + margin, _POINTS // 2)
    grid = np.union1d(even, np.maximum(np.quantile(scaled, np.linspace(0, 1, _POINTS // 2)), first))
    return np.exp(grid) if log else grid


def _estimator(outcome: Censored) -> str:
    kinds = {code for code in (LEFT, RIGHT, INTERVAL) if (outcome.code == code).any()}
    return "Turnbull" if INTERVAL in kinds or len(kinds) > 1 else "Kaplan-Meier"


def _draw_estimate(ax: Axes, observed: Observed, first: float, colour: str) -> None:
    """Steps at exact values, and slopes across stretches in which the data do not place the drop."""
    outcome = observed.outcome
    if (outcome.code == MISSING).all():
        return
    x, y = _corners(nonparametric_survival(observed), first, outcome.finite_ends.max())
    ax.plot(x, y, color=colour, lw=0.9, zorder=3)
    for code in (LEFT, RIGHT):
        limits = np.unique(outcome.value[outcome.code == code])
        limits = limits[:: -(-len(limits) // _MOST_MARKS) or 1]
        # A left-censored row lies below a value tied with it, and a right-censored one above.
        heights = np.interp(np.nextafter(limits, np.inf), x, y)
        mark_censored(ax, limits, heights, code, colour)


def _corners(curve: SurvivalCurve, first: float, last: float) -> tuple[Floats, Floats]:
    kept = np.unique(np.linspace(0, len(curve.times) - 1, min(len(curve.times), _MOST_STEPS)).astype(int))
    before = np.append(1.0, curve.survival)[kept]
    x = np.column_stack([curve.starts[kept], curve.times[kept]]).ravel()
    x = np.concatenate([[x.min(initial=first)], x, [last]])
    y = np.concatenate([[1.0], np.column_stack([before, curve.survival[kept]]).ravel(), curve([last])])
    # Below the lowest detection limit the data say nothing of the curve.
    return x[np.isfinite(x)], y[np.isfinite(x)]
