"""The rows that a question is about, under a fit's draws."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats, Integers, Rows, blocks
from ...censoring import check_weights, per_row, refuse_rows
from ...censoring.expressions import evaluate_numbers
from ...engine.posterior import Draws
from ...errors import DataError, ModelError, suggest
from ...families import Family
from ...parallel import BLOCK_CELLS
from ..grouping import kept_column, row_labels
from ..model import Model, Response, RowParameters, check_groups, new_rows


@dataclass(frozen=True, eq=False)
class Cases:
    """Fitted rows, or new ones in `data`, with the draws of one outcome's distribution on each."""

    model: Model
    draws: Draws
    data: pd.DataFrame | None = None
    outcome: int = 0
    groups: str = "known"

    @classmethod
    def of(
        cls,
        model: Model,
        draws: Draws,
        data: Any = None,
        outcome: str | int | None = None,
        groups: str = "known",
    ) -> "Cases":
        """From what a user passed."""
        check_groups(groups)
        return cls(model, draws, new_rows(model, data), _position(model, outcome), groups)

    @property
    def frame(self) -> pd.DataFrame:
        return self.model.data if self.data is None else self.data

    @property
    def response(self) -> Response:
        return self.model.responses[self.outcome]

    @property
    def family(self) -> Family:
        return self.response.family

    @cached_property
    def parameters(self) -> RowParameters:
        """The family's parameters. mu always has the full shape (sample, row), so every quantity has too."""
        supply = self.model.row_parameters(self.draws, self.data, self.outcome, self.groups)
        positions = np.arange(len(self.frame))

        def at(rows: Rows) -> dict[str, Floats]:
            values = supply(rows)
            return values | {"mu": np.broadcast_to(values["mu"], (self.draws.size, len(positions[rows])))}

        return at

    @cached_property
    def weights(self) -> Floats:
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
        if name not in (known := self.model.predictor_columns):
            raise DataError(
                f"{name!r} is not a predictor. {suggest(name, known) if known else 'There are none.'}"
            )

    def with_column(self, name: str, values: Any) -> "Cases":
        """The same rows, with other values of a predictor."""
        self.require_predictor(name)
        frame = self.frame.copy(deep=False)
        if np.ndim(values) and np.shape(values) != (len(frame),):
            raise DataError(f"{name!r} needs one value, or one for each of the {len(frame):,} rows.")
        frame[name] = values
        return replace(self, data=frame)

    def thinned(self, count: int) -> "Cases":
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
        of_outcomes -= set(self.model.predictor_columns)
        keys = [
            self.frame[name] for name in self.model.data if name in self.frame and name not in of_outcomes
        ]
        if self.data is None:  # a term such as a running total can tell apart rows with the same predictors
            keys += [v[0] for v in self.thinned(1).parameters(slice(None)).values() if np.size(v) > 1]
        codes = np.zeros(len(self.frame), dtype=int)
        for key in [*keys, *(values for values in inputs if values.ndim)]:
            own, distinct = pd.factorize(key, use_na_sentinel=False)
            if len(distinct) == len(codes):
                return own
            codes = pd.factorize(codes * len(distinct) + own)[0]
        return codes

    def split(self, by: Any) -> tuple[pd.Index, list[Integers]]:
        """The labels and rows of each population. `by` is a column's name, a list of them, or a Series."""
        counted = np.flatnonzero(self.weights > 0)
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


def _position(model: Model, outcome: str | int | None) -> int:
    names = [response.observed.name for response in model.responses]
    if outcome is None and len(names) == 1:
        return 0
    if outcome in names:
        return names.index(str(outcome))
    if isinstance(outcome, int) and 0 <= outcome < len(names):
        return outcome
    problem = "The model has several outcomes" if outcome is None else f"There is no outcome {outcome!r}"
    raise ModelError(f"{problem}: say which with outcome=. {suggest(outcome, names)}")
