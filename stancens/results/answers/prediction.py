"""`Prediction`: the fitted distribution of some rows, ready for questions."""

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
from .estimates import Answer, Estimates, Layout, Report
from .lookup import tabulated
from .population import Population
from .predictive import (
    QUANTITIES,
    Inputs,
    Predictive,
    Quantity,
    inputs_at,
    quantile,
)
from .sampling import sample_members, sample_rows


class Prediction:
    """The distribution of the true outcome, before censoring and truncation. `fit.predict` returns one.

    Each method returns a data frame with the posterior median as `estimate`, and a central interval as
    `lower` and `upper`. `prob=` sets the interval's mass, and `draws=True` returns the draws as a DataArray.
    `t` is a number, a list of numbers, or the name of a column that holds a time for each row.

    When rows are averaged, each answer is that of their mixture: the population's median is the value that
    half of it exceeds, and its hazard is that among its survivors.
    """

    def __init__(self, predictive: Predictive, average: bool, by: Any, report: Report, seed: int) -> None:
        self._predictive, self._average, self._by = predictive, average or by is not None, by
        self._report, self._seed = report, seed
        predictive.parameters  # noqa: B018 - unusable rows are refused here, not at the first question

    def mean(self, *, prob: float | None = None, draws: bool | None = None) -> Answer:
        """The latent mean, which ignores limits. Where tails are too heavy for one, it warns."""
        return self._ask("mean", prob, draws)

    def median(self, *, prob: float | None = None, draws: bool | None = None) -> Answer:
        """The median."""
        return self._ask("median", prob, draws)

    def quantile(self, q: Any, *, prob: float | None = None, draws: bool | None = None) -> Answer:
        """The value below which the outcome lies with probability `q`: a number, or a list of them."""
        return self._ask("quantile", prob, draws, q=q)

    def cdf(self, t: Any, *, prob: float | None = None, draws: bool | None = None) -> Answer:
        """P(Y <= t)."""
        return self._ask("cdf", prob, draws, t=t)

    def survival(
        self, t: Any, given: Any = None, *, prob: float | None = None, draws: bool | None = None
    ) -> Answer:
        """P(Y > t), or P(Y > t | Y > given). `given` is a number, a column's name or a value for each row."""
        return self._ask("survival", prob, draws, t=t, given=given)

    def hazard(self, t: Any, *, prob: float | None = None, draws: bool | None = None) -> Answer:
        """The density at `t`, divided by P(Y > t)."""
        return self._ask("hazard", prob, draws, t=t)

    def rmst(self, t: Any, *, prob: float | None = None, draws: bool | None = None) -> Answer:
        """The restricted mean E[min(Y, t)]: the area under the survival curve up to `t`."""
        return self._ask("rmst", prob, draws, t=t)

    def recorded_mean(
        self, left: Any = None, right: Any = None, *, prob: float | None = None, draws: bool | None = None
    ) -> Answer:
        """The mean of what would be recorded, with a value past a limit counted as that limit.

        A limit is a number, a column's name or a value for each row. One left out is the formula's.
        """
        return self._ask("recorded_mean", prob, draws, left=left, right=right)

    def uncensored_mean(
        self, left: Any = None, right: Any = None, *, prob: float | None = None, draws: bool | None = None
    ) -> Answer:
        """The mean given that the value lies between the limits, which are as in `recorded_mean`."""
        return self._ask("uncensored_mean", prob, draws, left=left, right=right)

    def prob_censored(
        self, left: Any = None, right: Any = None, *, prob: float | None = None, draws: bool | None = None
    ) -> Answer:
        """The chance that the value lies past either limit. They are as in `recorded_mean`."""
        return self._ask("prob_censored", prob, draws, left=left, right=right)

    def sample(
        self,
        *,
        recorded: bool = False,
        seed: int | None = None,
        prob: float | None = None,
        draws: bool | None = None,
    ) -> Answer:
        """Posterior predictive draws: the table's interval is for a new outcome, not for its mean.

        Args:
            recorded: Clip the draws at the formula's limits, as the data were.
            seed: For the random numbers. By default the fit's, so that a repeated call gives the same draws.
            prob: The mass of the interval.
            draws: Return the draws themselves.
        """
        limits, report = self._predictive.limits() if recorded else {}, self._report.unless(prob, draws)
        seed = self._seed if seed is None else seed
        if self._average:
            return sample_members(self._predictive, self._by, limits, seed, report)
        return sample_rows(self._predictive, limits, seed, report)

    def __repr__(self) -> str:
        name, rows = self._predictive.response.observed.name, len(self._predictive.frame)
        methods = ", ".join(f".{method}()" for method in vars(Prediction) if not method.startswith("_"))
        scope = "averaged over" if self._average else "for"
        return f"Prediction of {name} {scope} {rows:,} rows. Ask for {methods}"

    def _ask(self, name: str, prob: float | None, draws: bool | None, **arguments: Any) -> Answer:
        estimand, report = (
            Estimand.read(self._predictive, name, **arguments),
            self._report.unless(prob, draws),
        )
        if self._average:
            return estimand.by_population(self._predictive, self._by, report)
        return estimand.by_row(self._predictive, report)


