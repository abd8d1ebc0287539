"""Predictions of a multi-state model: where its subjects are at each time, and how long they spend there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any, cast

import numpy as np
import pandas as pd

from ...arrays import Floats, Integers, blocks
from ...censoring import States, StateSide
from ...errors import ModelError, suggest
from ...families.composite import as_part, part_of
from ...families.markov import occupancy
from ..model import Response, RowParameters, stays_of
from .estimates import Answer, Report, labels_in_order
from .population import Population
from .prediction import Estimand, Evaluation, read_discount, read_points
from .predictive import Predictive, hazard

_CELLS = 40_000  # each takes dozens of numbers while it is stepped through time
_PLOTTED_ROWS, _PLOTTED_DRAWS = 3000, 48
_ARGUMENTS = {
    "occupancy": ("t", "given", "start", "state"),
    "incidence": ("t", "given", "start", "state"),
    "time_in_state": ("t", "given", "start", "state", "discount"),
    "survival": ("t", "given", "start"),
    "hazard": ("t",),
}


class StatePredictive(Predictive):
    """Its rows have the parameters of every move."""

    @property
    def response(self) -> Response:
        return stays_of(self.model)

    @property
    def states(self) -> States:
        return cast(StateSide, self.response.left_side).states

    @cached_property
    def parameters(self) -> RowParameters:
        each = [
            Predictive(self.model, self.draws, self.data, k, self.groups).parameters
            for k in range(len(self.model.responses))
        ]
        return lambda rows: {n: v for k, own in enumerate(each) for n, v in as_part(own(rows), k).items()}

    def blocks(self, count: int) -> list[slice]:
        return list(blocks(count, self.draws.size, _CELLS))


class StatePrediction:
    """The course of subjects who are in the first state at time 0, from a `MultiState` fit's `predict`.

    Each method returns a data frame of `estimate`, `lower` and `upper`, with the index levels `state` and `t`
    after the rows' own. `t` is a number or a list of them. With `start=` and `given=`, subjects are instead
    known to be in that state at that time. `state=` reports one state alone. `prob=` and `draws=` are as
    for a `Prediction`.
    """

    def __init__(self, predictive: StatePredictive, average: bool, by: Any, report: Report) -> None:
        self._predictive, self._average, self._by, self._report = (
            predictive,
            average or by is not None,
            by,
            report,
        )
        predictive.parameters  # noqa: B018 - unusable rows are refused here, not at the first question

    def occupancy(self, t: Any, given: float | None = None, start: Any = None, **form: Any) -> Answer:
        """The chance of being in each state at `t`."""
        return self._ask("occupancy", t=t, given=given, start=start, **form)

    def incidence(self, t: Any, given: float | None = None, start: Any = None, **form: Any) -> Answer:
        """The chance of having reached each other state by `t`. For a competing cause, this is its risk."""
        return self._ask("incidence", t=t, given=given, start=start, **form)

    def time_in_state(
        self,
        t: Any,
        given: float | None = None,
        start: Any = None,
        discount: float | None = None,
        **form: Any,
    ) -> Answer:
        """The mean time spent in each state up to `t`. `discount` is as for `Prediction.rmst`."""
        return self._ask("time_in_state", t=t, given=given, start=start, discount=discount, **form)

    def survival(self, t: Any, given: float | None = None, start: Any = None, **form: Any) -> Answer:
        """The chance of not yet being in a final state, such as death or any competing cause."""
        return self._ask("survival", t=t, given=given, start=start, **form)

    def hazard(self, t: Any, **form: Any) -> Answer:
        """Each row's hazard of each `transition`."""
        return self._ask("hazard", t=t, **form)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"A multi-state prediction has no {name}(). It has {', '.join(_ARGUMENTS)}.")

    def __repr__(self) -> str:
        scope, methods = (
            "averaged over" if self._average else "for",
            ", ".join(f".{key}()" for key in _ARGUMENTS),
        )
        return f"Prediction of states {scope} {len(self._predictive.frame):,} rows. Ask for {methods}"

    def _ask(
        self, name: str, prob: float | None = None, draws: bool | None = None, **arguments: Any
    ) -> Answer:
        estimand, report = (
            StateEstimand.read(self._predictive, name, **arguments),
            self._report.unless(prob, draws),
        )
        if self._average:
            return estimand.by_population(self._predictive, self._by, report)
        return estimand.by_row(self._predictive, report)


