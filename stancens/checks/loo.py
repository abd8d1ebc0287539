"""Leave-one-out cross-validation by Pareto-smoothed importance sampling, a block of rows at a time."""

from concurrent.futures import Executor
from dataclasses import replace

import numpy as np
from arviz_stats.base import array_stats

from ..arrays import Floats
from ..engine.importance import pareto_smooth
from ..engine.options import FitOptions
from ..engine.posterior import Draws, Posterior
from ..errors import ConvergenceWarning, ModelError, warn
from ..results.log_lik import reduce_log_lik, split_by_response
from ..results.model import Model, has_networks
from ..results.subjects import scored
from .held_out import kfold, refit_without, require_posterior
from .score import Score, counted_observations, describe_counted, log_mean_exp, refuse_non_finite

_FEWEST_DRAWS = 25
_FOLDS = 10
_BY_FOLDS = (
    "Importance sampling cannot take a row out of the training of mlp(...), so the model was trained and "
    "fitted again without each fold."
)


class LeaveOneOut:
    """Importance weights that take one row out of a posterior."""

    def __init__(self, posterior: Posterior) -> None:
        require_posterior(posterior, "LOO")
        draws = posterior.draws
        if draws.size < _FEWEST_DRAWS:
            raise ModelError(f"LOO needs at least {_FEWEST_DRAWS} draws, and this fit has {draws.size}.")
        self.good_k = min(1 - 1 / float(np.log10(draws.size)), 0.7)
        efficiency = _relative_efficiency(draws)
        length = 3 * np.sqrt(draws.size / efficiency) if draws.size * efficiency > 225 else draws.size / 5
        self._tail_length = int(length)

    def weights(self, log_lik: Floats, counts: Floats) -> tuple[Floats, Floats]:
        """Weights of shape (row, sample) that leave out one copy of each row, and each row's Pareto k."""
        return pareto_smooth(log_lik * -np.minimum(counts, 1)[:, None], self._tail_length)

    def pointwise(self, log_lik: Floats, counts: Floats) -> Floats:
        """Each row's log predictive density when left out and when fitted, and its k. NaN if not finite."""
        finite = np.isfinite(log_lik).all(axis=1)
        log_lik[~finite] = 0
        weights, pareto_k = self.weights(log_lik, counts)
        with np.errstate(divide="ignore"):
            elpd = log_mean_exp(log_lik + np.log(weights * log_lik.shape[1]))
        return np.where(finite, [elpd, log_mean_exp(log_lik), pareto_k], np.nan)


def loo(
    model: Model,
    posterior: Posterior,
    options: FitOptions,
    refit: bool,
    executor: Executor | None,
    source: str,
) -> Score:
    method = LeaveOneOut(posterior)
    model.responses[0].observed.require_unsampled("LOO", "Use fit.kfold(), whose results sc.compare takes.")
    if has_networks(model):
        if source != "python":
            raise ModelError(f"source={source!r} has no use here. {_BY_FOLDS}")
        # The seed is that of `Fit.kfold`, so that every fit to an outcome gets the same folds.
        score = kfold(model, posterior, replace(options, seed=0), _FOLDS, None, executor, copies=1)
        return replace(
            score,
            kind="loo",
            title=f"Leave-one-out, estimated by {score.title}",
            pareto_k=score.elpd_i.copy(data=np.zeros(len(score.weights))).rename("pareto_k"),
            good_k=method.good_k,
            notes=(_BY_FOLDS, *score.notes),
        )
    parts = scored(model, posterior.draws, source=source)
    observed = [part.observed for part in parts]
    mask = counted_observations(observed)
    elpd_i, lpd_i, pareto_k = reduce_log_lik(parts, split_by_response(mask, observed), method.pointwise)
    refuse_non_finite(observed, np.isnan(lpd_i))

    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    high = ~(pareto_k <= method.good_k)
    chosen = high & refit
    if chosen.any():
        elpd_i[chosen], doubts = refit_without(
            model, options, list(np.flatnonzero(mask)[chosen, None]), executor, copies=1
        )
        refuse_non_finite(observed, ~(elpd_i < np.inf))
        pareto_k[chosen], high = 0, high & ~chosen
        notes = (f"Refitted exactly without {describe_counted(observed, chosen)}.",)
    if high.any():
        remedy = f"loo(refit=True) refits without each ({high.sum():,} in all); kfold() is quicker for many."
        rows = describe_counted(observed, high)
        doubts += (f"LOO is unreliable in {rows}, where Pareto k is above {method.good_k:.2f}. {remedy}",)
        warn(doubts[-1], ConvergenceWarning)
    return Score.of(
        observed,
        elpd_i,
        lpd_i,
        pareto_k=pareto_k,
        title="Leave-one-out cross-validation",
        n_samples=posterior.draws.size,
        good_k=method.good_k,
        warning=bool(doubts),
        notes=notes + doubts,
    )


def _relative_efficiency(draws: Draws) -> float:
    """As ArviZ's `loo` takes it: the parameters' mean effective sample size, per draw."""
    if draws.shape[0] == 1:
        return 1.0
    ess = array_stats.ess(draws.values, chain_axis=0, draw_axis=1, method="mean")
    return float(np.nan_to_num(np.mean(ess) / draws.size, nan=1.0))
