"""Curves over time for each unit of an ODE model, with the data over them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..arrays import Floats
from ..censoring import Censored
from ..results.model import Response
from .style import COLOURS, add_legend, draw_outcomes, log_axis, panels, plain

_SPAN_FOR_LOG = 100
# How far past the data a log axis follows the curves, and how far below their peak it follows states.
_REACH, _STATE_DEPTH = 1e3, 1e-9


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
    shown: Sequence[Panel], responses: Sequence[Response], time: str, log: bool | None, prob: float | None
) -> Figure:
    """Each outcome has one scale in all its panels. With no `prob`, the curves are guesses, with no bands."""
    count = len(responses)
    across = count * max(1, 4 // count)
    size = (2.8, 2.1) if len(shown) > 2 else (5.0, 3.5)
    figure, axes = panels(len(shown), size, across)
    logged = [_suits_log(response) if log is None else log for response in responses]
    limits = [_limits([p for p in shown if p.response == o], logged[o], prob) for o in range(count)]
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
        on_log = logged[0] and 0 <= _SPAN_FOR_LOG * values.min() < values.max()
        for twin in twins:
            _scale(
                twin,
                on_log,
                _padded(values[values > _STATE_DEPTH * values.max()] if on_log else values, on_log),
            )
    add_legend(figure)
    return figure


def _draw(ax: Axes, panel: Panel, prob: float | None) -> None:
    colour = COLOURS[0]
    if prob is not None:
        for ends, alpha, kind in (
            (panel.bands[3:], 0.15, "predictive"),
            (panel.bands[1:3], 0.35, "credible"),
        ):
            ax.fill_between(
                panel.times, *ends, color=colour, alpha=alpha, lw=0, label=f"{100 * prob:g}% {kind}"
            )
    ax.plot(panel.times, panel.bands[0], color=colour, lw=1.2, label="median" if prob else "at the guesses")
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


def _suits_log(response: Response) -> bool:
    values = response.observed.outcome.finite_ends
    values = values[values > 0]
    return response.family.positive and (not len(values) or values.max() > _SPAN_FOR_LOG * values.min())


def _limits(shown: Sequence[Panel], log: bool, prob: float | None) -> tuple[float, float] | None:
    """Room for all the data, and for as much of the curves as leaves the data readable."""
    data = np.concatenate([panel.outcome.finite_ends for panel in shown])
    curves = np.concatenate([panel.bands[: 5 if prob else 1].ravel() for panel in shown])
    data, curves = (
        values[np.isfinite(values) & (values > (1e-99 if log else -np.inf))] for values in (data, curves)
    )
    if len(data) and log:
        curves = curves.clip(data.min() / _REACH, data.max() * _REACH)
    elif len(data) and (span := np.ptp(data)):
        curves = curves.clip(data.min() - 2 * span, data.max() + 2 * span)
    return _padded(np.concatenate([data, curves]), log)


def _padded(values: Floats, log: bool) -> tuple[float, float] | None:
    if not len(values):
        return None
    low, high = np.log([values.min(), values.max()]) if log else (values.min(), values.max())
    margin = 0.05 * ((high - low) or abs(high) or 1)
    return (np.exp(low - margin), np.exp(high + margin)) if log else (low - margin, high + margin)
