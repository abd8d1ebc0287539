"""The posterior predictive check: the data's distribution beside that of replicates censored alike."""

from dataclasses import replace

import numpy as np

from ..arrays import Floats, blocks, running_total
from ..censoring import EXACT, LEFT, RIGHT, Censored, Observed, recorded_value
from ..engine.posterior import Draws
from ..errors import whole_number
from ..results.log_lik import likelihoods
from ..results.model import Model, stays_of
from ..results.subjects import subjects_of
from .counting import counting_check
from .nonparametric import nonparametric_survival
from .recorders import observed_values, recorder
from .subsets import Labels, Subset, subsets
from .verdict import Check, Curves

_GRID_POINTS, _DRAWS_TO_SORT = 60, 16
_ENTERED = 0.1
_LARGEST = np.finfo(float).max / 4


def ppc(model: Model, draws: Draws, by: Labels | None, count: int, prob: float, seed: int) -> Check:
    stays = stays_of(model)
    if subjects_of(model, stays.observed) is not None and stays.observed.is_follow_up:
        return counting_check(model, draws, by, count, prob, seed)
    draws, rng = draws.thinned(whole_number(count, "draws", 1)), np.random.default_rng([seed, 2])
    few = likelihoods(model, draws.thinned(_DRAWS_TO_SORT))
    panels = [_Panel(one, few[one.response].location(one.rows)) for one in subsets(model, by)]
    # A mode has one draw, which then makes every replicate.
    for block in blocks(count, max(len(panel.subset.rows) for panel in panels)):
        parts = likelihoods(model, draws.take(np.arange(block.start, block.stop) % draws.size))
        for panel in panels:
            panel.add(parts[panel.subset.response].sample(panel.subset.rows, rng), rng)
    return Check("Predictive check", [panel.curves(model) for panel in panels], prob)


class _Panel:
    """With known limits, the share of recorded values above x. Otherwise a nonparametric survival curve."""

    def __init__(self, subset: Subset, location: Floats) -> None:
        self.subset, self._observed = subset, subset.observed
        self._record = recorder(subset.observed, location)
        self._limits_known = subset.observed.outcome.limits_known
        self._start = -np.inf if self._limits_known else _start(subset.observed)
        self._x = np.unique(np.maximum(_grid(subset.observed.outcome), self._start))
        self._replicates: list[Floats] = []

    def add(self, truth: Floats, rng: np.random.Generator) -> None:
        """Take true values of shape (replicate, row). A vague prior's may have overflowed."""
        bounds = self._record(truth.clip(-_LARGEST, _LARGEST), np.arange(truth.shape[1]), rng)
        for lower, upper in zip(*bounds, strict=True):
            if self._limits_known:
                self._replicates.append(self._share_above(recorded_value(lower, upper)))
            else:
                self._replicates.append(
                    self._survival(replace(self._observed, outcome=Censored(lower, upper)))
                )

    def curves(self, model: Model) -> Curves:
        subset, outcome = self.subset, self._observed.outcome
        if self._limits_known:
            name, curve = "share recorded above", self._share_above(observed_values(outcome))
        else:
            one_sided = any(np.isin(outcome.code, (EXACT, side)).all() for side in (LEFT, RIGHT))
            name = f"{'Kaplan-Meier' if one_sided else 'Turnbull'} share above"
            name += f", from {self._start:.3g}" * bool(np.isfinite(self._start))
            curve = self._survival(self._observed)
        rows, positive = float(self._observed.weights.sum()), model.responses[subset.response].family.positive
        replicates = np.array(self._replicates)
        return Curves(subset.label, self._observed.name, name, rows, self._x, curve, replicates, positive)

    def _share_above(self, values: Floats) -> Floats:
        weights = self._observed.weights
        in_cells = np.bincount(np.searchsorted(self._x, values), weights, len(self._x) + 1)
        return 1 - running_total(in_cells)[1:-1] / weights.sum()

    def _survival(self, observed: Observed) -> Floats:
        if np.isfinite(self._start):
            observed = observed[observed.outcome.lower >= self._start]
            observed = replace(observed, window=observed.window.within(self._start, np.inf))
        return nonparametric_survival(observed)(self._x) if len(observed) else np.zeros(len(self._x))


def _start(observed: Observed) -> float:
    """Under delayed entry the first risk sets are tiny, and their noise would move the whole curve."""
    if not np.isin(observed.outcome.code, (EXACT, RIGHT)).all():
        return -np.inf
    return float(np.quantile(observed.window.lower, _ENTERED, method="lower"))


def _grid(outcome: Censored) -> Floats:
    """Points over the data's range: evenly spaced, at its quantiles, and just below those, to show jumps."""
    ends = observed_values(outcome) if outcome.limits_known else outcome.finite_ends
    quantiles = np.quantile(ends, np.linspace(0, 1, _GRID_POINTS), method="nearest")
    even = np.linspace(ends.min(), ends.max(), _GRID_POINTS)
    return np.unique([quantiles, np.nextafter(quantiles, quantiles[0]), even])
