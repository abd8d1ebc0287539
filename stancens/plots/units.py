"""Units' effects in order, with their shrinkage, and against each covariate."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..arrays import Floats
from ..errors import ModelError
from .style import COLOURS, DATA_COLOUR, add_legend, panels, plain, short_labels

_MOST_COVARIATES, _MOST_LEVELS, _MOST_NAMED_UNITS = 8, 24, 16


def plot_effects(table: pd.DataFrame, covariates: pd.DataFrame, unit: str, prob: float) -> Figure:
    """A row of panels for each parameter. `covariates` has a row for each unit, in the table's order."""
    if covariates.shape[1] > _MOST_COVARIATES:
        raise ModelError(
            f"At most {_MOST_COVARIATES} covariates can be drawn at once. Choose with covariates=."
        )
    by_parameter, across = table.groupby("parameter", sort=False), 1 + covariates.shape[1]
    if across == 1:
        figure, axes = panels(len(by_parameter), (4.2, 2.6), 2)
    else:
        figure, axes = panels(across * len(by_parameter), (3.0, 2.3), across, sharey="row")
    for i, (name, own) in enumerate(by_parameter):
        first, *others = axes[i * across : (i + 1) * across]
        _draw_in_order(first, own, prob)
        first.set(xlabel=f"{plain(unit)}, in order", ylabel=f"effect on {plain(name)}")
        for ax, (column, values) in zip(others, covariates.items(), strict=True):
            known = values.notna().to_numpy()
            draw = _draw_trend if values.dtype.kind in "iufmM" and values.nunique() > 2 else _draw_levels
            draw(ax, values[known], own["effect"].to_numpy()[known])
            ax.set_xlabel(plain(column) + f" ({np.sum(~known)} missing)" * (not known.all()))
    for ax in axes:
        ax.axhline(0, color="0.6", lw=0.7, zorder=0)
        ax.tick_params(labelsize="small")
    add_legend(figure)
    return figure


def _dots(ax: Axes, x: Floats | pd.Series, effects: Floats | pd.Series) -> None:
    size = float(np.clip(24 / np.sqrt(max(len(x), 1)), 1.2, 3.6))
    ax.plot(x, effects, "o", ms=size, mew=0, color=DATA_COLOUR, label="effect", zorder=3)


def _draw_in_order(ax: Axes, table: pd.DataFrame, prob: float) -> None:
    table, x = table.sort_values("effect"), np.arange(1.0, len(table) + 1)
    if table["effect_lower"].notna().any():
        ends = table["effect_lower"], table["effect_upper"]
        ax.vlines(
            x, *ends, color=COLOURS[0], alpha=0.5, lw=min(1.2, 70 / len(x)), label=f"{100 * prob:g}% interval"
        )
    _dots(ax, x, table["effect"])
    if len(x) <= _MOST_NAMED_UNITS:
        labels = short_labels([str(label) for label in table["unit"]], 10)
        ax.set_xticks(x, labels, rotation=90 * (max(map(len, labels)) > 1))
    else:
        ax.set_xticks([])
    if np.isfinite(shrinkage := table["shrinkage"].iloc[0]):
        ax.set_title(f"shrinkage {round(100 * shrinkage)}%".replace("-", "\N{MINUS SIGN}"), fontsize="medium")


def _draw_trend(ax: Axes, values: pd.Series, effects: Floats) -> None:
    if values.dtype.kind == "m":
        values = values / pd.Timedelta(days=1)
    x = pd.to_numeric(values).to_numpy(float)
    if not np.isfinite(x).all():
        raise ModelError(
            f"The covariate {values.name!r} is infinite for some units. Leave those values empty."
        )
    shown = values if values.dtype.kind == "M" else pd.Series(x)
    _dots(ax, shown, effects)
    ends = [x.argmin(), x.argmax()]
    line = np.polynomial.Polynomial.fit(x, effects, 1)
    ax.plot(shown.iloc[ends], line(x[ends]), color=COLOURS[1], lw=1.4, label="least squares", zorder=4)
    ax.set_title(f"r = {np.corrcoef(x, effects)[0, 1]:.2f}".replace("-", "\N{MINUS SIGN}"), fontsize="medium")
    if values.dtype.kind == "M":
        ax.tick_params("x", rotation=45)


def _draw_levels(ax: Axes, values: pd.Series, effects: Floats) -> None:
    codes, levels = pd.factorize(values, sort=True)
    if len(levels) > _MOST_LEVELS:
        raise ModelError(
            f"The covariate {values.name!r} has {len(levels):,} levels, too many to draw. If it holds "
            "numbers, convert it. Otherwise leave it out of covariates=."
        )
    _dots(ax, codes + np.random.default_rng(0).uniform(-0.15, 0.15, len(codes)), effects)
    at, labels = np.arange(len(levels)), short_labels([str(level) for level in levels], 14)
    means = np.bincount(codes, effects) / np.bincount(codes)
    ax.hlines(means, at - 0.3, at + 0.3, color=COLOURS[1], lw=1.4, label="least squares", zorder=4)
    ax.set_xticks(at, labels, rotation=90 * (sum(map(len, labels)) > 24))
