"""`Prediction`: the fitted distribution of some rows, ready for questions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats, Integers
from ...censoring import RIGHT, numbers
from ...errors import ModelError, StancensWarning, suggest, warn
from ...parallel import in_parallel
from .estimates import Answer, Estimates, Layout, Report
from .extensions import LifeTable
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

# From some rows to their values by (sample, row) at one or more points, each with the point's position.
Evaluation = Callable[[Integers], Iterator[tuple[int, Floats]]]


class Prediction:
    """The distribution of the true outcome, before censoring and truncation. `fit.predict` returns one.

    Each method returns a data frame with the posterior median as `estimate`, and a central interval as
    `lower` and `upper`. `prob=` sets the interval's mass, and `draws=True` returns the draws as a DataArray.
    `t` is a number, a list of numbers, or the name of a column that holds a time for each row.
    `given` makes an answer conditional on Y > given. It is a number, a column's name or a value for each row.
    Times are still counted from the outcome's own zero.

    When rows are averaged, each answer is that of their mixture: the population's median is the value that
    half of it exceeds, and its hazard is that among its survivors.
    """

    def __init__(self, predictive: Predictive, average: bool, by: Any, report: Report, seed: int) -> None:
        self._predictive, self._average, self._by = predictive, average or by is not None, by
        self._report, self._seed = report, seed
        predictive.parameters  # noqa: B018 - unusable rows are refused here, not at the first question

    def mean(self, given: Any = None, *, prob: float | None = None, draws: bool | None = None) -> Answer:
        """The latent mean, which ignores limits. Where tails are too heavy for one, it warns."""
        return self._ask("mean", prob, draws, given=given)

    def median(self, given: Any = None, *, prob: float | None = None, draws: bool | None = None) -> Answer:
        """The median."""
        return self._ask("median", prob, draws, given=given)

    def quantile(
        self, q: Any, given: Any = None, *, prob: float | None = None, draws: bool | None = None
    ) -> Answer:
        """The value below which the outcome lies with probability `q`: a number, or a list of them."""
        return self._ask("quantile", prob, draws, q=q, given=given)

    def cdf(
        self, t: Any, given: Any = None, *, prob: float | None = None, draws: bool | None = None
    ) -> Answer:
        """P(Y <= t)."""
        return self._ask("cdf", prob, draws, t=t, given=given)

    def survival(
        self, t: Any, given: Any = None, *, prob: float | None = None, draws: bool | None = None
    ) -> Answer:
        """P(Y > t)."""
        return self._ask("survival", prob, draws, t=t, given=given)

    def hazard(self, t: Any, *, prob: float | None = None, draws: bool | None = None) -> Answer:
        """The density at `t`, divided by P(Y > t)."""
        return self._ask("hazard", prob, draws, t=t)

    def rmst(
        self,
        t: Any,
        given: Any = None,
        discount: float | None = None,
        *,
        prob: float | None = None,
        draws: bool | None = None,
    ) -> Answer:
        """The restricted mean: the area under the survival curve up to `t`, from 0 or from `given`.

        Time that is lived u later than that start counts `exp(-discount * u)`.
        """
        return self._ask("rmst", prob, draws, t=t, given=given, discount=discount)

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
            if (estimand.points is None and name != "median") or key not in ("t", "q")
        }
        title = name + describe_arguments(shown, given)
        outcome = predictive.response.observed.outcome
        if name == "mean" and predictive.family.positive and (outcome.code == RIGHT).any():
            title += " (no horizon)"
        response = predictive.response
        if response.background and not any(isinstance(one, LifeTable) for one in predictive.extensions):
            title += " (net of background deaths)"
        if name == "cdf" and (column := response.left_side.other_events(response.data)):
            warn(
                f"{column!r} has more than two values, and the model treats all but one as censoring. If "
                "another is a competing event, cdf() overstates the risk. Use sc.MultiState and incidence().",
                StancensWarning,
            )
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
        axis = takes[0]
        others = {key: predictive.read(value, key) for key, value in given.items() if key not in ("t", "q")}
        if "discount" in others:
            read_discount(given["discount"])
            if not (predictive.family.positive or "given" in others):
                raise ModelError(
                    "discount= needs a start to count from. Pass given=, or use a family of times."
                )
        if axis == "given":
            return cls(name, quantity, [others | ({"q": np.asarray(0.5)} if name == "median" else {})])
        if (asked := given.get(axis)) is None:
            raise ModelError(f"The {name} needs {axis}=, a number or a list of them.")
        if axis == "t" and isinstance(asked, str):
            return cls(name, quantity, [{axis: predictive.read(asked, axis), **others}])
        values = read_points(asked, axis)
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

        def block(evaluate: Evaluation, part: slice) -> None:
            copies = order[starts[part.start] : starts[part.stop]]
            for point, values in evaluate(distinct.rows[part]):
                estimates.add(values, copies, point, kinds[copies] - part.start)

        for evaluate in self._evaluations(distinct):
            in_parallel(partial(block, evaluate), predictive.blocks(len(distinct.rows)))
        return estimates.result()

    def _evaluations(self, population: Population) -> Iterator[Evaluation]:
        predictive = population.predictive

        def evaluate(quantity: Quantity, point: int, rows: Integers) -> Iterator[tuple[int, Floats]]:
            inputs = inputs_at(self.inputs[point], rows)
            yield point, quantity(predictive.family, predictive.parameters(rows), **inputs).values

        for point, inputs in enumerate(self.inputs):
            yield partial(evaluate, self._quickest(population, inputs), point)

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
                    values = population.quantile(inputs)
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


def read_discount(given: Any) -> float:
    if isinstance(given, bool) or not isinstance(given, Real) or not 0 <= float(given) < np.inf:
        raise ModelError(f"discount= must be a rate per unit of time, such as 0.03, not {given!r}.")
    return float(given)


def read_points(asked: Any, axis: str) -> Floats:
    values = numbers(asked, axis)
    if not len(values) or np.isnan(values).any():
        raise ModelError(f"{axis} must be a number or a list of numbers, with none missing.")
    if axis == "q" and not ((values > 0) & (values < 1)).all():
        raise ModelError(f"q must be between 0 and 1, such as 0.9, not {asked!r}.")
    return values
