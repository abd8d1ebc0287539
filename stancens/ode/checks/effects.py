"""Each unit's values and effects, with their shrinkage and the unit's covariates."""

from typing import Any

import numpy as np
import pandas as pd

from ...censoring import as_frame
from ...engine.posterior import Draws
from ...errors import DataError, ModelError
from ...results.grouping import kept_column
from ...results.summary import tail_probabilities
from ..data.study import Study
from ..data.units import Units, describe_units
from ..hierarchy import Hierarchy


def unit_effects(hierarchy: Hierarchy, draws: Draws, prob: float) -> pd.DataFrame:
    """A row for each parameter that varies and each unit, in that order."""
    if not hierarchy.varying:
        raise ModelError("No parameter is Random or Individual, so the units have no effects of their own.")
    tails, units = tail_probabilities(prob), pd.Index(hierarchy.study.units.values)
    population, group_effects, own = hierarchy.parts(draws)
    effects = own - hierarchy.unit_means(population, group_effects)[..., hierarchy.varying]
    variances = (hierarchy.effect_scales(population)[0] ** 2).sum(axis=2).mean(axis=0)
    tables = []
    for i, k in enumerate(hierarchy.varying):
        effect, pooled = effects[..., i], k in hierarchy.random
        if not pooled:  # it has no population value
            effect = effect - effect.mean(axis=1, keepdims=True)
        values = np.quantile(hierarchy.parameters[k].bounds.natural(own[..., i]), [0.5, *tails], axis=0)
        means, ends = pd.Series(effect.mean(axis=0)), np.quantile(effect, tails, axis=0)
        if draws.size == 1:
            values[1:] = ends[:] = np.nan
        columns = {"unit": units, "parameter": hierarchy.parameter_names[k]}
        columns |= dict(zip(("estimate", "lower", "upper"), values, strict=True))
        columns |= {"effect": means, "effect_lower": ends[0], "effect_upper": ends[1]}
        columns["shrinkage"] = 1 - means.std() / np.sqrt(variances[i]) if pooled else np.nan
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def unit_covariates(study: Study, data: pd.DataFrame, given: Any) -> pd.DataFrame:
    """A row for each fitted unit, from names of columns in the fit's own `data`, or from another table."""
    if given is None:
        given = [*study.unit_level_columns, *filter(None, [study.group])]
    if isinstance(given, str | list | tuple | pd.Index):
        names = [given] if isinstance(given, str) else given
        frame = pd.DataFrame({name: kept_column(data, name, True) for name in names}, data.index)
    else:
        frame = given.to_frame(given.name or "covariate") if isinstance(given, pd.Series) else as_frame(given)
    if study.unit not in frame and study.unit is not None and study.unit in frame.index.names:
        frame = frame.reset_index(study.unit)
    if study.unit in frame:
        units, frame = Units.read(frame[study.unit]), frame.drop(columns=study.unit)
    elif frame.index.equals(data.index):
        units = study.units
    else:
        raise DataError(f"covariates= needs the column {study.unit!r}, or the same index as the fitted rows.")
    position = {label: u for u, label in enumerate(units.labels)}
    if absent := [label for label in study.units.labels if label not in position]:
        raise DataError(
            f"covariates= has no row for {describe_units(absent)}. Add one; its values may be empty."
        )
    by_unit = frame.groupby(units.of_row)
    if varying := [name for name, counts in by_unit.nunique().items() if counts.max() > 1]:
        raise DataError(
            f"covariates= needs one value for each unit, but {', '.join(map(repr, varying))} can vary within "
            "one. Leave such columns out, or give each unit's first or mean value."
        )
    return by_unit.first().iloc[[position[label] for label in study.units.labels]].reset_index(drop=True)


def with_covariates(table: pd.DataFrame, covariates: pd.DataFrame) -> pd.DataFrame:
    """A covariate with the name of one of the table's columns gets an underscore."""
    repeated = covariates.iloc[np.arange(len(table)) % len(covariates)].set_axis(table.index)
    return pd.concat([table, repeated.rename(columns={name: f"{name}_" for name in table})], axis=1)
