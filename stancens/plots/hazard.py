"""Figures of hazards: a fit's over a nonparametric estimate, and a hazard ratio over time."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from ..arrays import Floats, Integers
from ..checks.counting import events_and_exposure
from ..checks.nonparametric import nonparametric_survival
from ..checks.residuals import excess_shares
from ..errors import DataError, ModelError
from ..families.hazards.knots import Events
from ..results.answers.covariates import typical_row
from ..results.answers.curves import hazard_at_risk
from ..results.answers.estimates import Report
from ..results.answers.marginal_effects import effects
from ..results.answers.predictive import Predictive
from ..results.summary import tail_probabilities
from .style import (
    COLOURS,
    DATA_COLOUR,
    add_key,
    add_legend,
    draw_band,
    log_axis,
    one_panel,
    plain,
    short_labels,
)
from .survival import group_name
from .time_axis import TimeAxis

_MOST_STRETCHES = 15


def plot_hazard(
    predictive: Predictive, by: Any, until: Any, log: bool, prob: float, given_ax: Axes | None
) -> Figure:
    labels, members = predictive.split(by, every_row=True)
    if len(labels) > len(COLOURS):
        raise DataError(f"by= makes {len(labels):,} groups, and {len(COLOURS)} can be shown.")
    axis = hazard_axis(predictive, until)
    curves = [hazard_at_risk(predictive, rows, axis.times[1:], prob) for rows in members]
    figure, ax = one_panel(given_ax)
    names, heights = short_labels([group_name(labels, label) for label in labels], 50), []
    for name, rows, curve, colour in zip(names, members, curves, COLOURS, strict=False):
        draw_band(ax, axis.times[1:], curve, colour, None if by is None else name)
        heights += [
            draw_rates(ax, predictive, rows, DATA_COLOUR if by is None else colour, prob),
            curve["upper"],
        ]
        heights.append(curve["estimate"])
    band = f", {prob * 100:g}% band" * (predictive.draws.size > 1)
    add_key(ax, f"model{band}", color=COLOURS[0] if by is None else DATA_COLOUR, lw=1.8)
    finish_hazard(ax, predictive, axis, np.concatenate(heights), log)
    add_legend(figure, given_ax)
    return figure


def hazard_axis(predictive: Predictive, until: Any) -> TimeAxis:
    if not predictive.family.positive:
        raise ModelError(f"A plot of hazards needs a family of times, not {predictive.family.name!r}.")
    return TimeAxis.of(predictive.response, None, until, False)


def finish_hazard(ax: Axes, predictive: Predictive, axis: TimeAxis, heights: Floats, log: bool) -> None:
    """A hazard can be infinite at time 0, so the axis does not reach for the very highest."""
    kind = "Hazard" if predictive.response.observed.background is None else "Excess hazard"
    add_key(ax, "events / time at risk", color=DATA_COLOUR, ls="", marker="o", ms=3.5)
    heights = heights[np.isfinite(heights) & (heights > 0)]
    top = min(1.08 * heights.max(), 2 * np.quantile(heights, 0.95))
    ax.set_ylim(float(max(heights.min(), top / 1e3)) / 1.2 if log else 0, float(top))
    if log:
        log_axis(ax, "y")
    ax.set_ylabel(f"{kind}, per unit of {axis.label}" + " (log scale)" * log)
    axis.finish(ax)


def draw_rates(ax: Axes, predictive: Predictive, rows: Integers, colour: str, prob: float) -> Floats:
    """The rate in stretches that hold about as many events each. Returns those rates."""
    whole = predictive.response.observed
    observed = whole[rows := rows[whole.counted[rows]]]
    if not np.isfinite(observed.outcome.upper).any():
        return np.zeros(0)
    events = Events.of(observed)
    count = int(np.clip(np.sqrt(len(events.times)) / 1.5, 1, _MOST_STRETCHES))
    edges = np.union1d(events.quantile(np.arange(1, count) / count), [events.first, events.last])
    middles = (edges[:-1] + edges[1:]) / 2
    if observed.is_follow_up:
        counts, exposure = events_and_exposure(observed, edges, excess_shares(predictive.thinned(50), rows))
        rates = counts / np.where(exposure > 0, exposure, np.nan)
        if not observed.sampled:  # Garwood's interval for a Poisson count
            low, high = (special.gammaincinv(counts + k, p) for k, p in enumerate(tail_probabilities(prob)))
            ax.vlines(middles, low / exposure, high / exposure, color=colour, lw=0.7, alpha=0.7)
    else:
        with np.errstate(all="ignore"):
            rates = -np.diff(np.log(nonparametric_survival(observed)(edges))) / np.diff(edges)
    ax.hlines(rates, edges[:-1], edges[1:], color=colour, lw=0.7, alpha=0.7)
    ax.plot(middles, rates, "o", color=colour, ms=3.5, zorder=5)
    return rates


def plot_hazard_ratio(
    predictive: Predictive, column: str, until: Any, prob: float, given_ax: Axes | None
) -> Figure:
    axis = hazard_axis(predictive, until)
    events = Events.of(predictive.response.observed)
    times = axis.times[axis.times >= events.times.min()]
    typical = replace(predictive, data=typical_row(predictive))
    table = pd.DataFrame(effects(typical, column, (None, None), None, times, Report(prob))).loc[
        "hazard_ratio"
    ]
    terms = table.index.unique("term")
    if len(terms) > len(COLOURS):
        raise DataError(f"{column!r} has {len(terms) + 1:,} levels, and {len(COLOURS) + 1} can be shown.")
    figure, ax = one_panel(given_ax)
    names = short_labels([f"{term}, per unit" if term == column else term for term in terms], 50)
    for term, name, colour in zip(terms, names, COLOURS, strict=False):
        draw_band(ax, times, table.loc[term], colour, name)
    ax.axhline(1, color="0.4", lw=0.8, zorder=1)
    deciles = events.quantile(np.linspace(0, 1, 41))
    ax.plot(
        deciles,
        0 * deciles,
        "|",
        color="0.4",
        mew=0.6,
        transform=ax.get_xaxis_transform(),
        label="quantiles of events",
    )
    log_axis(ax, "y")
    ax.set_ylabel("Hazard ratio (log scale)\nabove 1 means earlier events")
    interval = f", with {prob * 100:g}% bands" * (predictive.draws.size > 1)
    ax.set_title(plain(f"At typical values of other predictors{interval}"), loc="left", fontsize="small")
    axis.finish(ax)
    add_legend(figure, given_ax)
    return figure
