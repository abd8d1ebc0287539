"""A question put to some rows, answered for each row or for each population."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats
from ...censoring import RIGHT, numbers
from ...errors import ModelError, suggest
from ...parallel import in_parallel
from . import quantities
from .cases import Cases
from .estimates import Answer, Estimates, Layout, Report
from .lookup import tabulated
from .population import Population
from .quantities import Inputs, Quantity, inputs_at

# Each quantity's function and arguments.
_QUANTITIES: dict[str, tuple[Quantity, tuple[str, ...]]] = {
    "mean": (quantities.mean, ()),
    "median": (quantities.quantile, ()),
    "quantile": (quantities.quantile, ("q",)),
    "cdf": (quantities.cdf, ("t",)),
    "survival": (quantities.survival, ("t", "given")),
    "hazard": (quantities.hazard, ("t",)),
    "rmst": (quantities.rmst, ("t",)),
    "recorded_mean": (quantities.recorded_mean, ("left", "right")),
    "uncensored_mean": (quantities.uncensored_mean, ("left", "right")),
    "prob_censored": (quantities.prob_censored, ("left", "right")),
}


@dataclass(frozen=True, eq=False)
class Question:
    """A quantity with its arguments: one set of `inputs` for each of the `points`, or a single set."""

    name: str
    quantity: Quantity
    inputs: Sequence[Inputs]
    points: pd.Index | None = None
    title: str = ""

    @classmethod
    def read(cls, cases: Cases, name: str, **given: Any) -> "Question":
        """From a quantity's name and a user's arguments."""
        question = cls._read(cases, name, given)
        shown = {
            key: v
            for key, v in question.inputs[0].items()
            if question.points is None or key not in ("t", "q")
        }
        title = name + (describe_arguments(shown, given) if name != "median" else "")
        outcome = cases.response.observed.outcome
        if name == "mean" and cases.family.positive and (outcome.code == RIGHT).any():
            title += " (no horizon)"
        return replace(question, title=title)

    @classmethod
    def _read(cls, cases: Cases, name: str, given: Mapping[str, Any]) -> "Question":
        if name not in _QUANTITIES:
            raise ModelError(f"There is no quantity {name!r}. {suggest(name, _QUANTITIES)}")
        quantity, takes = _QUANTITIES[name]
        given = {key: value for key, value in given.items() if value is not None}
        for key in given.keys() - takes:
            raise ModelError(f"The {name} has no argument {key}=. It takes {', '.join(takes) or 'none'}.")
        if "left" in takes:
            return cls(name, quantity, [cases.limits(**given)])
        if not takes:
            return cls(name, quantity, [{"q": np.asarray(0.5)} if name == "median" else {}])
        axis = takes[0]
        if (asked := given.pop(axis, None)) is None:
            raise ModelError(f"The {name} needs {axis}=, a number or a list of them.")
        others = {key: cases.read(value, key) for key, value in given.items()}
        if axis == "t" and isinstance(asked, str):
            return cls(name, quantity, [{axis: cases.read(asked, axis), **others}])
        values = _read_points(asked, axis)
        inputs = [{axis: np.asarray(value), **others} for value in values]
        return cls(name, quantity, inputs, pd.Index(values, name=axis) if np.ndim(asked) else None)

    @property
    def is_mean(self) -> bool:
        return self.name.endswith(("mean", "rmst"))

    def by_row(self, cases: Cases, report: Report) -> Answer:
        """The answer for each row."""
        layout = Layout(cases.draws.shape, "row", cases.frame.index, self.points, self.title)
        estimates = Estimates(self.name, layout, report, self.is_mean)
        kinds = cases.kinds(self.inputs[0].values())
        order = np.argsort(kinds, kind="stable")
        starts = np.searchsorted(kinds[order], np.arange(kinds.max() + 2))

        distinct = Population(cases, order[starts[:-1]], np.diff(starts).astype(float))

        def block(quantity: Quantity, point: int, part: slice) -> None:
            rows, copies = distinct.rows[part], order[starts[part.start] : starts[part.stop]]
            cells = quantity(cases.family, cases.parameters(rows), **inputs_at(self.inputs[point], rows))
            estimates.add(cells.values, copies, point, kinds[copies] - part.start)

        for point, inputs in enumerate(self.inputs):
            in_parallel(
                partial(block, self._quickest(distinct, inputs), point), cases.blocks(len(distinct.rows))
            )
        return estimates.result()

    def by_population(self, cases: Cases, by: Any, report: Report) -> Answer:
        """The answer for all rows together, or for each group of them."""
        labels, members = cases.split(by)
        layout = Layout(cases.draws.shape, None if by is None else "group", labels, self.points, self.title)
        estimates = Estimates(self.name, layout, report, self.is_mean)
        for items, point, values in self.averages(cases, members):
            estimates.add(values, items, point)
        return estimates.result()

    def averages(self, cases: Cases, members: Sequence[np.ndarray]) -> Iterator[tuple[slice, int, Floats]]:
        """Each population's position, each point's, and the draws there as a column."""
        kinds = cases.kinds(self.inputs[0].values())
        for item, rows in enumerate(members):
            population = Population.of(cases, rows, kinds)
            for point, inputs in enumerate(self.inputs):
                if self.quantity is quantities.quantile:
                    values = population.quantile(float(inputs["q"]))
                else:
                    values = population.average(self._quickest(population, inputs), inputs)
                yield slice(item, item + 1), point, values[:, None]

    def _quickest(self, population: Population, inputs: Inputs) -> Quantity:
        return tabulated(self.quantity, population, inputs) if self.is_mean and inputs else self.quantity


def describe_arguments(inputs: Inputs, given: Mapping[str, Any]) -> str:
    """Such as ` (t=24, given=entry)`. An open limit is left out."""
    parts = [
        f"{key}={given[key] if isinstance(given.get(key), str) else 'by row' if v.ndim else f'{v:g}'}"
        for key, v in inputs.items()
        if key not in ("left", "right") or np.isfinite(v).any()
    ]
    return f" ({', '.join(parts)})" if parts else ""


def _read_points(asked: Any, axis: str) -> Floats:
    values = numbers(asked, axis)
    if not len(values) or np.isnan(values).any():
        raise ModelError(f"{axis} must be a number or a list of numbers, with none missing.")
    if axis == "q" and not ((values > 0) & (values < 1)).all():
        raise ModelError(f"q must be between 0 and 1, such as 0.9, not {asked!r}.")
    return values
