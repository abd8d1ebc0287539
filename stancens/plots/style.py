"""What all figures share: frame, colours, censoring markers, and the rule that users' text stays text."""

import math
from collections.abc import Sequence
from typing import Any, Literal, cast

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ..arrays import Floats
from ..censoring import EXACT, INTERVAL, LEFT, MISSING, RIGHT, Censored
from ..errors import ModelError

# Okabe and Ito's palette, which stays distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
DATA_COLOUR = "#222222"
_MARKERS = {EXACT: ("o", "exact"), LEFT: ("v", "left-censored"), RIGHT: ("^", "right-censored")}
_MOST_VECTOR_MARKS = 2000
SPAN_FOR_LOG = 100
_LEAST_LOG_SPAN = 3.5  # so that data that are all at a limit still leave room for a curve


def plain(text: object) -> str:
    """Text that matplotlib shows as it is: `$` starts no formula, and a leading `_` hides no legend entry."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def short_labels(labels: Sequence[str], length: int) -> list[str]:
    """Plain labels that leave room for the plot. They lose their middles, as far as they stay distinct."""
    half = length // 2
    short = [text if len(text) <= length else f"{text[: half - 1]}…{text[-half:]}" for text in labels]
    return [*map(plain, short)] if len(set(short)) == len(set(labels)) else short_labels(labels, length + 10)


def panels(
    count: int = 1, size: tuple[float, float] = (5.5, 3.8), across: int = 3, **sharing: Any
) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels of `size` inches each, at most `across` in a row."""
    columns = min(count, across)
    rows = math.ceil(count / columns)
    figure, grid = plt.subplots(
        rows,
        columns,
        figsize=(size[0] * columns, size[1] * rows),
        layout="constrained",
        squeeze=False,
        **sharing,
    )
    for spare in range(count, grid.size):
        grid.flat[spare].remove()
        grid.flat[spare - columns].tick_params(labelbottom=True)
    axes = list(grid.flat[:count])
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def one_panel(ax: Axes | None, size: tuple[float, float] = (5.5, 4.2)) -> tuple[Figure, Axes]:
    """The user's axes with their figure, or else new ones."""
    if ax is None:
        figure, (ax,) = panels(size=size)
        return figure, ax
    if not isinstance(ax, Axes):
        raise ModelError(f"ax= must be one of matplotlib's Axes, not a {type(ax).__name__}.")
    return cast(Figure, ax.figure.figure), ax


def draw_outcomes(ax: Axes, x: Floats, outcome: Censored, colour: str = DATA_COLOUR) -> None:
    """Circles for exact rows, triangles that point to where a censored value lies, and bars for intervals."""
    count = len(outcome)
    common: dict[str, Any] = {
        "color": colour,
        "alpha": float(np.clip(12 / np.sqrt(max(count, 1)), 0.08, 0.9)),
        "rasterized": count > _MOST_VECTOR_MARKS,
        "zorder": 3,
    }
    for code, (marker, label) in _MARKERS.items():
        if (rows := outcome.code == code).any():
            size, fill = (3.2, colour) if code == EXACT else (5.0, "none")
            ax.plot(x[rows], outcome.value[rows], marker, ms=size, mfc=fill, mew=0.8, label=label, **common)
    if (rows := outcome.code == INTERVAL).any():
        ax.vlines(x[rows], outcome.lower[rows], outcome.upper[rows], lw=1.2, label="interval", **common)


def draw_limits(ax: Axes, x: Floats, outcome: Censored) -> None:
    """A limit that all rows share as a line across the panel, and one that varies as a dash at each row."""
    style: dict[str, Any] = {"color": "0.45", "zorder": 2.5}
    present = outcome.code != MISSING
    for limit in (limit for limit in (outcome.left, outcome.right) if limit is not None):
        shown = present & np.isfinite(limit)
        if len(values := np.unique(limit[present])) == 1 and shown.any():
            ax.axhline(values[0], ls=(0, (1, 1.5)), lw=1.1, label="limit", **style)
        elif shown.any():
            ax.plot(x[shown], limit[shown], "_", ms=7, mew=0.8, label="limit of the row", **style)


