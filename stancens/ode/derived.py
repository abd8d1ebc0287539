"""Derived parameters, such as a half-life: entries of `derived=` that use neither time nor a state."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..engine.posterior import Draws
from .data.schedule import Schedule
from .target import Target
from .unit_values import unit_values

# The states and derived quantities of some rows, given values by (sample, unit, parameter).
Quantities = Callable[[Schedule, Floats], Floats]

# How far the points in a mode's `nearby` are from it, in sds.
NEARBY_STEP = 0.01
_POSITIVE_LOG = re.compile(r"\blog\(\s*[1-9][\d.]*\s*\)")
_CALLED = re.compile(r"(\w+)\s*\(")
_KEEP_POSITIVE = {"exp", "sqrt", "square", "pow", "inv", "inv_logit", "fmin", "fmax"}


class DerivedParameters:
    """Their names, and their values under draws.

    Attributes:
        population_names: All of them. Under its own name, each has its value in the typical unit.
        unit_names: `name[unit]` for those that differ between units.
    """

    def __init__(self, target: Target) -> None:
        self._system = system = target.program.system
        self._hierarchy = h = target.hierarchy
        uses = {name: system.needed_by([system.definitions[name]]) for name in system.derived}
        self.population_names = tuple(
            name for name in uses if name not in system.changing and uses[name] & system.estimated.keys()
        )
        differing = {name for name, p in system.constants.items() if not isinstance(p.value, float)}
        differing |= {name for name, p in system.estimated.items() if p.formula or p.group}
        differing |= {h.parameter_names[k] for k in h.varying}
        self._varying = [name for name in self.population_names if uses[name] & differing]
        self.unit_names = tuple(f"{name}[{unit}]" for name in self._varying for unit in h.study.units.labels)

    @property
    def all_names(self) -> tuple[str, ...]:
        """Those of the model's parameters and these, with the population's first."""
        h, count = self._hierarchy, len(self._hierarchy.population_names)
        return (*h.names[:count], *self.population_names, *h.names[count:], *self.unit_names)

    def added_to(self, draws: Draws, quantities: Quantities) -> Draws:
        """The draws with these too. At a mode, their standard errors come by the delta method."""
        auxiliary, names = dict(draws.auxiliary), (*self.population_names, *self.unit_names)
        nearby = auxiliary.pop("nearby", None)
        if not names or names[0] in draws.names:
            return replace(draws, auxiliary=auxiliary)
        position = {name: i for i, name in enumerate((*draws.names, *names))}
        order = [position[name] for name in self.all_names]

        def joined(own: Floats, derived: Any) -> Floats:
            return np.concatenate([own, np.reshape(derived, (*draws.shape, -1))], axis=-1)[..., order]

        if "standard_error" in auxiliary:
            error = np.full(len(names), np.nan)
            if nearby is not None:
                above, below = np.split(self._values(Draws(draws.names, nearby[0]), quantities), 2)
                error = np.linalg.norm(above - below, axis=0) / (2 * NEARBY_STEP)
            positive = self._positive()
            auxiliary["standard_error"] = joined(auxiliary["standard_error"], error)
            auxiliary["log_scale"] = joined(
                auxiliary["log_scale"], [name.partition("[")[0] in positive for name in names]
            )
        values = joined(draws.values, self._values(draws, quantities))
        return Draws(self.all_names, values, auxiliary, draws.stats)

    def left_out_of(self, given: Mapping[str, float]) -> Mapping[str, float]:
        """A whole draw without these, which follow from the rest. Any other values are left as they are."""
        values = dict(given)
        if not values.keys() >= set(self._hierarchy.population_names):
            return values
        derived = {*self.population_names, *self.unit_names}
        return {name: value for name, value in values.items() if name not in derived}

    def _values(self, draws: Draws, quantities: Quantities) -> Floats:
        """By sample: the typical unit's, and then each unit's."""
        h, study = self._hierarchy, self._hierarchy.study
        parts = []
        for cohort, groups, names in (
            (study.typical("typical"), "population", self.population_names),
            (study.cohort, "known", self._varying),
        ):
            if names:  # at t0 and with no doses, the solver has nothing to do
                count = len(cohort.labels)
                rows = study.rows(cohort, np.arange(count), np.full(count, study.schedule.t0), pd.DataFrame())
                solved = quantities(rows, unit_values(h, draws, cohort, groups))
                parts += [solved[..., self._system.quantities.index(name)] for name in names]
        return np.hstack(parts)

    def _positive(self) -> set[str]:
        """The names that cannot be negative, as far as their expressions show."""
        system, constants = self._system, self._hierarchy.study.cohort.constants
        names = {name for name, p in system.estimated.items() if p.bounds.lower >= 0}
        names |= {name for name, own in zip(system.constants, constants.T, strict=False) if (own > 0).all()}
        for name, source in system.definitions.items():
            text = _POSITIVE_LOG.sub("1", source.text)
            if "-" not in text and {*_CALLED.findall(text), *source.variables} <= names | _KEEP_POSITIVE:
                names.add(name)
        return names
