"""How well predicted survival holds on rows that a fit has not seen."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .. import metrics
from ..arrays import Floats, Integers
from ..censoring import Observed, refuse_rows
from ..checks.curve_table import survival_table
from ..checks.held_out import deal_folds, warn_of_failed_refits
from ..checks.nonparametric import nonparametric_survival
from ..checks.refits import run_fits
from ..engine.options import FitOptions
from ..errors import ModelError
from ..parallel import in_parallel
from ..results.answers.prediction import read_points
from ..results.answers.predictive import Predictive
from ..results.subjects import over_rows

_DRAWS, _MOST_GROUPS, _FEWEST_IN_A_GROUP = 500, 10, 40


@dataclass(frozen=True, eq=False)
class Validation:
    """Subjects' outcomes from time 0, and their posterior mean `survival` by (time, subject)."""

    observed: Observed
    times: Floats
    survival: Floats

    @classmethod
    def of(
        cls, predictive: Predictive, t: Any, k: int | None, options: FitOptions, executor: Executor | None
    ) -> "Validation":
        """On new rows, or else on `k` folds of the fitted ones."""
        response, times = predictive.response, pd.unique(read_points(t, "t"))
        if predictive.data is not None and (k is not None or executor is not None):
            raise ModelError(
                "k= and executor= are for folds of the fitted rows. Leave them out, or the data."
            )
        whole = (response if predictive.data is None else response.of_rows(predictive.data)).observed
        first, observed = _from_time_zero(whole)
        counted = np.flatnonzero(observed.counted)
        for time in times:  # a horizon that cannot be scored is refused before any refit
            metrics.brier_score(np.zeros(len(observed)), observed.outcome, time, weights=observed.weights)
        if predictive.data is not None:
            return cls(observed[counted], times, _survival(predictive, first[counted], times))
        folds = deal_folds(
            10 if k is None else k, observed.outcome.code[counted], None, np.random.default_rng(options.seed)
        )
        members = [np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)]
        job = partial(_without, predictive, first, times)
        results = run_fits(job, [counted[own] for own in members], options, executor, "Refitting")
        warn_of_failed_refits([problems for _, problems in results])
        survival = np.hstack([own for own, _ in results])[:, np.argsort(np.concatenate(members))]
        return cls(observed[counted], times, survival)

    def scores(self) -> pd.DataFrame:
        outcome, weights = self.observed.outcome, self.observed.weights
        null = nonparametric_survival(self.observed)
        rows = [
            {
                "brier": metrics.brier_score(survival, outcome, t, weights=weights),
                "brier_null": metrics.brier_score(0 * survival + null(t), outcome, t, weights=weights),
                "auc": metrics.auc(survival, outcome, t, weights=weights),
                "uno_c": metrics.uno_concordance(survival, outcome, t, weights=weights),
            }
            for t, survival in zip(self.times, self.survival, strict=True)
        ]
        return pd.DataFrame(rows, pd.Index(self.times, name="t"))

    def calibration(self, prob: float) -> pd.DataFrame:
        """Kaplan-Meier's estimate at the first time, in groups of like predictions."""
        survival, count = self.survival[0], np.clip(len(self.observed) // _FEWEST_IN_A_GROUP, 2, _MOST_GROUPS)
        groups = np.quantile(survival, np.arange(1, count) / count).searchsorted(survival)
        tables = []
        for rows in (np.flatnonzero(groups == group) for group in np.unique(groups)):
            predicted = np.average(survival[rows], weights=self.observed.weights[rows])
            tables.append(
                survival_table(self.observed[rows], self.times[:1], prob).assign(predicted=predicted)
            )
        table = pd.concat(tables)
        # A group whose follow-up ends before the horizon says nothing of it.
        return table[(table["at_risk"] > 0) | (table["estimate"] == 0)]


def _from_time_zero(observed: Observed) -> tuple[Integers, Observed]:
    """Each subject's first row; and its time to a first event, or to the first gap in its follow-up."""
    observed.require_all_causes("Validation")
    if not observed.is_follow_up:
        raise ModelError("validate needs exact or right-censored times. For others, use log_score or kfold.")
    first: Integers = np.arange(len(observed))
    last, index = first, observed.index
    if (subjects := observed.subjects) is not None:
        ends = np.flatnonzero(~observed.continued[subjects.order])
        first, last, index = (
            subjects.first,
            subjects.order[ends[ends.searchsorted(subjects.edges[:-1])]],
            subjects.labels,
        )
    refuse_rows(
        observed.index[first],
        observed.window.lower[first] > 0,
        "Follow-up starts after time 0",
        "These scores assume that everyone is followed from the start. Use log_score or kfold.",
    )
    outcome = observed.outcome[last]
    return first, replace(observed[first], outcome=outcome, index=index, subjects=None)


def _survival(predictive: Predictive, rows: Integers, times: Floats) -> Floats:
    predictive = predictive.thinned(_DRAWS)

    def of_block(block: slice) -> Floats:
        log_sf = predictive.family.survival_curve(**predictive.parameters(rows[block]))
        return np.array([np.exp(log_sf(t)).mean(axis=0) for t in times])

    # Rounded, so that rows with the same predictors are tied.
    return np.hstack(in_parallel(of_block, predictive.blocks(len(rows)))).round(12)


def _without(
    predictive: Predictive, first: Integers, times: Floats, subjects: Integers, options: FitOptions
) -> tuple[Floats, tuple[str, ...]]:
    held_out = np.where(np.isin(np.arange(len(first)), subjects), np.inf, 0)
    posterior = predictive.model.infer(options, over_rows(predictive.model, held_out))
    return _survival(
        replace(predictive, draws=posterior.draws), first[subjects], times
    ), posterior.diagnostics.problems