def value_range(data: Floats, curves: Floats, log: bool, reach: float) -> tuple[float, float] | None:
    """Room for all the data, and for the curves as far as `reach` times the data's span beyond them."""
    data, curves = (
        values[np.isfinite(values) & (values > (1e-99 if log else -np.inf))] for values in (data, curves)
    )
    if log:
        data, curves = np.log(data), np.log(curves)
    if len(data) and (span := max(float(np.ptp(data)), _LEAST_LOG_SPAN * log)):
        curves = curves.clip(data.min() - reach * span, data.max() + reach * span)
    if not len(values := np.concatenate([data, curves])):
        return None
    margin = 0.05 * (np.ptp(values) or abs(values[0]) or 1)
    low, high = values.min() - margin, values.max() + margin
    return (np.exp(low), np.exp(high)) if log else (low, high)


def suits_log(outcome: Censored, positive: bool) -> bool:
    """Whether a positive outcome spans enough for a logarithmic axis."""
    values = outcome.finite_ends[outcome.finite_ends > 0]
    return positive and bool(not len(values) or values.max() > SPAN_FOR_LOG * values.min())


def mark_censored(ax: Axes, x: Floats, y: Floats, code: int, colour: str) -> None:
    """The marker of left- or right-censored rows, at any points."""
    marker, label = _MARKERS[code]
    if len(x):
        ax.plot(x, y, marker, ms=4.0, mfc="none", mew=0.7, color=colour, label=label, zorder=3)


def draw_band(ax: Axes, x: Floats, table: pd.DataFrame, colour: str, label: str | None) -> None:
    """A line at the table's `estimate`, in a band from `lower` to `upper`."""
    lower, upper = table["lower"].to_numpy(), table["upper"].to_numpy()
    style: dict[str, Any] = {"color": colour, "alpha": 0.22, "lw": 0, "zorder": 3.5}
    band = ax.fill_between(x, lower, upper, **style)
    if np.isposinf(upper).any():
        # The band runs off the top, as for a median that may never be reached, without stretching the axis.
        limits, top = ax.dataLim.frozen(), 1e6 * np.abs(lower[np.isfinite(lower)]).max(initial=1)
        band.remove()
        ax.fill_between(x, lower, np.minimum(upper, top), **style)
        ax.dataLim.set(limits)
    ax.plot(x, table["estimate"], color=colour, lw=1.8, label=label, zorder=4)


def log_axis(ax: Axes, which: Literal["x", "y"]) -> None:
    """A logarithmic axis with plain numbers on it."""
    ax.set(**{f"{which}scale": "log"})
    axis = ax.xaxis if which == "x" else ax.yaxis
    low, high = np.log10(axis.get_view_interval())
    if high - low < 1:
        axis.set_major_locator(ticker.MaxNLocator(6))
    elif high - low < 3:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    if low > -5 and high < 6:
        axis.set_major_formatter("{x:,g}")
        axis.set_minor_formatter(ticker.NullFormatter())


def add_key(ax: Axes, label: str, **style: Any) -> None:
    """A legend entry for a kind of line."""
    ax.plot([], [], label=label, **style)


def add_legend(figure: Figure, within: Axes | None = None) -> None:
    """One legend, under all panels or `within` one, with each label once. The data's marks come last."""
    entries: dict[str, Any] = {}
    for ax in figure.axes if within is None else [within]:
        handles, labels = ax.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    for marker, label in (("|", "censored"), *_MARKERS.values(), ("|", "interval")):
        if entries.pop(label, None) is not None:
            size, fill = {"exact": (3.2, DATA_COLOUR), "interval": (9.0, "none")}.get(label, (5.0, "none"))
            entries[label] = Line2D(
                [], [], ls="", marker=marker, ms=size, mfc=fill, mew=0.8, color=DATA_COLOUR
            )
    if within is not None:
        within.legend(entries.values(), entries, frameon=False, fontsize="small")
        return
    inches = [0.6 + 0.068 * len(label) for label in entries]
    width = figure.get_figwidth()
    across = max(1, len(entries) if sum(inches) < width else int(width / max(inches)))
    figure.legend(
        entries.values(), entries, loc="outside lower center", ncols=across, frameon=False, fontsize="small"
    )
