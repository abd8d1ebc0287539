"""Average marginal effects, time ratios and hazard ratios."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats
from ...censoring import describe_values, label_text
from ...errors import ModelError, StancensWarning, warn
from ...families import Family
from ...families.quantile import QuantileFamily
from ...formulas import EmptyCellError
from . import quantities
from .cases import Cases
from .covariates import Covariate, population_predictors
from .estimates import Answer, Estimates, Layout, Report
from .lookup import tabulated
from .population import Population
from .quantities import Cells, Inputs, Parameters, Quantity
from .questions import describe_arguments
from .slopes import average_slopes


def _log_time(family: Family, p: Parameters) -> Cells:
    return Cells(p["mu"])


def _log_hazard(family: Family, p: Parameters) -> Cells:
    """The part of a Weibull log hazard that does not depend on time."""
    return Cells(-p["mu"] / p.get("sigma", 1))


def _log_median(family: Family, p: Parameters) -> Cells:
    return Cells(np.log(family.quantile(0.5, **p)))


def _cure(family: Family, p: Parameters) -> Cells:
    return Cells(np.broadcast_to(p["cure"], p["mu"].shape))


def _own_quantile(family: Family, p: Parameters) -> Cells:
    assert isinstance(family, QuantileFamily)
    return Cells(family.quantile(family.tau, **p))


def _uncensored_mean(family: Family, p: Parameters, **limits: Floats) -> Cells:
    """Without the shares: a marginal effect is the plain average of the rows' own."""
    return Cells(family.mean_between(limits["left"], limits["right"], **p))


_WITH_LIMITS: dict[str, Quantity] = {
    "recorded_mean": quantities.recorded_mean,
    "uncensored_mean": _uncensored_mean,
    "prob_censored": quantities.prob_censored,
}
_EFFECTS: dict[str, Quantity] = {
    "latent_mean": quantities.mean,
    "quantile": _own_quantile,
    **_WITH_LIMITS,
    "prob_cured": _cure,
    "time_ratio": _log_time,
    "median_ratio": _log_median,
    "hazard_ratio": _log_hazard,
}


def effects(
    cases: Cases, columns: str | Sequence[str] | None, left: Any, right: Any, report: Report
) -> Answer:
    """Each predictor's effect on each quantity that suits the model, averaged over the rows."""
    if columns is None:
        covariates = _free_to_change(cases)
    else:
        covariates = [Covariate.of(cases, c) for c in ([columns] if isinstance(columns, str) else columns)]
    has_limits = cases.limit("left", left) is not None or cases.limit("right", right) is not None
    limits = cases.limits(left, right) if has_limits else {}
    wanted = {covariate: _suitable(cases.family, covariate, has_limits) for covariate in covariates}
    slopes = average_slopes(
        cases, {p: keys for p, keys in wanted.items() if p.levels is None}, limits, _quantity
    )
    found: dict[tuple[str, str], Floats] = {}
    for key in _EFFECTS:
        for covariate in (covariate for covariate in covariates if key in wanted[covariate]):
            if covariate.levels is None:
                found[key, covariate.name] = slopes[covariate, key]
            else:
                found |= {(key, term): v for term, v in _differences(cases, covariate, key, limits)}
    if not found:
        raise ModelError("The model has no predictor that varies, so there are no effects to report.")
    labels = pd.MultiIndex.from_tuples(found, names=["quantity", "term"])
    title = "average effect" + describe_arguments(limits, {"left": left, "right": right})
    layout = Layout(cases.draws.shape, "effect", labels, title=title)
    estimates = Estimates("effect on the mean", layout, report, is_mean=True)
    table = np.stack([np.exp(v) if key.endswith("ratio") else v for (key, _), v in found.items()], axis=1)
    estimates.add(table, slice(None))
    answer = estimates.result()
    return answer if isinstance(answer, pd.DataFrame) else answer.rename("effect")


def _free_to_change(cases: Cases) -> list[Covariate]:
    """The predictors, but for those whose change would move rows into an empty cell of an interaction."""
    cases.parameters  # noqa: B018 - rows that are in one already are refused
    covariates, bound = [], []
    for name in population_predictors(cases):
        try:
            covariates.append(Covariate.of(cases, name))
        except EmptyCellError:
            bound.append(name)
    if bound:
        warn(
            "Some combinations of levels do not occur in the data, so the effects of "
            f"{describe_values(bound)} over all rows have no estimate and are left out. "
            "Use contrast(..., data=) on rows where they do occur.",
            StancensWarning,
        )
    return covariates


def _suitable(family: Family, covariate: Covariate, has_limits: bool) -> list[str]:
    if isinstance(family, QuantileFamily):
        return ["quantile", *["time_ratio"] * family.positive]
    keys = ["latent_mean"] if has_limits or not family.positive else []
    keys += list(_WITH_LIMITS) * has_limits
    keys += ["prob_cured"] * ("cure" in covariate.moves)
    if family.positive and covariate.moves != {"cure"}:
        same_shape = "sigma" not in covariate.moves
        keys.append("time_ratio" if same_shape else "median_ratio")
        if same_shape and family.error.name == "gumbel" and set(family.parameters) <= {"mu", "sigma"}:
            keys.append("hazard_ratio")
    return keys


def _quantity(key: str, population: Population, limits: Inputs) -> Quantity:
    """The quantity for these rows. It takes the limits, whether or not it uses them."""
    if key in _WITH_LIMITS:
        return tabulated(_WITH_LIMITS[key], population, limits)
    return lambda family, p, **_: _EFFECTS[key](family, p)


def _differences(
    cases: Cases, covariate: Covariate, key: str, limits: Inputs
) -> Iterator[tuple[str, Floats]]:
    """Each level's average against the first level's."""
    rows = np.flatnonzero(cases.weights > 0)

    def average(level: Any) -> Floats:
        world = cases.with_column(covariate.name, level)
        population = Population.of(world, rows, world.kinds(limits.values()))
        return population.average(_quantity(key, population, limits), limits)

    first, *others = covariate.levels or []
    base = average(first)
    for level in others:
        per_unit = len(others) == 1 and isinstance(level, float | bool) and level - first == 1
        term = covariate.name if per_unit else f"{covariate.name}: {label_text(level)} vs {label_text(first)}"
        with np.errstate(invalid="ignore"):
            yield term, average(level) - base
