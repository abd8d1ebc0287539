"""The predictive distribution of some rows, and the quantities that can be computed from it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from ...arrays import Floats, Integers, Rows, blocks
from ...censoring import Subjects, check_weights, per_row, refuse_rows
from ...censoring.expressions import evaluate_numbers
from ...engine.posterior import Draws
from ...errors import DataError, ModelError, suggest
from ...families import Distribution
from ...parallel import BLOCK_CELLS
from ..grouping import kept_column, row_labels
from ..model import Model, Response, RowParameters, check_groups, new_rows

Parameters = Mapping[str, Any]
# A quantity's arguments. Each is one number, or one for each row.
Inputs = Mapping[str, Floats]


class Extension(Protocol):
    """Turns the fitted distribution into another, with further parameters."""

    def family(self, inner: Distribution) -> Distribution: ...

    def parameters(self, predictive: "Predictive", inner: RowParameters) -> RowParameters: ...

    def keys(self, predictive: "Predictive") -> list[Any]:
        """Values by row that, with the predictors, settle those parameters."""


@dataclass(frozen=True, eq=False)
class Predictive:
    """Fitted rows, or new ones in `data`, with the draws of one outcome's distribution on each.

    Averages count all the rows, or else `only` those.
    """

    model: Model
    draws: Draws
    data: pd.DataFrame | None = None
    outcome: int = 0
    groups: str = "known"
    extensions: tuple[Extension, ...] = ()
    only: Integers | None = None

    @classmethod
    def of(
        cls,
        model: Model,
        draws: Draws,
        data: Any = None,
        outcome: str | int | None = None,
        groups: str = "known",
    ) -> "Predictive":
        """From what a user passed."""
        check_groups(groups)
        return cls(model, draws, new_rows(model, data), outcome_position(model, outcome), groups)

    @property
    def frame(self) -> pd.DataFrame:
        return self.response.data if self.data is None else self.data

    @property
    def response(self) -> Response:
        return self.model.responses[self.outcome]

    @cached_property
    def family(self) -> Distribution:
        family: Distribution = self.response.family
        for extension in self.extensions:
            family = extension.family(family)
        return family

    @cached_property
    def parameters(self) -> RowParameters:
        """The family's parameters. The location has the full shape (sample, row), as every quantity has."""
        supply = self.model.row_parameters(self.draws, self.data, self.outcome, self.groups)
        positions, location = np.arange(len(self.frame)), self.family.location

        def at(rows: Rows) -> dict[str, Floats]:
            values = supply(rows)
            return values | {
                location: np.broadcast_to(values[location], (self.draws.size, len(positions[rows])))
            }

        extended: RowParameters = at
        for extension in self.extensions:
            extended = extension.parameters(self, extended)
        return extended

    @cached_property
    def weights(self) -> Floats:
        """How much each row counts in an average. A subject counts once, with its first row."""
        weights, positions = self.row_weights, np.arange(len(self.frame))
        if (subjects := self.subjects) is not None:
            weights = weights * np.isin(positions, subjects.first)
        return weights if self.only is None else weights * np.isin(positions, self.only)

    @property
    def subjects(self) -> Subjects | None:
        """New rows are a subject each, unless they have the model's id and its starts."""
        response, frame = self.response, self.frame
        if self.data is None or response.id is None:
            return response.observed.subjects if self.data is None else None
        start = (response.truncation or [None])[0]
        if response.id not in frame or not isinstance(start, str) or start not in frame:
            return None
        return Subjects.read(frame, response.id, per_row(frame, start, "start"))

    @property
    def row_weights(self) -> Floats:
        """New rows without the model's column of weights count once each."""
        name = self.response.weights
        if self.data is None:
            return self.response.observed.weights
        if name is None or name not in self.data:
            return np.ones(len(self.data))
        weights = per_row(self.data, name, "weights")
        check_weights(weights, name, self.data.index)
        return weights

    def require_predictor(self, name: str) -> None:
        if name not in (known := self.response.predictors):
            raise DataError(
                f"{name!r} is not a predictor. {suggest(name, known) if known else 'There are none.'}"
            )

    def with_column(self, name: str, values: Any) -> "Predictive":
        """The same rows, with other values of a predictor."""
        self.require_predictor(name)
        frame = self.frame.copy(deep=False)
        if np.ndim(values) and np.shape(values) != (len(frame),):
            raise DataError(f"{name!r} needs one value, or one for each of the {len(frame):,} rows.")
        frame[name] = values
        return replace(self, data=frame)

    def thinned(self, count: int) -> "Predictive":
        """The same rows, under about `count` draws."""
        return replace(self, draws=self.draws.thinned(count))

    def read(self, given: Any, name: str) -> Floats:
        """A number for all rows, or one for each from an array or a column's name."""
        if isinstance(given, str):
            kept_column(self.frame, given, self.data is None)
        values = per_row(self.frame, given, name)
        refuse_rows(self.frame.index, np.isnan(values), f"{name} is missing", "Give a number for each row.")
        return values if isinstance(given, str) or np.ndim(given) else np.asarray(values[0])

    def limit(self, side: str, given: Any = None) -> Floats | None:
        """The `"left"` or `"right"` limit of measurement: as given, or else the formula's, if it has one."""
        if given is not None:
            return self.read(given, side)
        if (node := self.response.left_side.arguments.get(side)) is None:
            return None
        if self.data is None:
            return getattr(self.response.observed.outcome, side)
        try:
            return self.read(evaluate_numbers(node, self.data), f"The {side} limit")
        except DataError as error:
            raise DataError(f"{error} Or pass the limit as {side}=.") from None

    def limits(self, left: Any = None, right: Any = None) -> dict[str, Floats]:
        """Both limits, of which at least one must be known."""
        low, high = self.limit("left", left), self.limit("right", right)
        if low is None and high is None:
            raise ModelError("The formula names no limits of measurement. Pass left=, right= or both.")
        low, high = np.asarray(-np.inf) if low is None else low, np.asarray(np.inf) if high is None else high
        crossed = np.broadcast_to(low >= high, len(self.frame))
        refuse_rows(self.frame.index, crossed, "The left limit is not below the right", "Correct them.")
        limits = {"left": low, "right": high}
        return {side: np.asarray(v.flat[0]) if (v == v.flat[0]).all() else v for side, v in limits.items()}

    def kinds(self, inputs: Iterable[Floats] = ()) -> Integers:
        """A code that is the same for rows with the same predictors and `inputs`: one of each is computed."""
        # An ODE model's unit labels matter too, and are not among its predictors.
        of_outcomes = {name for response in self.model.responses for name in response.columns}
        of_outcomes -= set(self.response.predictors)
        keys = [
            self.frame[name] for name in self.response.data if name in self.frame and name not in of_outcomes
        ]
        if self.data is None:  # a term such as a running total can tell apart rows with the same predictors
            keys += [v[0] for v in self.thinned(1).parameters(slice(None)).values() if np.size(v) > 1]
        keys += [key for extension in self.extensions for key in extension.keys(self)]
        codes = np.zeros(len(self.frame), dtype=int)
        for key in [*keys, *(values for values in inputs if values.ndim)]:
            own, distinct = pd.factorize(key, use_na_sentinel=False)
            if len(distinct) == len(codes):
                return own
            codes = pd.factorize(codes * len(distinct) + own)[0]
        return codes

    def split(self, by: Any, every_row: bool = False) -> tuple[pd.Index, list[Integers]]:
        """The labels and rows of each population. `by` is a column's name, a list of them, or a Series."""
        counted = np.flatnonzero((self.row_weights if every_row else self.weights) > 0)
        if by is None:
            return pd.Index(["average"]), [counted]
        keys = [
            row_labels(self.frame, key, fitted=self.data is None).iloc[counted]
            for key in (by if isinstance(by, list | tuple) and by else [by])
        ]
        grouped = pd.Series(counted, counted).groupby(keys, observed=True)
        sizes = grouped.size()
        order = counted[np.argsort(grouped.ngroup().to_numpy(), kind="stable")]
        return sizes.index, np.split(order, sizes.cumsum().to_numpy()[:-1])

    def blocks(self, count: int) -> list[slice]:
        """Slices that cut `count` rows into blocks."""
        return list(blocks(count, self.draws.size, BLOCK_CELLS))