@dataclass(frozen=True, eq=False)
class Estimand:
    """A quantity with its arguments: one set of `inputs` for each of the `points`, or a single set."""

    name: str
    quantity: Quantity
    inputs: Sequence[Inputs]
    points: pd.Index | None = None
    title: str = ""

    @classmethod
    def read(cls, predictive: Predictive, name: str, **given: Any) -> "Estimand":
        """From a quantity's name and a user's arguments."""
        estimand = cls._read(predictive, name, given)
        shown = {
            key: v
            for key, v in estimand.inputs[0].items()
            if estimand.points is None or key not in ("t", "q")
        }
        title = name + (describe_arguments(shown, given) if name != "median" else "")
        outcome = predictive.response.observed.outcome
        if name == "mean" and predictive.family.positive and (outcome.code == RIGHT).any():
            title += " (no horizon)"
        return replace(estimand, title=title)

    @classmethod
    def _read(cls, predictive: Predictive, name: str, given: Mapping[str, Any]) -> "Estimand":
        if name not in QUANTITIES:
            raise ModelError(f"There is no quantity {name!r}. {suggest(name, QUANTITIES)}")
        quantity, takes = QUANTITIES[name]
        given = {key: value for key, value in given.items() if value is not None}
        for key in given.keys() - takes:
            raise ModelError(f"The {name} has no argument {key}=. It takes {', '.join(takes) or 'none'}.")
        if "left" in takes:
            return cls(name, quantity, [predictive.limits(**given)])
        if not takes:
            return cls(name, quantity, [{"q": np.asarray(0.5)} if name == "median" else {}])
        axis = takes[0]
        if (asked := given.pop(axis, None)) is None:
            raise ModelError(f"The {name} needs {axis}=, a number or a list of them.")
        others = {key: predictive.read(value, key) for key, value in given.items()}
        if axis == "t" and isinstance(asked, str):
            return cls(name, quantity, [{axis: predictive.read(asked, axis), **others}])
        values = _read_points(asked, axis)
        inputs = [{axis: np.asarray(value), **others} for value in values]
        return cls(name, quantity, inputs, pd.Index(values, name=axis) if np.ndim(asked) else None)

    @property
    def is_mean(self) -> bool:
        return self.name.endswith(("mean", "rmst"))

    def by_row(self, predictive: Predictive, report: Report) -> Answer:
        """The answer for each row."""
        layout = Layout(predictive.draws.shape, "row", predictive.frame.index, self.points, self.title)
        estimates = Estimates(self.name, layout, report, self.is_mean)
        kinds = predictive.kinds(self.inputs[0].values())
        order = np.argsort(kinds, kind="stable")
        starts = np.searchsorted(kinds[order], np.arange(kinds.max() + 2))

        distinct = Population(predictive, order[starts[:-1]], np.diff(starts).astype(float))

        def block(quantity: Quantity, point: int, part: slice) -> None:
            rows, copies = distinct.rows[part], order[starts[part.start] : starts[part.stop]]
            cells = quantity(
                predictive.family, predictive.parameters(rows), **inputs_at(self.inputs[point], rows)
            )
            estimates.add(cells.values, copies, point, kinds[copies] - part.start)

        for point, inputs in enumerate(self.inputs):
            in_parallel(
                partial(block, self._quickest(distinct, inputs), point), predictive.blocks(len(distinct.rows))
            )
        return estimates.result()

    def by_population(self, predictive: Predictive, by: Any, report: Report) -> Answer:
        """The answer for all rows together, or for each group of them."""
        labels, members = predictive.split(by)
        layout = Layout(
            predictive.draws.shape, None if by is None else "group", labels, self.points, self.title
        )
        estimates = Estimates(self.name, layout, report, self.is_mean)
        for items, point, values in self.averages(predictive, members):
            estimates.add(values, items, point)
        return estimates.result()

    def averages(
        self, predictive: Predictive, members: Sequence[np.ndarray]
    ) -> Iterator[tuple[slice, int, Floats]]:
        """Each population's position, each point's, and the draws there as a column."""
        kinds = predictive.kinds(self.inputs[0].values())
        for item, rows in enumerate(members):
            population = Population.of(predictive, rows, kinds)
            for point, inputs in enumerate(self.inputs):
                if self.quantity is quantile:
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
