"""What all figures share: their frame, colours, censoring markers, and the rule that users' text stays text."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..arrays import Floats
from ..censoring import EXACT, INTERVAL, LEFT, RIGHT, Censored

# Okabe and Ito's palette, which stays distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
DATA_COLOUR = "#222222"
_MARKERS = {EXACT: ("o", "exact"), LEFT: ("v", "left-censored"), RIGHT: ("^", "right-censored")}
_MOST_VECTOR_MARKS = 2000


def plain(text: object) -> str:
    """Text that matplotlib shows as it is: `$` starts no formula, and a leading `_` hides no legend entry."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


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


def add_legend(figure: Figure) -> None:
    """One legend under all panels, with each label once."""
    entries: dict[str, Any] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    across = max(1, int(figure.get_figwidth() / 1.7))
    figure.legend(
        entries.values(), entries, loc="outside lower center", ncols=across, frameon=False, fontsize="small"
    )
