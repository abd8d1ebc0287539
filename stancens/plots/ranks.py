"""Rank plots for simulation-based calibration."""

import pandas as pd
from matplotlib.figure import Figure

from ..checks.ranks import RankTest
from .style import COLOURS, add_legend, panels, plain


def plot_ranks(ranks: pd.DataFrame, test: RankTest, alpha: float) -> Figure:
    """A panel for each column: how far its ranks' distribution function is from uniform."""
    figure, axes = panels(ranks.shape[1], size=(3.2, 2.3), sharex=True, sharey=True)
    x = test.positions
    low, high = (end / test.count - x for end in test.band(alpha / ranks.shape[1]))
    for ax, (name, values) in zip(axes, ranks.items(), strict=True):
        ax.fill_between(x, low, high, color="0.88", lw=0, label=f"{1 - alpha:.0%} band, all panels at once")
        ax.axhline(0, color="0.6", lw=0.6)
        ax.plot(x, test.totals(values.to_numpy()) / test.count - x, color=COLOURS[0], lw=1.3)
        ax.set_title(plain(name), fontsize="medium")
        if ax.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            ax.set_ylabel("ECDF minus uniform")
    for ax in axes[-3:]:
        ax.set_xlabel("rank of the truth")
    add_legend(figure)
    return figure
