"""Goodness-of-fit figures of a population model: observed against predicted, and NPDE."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from ..arrays import Floats
from ..censoring import LEFT, RIGHT, Censored
from ..checks.bins import bin_rows
from ..checks.recorders import with_limits
from ..results.model import Response
from .style import (
    COLOURS,
    DATA_COLOUR,
    add_legend,
    draw_limits,
    draw_outcomes,
    log_axis,
    panels,
    plain,
    suits_log,
    value_range,
)

_Z = special.ndtri(0.975)
_REACH = 0.5  # how far past the data an axis follows the predictions, in spans of the data
_PREDICTIONS = {"PRED": "population prediction", "IPRED": "individual prediction"}


def plot_residuals(table: pd.DataFrame, responses: Sequence[Response], time: str, log: bool | None) -> Figure:
    """Six panels for each outcome. `table` has the outcomes' rows end to end."""
    size = len(table) // len(responses)
    shown = [(k, one) for k, one in enumerate(responses) if one.observed.counted.any()]
    figure, axes = panels(6 * len(shown), (3.2, 2.9))
    for i, (k, response) in enumerate(shown):
        counted, name = response.observed.counted, plain(response.observed.name)
        own, outcome = (
            table.iloc[k * size : (k + 1) * size][counted],
            with_limits(response.observed.outcome[counted]),
        )
        on_log = suits_log(outcome, response.family.positive) if log is None else log
        limits = value_range(outcome.finite_ends, own[list(_PREDICTIONS)].to_numpy().ravel(), on_log, _REACH)
        assert limits is not None
        population, individual, density, by_time, by_prediction, quantiles = axes[6 * i : 6 * i + 6]
        for ax, (column, label) in zip((population, individual), _PREDICTIONS.items(), strict=True):
            # A prediction past the axis is drawn at its edge, so that no row is hidden.
            x = own[column].to_numpy().clip(*limits)
            ax.plot(limits, limits, color=COLOURS[0], lw=1, label="expected")
            draw_limits(ax, x, outcome)
            draw_outcomes(ax, x, outcome)
            ax.set(xlim=limits, ylim=limits, xlabel=label, ylabel=name)
        errors, units = own["NPDE"].to_numpy(), own["unit"].nunique()
        _draw_errors(by_time, own["time"].to_numpy(), errors, outcome, units, False)
        _draw_errors(by_prediction, own["PRED"].to_numpy().clip(*limits), errors, outcome, units, on_log)
        _draw_distribution(density, quantiles, errors)
        npde = f"NPDE of {name}" if len(shown) > 1 else "NPDE"
        by_time.set(xlabel=plain(time), ylabel=npde)
        by_prediction.set(xlabel=_PREDICTIONS["PRED"], ylabel=npde)
        density.set(xlabel=npde, ylabel="density")
        quantiles.set(xlabel="normal quantile", ylabel=npde)
        for ax in (population, individual, by_prediction) if on_log else ():
            ax.set_xlim(limits)
            log_axis(ax, "x")
            if ax is not by_prediction:
                log_axis(ax, "y")
    for ax in axes:
        ax.tick_params(labelsize="small")
    add_legend(figure)
    return figure


def _draw_errors(ax: Axes, x: Floats, errors: Floats, outcome: Censored, units: int, log: bool) -> None:
    """Each row keeps the mark of its kind. The line joins the means of bins, with their 95% intervals."""
    ax.axhspan(-_Z, _Z, color=COLOURS[0], alpha=0.12, lw=0, label="expected 95% range")
    ax.axhline(0, color=COLOURS[0], lw=1)
    ends = (np.where(outcome.code == code, code * np.inf, errors) for code in (LEFT, RIGHT))
    draw_outcomes(ax, x, Censored(*ends))
    bins = bin_rows(np.log(x) if log else x, None, units)
    ax.errorbar(
        [np.median(x[rows]) for rows in bins],
        [errors[rows].mean() for rows in bins],
        [_Z / np.sqrt(len(rows)) for rows in bins],
        color=COLOURS[1],
        lw=1.3,
        zorder=4,
        label="mean, with its 95% interval",
    )
    reach = max(3.0, 1.08 * np.abs(errors).max())
    ax.set_ylim(-reach, reach)


def _draw_distribution(density: Axes, quantiles: Axes, errors: Floats) -> None:
    count, z = len(errors), np.linspace(-3.5, 3.5, 141)
    reach = max(3.5, np.abs(errors).max())
    density.hist(
        errors,
        14 if count < 400 else 28,
        range=(-reach, reach),
        density=True,
        color="0.75",
        ec="white",
        lw=0.4,
    )
    density.plot(z, np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi), color=COLOURS[0], lw=1)
    density.set_title(
        f"mean {errors.mean():.2f}, sd {errors.std():.2f}".replace("-", "\N{MINUS SIGN}"), fontsize="medium"
    )
    rank = np.arange(1, count + 1)
    expected = special.ndtri((rank - 0.5) / count)
    band = special.ndtri(special.betaincinv(rank, count + 1 - rank, [[0.025], [0.975]]))
    quantiles.fill_between(expected, *band, color=COLOURS[0], alpha=0.12, lw=0)
    quantiles.plot(expected, expected, color=COLOURS[0], lw=1)
    quantiles.plot(expected, np.sort(errors), "o", ms=2.2, mew=0, color=DATA_COLOUR, rasterized=count > 2000)