def outcome_position(model: Model, outcome: str | int | None) -> int:
    names = [response.observed.name for response in model.responses]
    if outcome is None and len(names) == 1:
        return 0
    if outcome in names:
        return names.index(str(outcome))
    if isinstance(outcome, int) and 0 <= outcome < len(names):
        return outcome
    problem = "The model has several outcomes" if outcome is None else f"There is no outcome {outcome!r}"
    raise ModelError(f"{problem}: say which with outcome=. {suggest(outcome, names)}")


class QuantityValues(NamedTuple):
    """A quantity by (sample, row).

    Attributes:
        values: Its values.
        log_share: For a quantity that is conditional on an event, the log chance of that event. A row counts
            towards the population's value in proportion to it: the frail leave the risk set first.
    """

    values: Floats
    log_share: Floats | None = None


Quantity = Callable[..., QuantityValues]


def inputs_at(inputs: Inputs, rows: Rows) -> dict[str, Floats]:
    return {name: values[rows] if values.ndim else values for name, values in inputs.items()}


def _among_survivors(values: Floats, family: Distribution, p: Parameters, given: Floats) -> QuantityValues:
    # With a time for each row, the rows are already those known to be alive.
    return QuantityValues(values, None if given.ndim else family.log_sf(given, **p))


def mean(family: Distribution, p: Parameters, given: Floats | None = None) -> QuantityValues:
    if given is None:
        return QuantityValues(family.mean(**p))
    return _among_survivors(family.mean_between(given, None, **p), family, p, given)


