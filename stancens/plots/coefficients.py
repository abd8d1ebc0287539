"""A forest plot of parameters."""

import math
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..engine.posterior import Diagnostics, Draws
from ..errors import ModelError, no_such_parameter
from ..results.model import Model, coefficient_scales, direction_of, without_baseline
from ..results.summary import central_intervals
from .style import COLOURS, panels, plain, short_labels

_MOST_NAMES = 150
_ROW_INCHES, _AXIS_INCHES, _LETTER_INCHES = 0.26, 0.36, 0.08


def plot_coefficients(
    model: Model, draws: Draws, diagnostics: Diagnostics, names: str | Sequence[str] | None, prob: float
) -> Figure:
    """A panel for each set of parameters that are on one scale."""
    if names is None:
        names = without_baseline(model, model.population_names)
    names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    for name in set(names) - set(draws.names):
        raise no_such_parameter(name, draws.names)
    if not 0 < len(names) <= _MOST_NAMES:
        raise ModelError(
            f"A plot can show 1 to {_MOST_NAMES} parameters, not {len(names):,}. Choose with names=."
        )
    outer, inner = (central_intervals(draws, diagnostics, names, mass) for mass in (prob, 0.5))
    table, scales = outer.join(inner.add_prefix("inner_")), coefficient_scales(model)
    table["label"] = short_labels(names, 60)
    parts = [
        part
        for _, part in table.groupby([scales.get(name) or _scale(name, model) for name in names], sort=False)
    ]

    heights = [len(part) for part in parts]
    width = 5.2 + _LETTER_INCHES * table["label"].str.len().max()
    height = (_ROW_INCHES * len(names) + 0.35 + 0.2 * bool(scales)) / len(parts) + _AXIS_INCHES
    figure, axes = panels(len(parts), (width, height), across=1, height_ratios=heights)
    for ax, part in zip(axes, parts, strict=True):
        _draw(ax, part, with_zero=_is_coefficient(part.index[0], model))
        if scale := scales.get(part.index[0]):
            ax.set_xlabel(plain(f"{scale}: {direction_of(scale, 0)}"), fontsize="small")
    centre = "Estimate" if diagnostics.method == "map" else "Posterior median"
    caption = f"{centre} with 50% and {prob * 100:g}% intervals"
    axes[-1].set_xlabel(f"{axes[-1].get_xlabel()}\n{caption}".strip())
    return figure


def _is_coefficient(name: str, model: Model) -> bool:
    return not name.startswith(("sd(", "cor(")) and any(
        re.search(rf"(?<!\w){re.escape(column)}(?!\w)", name)
        for response in model.responses
        for column in response.predictors
    )


def _scale(name: str, model: Model) -> str:
    """The same text for parameters that can share an axis."""
    if name.startswith(("sd(", "cor(")):
        return name.partition("(")[0] + "("
    if _is_coefficient(name, model) and " | " not in name:
        prefix, colon, _ = name.partition(":")
        return f"{prefix}:" if colon and not _is_coefficient(prefix, model) else ":"
    return name.partition("[")[0]


def _draw(ax: Axes, table: pd.DataFrame, with_zero: bool) -> None:
    y = np.arange(len(table))
    if with_zero:
        ax.axvline(0, color="0.6", lw=0.8, zorder=1)
    ax.hlines(y, table["lower"], table["upper"], color=COLOURS[0], lw=1.1)
    ax.hlines(y, table["inner_lower"], table["inner_upper"], color=COLOURS[0], lw=3.2)
    ax.plot(table["estimate"], y, "o", color=COLOURS[0], mfc="white", ms=5.5)
    ax.set_yticks(y, table["label"])
    ax.set_ylim(len(table) - 0.5, -0.5)
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0)
    ax.tick_params(axis="x", labelsize="small")
    ax.locator_params(axis="x", nbins=5)
    ax.ticklabel_format(axis="x", useOffset=False, scilimits=(-5, 8))
    for k, row in enumerate(table[["estimate", "lower", "upper"]].to_numpy()):
        text = in_figures(*row)
        ax.text(1.03, k, text, transform=ax.get_yaxis_transform(), va="center", fontsize="small")


def in_figures(estimate: float, lower: float, upper: float) -> str:
    """To the digits that the interval's width supports."""
    if not 0 < upper - lower < math.inf:
        return f"{estimate:.3g}"
    places = 1 - math.floor(math.log10((upper - lower) / 3))
    form = f"z,.{max(places, 0)}f" if -7 < places < 7 else ".3g"
    return f"{estimate:{form}} [{lower:{form}}, {upper:{form}}]".replace("-", "−")
