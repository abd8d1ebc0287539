"""Several fits to one outcome: their coefficients side by side, their curves, and their average."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..arrays import Rows
from ..engine.posterior import Diagnostics, Draws, Posterior
from ..errors import DataError, ModelError, true_or_false
from ..families.composite import OneOf, as_part
from ..fit import Fit
from ..regression.model import Regression
from ..results.answers.predictive import Predictive
from ..results.model import Response, RowParameters, coefficient_scales, without_baseline
from ..results.summary import central_intervals

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Fits = Mapping[str, Any] | Sequence[Any]


def table(fits: Fits, *, ratios: bool = False, prob: float = 0.95) -> pd.DataFrame:
    """Coefficients side by side: a row for each, and `estimate`, `lower` and `upper` under each fit's name.

    Args:
        fits: A dict by name, or a list.
        ratios: Show only hazard, odds and time ratios, with a further column level that says which.
        prob: The mass of the intervals.
    """
    tables: dict[Any, pd.DataFrame] = {}
    for name, fit in _named(fits, (Fit,)).items():
        names = without_baseline(fit.model, fit.model.population_names)
        if not true_or_false(ratios, "ratios"):
            tables[name] = central_intervals(fit._draws, fit.diagnostics, names, prob)
            continue
        scales = pd.Series(
            {k: s for k, s in coefficient_scales(fit.model).items() if s.startswith("log ")}, dtype=object
        )
        if scales.empty:
            raise ModelError(f"{name!r} has no coefficient that is a log ratio. Leave out ratios=.")
        for scale, own in scales.groupby(scales, sort=False).groups.items():
            tables[name, scale.removeprefix("log ")] = np.exp(
                central_intervals(fit._draws, fit.diagnostics, list(own), prob)
            )
    return pd.concat(tables, axis=1, sort=False)


class Average:
    """Several fits as one, from `average`. Each draw comes from one fit, so intervals span them all.

    Attributes:
        weights: Each fit's share of the draws.
        predict: As `Fit.predict`.
        contrast: As `Fit.contrast`.
        log_score: As `Fit.log_score`.
        plot_survival: As `Fit.plot_survival`.
    """

    def __init__(self, weights: pd.Series, fit: Fit) -> None:
        self.weights, self.model, self._draws = weights, fit.model, fit._draws
        self.predict, self.contrast = fit.predict, fit.contrast
        self.log_score, self.plot_survival = fit.log_score, fit.plot_survival

    def __repr__(self) -> str:
        return f"Average of {len(self.weights)} fits, with the weights\n{self.weights.round(3).to_string()}"


def average(fits: Fits, weights: Mapping[str, float] | Sequence[float] | None = None) -> Average:
    """A stacked model that predicts.

    Args:
        fits: Regressions of one outcome on the same rows, as a dict by name or a list.
        weights: One for each. By default, those under which the mixture has the best LOO score (Yao and
            others 2018). They judge the fit to the data, and cannot judge an extrapolation.
    """
    from ..checks.comparison import compare

    named = _named(fits, (Fit,))
    for name, fit in named.items():
        if not isinstance(fit.model, Regression) or fit.diagnostics.method == "map":
            raise ModelError(f"average takes regressions with draws, and {name!r} is not one. Try 'laplace'.")
    _require_same_rows(named)
    if weights is None:
        shares = compare(named)["weight"].reindex(list(named))
    else:
        given = (
            weights if isinstance(weights, Mapping | pd.Series) else dict(zip(named, weights, strict=False))
        )
        shares = pd.Series(given, dtype=float).reindex(list(named))
        if len(weights) != len(named) or not ((shares >= 0).all() and 0 < shares.sum() < np.inf):
            raise ModelError(f"weights= needs a number from 0 up for each of {', '.join(named)}.")
    shares, first = (shares / shares.sum()).rename("weight"), next(iter(named.values()))
    choice = (
        shares.cumsum().to_numpy()[:-1].searchsorted((np.arange(first._draws.size) + 0.5) / first._draws.size)
    )
    used, choice = np.unique(choice, return_inverse=True)
    parts = [list(named.values())[k] for k in used]
    # Evenly spaced draws of each fit, shuffled, so that thinning keeps the shares.
    sample = np.concatenate(
        [np.linspace(0, fit._draws.size - 1, np.sum(choice == k)).astype(int) for k, fit in enumerate(parts)]
    )
    values = np.random.default_rng(0).permutation(np.column_stack([choice, sample])).astype(float)
    draws = Draws(("fit", "sample"), values.reshape(*first._draws.shape, 2))
    posterior = Posterior(draws, Diagnostics("nuts", "Stacking"))
    return Average(shares, Fit(_Stack.of(parts, list(named.values())), posterior, first.options))  # type: ignore[arg-type]


def plot_fits(
    fits: Fits,
    quantity: str = "survival",
    by: Any = None,
    *,
    until: float | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """Each fit's curve over the nonparametric estimate, as for choosing an extrapolation.

    Args:
        fits: Regressions of one outcome on the same rows, or their `average`, as a dict by name or a list.
        quantity: `"survival"` or `"hazard"`.
        by: A curve for each value of this, as in `Fit.plot_survival`.
        until: Where the axis ends.
        ax: Matplotlib axes to draw on.
    """
    from ..plots.reports import plot_fits

    named = _named(fits, (Fit, Average))
    if not all(isinstance(fit.model, Regression | _Stack) for fit in named.values()):
        raise ModelError("plot_fits takes regressions. For a multi-state fit, use its plot_states().")
    _require_same_rows(named)
    return plot_fits(
        {name: Predictive(fit.model, fit._draws) for name, fit in named.items()}, quantity, by, until, ax
    )


@dataclass(frozen=True, eq=False)
class _Stack:
    """The part of the Model protocol that predicting needs. A draw names a fit, and one of its samples."""

    fits: Sequence[Fit]
    responses: tuple[Response, ...]

    @classmethod
    def of(cls, used: Sequence[Fit], fits: Sequence[Fit]) -> "_Stack":
        responses, choices = (
            [fit.model.responses[0] for fit in fits],
            tuple(fit.model.responses[0].family for fit in used),
        )
        columns = {name: own.data[name].array for own in responses[::-1] for name in own.data}
        family = OneOf("average", choices[0].declared, choices, positive=all(one.positive for one in choices))
        predictors = tuple(dict.fromkeys(name for own in responses for name in own.predictors))
        data = pd.DataFrame(columns, responses[0].data.index)
        return cls(used, (replace(responses[0], data=data, family=family, predictors=predictors),))  # type: ignore[arg-type]

    def row_parameters(
        self, draws: Draws, data: pd.DataFrame | None = None, response: int = 0, groups: str = "known"
    ) -> RowParameters:
        choice, sample = draws.samples(draws.names).T
        each = [
            fit.model.row_parameters(
                fit._draws.take(np.where(choice == k, sample, 0).astype(int)), data, 0, groups
            )
            for k, fit in enumerate(self.fits)
        ]

        def at(rows: Rows) -> dict[str, Any]:
            return {"choice:": choice[:, None]} | {
                n: v for k, own in enumerate(each) for n, v in as_part(own(rows), k).items()
            }

        return at


def _named(fits: Fits, kinds: tuple[type, ...]) -> dict[str, Any]:
    """A list's fits go by their families, and by their places if those repeat."""
    each = (
        list(fits.values())
        if isinstance(fits, Mapping)
        else list(fits)
        if isinstance(fits, list | tuple)
        else []
    )
    if not each or not all(isinstance(fit, kinds) for fit in each):
        raise ModelError("Give a dict of fits, such as {'weibull': fit, 'spline': other}, or a list of them.")
    names = list(fits) if isinstance(fits, Mapping) else [fit.model.responses[0].family.name for fit in each]
    names = [f"{name} {k}" if names.count(name) > 1 else str(name) for k, name in enumerate(names, 1)]
    return dict(zip(names, each, strict=True))


def _require_same_rows(fits: Mapping[str, Any]) -> None:
    from ..checks.comparison import difference

    (first, one), *others = ((name, fit.model.responses[0].observed) for name, fit in fits.items())
    for name, other in others:
        if why := difference([one], [other]) or ("their rows differ" if len(one) != len(other) else None):
            raise DataError(f"{first!r} and {name!r} do not describe the same data: {why}.")
