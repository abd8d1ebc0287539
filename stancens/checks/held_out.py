"""Scores of rows that a fit has not seen: by refitting without them, or on new data."""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial

import numpy as np
import pandas as pd

from ..arrays import Floats, Integers, Mask
from ..engine.options import FitOptions
from ..engine.posterior import Posterior
from ..errors import ConvergenceWarning, DataError, ModelError, warn, whole_number
from ..results.grouping import Labels, row_labels
from ..results.log_lik import Pointwise, likelihoods, reduce_log_lik, split_by_response
from ..results.model import Model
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
    parts = likelihoods(model, posterior.draws, data, groups)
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
    parts = likelihoods(model, posterior.draws)
    observed = [part.observed for part in parts]
    mask = counted_observations(observed)
    lpd_i = _log_predictive(parts, mask)
    clusters = None
    if by is not None:
        clusters = pd.factorize(np.concatenate([row_labels(r.data, by) for r in model.responses])[mask])[0]
    codes = np.concatenate([part.outcome.code for part in observed])[mask]
    folds = _folds(k, codes, clusters, np.random.default_rng(options.seed))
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
    failed = [problems for _, problems in results if problems]
    doubts = (f"{len(failed)} of {len(sets)} refits failed a diagnostic. {failed[0][0]}",) if failed else ()
    for doubt in doubts:
        warn(doubt, ConvergenceWarning)
    return np.concatenate([scores for scores, _ in results]), doubts


def _folds(k: int, codes: Integers, clusters: Integers | None, rng: np.random.Generator) -> Integers:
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
    held_out = np.zeros(sum(len(response.observed) for response in model.responses))
    held_out[observations] = copies
    posterior = model.infer(options, held_out=held_out)
    return _log_predictive(likelihoods(model, posterior.draws), held_out > 0), posterior.diagnostics.problems


def _log_predictive(parts: Sequence[Pointwise], mask: Mask) -> Floats:
    return reduce_log_lik(
        parts,
        split_by_response(mask, [part.observed for part in parts]),
        lambda values, _: log_mean_exp(values),
    )