def quantile(family: Distribution, p: Parameters, q: Floats, given: Floats | None = None) -> QuantityValues:
    if given is None:
        return QuantityValues(family.quantile(q, **p))
    return QuantityValues(
        np.maximum(family.inverse_log_sf(family.log_sf(given, **p) + np.log1p(-q), **p), given)
    )


def cdf(family: Distribution, p: Parameters, t: Floats, given: Floats | None = None) -> QuantityValues:
    if given is None:
        return QuantityValues(np.exp(family.log_cdf(t, **p)))
    log_ratio = family.log_sf(np.maximum(t, given), **p) - family.log_sf(given, **p)
    return _among_survivors(0.0 - np.expm1(log_ratio), family, p, given)


def survival(family: Distribution, p: Parameters, t: Floats, given: Floats | None = None) -> QuantityValues:
    if given is None:
        return QuantityValues(np.exp(family.log_sf(t, **p)))
    log_ratio = family.log_sf(np.maximum(t, given), **p) - family.log_sf(given, **p)
    return _among_survivors(np.exp(log_ratio), family, p, given)


def hazard(family: Distribution, p: Parameters, t: Floats) -> QuantityValues:
    log_alive = family.log_sf(t, **p)
    values = np.exp(family.log_pdf(t, **p) - log_alive)
    if family.positive and (t == 0).any():
        # The limit from above, which is 0 or infinite unless the density is flat there.
        near, nearer = (family.log_pdf(y, **p) for y in (1e-200, 1e-300))
        limit = np.select([nearer > near + 1e-9, nearer > near - 1e-9], [np.inf, np.exp(nearer)], 0)
        values = np.where(t == 0, limit, values)
    return QuantityValues(values, log_alive)


def rmst(
    family: Distribution,
    p: Parameters,
    t: Floats,
    given: Floats | None = None,
    discount: Floats | None = None,
) -> QuantityValues:
    if given is None and discount is None:
        return QuantityValues(np.where(family.positive & (t <= 0), t, family.clipped_mean(None, t, **p)))
    start = np.zeros(()) if given is None else given
    values = family.time_alive(start, t, 0.0 if discount is None else discount, **p)
    return QuantityValues(values) if given is None else _among_survivors(values, family, p, given)


def recorded_mean(family: Distribution, p: Parameters, left: Floats, right: Floats) -> QuantityValues:
    return QuantityValues(family.clipped_mean(left, right, **p))


def uncensored_mean(family: Distribution, p: Parameters, left: Floats, right: Floats) -> QuantityValues:
    return QuantityValues(family.mean_between(left, right, **p), family.log_lik(left, right, **p))


def prob_censored(family: Distribution, p: Parameters, left: Floats, right: Floats) -> QuantityValues:
    return QuantityValues(-np.expm1(family.log_lik(left, right, **p)) + 0.0)


# Each quantity's function and arguments.
QUANTITIES: dict[str, tuple[Quantity, tuple[str, ...]]] = {
    "mean": (mean, ("given",)),
    "median": (quantile, ("given",)),
    "quantile": (quantile, ("q", "given")),
    "cdf": (cdf, ("t", "given")),
    "survival": (survival, ("t", "given")),
    "hazard": (hazard, ("t",)),
    "rmst": (rmst, ("t", "given", "discount")),
    "recorded_mean": (recorded_mean, ("left", "right")),
    "uncensored_mean": (uncensored_mean, ("left", "right")),
    "prob_censored": (prob_censored, ("left", "right")),
}
