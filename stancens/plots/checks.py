"""Figures of predictive checks: the data's curve over the band in which a right model keeps it."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..checks.subsets import MOST_LEVELS
from ..checks.verdict import Check
from ..errors import ModelError
from .style import COLOURS, DATA_COLOUR, add_legend, log_axis, panels, plain, short_labels

_REPLICATES_DRAWN = 15
_SKEWED = 10  # the largest value over the median


def plot_ppc(check: Check, log: bool | None) -> Figure:
    figure, axes = _draw(check, bounds=(0, 1))
    for ax, panel in zip(axes, check.panels, strict=True):
        lines = ax.plot(panel.x, panel.replicates[:_REPLICATES_DRAWN].T, color=COLOURS[0], lw=0.5, alpha=0.35)
        lines[0].set_label("replicates")
    for name in {panel.x_name for panel in check.panels}:
        shared = [(ax, panel) for ax, panel in zip(axes, check.panels, strict=True) if panel.x_name == name]
        x = np.concatenate([panel.x[panel.x > np.finfo(float).tiny] for _, panel in shared])
        middle = np.mean([panel.x[np.abs(panel.observed - 0.5).argmin()] for _, panel in shared])
        skewed = shared[0][1].positive and len(x) > 0 and x.max() > _SKEWED * middle
        for ax, _ in shared[1:]:
            ax.sharex(shared[0][0])
        if len(x) and (skewed if log is None else log):
            shared[0][0].set_xlim(x.min() / 1.1, x.max() * 1.1)
            for ax, _ in shared:
                log_axis(ax, "x")
        else:
            shared[0][0].autoscale(axis="x")
    add_legend(figure)
    return figure


def plot_pit(check: Check) -> Figure:
    figure, axes = _draw(check, bounds=(-1, 1))
    for ax in axes:
        ax.axhline(0, color=COLOURS[0], lw=0.7)
    add_legend(figure)
    return figure


def _draw(check: Check, bounds: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    count = len(check.panels)
    if count > 2 * MOST_LEVELS:
        raise ModelError(
            f"by= gives {count:,} panels, too many to draw. Merge levels, or read the check's table."
        )
    size = (5.5, 3.8) if count == 1 else (3.6, 3.0)
    figure, axes = panels(count, size, across=2 if count == 4 else 3 if count < 10 else 4, sharey=True)
    names = short_labels([panel.label for panel in check.panels], 40)
    for ax, name, panel, band, row in zip(
        axes, names, check.panels, check.bands, check.table.itertuples(), strict=True
    ):
        label = f"{100 * check.prob:g}% simultaneous band"
        ax.fill_between(panel.x, *np.clip(band, *bounds), color=COLOURS[0], alpha=0.2, lw=0, label=label)
        ax.plot(panel.x, panel.observed, color=DATA_COLOUR, lw=1.4, label="data", zorder=3)
        verdict = f"{'no misfit found' if row.ok else 'misfit'} (p = {row.p_value:.2g})"
        title = verdict if count == 1 else f"{name}\n{verdict}"
        ax.set_title(title, fontsize="medium", color=DATA_COLOUR if row.ok else COLOURS[1])
        ax.set(xlabel=plain(panel.x_name), ylabel=panel.y_name)
    return figure, axes
