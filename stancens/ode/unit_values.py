"""Each unit's parameter values under given draws: for fitted units, new ones and the typical one."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arrays import Floats
from ..engine.posterior import Draws
from ..errors import DataError, ModelError, no_such_parameter, suggest
from ..random_effects import new_group_effects
from .bounds import UNBOUNDED, Bounds
from .data.study import Cohort
from .declarations import finite_number
from .hierarchy import Hierarchy


def unit_values(hierarchy: Hierarchy, draws: Draws, cohort: Cohort, groups: str = "known") -> Floats:
    """Values in the user's units: (sample, unit, parameter). `groups` is as in the Model protocol."""
    h, fitted = hierarchy, hierarchy.study.cohort
    population, group_effects, own = h.parts(draws)
    eta = h.means(population, cohort.X)
    root, group_sds = h.effect_scales(population)
    unit_at, group_at = (
        {label: i for i, label in enumerate(labels)} for labels in (fitted.labels, h.group_labels)
    )
    effects = own - h.unit_means(population, group_effects)[..., h.varying]
    if groups == "population":
        eta[..., h.unpooled] += np.median(effects[..., len(h.random) :], axis=1, keepdims=True)
        return h.natural(eta)

    for u, (label, group) in enumerate(zip(cohort.labels, cohort.groups, strict=True)):
        if label in unit_at:
            eta[:, u, h.varying] += effects[:, unit_at[label]]
            group = group or fitted.groups[unit_at[label]]
        elif h.varying:
            _require_new(groups, "unit", label, unit_at)
            if h.unpooled:
                raise ModelError(
                    f"{h.parameter_names[h.unpooled[0]]!r} is Individual, so the fit says nothing of its "
                    "value in a new unit. Make it Random."
                )
            eta[:, u, h.random] += new_group_effects(root, f"unit {label}")
        if group in group_at:
            eta[:, u, h.grouped] += group_effects[:, group_at[group]]
        elif h.grouped:
            _require_new(groups, "group", group, group_at)
            eta[:, u, h.grouped] += new_group_effects(
                group_sds[..., None] * np.eye(len(h.grouped)), f"group {group or label}"
            )
    return h.natural(eta)


def draw_units(
    hierarchy: Hierarchy,
    population: Floats,
    rng: np.random.Generator,
    given: Mapping[str, float] | None = None,
) -> tuple[Floats, Floats]:
    """Fresh group effects and eta of the fitted units, for each row of `population`; or those `given`."""
    h, study, size, given = hierarchy, hierarchy.study, len(population), given or {}
    root, group_sds = h.effect_scales(population)
    group_effects = group_sds[:, None] * rng.standard_normal((size, len(h.group_labels), len(h.grouped)))
    for i, k in enumerate(h.grouped):
        for g, label in enumerate(h.group_labels):
            group_effects[:, g, i] = given.get(h.group_name(k, label), group_effects[:, g, i])
    eta = h.unit_means(population, group_effects)
    eta[..., h.random] += rng.standard_normal((size, len(study.units), len(h.random))) @ root.mT
    for k in h.varying:
        for u, label in enumerate(study.units.labels):
            value = given.get(
                h.unit_name(k, label), given.get(h.parameter_names[k]) if k in h.unpooled else None
            )
            if value is not None:
                eta[:, u, k] = h.parameters[k].bounds.link(value)
    return group_effects, eta


def read_values(hierarchy: Hierarchy, given: Any, otherwise: Floats) -> tuple[Floats, dict[str, float]]:
    """The population vector `otherwise` with the values `given` by name put in; and those values, checked."""
    h = hierarchy
    bounds = dict.fromkeys(h.names, UNBOUNDED) | dict.fromkeys(h.population_names, Bounds(-1, 1)) | h.bounds
    for k in h.varying:
        names = [h.parameter_names[k], *(h.unit_name(k, label) for label in h.study.units.labels)]
        bounds |= dict.fromkeys(names, h.parameters[k].bounds)
    values = {name: finite_number(value, f"The value of {name!r}") for name, value in dict(given).items()}
    for name, value in values.items():
        if name not in bounds:
            raise no_such_parameter(name, bounds)
        if not (bounds[name].holds(value) or (value == 0 and name.startswith("sd("))):
            raise ModelError(
                f"{name} = {value:g} is outside ({bounds[name].lower:g}, {bounds[name].upper:g})."
            )
    merged = dict(zip(h.population_names, h.to_user(otherwise), strict=True)) | values
    with np.errstate(divide="ignore"):
        return h.from_user(np.array([merged[name] for name in h.population_names])), values


def _require_new(groups: str, kind: str, label: str | None, known: Mapping[Any, int]) -> None:
    if groups == "known":
        problem = (
            f"The {kind} {label!r} was not fitted. {suggest(label, known)}"
            if label
            else f"No {kind} is named."
        )
        raise DataError(f"{problem} Pass groups='new' to draw its effects, or groups='population' for none.")
