"""From draws of an answer to what users get: a table of estimates with intervals, or the labelled draws."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...arrays import Floats, Rows
from ...errors import StancensWarning, true_or_false, warn
from ...memory import require_memory
from ..summary import tail_probabilities

if TYPE_CHECKING:
    from xarray import DataArray

type Answer = "pd.DataFrame | DataArray"

# Shares of the draws in which an answer does not exist: too few to mention, and too many for an estimate.
_NEGLIGIBLE, _TOO_MANY = 0.001, 0.05
_NO_MEAN = (
    "The tails are too heavy, or some never have the event. Use the median, or a mean with a limit (rmst)."
)


@dataclass(frozen=True)
class Report:
    """The form of an answer: a table with a central interval of mass `prob`, or else the draws."""

    prob: float = 0.95
    draws: bool = False

    def __post_init__(self) -> None:
        tail_probabilities(self.prob)
        true_or_false(self.draws, "draws")

    def unless(self, prob: float | None, draws: bool | None) -> "Report":
        """This form, but for what is given."""
        return replace(
            self, prob=self.prob if prob is None else prob, draws=self.draws if draws is None else draws
        )


@dataclass(frozen=True)
class Layout:
    """The labels of an answer.

    Attributes:
        shape: The numbers of chains and draws. A mode has one draw, and so no intervals.
        dimension: What the items are, such as `"row"`; None for a single average.
        items: Their labels.
        points: The times or probabilities, if several were asked for.
        title: What the answer holds, with its arguments.
    """

    shape: tuple[int, int]
    dimension: str | None
    items: pd.Index
    points: pd.Index | None = None
    title: str = ""

    @property
    def index(self) -> pd.Index:
        if self.points is None:
            return self.items
        if self.dimension is None:
            return self.points
        items, points = (
            index if isinstance(index, pd.MultiIndex) else pd.MultiIndex.from_arrays([index])
            for index in (self.items, self.points)
        )
        return pd.MultiIndex(
            [*items.levels, *points.levels],
            [
                *(np.repeat(codes, len(points)) for codes in items.codes),
                *(np.tile(codes, len(items)) for codes in points.codes),
            ],
            names=[*items.names, *points.names],
        )


class Estimates:
    """Collects an answer block by block, from any thread. For a table it keeps no draws.

    Args:
        name: What the answer is.
        layout: Its labels.
        report: Its form.
        is_mean: Whether an infinite value means that the answer does not exist. A median can be infinite.
    """

    def __init__(self, name: str, layout: Layout, report: Report, is_mean: bool = False) -> None:
        self.name, self.layout, self.report, self.is_mean = name, layout, report, is_mean
        cells = len(layout.items), 1 if layout.points is None else len(layout.points)
        depth = layout.shape[0] * layout.shape[1] if report.draws else 3
        remedy = "Ask for fewer rows or times" + ", or leave out draws=True" * report.draws + "."
        require_memory(8 * cells[0] * cells[1] * (depth + 8), f"The {name}", remedy)
        self._values, self._absent = np.empty((depth, *cells)), np.zeros(cells)

    def add(self, values: Floats, items: Rows, point: int = 0, copies: Rows = slice(None)) -> None:
        """Take draws of shape (sample, column). `copies` gives the column of each of `items`."""
        if self.report.draws:
            kept, absent = values, self._is_absent(values).mean(axis=0)
        else:
            kept, absent = self._summarise(values)
        self._values[:, items, point], self._absent[items, point] = kept[:, copies], absent[copies]

    def result(self) -> Answer:
        """The table or the draws, with a warning if the answer does not always exist."""
        if (share := self._absent.max(initial=0)) > _NEGLIGIBLE:
            withheld = ", so no estimate is given" * bool(share > _TOO_MANY and not self.report.draws)
            cause = _NO_MEAN if self.is_mean else "Use a quantity that is finite, such as survival or rmst."
            warn(
                f"The {self.name} does not exist in {share:.1%} of the draws{withheld}. {cause}",
                StancensWarning,
            )
        return self._labelled_draws() if self.report.draws else self._table()

    def _is_absent(self, values: Floats) -> np.ndarray:
        return ~np.isfinite(values) if self.is_mean else np.isnan(values)

    def _summarise(self, values: Floats) -> tuple[Floats, Floats]:
        # NumPy's vectorised sort of contiguous rows is five times quicker than its quantile function.
        ordered = np.array(values.T, order="C")
        ordered.sort()
        last = len(values) - 1
        absent, undefined = np.zeros(len(ordered)), np.zeros(len(ordered), dtype=int)
        if not np.isfinite(ordered[:, [0, -1]]).all():
            absent, undefined = self._is_absent(ordered).mean(axis=1), np.isnan(ordered).sum(axis=1)
        # An undefined draw could lie on either side, so it counts against both ends of the interval.
        below, above = tail_probabilities(self.report.prob)
        positions = np.stack(
            np.broadcast_arrays((last - undefined) / 2, below * last - undefined, above * last)
        )
        summary = _interpolate(ordered, np.maximum(positions, 0))
        summary[1, positions[1] < 0] = -np.inf
        summary[2, positions[2] > last - undefined] = np.inf
        summary[0, (absent > _TOO_MANY) & np.isfinite(summary[0])] = np.nan
        summary[:, undefined > last] = np.nan
        return summary, absent

    def _table(self) -> pd.DataFrame:
        if self.layout.shape == (1, 1):
            self._values[1:] = np.nan
        columns = pd.Index(["estimate", "lower", "upper"], name=self.layout.title or self.name)
        return pd.DataFrame(self._values.reshape(3, -1).T, self.layout.index, columns)

    def _labelled_draws(self) -> "DataArray":
        from xarray import DataArray

        layout = self.layout
        labels = {"chain": np.arange(layout.shape[0]), "draw": np.arange(layout.shape[1])}
        if layout.dimension is not None:
            labels[layout.dimension] = np.asarray(layout.items.to_flat_index())
        if isinstance(layout.points, pd.MultiIndex):  # each of its levels crossed with the others
            labels |= {name: layout.points.unique(name).to_numpy() for name in layout.points.names}
        elif layout.points is not None:
            labels[str(layout.points.name)] = layout.points.to_numpy()
        values = self._values.reshape([len(axis) for axis in labels.values()])
        return DataArray(values, labels, list(labels), self.name, {"long_name": layout.title or self.name})


def labels_in_order(labels: Iterable[tuple[Any, ...]], names: Sequence[Any]) -> pd.MultiIndex:
    """With levels in the order that they appear, so that pandas does not warn of look-ups as unsorted."""
    codes, levels = zip(*(pd.Series(own).factorize() for own in zip(*labels, strict=True)), strict=True)
    return pd.MultiIndex(levels, codes, names=names)


def _interpolate(ordered: Floats, positions: Floats) -> Floats:
    """Values at fractional positions along each sorted row, which may hold infinities."""
    rows, fraction = np.arange(len(ordered)), positions % 1
    before, after = (ordered[rows, rounded(positions).astype(int)] for rounded in (np.floor, np.ceil))
    with np.errstate(invalid="ignore"):
        return np.where(before == after, before, (1 - fraction) * before + fraction * after)
