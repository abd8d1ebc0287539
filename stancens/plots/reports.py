"""Figures for a report: several fits overlaid, subgroups, calibration, and the shares in each state."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..censoring import StateSide
from ..checks.aalen_johansen import aalen_johansen
from ..errors import DataError, ModelError
from ..results.answers.curves import hazard_at_risk
from ..results.answers.predictive import Predictive
from ..results.answers.states import StatePredictive, mean_occupancy
from .coefficients import in_figures
from .hazard import draw_rates, finish_hazard, hazard_axis
from .style import COLOURS, DATA_COLOUR, add_key, add_legend, log_axis, one_panel, plain, short_labels
from .survival import draw_estimate, estimator_name, group_name, model_curve
from .time_axis import TimeAxis

_DASHES = ("-", "--", "-.", ":")
_MOST_SUBGROUPS = 60


def plot_fits(
    fits: Mapping[str, Predictive], quantity: str, by: Any, until: Any, given_ax: Axes | None
) -> Figure:
    """A colour for each fit, and a kind of line for each group."""
    if quantity not in ("survival", "hazard"):
        raise ModelError(f"quantity= must be 'survival' or 'hazard', not {quantity!r}.")
    first = next(iter(fits.values()))
    labels, members = first.split(by, every_row=True)
    if len(fits) > len(COLOURS) + 4 or len(labels) > len(_DASHES):
        raise DataError(f"One figure can show {len(COLOURS) + 4} fits, and {len(_DASHES)} groups of by=.")
    observed, is_hazard = first.response.observed, quantity == "hazard"
    axis = hazard_axis(first, until) if is_hazard else TimeAxis.of(first.response, None, until, False)
    figure, ax = one_panel(given_ax)
    times, heights = axis.times[is_hazard:], []
    colours = [*COLOURS, "#999933", "#882255", "#332288", "#888888"]
    for name, predictive, colour in zip(short_labels(list(fits), 30), fits.values(), colours, strict=False):
        for k, rows in enumerate(members):
            curve = (
                hazard_at_risk(predictive, rows, times, 0.5)
                if is_hazard
                else model_curve(predictive, rows, axis, 0.5)
            )
            ax.plot(
                times,
                curve["estimate"],
                _DASHES[k],
                color=colour,
                lw=1.5,
                label=None if k else name,
                zorder=4,
            )
            heights.append(curve["estimate"])
    for k, (label, rows) in enumerate(zip(labels, members, strict=True)):
        if is_hazard:
            heights.append(draw_rates(ax, first, rows, ("#222222", "#999999")[k % 2], 0.95))
        elif observed.background is None:
            draw_estimate(ax, axis.followed(observed, rows)[1], axis, DATA_COLOUR)
        if by is not None:
            add_key(ax, plain(group_name(labels, label)), color=DATA_COLOUR, ls=_DASHES[k], lw=1.5)
    if is_hazard:
        finish_hazard(ax, first, axis, np.concatenate(heights), False)
    else:
        if observed.background is None:
            add_key(ax, estimator_name(observed.outcome), color=DATA_COLOUR, lw=0.9)
        axis.finish(ax)
        ax.set(
            ylim=(-0.02, 1.02),
            ylabel="Survival probability" if observed.background is None else "Relative survival",
        )
    add_legend(figure, given_ax)
    return figure


def plot_subgroups(table: pd.DataFrame, label: str, is_ratio: bool, given_ax: Axes | None) -> Figure:
    """`table` has `estimate`, `lower`, `upper` and `size`, with all the rows' first."""
    if len(table) > _MOST_SUBGROUPS:
        raise DataError(f"by= makes {len(table):,} subgroups, and {_MOST_SUBGROUPS} can be shown.")
    names = short_labels([f"{name} (n = {size:,.0f})" for name, size in table["size"].items()], 70)
    figure, ax = one_panel(given_ax, (5.2 + 0.075 * max(map(len, names)), 1.3 + 0.3 * len(table)))
    y = np.arange(len(table))
    ax.axvline(float(is_ratio), color="0.4", lw=0.8, zorder=1)
    ax.axvline(table["estimate"].iloc[0], color=COLOURS[0], lw=0.7, ls=":", zorder=1)
    ax.hlines(y, table["lower"], table["upper"], color=COLOURS[0], lw=1.3)
    ax.plot(table["estimate"].iloc[1:], y[1:], "s", color=COLOURS[0], ms=5)
    ax.plot(table["estimate"].iloc[:1], y[:1], "D", color=COLOURS[0], ms=7)
    if is_ratio:
        log_axis(ax, "x")
    ax.set_yticks(y, names)
    ax.set(ylim=(len(table) - 0.5, -0.5), xlabel=plain(label))
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0)
    for k, row in enumerate(table[["estimate", "lower", "upper"]].to_numpy()):
        ax.text(1.03, k, in_figures(*row), transform=ax.get_yaxis_transform(), va="center", fontsize="small")
    return figure


def plot_calibration(table: pd.DataFrame, t: float, prob: float, given_ax: Axes | None) -> Figure:
    """`table` has each group's `predicted` survival, and Kaplan-Meier's `estimate`, `lower` and `upper`."""
    figure, ax = one_panel(given_ax, (4.6, 4.8))
    risks = 1 - table[["predicted", "estimate", "lower", "upper"]]
    top = min(1.0, 1.08 * risks.max().max())
    ax.plot([0, top], [0, top], color="0.5", lw=0.8, label="perfect calibration")
    ax.vlines(risks["predicted"], risks["upper"], risks["lower"], color=COLOURS[0], lw=1.1)
    ax.plot(
        risks["predicted"],
        risks["estimate"],
        "o",
        color=COLOURS[0],
        ms=5,
        label=f"group, {prob * 100:g}% interval",
    )
    ax.set(
        xlim=(0, top), ylim=(0, top), xlabel=f"Predicted risk by {t:g}", ylabel=f"Kaplan-Meier risk by {t:g}"
    )
    add_legend(figure, given_ax)
    return figure


def plot_states(predictive: StatePredictive, until: Any, given_ax: Axes | None) -> Figure:
    """The first state is on top, so that final states pile up from the bottom."""
    response, names = predictive.response, predictive.states.names
    axis = TimeAxis.of(response, None, until, False)
    shares = mean_occupancy(predictive, axis.times)
    figure, ax = one_panel(given_ax)
    colours = ["#DDDDDD", *np.resize(COLOURS, len(names) - 1)]
    ax.stackplot(
        axis.times, shares[::-1], labels=short_labels(names, 30)[::-1], colors=colours[::-1], alpha=0.75
    )
    if predictive.data is None:
        assert isinstance(response.left_side, StateSide)
        rows, times = (
            response.observed.counted,
            np.linspace(axis.times[0], min(axis.last, axis.times[-1]), 200),
        )
        origin, end = (codes[rows] for codes in response.left_side.codes(response.data))
        seen = aalen_johansen(response.observed[rows], origin, end, len(names), times)[0]
        ax.step(times, seen[:, ::-1].cumsum(axis=1)[:, :-1], where="post", color=DATA_COLOUR, lw=0.9)
        add_key(ax, "Aalen-Johansen", color=DATA_COLOUR, lw=0.9)
    axis.finish(ax)
    ax.set(ylim=(0, 1), ylabel="Share in each state, stacked")
    add_legend(figure, given_ax)
    return figure
