"""Curves over time for each unit of an ODE model, with the data over them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..arrays import Floats
from ..censoring import Censored
from ..results.model import Response
from .style import (
    COLOURS,
    SPAN_FOR_LOG,
    add_legend,
    draw_limits,
    draw_outcomes,
    log_axis,
    panels,
    plain,
    suits_log,
    value_range,
)

# How far past the data an axis follows the curves, in spans of the data. Guesses and priors may be far off.
_FITTED_REACH, _UNFITTED_REACH = 0.2, 2.0
_STATE_DEPTH = 1e-9  # how far below their peak a log axis follows states


@dataclass(frozen=True)
class Panel:
    """One outcome of one unit.

    Attributes:
        bands: At `times`: the median, the ends of the credible band, and those of the predictive band.
        states: By name, the first three of those.
        response: Which of the model's outcomes it is.
    """

    title: str
    times: Floats
    bands: Floats
    states: Mapping[str, Floats]
    row_times: Floats
    outcome: Censored
    response: int


def plot_panels(
    shown: Sequence[Panel],
    responses: Sequence[Response],
    time: str,
    log: bool | None,
    prob: float | None,
    fitted: bool,
) -> Figure:
    """Each outcome has one scale in all its panels. With no `prob`, the curves are guesses, with no bands."""
    count = len(responses)
    across = count * max(1, 4 // count)
    size = (2.8, 2.1) if len(shown) > 2 else (5.0, 3.5)
    figure, axes = panels(len(shown), size, across)
    logged = [
        suits_log(one.observed.outcome, one.family.positive) if log is None else log for one in responses
    ]
    limits = [_range([p for p in shown if p.response == o], logged[o], prob, fitted) for o in range(count)]
    twins = []
    for i, (ax, panel) in enumerate(zip(axes, shown, strict=True)):
        _draw(ax, panel, prob)
        _scale(ax, logged[panel.response], limits[panel.response])
        ax.set_title(plain(panel.title), fontsize="medium")
        if count > 1 or i % across == 0:
            ax.set_ylabel(plain(responses[panel.response].observed.name))
        if i >= len(shown) - across:
            ax.set_xlabel(plain(time))
        if panel.states:
            twins.append(_draw_states(ax, panel))
            if count > 1 or i % across == across - 1 or i == len(shown) - 1:
                twins[-1].set_ylabel(", ".join(panel.states))
    if twins:
        values = np.concatenate([bands.ravel() for panel in shown for bands in panel.states.values()])
        values = values[np.isfinite(values)]
        on_log = logged[0] and bool(0 <= SPAN_FOR_LOG * values.min() < values.max())
        values = values[values > _STATE_DEPTH * values.max()] if on_log else values
        for twin in twins:
            _scale(twin, on_log, value_range(values, values, on_log, 0))
    add_legend(figure)
    return figure


def _draw(ax: Axes, panel: Panel, prob: float | None) -> None:
    colour = COLOURS[0]
    if prob is not None:
        for ends, alpha, kind in (
            (panel.bands[3:], 0.15, "predictive"),
            (panel.bands[1:3], 0.35, "credible"),
        ):
            label = None if np.isnan(ends).all() else f"{100 * prob:g}% {kind}"  # a mode has no credible band
            ax.fill_between(panel.times, *ends, color=colour, alpha=alpha, lw=0, label=label)
    ax.plot(panel.times, panel.bands[0], color=colour, lw=1.2, label="median" if prob else "at the guesses")
    draw_limits(ax, panel.row_times, panel.outcome)
    draw_outcomes(ax, panel.row_times, panel.outcome)


def _draw_states(ax: Axes, panel: Panel) -> Axes:
    twin = ax.twinx()
    twin.spines["top"].set_visible(False)
    for i, (name, (median, lower, upper)) in enumerate(panel.states.items()):
        colour = COLOURS[1 + i % (len(COLOURS) - 1)]
        twin.fill_between(panel.times, lower, upper, color=colour, alpha=0.2, lw=0)
        twin.plot(panel.times, median, "--", color=colour, lw=1.1, label=f"{name} (right axis)")
    return twin


def _scale(ax: Axes, log: bool, limits: tuple[float, float] | None) -> None:
    ax.set_ylim(limits)
    if log:
        log_axis(ax, "y")
    ax.tick_params(labelsize="small")


def _range(shown: Sequence[Panel], log: bool, prob: float | None, fitted: bool) -> tuple[float, float] | None:
    data = np.concatenate([panel.outcome.finite_ends for panel in shown])
    curves = np.concatenate([panel.bands[: 5 if prob else 1].ravel() for panel in shown])
    return value_range(data, curves, log, _FITTED_REACH if fitted else _UNFITTED_REACH)
