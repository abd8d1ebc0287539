"""The pointwise log-likelihood, computed in blocks of rows so that no whole table is needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..arrays import Floats, Integers, Mask, blocks, spans
from ..censoring import Observed, describe_rows
from ..engine.posterior import Draws
from ..errors import ModelError
from ..families import Family, background
from ..memory import require_memory
from ..parallel import BLOCK_CELLS, in_parallel
from .model import Model, RowParameters, check_groups, new_rows


@dataclass(frozen=True)
class Pointwise:
    """One response's rows under some draws. Tables have the shape (sample, row)."""

    observed: Observed
    family: Family
    parameters: RowParameters
    samples: int
    generated: Floats | None = None  # the Stan program's own log-likelihood, to use in place of NumPy's

    def log_lik(self, rows: Integers) -> Floats:
        if self.generated is not None:
            return self.generated[:, rows]
        outcome, rates = self.observed.outcome, self.observed.background
        return self.log_prob(
            rows, outcome.lower[rows], outcome.upper[rows], None if rates is None else rates[rows]
        )

    def log_prob(
        self, rows: Integers, lower: Floats | float, upper: Floats, rates: Floats | None = None
    ) -> Floats:
        """The log probability of (lower, upper] within each row's window; with equal ends, the density."""
        window = self.observed.window.lower[rows], self.observed.window.upper[rows]
        values = background.log_lik(
            self.family, np.asarray(lower), upper, window, rates, self.parameters(rows)
        )
        return np.broadcast_to(values, (self.samples, len(rows)))

    def location(self, rows: Integers) -> Floats:
        """Each row's location, averaged over the draws."""

        def of_block(block: slice) -> Floats:
            return np.broadcast_to(
                self.parameters(rows[block])[self.family.location].mean(axis=0), len(rows[block])
            )

        return np.concatenate(self.in_blocks(of_block, len(rows)))

    def sample(self, rows: Integers, rng: np.random.Generator) -> Floats:
        """New true values, each inside its row's window."""
        shape, window = (self.samples, len(rows)), self.observed.window
        parameters = self.parameters(rows)
        parameters[self.family.location] = np.broadcast_to(parameters[self.family.location], shape)
        return self.family.sample(rng, window.lower[rows], window.upper[rows], **parameters)

    def in_blocks[Result](self, function: Callable[[slice], Result], count: int) -> list[Result]:
        """`function` of each slice of `count` rows, on all cores."""
        return in_parallel(function, blocks(count, self.samples, BLOCK_CELLS))


def likelihoods(
    model: Model,
    draws: Draws,
    data: pd.DataFrame | None = None,
    groups: str = "known",
    source: str = "python",
) -> list[Pointwise]:
    """One for each response, on the fitted rows or on new rows that hold the outcome."""
    check_groups(groups)
    if source not in ("python", "stan"):
        raise ModelError(f"source= must be 'python' or 'stan', not {source!r}.")
    data = new_rows(model, data)
    parts = []
    for number, response in enumerate(model.responses):
        observed = (response if data is None else response.of_rows(data)).observed
        parameters = model.row_parameters(draws, data, number, groups)
        parts.append(Pointwise(observed, response.family, parameters, draws.size))
    if source == "stan":
        table = model.stan_log_lik(draws).reshape(draws.size, -1)
        columns = spans(len(part.observed) for part in parts)
        return [replace(part, generated=table[:, own]) for part, own in zip(parts, columns, strict=True)]
    return parts


def split_by_response(mask: Mask, observed: Sequence[Observed]) -> list[Integers]:
    """The rows of each response that a mask over all observations marks."""
    return [np.flatnonzero(mask[own]) for own in spans(map(len, observed))]


def reduce_log_lik(
    parts: Sequence[Pointwise], rows: Sequence[Integers], reduce: Callable[[Floats, Floats], Floats]
) -> Floats:
    """`reduce(log_lik, weights)` over blocks of shape (row, sample), joined along the last axis."""

    def of_response(part: Pointwise, chosen: Integers) -> list[Floats]:
        def of_block(block: slice) -> Floats:
            return reduce(part.log_lik(chosen[block]).T.copy(), part.observed.weights[chosen[block]])

        return part.in_blocks(of_block, len(chosen))

    return np.concatenate(
        [block for pair in zip(parts, rows, strict=True) for block in of_response(*pair)], -1
    )


def log_lik_table(parts: Sequence[Pointwise], rows: Sequence[Integers]) -> Floats:
    """The given rows of each response, end to end: shape (sample, observation)."""
    shape = (parts[0].samples, sum(map(len, rows)))
    require_memory(
        8 * shape[0] * shape[1],
        f"The log-likelihood of {shape[1]:,} rows under {shape[0]:,} draws",
        "Thin it, as with draws=100. fit.loo() does not need the whole table.",
    )
    table = np.empty(shape)

    def fill(part: Pointwise, chosen: Integers, columns: Floats) -> None:
        part.in_blocks(lambda block: np.copyto(columns[:, block], part.log_lik(chosen[block])), len(chosen))

    ends = np.cumsum([len(chosen) for chosen in rows])
    for arguments in zip(parts, rows, np.split(table, ends[:-1], axis=1), strict=True):
        fill(*arguments)
    return table


def describe_observations(observed: Sequence[Observed], mask: Mask) -> str:
    """The observations that `mask` marks, by the user's labels, and by response if there are several."""
    return "; ".join(
        describe_rows(rows.index, mask[own]) + (f" of {rows.name!r}" if len(observed) > 1 else "")
        for rows, own in zip(observed, spans(map(len, observed)), strict=True)
        if mask[own].any()
    )
