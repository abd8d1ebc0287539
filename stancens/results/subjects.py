"""Scoring whole subjects: a subject's log-likelihood is the sum over its rows, and over any moves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..arrays import Floats, Integers
from ..censoring import EXACT, INTERVAL, LEFT, Observed, Subjects
from ..engine.posterior import Draws
from .log_lik import Pointwise, likelihoods
from .model import Model, new_rows, stays_of


@dataclass(frozen=True, kw_only=True)
class BySubject(Pointwise):
    """Its "rows" are subjects. `shares` is each real row's weight, as a multiple of its subject's."""

    parts: Sequence[Pointwise]
    subjects: Subjects
    shares: Floats

    def log_lik(self, rows: Integers) -> Floats:
        edges = self.subjects.edges
        sizes = edges[rows + 1] - edges[rows]
        starts = np.cumsum(sizes) - sizes
        own = self.subjects.order[np.arange(sizes.sum()) + np.repeat(edges[rows] - starts, sizes)]
        total = np.zeros((self.samples, len(own)))
        for part in self.parts:
            if (counted := part.observed.counted[own]).any():
                total[:, counted] += part.log_lik(own[counted]) * self.shares[own[counted]]
        return np.add.reduceat(total, starts, axis=1)

    def log_prob(
        self, rows: Integers, lower: Floats | float, upper: Floats, rates: Floats | None = None
    ) -> Floats:
        """Only of a set that is open below and ends within the subject's last row, as the PIT needs."""
        (part,), last = self.parts, self.subjects.last[rows]
        reached = self.log_lik(rows) - part.log_lik(last)
        with np.errstate(divide="ignore"):
            return np.log(-np.expm1(np.minimum(reached + part.log_prob(last, upper, upper + np.inf), 0)))

    @property
    def has_one_spell_each(self) -> bool:
        """Whether each subject has one kind of event, which can only end its last row."""
        observed = self.parts[0].observed
        happened = np.isin(observed.outcome.code, (EXACT, LEFT, INTERVAL))
        simple = len(self.parts) == 1 and observed.counted[self.subjects.last].all()
        return bool(simple and not (happened & (self.subjects.following >= 0)).any())


def subjects_of(model: Model, observed: Observed) -> Subjects | None:
    """Under competing risks with no id, each row is a subject that has a row in every cause's response."""
    if observed.subjects is None and stays_of(model) is not model.responses[0]:
        return Subjects(np.arange(len(observed)), observed.index, observed.window.lower)
    return observed.subjects


def scored_outcomes(model: Model) -> list[Observed]:
    """What `scored` gives the log-likelihood of."""
    observed = stays_of(model).observed
    if (subjects := subjects_of(model, observed)) is None:
        return [response.observed for response in model.responses]
    return [_by_subject(observed, subjects)]


def scored(
    model: Model,
    draws: Draws,
    data: pd.DataFrame | None = None,
    groups: str = "known",
    source: str = "python",
) -> list[Pointwise]:
    """As `likelihoods`, but of subjects if the model has them."""
    parts, stays = likelihoods(model, draws, data, groups, source), stays_of(model)
    if subjects_of(model, stays.observed) is None:
        return parts
    rows = new_rows(model, data)
    observed = replace((stays if rows is None else stays.of_rows(rows)).observed, moves=stays.observed.moves)
    subjects = subjects_of(model, observed)
    assert subjects is not None
    whole = _by_subject(observed, subjects)
    shares = observed.weights / np.where(whole.weights > 0, whole.weights, 1)[subjects.of_row]
    first = parts[0]
    return [
        BySubject(
            whole, first.family, first.parameters, draws.size, parts=parts, subjects=subjects, shares=shares
        )
    ]


def over_rows(model: Model, values: Floats) -> Floats:
    """From a value for each of what `scored` scores to one for each of the model's observations."""
    subjects = subjects_of(model, stays_of(model).observed)
    return values if subjects is None else np.tile(values[subjects.of_row], len(model.responses))


def _by_subject(observed: Observed, subjects: Subjects) -> Observed:
    """From each subject's entry to the end of the last row that counts."""
    order = subjects.order
    places = np.where(observed.counted[order], np.arange(len(order)), subjects.edges[subjects.of_row[order]])
    last = order[np.maximum.reduceat(places, subjects.edges[:-1])]
    weights = np.bincount(subjects.of_row, observed.weights) / np.bincount(subjects.of_row)
    window = observed.window[subjects.first]
    return replace(observed[last], window=window, weights=weights, index=subjects.labels, subjects=None)
