"""All that results, checks and plots know of a model. Regressions and ODE models both provide it."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from ..arrays import Floats, Rows
from ..censoring import LeftSide, Observed, as_frame, describe_truncation, read_observed, spelt_as
from ..engine.options import FitOptions
from ..engine.posterior import Draws, Posterior
from ..errors import ModelError, suggest
from ..families import Family
from ..format_1 import in_format_1

# Family parameters of the rows asked for, by name. Each broadcasts to (sample, row).
RowParameters = Callable[[Rows], dict[str, Floats]]

_GROUPS = ("known", "new", "population")


@dataclass(frozen=True)
class Response:
    """One outcome of a model. A regression has one; an ODE model may have several.

    Attributes:
        data: Its rows, in the user's order and with the user's index. `observed` has one for each.
        predictors: The columns that new rows must have.
    """

    data: pd.DataFrame
    observed: Observed
    family: Family
    left_side: LeftSide
    truncation: tuple[Any, Any] | None = None
    weights: str | None = None
    weight_kind: str | None = None
    id: str | None = None
    background: str | None = None
    predictors: tuple[str, ...] = ()
    of_format_1: bool = field(default_factory=in_format_1)

    @classmethod
    def read(
        cls,
        frame: pd.DataFrame,
        family: Family,
        left_side: LeftSide,
        truncation: tuple[Any, Any] | None = None,
        weights: str | None = None,
        weight_kind: str | None = None,
        id: str | None = None,
        background: str | None = None,
    ) -> "Response":
        given: dict[str, Any] = {"truncation": truncation, "weights": weights, "weight_kind": weight_kind}
        given |= {"id": id, "background": background}
        observed = read_observed(left_side, frame, positive=family.positive, **given)
        given["weight_kind"] = weight_kind or (weights and "frequency")
        return cls(frame, observed, family, left_side, **given)

    def predicted_by(self, predictors: Iterable[str], *others: str | None) -> "Response":
        """With a copy of the columns that it uses, and of any `others`, in place of the whole table."""
        predictors = tuple(dict.fromkeys(predictors))
        used = {*self.columns, *predictors, *others}
        return replace(
            self, data=self.data[[name for name in self.data if name in used]].copy(), predictors=predictors
        )

    @property
    def truncated(self) -> bool:
        return any(end is not None for end in self.truncation or ())

    @property
    def is_time(self) -> bool:
        """Whether the outcome is known to be a time to an event."""
        return self.left_side.is_time or self.family.direction < 0 or bool(self.id or self.background)

    def of_rows(self, frame: pd.DataFrame) -> "Response":
        """The same outcome, in other rows."""
        columns = self.truncation, self.weights, self.weight_kind, self.id, self.background
        return self.read(frame, self.family, self.left_side, *columns)

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that hold the outcome, its windows, weights, subjects and background."""
        others = (*(self.truncation or ()), self.weights, self.id, self.background)
        return (*self.left_side.columns, *(name for name in others if isinstance(name, str)))

    def facts(self) -> dict[str, str]:
        """What a printed model or fit says of it."""
        facts = {"family": self.family.describe(), "rows": self.observed.outcome.describe()}
        if self.truncation:
            facts["truncation"] = describe_truncation(self.truncation)
        if self.weights:
            total = f"{self.observed.weights.sum():,.10g} in all"
            facts["weights"] = f"{self.weights}, {'sampling weights' if self.observed.sampled else total}"
        if self.observed.subjects is not None:
            facts["subjects"] = f"{len(self.observed.subjects):,}, by {self.id}"
        if column := self.left_side.other_events(self.data):
            facts["other events"] = (
                f"the other values of {column} count as censoring; for risks, see MultiState"
            )
        if self.background:
            facts["background"] = (
                f"{self.background}, so the model is of the excess hazard and relative survival"
            )
        return facts


class Model(Protocol):
    """A model's *observations* are its responses' rows, end to end."""

    @property
    def data(self) -> pd.DataFrame:
        """The table that is saved with a fit."""

    @property
    def responses(self) -> tuple[Response, ...]: ...

    @property
    def population_names(self) -> tuple[str, ...]:
        """The parameters that do not belong to one group or unit."""

    def row_parameters(
        self, draws: Draws, data: pd.DataFrame | None = None, response: int = 0, groups: str = "known"
    ) -> RowParameters:
        """Family parameters of the fitted rows, or of new ones, to be asked for in blocks.

        `groups` says what to do with group effects or ODE units. `"known"` uses the fitted effects, and an
        unseen label is an error. `"new"` draws an effect for each unseen label, the same in every call.
        `"population"` sets all effects to zero and needs no group column.
        """

    def stan_log_lik(self, draws: Draws) -> Floats:
        """The generated `log_lik`, of shape (chain, draw, observation)."""

    def infer(self, options: FitOptions, held_out: Floats | None = None) -> Posterior:
        """Fit, with `held_out` taken from each observation's weight. One with none left is as if missing.

        The draws suit this same model, so `row_parameters` then predicts the held-out rows.
        """

    def to_dict(self) -> Mapping[str, Any]:
        """What, beside `data`, the class's `from_dict(stored, data, trust)` needs. Fit for JSON."""


def own_seed(model: Model, seed: int) -> int:
    """Fits to different outcomes get unrelated random numbers, though they are often given one seed.

    Otherwise their draws would be correlated, and a sum or difference of them would have the wrong spread.
    """
    entropy = [seed, *(response.observed.fingerprint for response in model.responses)]
    return int(np.random.SeedSequence(entropy).generate_state(1)[0] >> 1)


def new_rows(model: Model, data: Any) -> pd.DataFrame | None:
    """A user's table for a question, or None for the fitted rows."""
    return (
        None if data is None else spelt_as(as_frame(data), [c for one in model.responses for c in one.data])
    )


def stays_of(model: Model) -> Response:
    """The response that knows the model's subjects. For a multi-state model, its event is any move."""
    return getattr(model, "stays", model.responses[0])


def coefficient_scales(model: Model) -> Mapping[str, str]:
    """The coefficients that are each one log ratio or the like, with what they are."""
    return getattr(model, "coefficient_scales", {})


def without_baseline(model: Model, names: Iterable[str]) -> list[str]:
    """The names but for those of a Cox baseline's coefficients, which mean nothing one by one."""
    columns = {column for response in model.responses for column in response.predictors}
    matches = ((name, re.search(r"(?:^|:)(baseline_\d+)(\[.*\])?$", name)) for name in names)
    return [name for name, match in matches if match is None or match[1] in columns]


def direction_of(scale: str, null: int) -> str:
    """How to read a coefficient on that scale, which is `null` if there is no effect."""
    return f"above {null} means {'later' if 'time ratio' in scale else 'earlier'} events"


def has_networks(model: Model) -> bool:
    """Whether part of the model is trained on the outcome, so that only a refit can leave a row out."""
    return getattr(model, "has_networks", False)


def check_groups(groups: str) -> None:
    """Refuse a `groups=` that `Model.row_parameters` does not take."""
    if groups not in _GROUPS:
        raise ModelError(f"There is no groups={groups!r}. {suggest(groups, _GROUPS)}")
