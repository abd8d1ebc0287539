"""The figure of a visual predictive check, with the share of censored rows under each panel."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ..arrays import running_total
from ..censoring import LEFT, RIGHT
from ..checks.subsets import MOST_LEVELS
from ..checks.vpc import SHARES, VpcPanel
from ..errors import ModelError
from .style import (
    COLOURS,
    DATA_COLOUR,
    add_key,
    add_legend,
    draw_limits,
    draw_outcomes,
    log_axis,
    panels,
    plain,
    short_labels,
    suits_log,
    value_range,
)

_OUTER, _MEDIAN = COLOURS[0], COLOURS[4]
_SHARE_STYLES = {SHARES[LEFT]: (COLOURS[2], "v-"), SHARES[RIGHT]: (COLOURS[3], "^-")}
_REACH = 0.35  # how far past the data an axis follows the bands, in spans of the data


def plot_vpc(shown: Sequence[VpcPanel], corrected: bool, log: bool | None, prob: float) -> Figure:
    """Each outcome has one scale in all its strata."""
    if len(shown) > MOST_LEVELS:
        raise ModelError(f"by= gives {len(shown):,} panels, too many to draw. Merge levels, or read vpc().")
    figure, pairs = _frame(shown)
    titles = short_labels([panel.stratum for panel in shown], 40)
    for (ax, under), panel, title in zip(pairs, shown, titles, strict=True):
        _draw(ax, under, panel, prob)
        response, alike = panel.response, [one for one in shown if one.response is panel.response]
        on_log = suits_log(response.observed.outcome, response.family.positive) if log is None else log
        data = np.concatenate([one.outcome.finite_ends for one in alike])
        bands = pd.concat(one.table[~_is_share(one.table)] for one in alike)[["lower", "upper"]]
        ax.set_ylim(value_range(data, bands.to_numpy().ravel(), on_log, _REACH))
        if on_log:
            log_axis(ax, "y")
        ax.set_title(title, fontsize="medium")
        ax.set_ylabel(plain(response.observed.name) + ", prediction-corrected" * corrected)
        (under or ax).set_xlabel(plain(panel.x_name))
    add_legend(figure)
    figure.align_ylabels()
    return figure


def _is_share(table: pd.DataFrame) -> pd.Series:
    return table["statistic"].isin(SHARES.values())


def _frame(shown: Sequence[VpcPanel]) -> tuple[Figure, list[tuple[Axes, Axes | None]]]:
    """Axes for each panel's percentiles, and for its shares if it has any."""
    count, limited = len(shown), [_is_share(panel.table).any() for panel in shown]
    across = 2 if count == 4 else min(count, 3 if count < 10 else 4)
    width, height = (6.5, 3.9) if count == 1 else (3.8, 3.1)
    heights = [[1, 0.38] if any(limited[i : i + across]) else [1] for i in range(0, count, across)]
    ratios, first = [*chain(*heights)], running_total([across * len(row) for row in heights])
    figure, axes = panels(
        across * len(ratios), (width, height * sum(ratios) / len(ratios)), across, height_ratios=ratios
    )
    pairs = []
    for i, has_shares in enumerate(limited):
        at = first[i // across] + i % across
        pairs.append((axes[at], axes[at + across] if has_shares else None))
        if has_shares:
            axes[at + across].sharex(axes[at])
            axes[at].tick_params(labelbottom=False)
    for ax in set(axes) - {ax for pair in pairs for ax in pair}:
        ax.remove()
    return figure, pairs


def _draw(ax: Axes, under: Axes | None, panel: VpcPanel, prob: float) -> None:
    draw_limits(ax, panel.x, panel.outcome)
    draw_outcomes(ax, panel.x, panel.outcome, "0.6")
    table = panel.table
    outer = [name for name in table.loc[~_is_share(table), "statistic"].unique() if name != "50%"]
    for name, own in table.groupby("statistic", sort=False):
        if under and name in SHARES.values():
            _draw_statistic(under, own, *_SHARE_STYLES[str(name)], name)
        elif name == "50%":
            _draw_statistic(ax, own, _MEDIAN, "s-", "median")
        else:
            _draw_statistic(ax, own, _OUTER, "s--", ", ".join(outer))
    add_key(ax, "observed", color=DATA_COLOUR, lw=1.3, marker="s", ms=3)
    add_key(ax, f"outside {100 * prob:g}% band", ls="", marker="o", ms=8, mfc="none", mec=COLOURS[1], mew=1.3)
    if under:
        sides = table.loc[_is_share(table), "statistic"].unique()
        under.set_ylabel(sides[0] if len(sides) == 1 else "past a limit")
        under.yaxis.set_major_formatter(PercentFormatter(1))
        top = max(0.05, table.loc[_is_share(table), ["observed", "upper"]].to_numpy().max())
        under.set_ylim(-0.08 * top, 1.1 * top)


def _draw_statistic(ax: Axes, table: pd.DataFrame, colour: str, line: str, name: str) -> None:
    """A percentile that censoring hides leaves a gap in the line, or a bar if it is bounded on both sides."""
    x, label = table["time"].to_numpy(), f"simulated {name}"
    if len(table) == 1:
        ax.vlines(x, table["lower"], table["upper"], color=colour, alpha=0.3, lw=12, label=label)
    else:
        ax.fill_between(x, table["lower"], table["upper"], color=colour, alpha=0.3, lw=0, label=label)
    ax.plot(x, table["simulated"], color=colour, lw=0.9)
    ax.plot(x, table["observed"], line, color=DATA_COLOUR, lw=1.3, ms=3 if "s" in line else 4, zorder=4)
    least, most = table["observed_lower"].to_numpy(), table["observed_upper"].to_numpy()
    if (bounded := np.isfinite(least) & np.isfinite(most) & (least < most)).any():
        ax.vlines(
            x[bounded],
            least[bounded],
            most[bounded],
            DATA_COLOUR,
            lw=2,
            zorder=4,
            label="observed range",
        )
    nearest, outside = np.where(most < table["lower"], most, least), table["outside"].to_numpy()
    ax.plot(x[outside], nearest[outside], "o", ms=8, mfc="none", mec=COLOURS[1], mew=1.3, zorder=5)