def mean_occupancy(predictive: StatePredictive, times: Floats) -> Floats:
    """By (state, time), from the first time, for a plot. Unlike medians, posterior means add up to 1."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(predictive.weights > 0))[:_PLOTTED_ROWS]
    some = replace(predictive.thinned(_PLOTTED_DRAWS), only=rows)
    estimand = StateEstimand.read(some, "occupancy", t=times, given=times[0])
    means = [values.mean() for *_, values in estimand.averages(some, some.split(None)[1])]
    return np.reshape(means, (-1, len(times)))


@dataclass(frozen=True, eq=False)
class StateEstimand(Estimand):
    """One pass through time gives all its points. `reported` are the positions of its states, or moves."""

    times: tuple[float, ...] = ()
    reported: tuple[int, ...] = ()
    start: int = 0
    given: float = 0.0
    discount: float = 0.0

    @classmethod
    def read(cls, predictive: Predictive, name: str, **given: Any) -> "StateEstimand":
        if name not in _ARGUMENTS:
            raise ModelError(f"A multi-state model has no quantity {name!r}. {suggest(name, _ARGUMENTS)}")
        given = {key: value for key, value in given.items() if value is not None}
        for key in given.keys() - _ARGUMENTS[name]:
            raise ModelError(f"The {name} has no argument {key}=. It takes {', '.join(_ARGUMENTS[name])}.")
        if isinstance(given.get("t", ""), str):
            raise ModelError(f"The {name} needs t=, a number or a list of them.")
        states, times = cast(StatePredictive, predictive).states, pd.unique(read_points(given.pop("t"), "t"))
        start, since = states.position(given.get("start", states.names[0])), given.get("given", 0.0)
        if not isinstance(since, Real) or not 0 <= float(since) <= times.min() <= times.max() < np.inf:
            raise ModelError("t must be finite and no earlier than given=, which is one time from 0 on.")
        level, labels = (
            ("transition", states.move_names) if name == "hazard" else ("state", list(states.names))
        )
        reported = [k for k in range(len(labels)) if name != "incidence" or k != start]
        reported = [states.position(given["state"])] if "state" in given else reported
        points = labels_in_order(((labels[k], t) for k in reported for t in times), [level, "t"])
        title = name + f" ({', '.join(f'{key}={value}' for key, value in given.items())})" * bool(given)
        return cls(
            name,
            hazard,
            [{}],
            pd.Index(times, name="t") if name == "survival" else points,
            title,
            tuple(times),
            tuple(reported),
            start,
            float(since),
            read_discount(given.get("discount", 0.0)),
        )

    def _evaluations(self, population: Population) -> Iterator[Evaluation]:
        yield partial(self._evaluate, cast(StatePredictive, population.predictive))

    def averages(
        self, predictive: Predictive, members: Sequence[np.ndarray]
    ) -> Iterator[tuple[slice, int, Floats]]:
        if self.name == "hazard":
            raise ModelError(
                "A transition's hazard is for single rows. For hazard ratios, use fit.effects()."
            )
        kinds = predictive.kinds()
        for item, rows in enumerate(members):
            population = Population.of(predictive, rows, kinds)
            totals = (
                population.reduce(partial(self._totals, population), lambda a, b: a + b)
                / population.weights.sum()
            )
            yield from (
                (slice(item, item + 1), point, values[:, None]) for point, values in enumerate(totals)
            )

    def _totals(self, population: Population, part: slice) -> Floats:
        found = self._evaluate(cast(StatePredictive, population.predictive), population.rows[part])
        sums = {point: values @ population.weights[part] for point, values in found}
        return np.array([sums[point] for point in range(len(sums))])

    def _evaluate(self, predictive: StatePredictive, rows: Integers) -> Iterator[tuple[int, Floats]]:
        states, values, count = predictive.states, predictive.parameters(rows), len(self.times)
        pairs = [
            (response.family, part_of(values, k)) for k, response in enumerate(predictive.model.responses)
        ]
        if self.name == "hazard":
            for k, pair in enumerate(pairs):
                yield from (
                    (k * count + j, hazard(*pair, np.array(t)).values) for j, t in enumerate(self.times)
                )
            return
        curves = {
            move: family.survival_curve(**p) for move, (family, p) in zip(states.moves, pairs, strict=True)
        }
        breaks = [time for family, _ in pairs for time in family.breaks]
        discount = self.discount if self.name == "time_in_state" else None
        runs = {None: list(self.reported)}
        if self.name == "incidence":  # to have reached a state is to be in it, were it never left
            runs = {None: [k for k in self.reported if k in states.absorbing]}
            runs |= {k: [k] for k in self.reported if k not in states.absorbing}  # type: ignore[misc]
        for closed, wanted in runs.items():
            open_ = {move: curve for move, curve in curves.items() if move[0] != closed}
            if not open_:  # the only state that can be left is the one asked for
                open_ = {(0, 1): lambda t: 0 * values[pairs[0][0].location]}
            course = occupancy(open_, len(states.names), self.start, self.given, self.times, breaks, discount)
            for j, shares in course if wanted else ():
                if self.name == "survival":
                    yield j, np.delete(shares, states.absorbing, axis=0).sum(axis=0)
                else:
                    yield from ((self.reported.index(k) * count + j, shares[k]) for k in wanted)
