"""How each data column acts on a model, found by changing it, so that any transform is seen through."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats
from ...censoring import column
from ...errors import DataError
from ...formulas import EmptyCellError
from ...formulas.columns import clean_like, clean_predictor
from .predictive import Predictive

_PROBE_DRAWS = 2
_STEP = 1e-6


@dataclass(frozen=True, eq=False)
class Covariate:
    """A column of the rows in question.

    Attributes:
        name: Its name.
        values: Its values, as numbers, booleans or categories.
        levels: The values to compare with the first. None if it has a slope.
        nudged: For a slope, its values a small step away, and inside their range, where splines are defined.
        moves: The family's parameters that it changes.
    """

    name: str
    values: pd.Series
    levels: list[Any] | None
    nudged: Floats | None
    moves: frozenset[str]

    @classmethod
    def of(cls, predictive: Predictive, name: str) -> "Covariate":
        predictive = predictive.thinned(_PROBE_DRAWS)
        predictive.require_predictor(name)
        fitted = clean_predictor(predictive.response.data[name], name)
        values = (
            fitted if predictive.data is None else clean_like(column(predictive.data, name), name, fitted)
        )
        levels = fitted.drop_duplicates().sort_values().tolist()
        if fitted.dtype.kind == "f" and len(levels) > 2:
            x = values.to_numpy()
            step = _step(x, fitted.to_numpy())
            try:
                full, half = (
                    _changes(predictive, predictive.with_column(name, x + s)) for s in (step, step / 2)
                )
            except EmptyCellError:
                raise
            except DataError:  # C(x): numbers that stand for categories
                return cls._with_levels(predictive, name, values, levels)
            moves = frozenset(key for key in full if full[key].any())
            if moves and all(_is_straight(full[key], half[key]) for key in moves):
                return cls(name, values, None, x + step, moves)
            levels = [levels[0], levels[-1]]  # a step, such as I(age > 60), has no slope to average
        return cls._with_levels(predictive, name, values, levels)

    @property
    def is_categorical(self) -> bool:
        """Whether the model knows it at its levels alone."""
        return self.levels is not None and bool(self.values.isin(self.levels).all())

    @classmethod
    def _with_levels(
        cls, predictive: Predictive, name: str, values: pd.Series, levels: list[Any]
    ) -> "Covariate":
        first = predictive.with_column(name, levels[0])
        changes = (_changes(first, predictive.with_column(name, level)) for level in levels[1:])
        moves = frozenset(key for change in changes for key in change if change[key].any())
        return cls(name, values, levels, None, moves)


def population_predictors(predictive: Predictive) -> list[str]:
    """The predictors that are not labels of groups: those still needed once group effects are set to zero."""
    predictive = predictive.thinned(1)
    row = predictive.response.data.iloc[:1]

    def is_needed(name: str) -> bool:
        try:
            replace(predictive, data=row.drop(columns=name), groups="population").parameters(slice(None))
        except DataError:
            return True
        return False

    return [name for name in predictive.response.predictors if is_needed(name)]


def typical_row(predictive: Predictive) -> pd.DataFrame:
    """One row with each column's weighted median, or its commonest category."""
    frame, predictors = predictive.frame.reset_index(drop=True), population_predictors(predictive)
    row = frame.iloc[:1].copy()
    for name in frame:
        values = clean_predictor(frame[name], name) if name in predictors else frame[name]
        is_number = values.dtype.kind in "iuf"
        counts = pd.Series(predictive.weights).groupby(values, observed=True, sort=is_number).sum()
        if len(counts):
            row[name] = [(counts.cumsum() >= counts.sum() / 2 if is_number else counts).idxmax()]
    try:
        replace(predictive.thinned(1), data=row).parameters  # noqa: B018
    except EmptyCellError:  # the commonest well need not be at the commonest site, so take a real row
        cells = frame.groupby(predictors, observed=True).ngroup().to_numpy()
        return frame.iloc[[np.argmax(cells == np.bincount(cells, predictive.weights).argmax())]]
    return row


def _step(x: Floats, fitted: Floats) -> Floats:
    spread = fitted.std()
    # Smaller near 0 where a logarithm may bend, but never lost to rounding.
    scale = np.clip(x, _STEP * spread, spread) if fitted.min() > 0 else spread
    step = np.maximum(_STEP * scale, 1e-10 * np.abs(x))
    return np.where(x + step > fitted.max(), -step, step)


def _changes(before: Predictive, after: Predictive) -> dict[str, Floats]:
    first, second = before.parameters(slice(None)), after.parameters(slice(None))
    return {name: second[name] - first[name] for name in first}


def _is_straight(full: Floats, half: Floats) -> bool:
    """Whether half a step makes half the change, as it does not across a jump."""
    return bool(np.abs(full - 2 * half).max() < 0.75 * np.abs(full).max())
