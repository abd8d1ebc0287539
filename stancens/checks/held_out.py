"""Scores of rows that a fit has not seen: by refitting without them, or on new data."""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial

import numpy as np
import pandas as pd

from ..arrays import Floats, Integers, Mask
from ..censoring import refuse_rows
from ..engine.options import FitOptions
from ..engine.posterior import Posterior
from ..errors import ConvergenceWarning, DataError, ModelError, warn, whole_number
from ..results.grouping import Labels, row_labels
from ..results.log_lik import Pointwise, reduce_log_lik, split_by_response
from ..results.model import Model, stays_of
from ..results.subjects import over_rows, scored, scored_outcomes, subjects_of
from .refits import run_fits
from .score import Score, counted_observations, log_mean_exp, refuse_non_finite


def require_posterior(posterior: Posterior, what: str) -> None:
    """Refuse a mode or a prior."""
    reasons = {
        "map": "method='map' gives a single point. Fit with method='laplace', which is nearly as quick",
        "prior": "these are draws from the prior, which has not seen the data. Use model.fit()",
    }
    if reason := reasons.get(posterior.diagnostics.method):
        raise ModelError(f"{what} needs draws from the posterior, but {reason}.")


def log_score(model: Model, posterior: Posterior, data: pd.DataFrame, groups: str) -> Score:
    parts = scored(model, posterior.draws, data, groups)
    observed = [part.observed for part in parts]
    elpd_i = _log_predictive(parts, counted_observations(observed))
    refuse_non_finite(observed, ~(elpd_i < np.inf))
    title = "Log score on new data"
    return Score.of(observed, elpd_i, np.nan, kind="test", title=title, n_samples=posterior.draws.size)


def kfold(
    model: Model,
    posterior: Posterior,
    options: FitOptions,
    k: int,
    by: Labels | None,
    executor: Executor | None,
    copies: float = np.inf,
) -> Score:
    """`copies` of each row are held out with its fold."""
    require_posterior(posterior, "Cross-validation")
    parts = scored(model, posterior.draws)
    observed = [part.observed for part in parts]
    mask = counted_observations(observed)
    lpd_i = _log_predictive(parts, mask)
    clusters = None
    if by is not None:
        clusters = pd.factorize(_labels(model, by)[mask])[0]
    codes = np.concatenate([part.outcome.code for part in observed])[mask]
    folds = deal_folds(k, codes, clusters, np.random.default_rng(options.seed))
    count = int(folds.max()) + 1
    members = [np.flatnonzero(folds == fold) for fold in range(count)]
    sets = [np.flatnonzero(mask)[at] for at in members]
    scores, doubts = refit_without(model, options, sets, executor, copies)
    elpd_i = np.empty(len(folds))
    elpd_i[np.concatenate(members)] = scores
    refuse_non_finite(observed, ~(elpd_i < np.inf))
    return Score.of(
        observed,
        elpd_i,
        lpd_i,
        clusters=clusters,
        kind="loo_kfold",
        title=f"{count}-fold cross-validation{'' if by is None else ' by group'}",
        n_folds=count,
        n_samples=posterior.draws.size,
        warning=bool(doubts),
        notes=doubts,
    )


def refit_without(
    model: Model,
    options: FitOptions,
    sets: Sequence[Integers],
    executor: Executor | None,
    copies: float = np.inf,
) -> tuple[Floats, tuple[str, ...]]:
    """Each sorted set of observations, scored by a fit without `copies` of each; and any doubts."""
    results = run_fits(partial(_score_without, model, copies), sets, options, executor, "Refitting")
    doubts = warn_of_failed_refits([problems for _, problems in results])
    return np.concatenate([scores for scores, _ in results]), doubts


def warn_of_failed_refits(problems: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    if not (failed := [own for own in problems if own]):
        return ()
    warn(
        doubt := f"{len(failed)} of {len(problems)} refits failed a diagnostic. {failed[0][0]}",
        ConvergenceWarning,
    )
    return (doubt,)


def _labels(model: Model, by: Labels) -> np.ndarray:
    """One for each of what is scored."""
    stays = stays_of(model)
    if (subjects := subjects_of(model, stays.observed)) is None:
        return np.concatenate([row_labels(response.data, by) for response in model.responses])
    labels, remedy = (
        row_labels(stays.data, by),
        "A subject's rows are held out together. Give them one label.",
    )
    refuse_rows(stays.data.index, subjects.changes(labels), "by= changes within a subject", remedy)
    return labels.to_numpy()[subjects.first]


def deal_folds(k: int, codes: Integers, clusters: Integers | None, rng: np.random.Generator) -> Integers:
    """Rows are dealt out kind by kind, so that every fold is censored alike; clusters are dealt whole."""
    k = whole_number(k, "k", 2)
    if (len(codes) if clusters is None else clusters.max() + 1) < 2:
        raise DataError("Cross-validation needs at least two rows, or with by= two groups.")
    if clusters is not None:
        return (rng.permutation(clusters.max() + 1) % k)[clusters]
    return np.argsort(np.lexsort((rng.random(len(codes)), codes))) % k


def _score_without(
    model: Model, copies: float, observations: Integers, options: FitOptions
) -> tuple[Floats, tuple[str, ...]]:
    held_out = np.zeros(sum(map(len, scored_outcomes(model))))
    held_out[observations] = copies
    posterior = model.infer(options, held_out=over_rows(model, held_out))
    return _log_predictive(scored(model, posterior.draws), held_out > 0), posterior.diagnostics.problems


def _log_predictive(parts: Sequence[Pointwise], mask: Mask) -> Floats:
    return reduce_log_lik(
        parts,
        split_by_response(mask, [part.observed for part in parts]),
        lambda values, _: log_mean_exp(values),
    )
