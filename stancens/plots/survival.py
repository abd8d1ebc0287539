"""A fitted survival curve over the nonparametric one."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..arrays import Floats, Integers
from ..censoring import INTERVAL, LEFT, MISSING, RIGHT, Censored, Observed, label_text
from ..checks.curve_table import at_risk
from ..checks.nonparametric import SurvivalCurve, nonparametric_survival
from ..errors import DataError, ModelError, true_or_false
from ..results.answers.curves import expected_survival, population_curve
from ..results.answers.predictive import Predictive
from .style import (
    COLOURS,
    DATA_COLOUR,
    add_key,
    add_legend,
    draw_band,
    mark_censored,
    one_panel,
    panels,
    short_labels,
)
from .time_axis import TimeAxis

_MOST_STEPS, _MOST_MARKS = 2000, 60
_MOST_OVERLAID, _MOST_PANELS = 4, 24


def plot_survival(
    predictive: Predictive,
    by: Any,
    span: tuple[Any, Any],
    show_at_risk: bool | None,
    log: bool | None,
    prob: float,
    given_ax: Axes | None,
) -> Figure:
    """A few groups share a panel, and more get one each."""
    response, (labels, members) = predictive.response, predictive.split(by, every_row=True)
    most = _MOST_PANELS if given_ax is None else len(COLOURS)
    if len(labels) > most:
        raise DataError(f"by= makes {len(labels):,} groups, and {most} can be shown. Bin it with pandas.cut.")
    axis = TimeAxis.of(response, *span, log)
    observed, overlaid = response.observed, given_ax is not None or len(labels) <= _MOST_OVERLAID
    if show_at_risk is None:
        show_at_risk = axis.is_time and overlaid and not axis.log and observed.is_follow_up
    elif true_or_false(show_at_risk, "at_risk") and not overlaid:
        raise ModelError(f"Numbers at risk can be shown for {_MOST_OVERLAID} groups at most.")
    # The data show deaths from all causes, and so cannot be laid over relative survival.
    is_relative = observed.background is not None and not predictive.extensions
    curves = [model_curve(predictive, rows, axis, prob) for rows in members]

    figure, axes = panels(len(labels), (3, 2.3), sharex=True, sharey=True) if not overlaid else (None, [])
    if figure is None:
        figure, ax = one_panel(given_ax, (5.5, 4.2 + 0.2 * (len(labels) + 1) * show_at_risk))
        axes = [ax] * len(labels)
    names = short_labels([group_name(labels, label) for label in labels], 50 if overlaid else 34)
    for k, (ax, name, rows, curve) in enumerate(zip(axes, names, members, curves, strict=True)):
        colour, shares_panel = COLOURS[k * overlaid], overlaid and by is not None
        draw_band(ax, axis.times, curve, colour, name if shares_panel else None)
        if not is_relative:
            draw_estimate(ax, axis.followed(observed, rows)[1], axis, colour if shares_panel else DATA_COLOUR)
        if not overlaid:
            ax.set_title(name, fontsize="medium")
    for ax in dict.fromkeys(axes):
        axis.finish(ax)
        ax.set(ylim=(-0.02, 1.02), xlabel=axis.label if ax in axes[-3:] else "")

    y_label = (
        "Relative survival" if is_relative else "Survival probability" if axis.is_time else "Share above"
    )
    y_label += "" if axis.given is None else f", given survival to {axis.given:g}"
    if overlaid:
        axes[0].set_ylabel(y_label)
    else:
        figure.supylabel(y_label, fontsize="medium")
    if show_at_risk:
        rows_of = [axis.followed(observed, rows)[1] for rows in members]
        _print_at_risk(
            axes[0],
            rows_of,
            [""] if by is None else short_labels([group_name(labels, label, False) for label in labels], 18),
        )
    model_colour = DATA_COLOUR if overlaid and by is not None else COLOURS[0]
    add_key(
        axes[0], "model" + f", {prob * 100:g}% band" * (predictive.draws.size > 1), color=model_colour, lw=1.8
    )
    if not is_relative:
        add_key(axes[0], estimator_name(observed.outcome), color=DATA_COLOUR, lw=0.9)
    add_legend(figure, given_ax)
    return figure


def model_curve(predictive: Predictive, rows: Integers, axis: TimeAxis, prob: float) -> pd.DataFrame:
    observed = predictive.response.observed
    if axis.extrapolates or observed.background is not None or predictive.extensions:
        since = axis.given if axis.given is not None else observed.window.lower[rows].min()
        return population_curve(
            predictive, rows, "survival", axis.times, prob, given=since if since > 0 else None
        )
    return expected_survival(predictive, *axis.followed(observed, rows), axis.times, prob)


def _print_at_risk(ax: Axes, groups: list[Observed], names: list[str]) -> None:
    low, high = ax.get_xlim()
    ticks = np.array([tick for tick in ax.get_xticks() if low <= tick <= high])
    style: dict[str, Any] = {
        "textcoords": "offset points",
        "fontsize": "small",
        "va": "top",
        "annotation_clip": False,
    }
    ax.annotate("Number at risk", (0, 0), (-8, -36), xycoords="axes fraction", fontweight="bold", **style)
    for k, (observed, name) in enumerate(zip(groups, names, strict=True)):
        colour, down = COLOURS[k] if name else DATA_COLOUR, -49 - 12 * k
        ax.annotate(name, (0, 0), (-20, down), xycoords="axes fraction", ha="right", color=colour, **style)
        for tick, count in zip(ticks, at_risk(observed, ticks), strict=True):
            place = ("data", "axes fraction")
            ax.annotate(
                f"{count:,.0f}", (tick, 0), (0, down), xycoords=place, ha="center", color=colour, **style
            )


def group_name(labels: pd.Index, label: Any, with_keys: bool = True) -> str:
    parts = zip(labels.names, label if labels.nlevels > 1 else [label], strict=True)
    return ", ".join(
        f"{key} = {label_text(value)}" if key and with_keys else label_text(value) for key, value in parts
    )


def estimator_name(outcome: Censored) -> str:
    kinds = {code for code in (LEFT, RIGHT, INTERVAL) if (outcome.code == code).any()}
    return "Turnbull" if INTERVAL in kinds or len(kinds) > 1 else "Kaplan-Meier"


def draw_estimate(ax: Axes, observed: Observed, axis: TimeAxis, colour: str) -> None:
    """Steps at exact values, and slopes across stretches in which the data do not place the drop."""
    outcome = observed.outcome
    if (outcome.code == MISSING).all():
        return
    x, y = _corners(nonparametric_survival(observed), axis.times[0], outcome.finite_ends.max())
    ax.plot(x, y, color=colour, lw=0.9, zorder=3)
    for code in (LEFT, RIGHT):
        limits = np.unique(outcome.value[(outcome.code == code) & ~observed.continued])
        limits = limits[:: -(-len(limits) // _MOST_MARKS) or 1]
        # A left-censored row lies below a value tied with it, and a right-censored one above.
        heights = np.interp(np.nextafter(limits, np.inf), x, y)
        if axis.is_time and code == RIGHT and len(limits):  # thin ticks, since follow-up ends at many times
            ax.plot(limits, heights, "|", ms=5, mew=0.6, color=colour, label="censored", zorder=2.5)
        else:
            mark_censored(ax, limits, heights, code, colour)


def _corners(curve: SurvivalCurve, first: float, last: float) -> tuple[Floats, Floats]:
    kept = np.unique(np.linspace(0, len(curve.times) - 1, min(len(curve.times), _MOST_STEPS)).astype(int))
    before = np.append(1.0, curve.survival)[kept]
    x = np.column_stack([curve.starts[kept], curve.times[kept]]).ravel()
    x = np.concatenate([[x.min(initial=first)], x, [last]])
    y = np.concatenate([[1.0], np.column_stack([before, curve.survival[kept]]).ravel(), curve([last])])
    # Below the lowest detection limit the data say nothing of the curve.
    return x[np.isfinite(x)], y[np.isfinite(x)]
