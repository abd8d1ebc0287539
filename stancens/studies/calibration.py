"""Simulation-based calibration: if inference is right, the truth's rank among the draws is uniform."""

from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..censoring import Censoring
from ..checks.ranks import RankTest
from ..checks.refits import attempt_fits
from ..engine.options import FitOptions
from ..engine.posterior import Diagnostics, Draws
from ..errors import ModelError, StancensError, collect_warnings, whole_number
from ..multistate.model import MultiState
from ..ode import OdeModel
from ..regression.model import Regression
from ..results.log_lik import likelihoods

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Simulated = Regression | MultiState | OdeModel
Simulator = Callable[[dict[str, float], np.random.Generator], pd.DataFrame]
_LEVELS = 100  # the truth is ranked among 99 draws, spread out so that they are nearly independent
_ALPHA = 0.05
_TEMPLATE_TRIES = 10
_MOST_REPLICATES = 100_000
_MOST_ROWS = 10_000_000  # that weights may stand for


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """The result of `calibrate`.

    Attributes:
        ranks: A row for each replicate that was fitted, and a column for each population parameter and
            for the `log-likelihood`: how many of 99 posterior draws lay below the truth.
        diagnostics: Each of those replicates' diagnostics. A fit with problems still counts.
        failures: The error of each replicate that could not be fitted.
    """

    ranks: pd.DataFrame
    diagnostics: Mapping[int, Diagnostics]
    failures: Mapping[int, str]

    @property
    def routes(self) -> dict[str, float]:
        """The share of fits that took each route."""
        counts = Counter(one.route for one in self.diagnostics.values())
        return {route: count / len(self.ranks) for route, count in counts.most_common()}

    @property
    def ok(self) -> bool:
        """True if every replicate was fitted, and all ranks lie in a 95% band that covers them at once."""
        return not self.failures and bool(self.summary()["ok"].all())

    def summary(self) -> pd.DataFrame:
        """For each quantity: the p-value of uniform ranks, and whether it passes beside all the others."""
        p = pd.Series({name: self._test.p_value(ranks.to_numpy()) for name, ranks in self.ranks.items()})
        return pd.DataFrame({"p_value": p, "ok": p > _ALPHA / len(p)})

    def plot(self) -> "Figure":
        """Each quantity's ranks against the band. A hump is bias, and a wave is the wrong width."""
        from ..plots.ranks import plot_ranks

        return plot_ranks(self.ranks, self._test, _ALPHA)

    def __repr__(self) -> str:
        doubtful = sum(not one.ok for one in self.diagnostics.values())
        return "\n".join(
            [
                f"Calibration {'passed' if self.ok else 'FAILED'}: {len(self.ranks)} replicates fitted, "
                f"{doubtful} of them with a failed diagnostic; {len(self.failures)} not fitted",
                *(f"- {route}: {share:.0%}" for route, share in self.routes.items()),
                self.summary().to_string(),
            ]
        )

    @cached_property
    def _test(self) -> RankTest:
        return RankTest(len(self.ranks), _LEVELS)


def calibrate(
    model: Simulated,
    replicates: int = 200,
    *,
    censoring: Censoring = None,
    simulate: Simulator | None = None,
    executor: Executor | None = None,
    **options: Any,
) -> Calibration:
    """Draw parameters from the prior, simulate data, fit, and rank the truth; many times.

    The priors, defaults too, stay as they are in `model`.

    Args:
        model: Its rows supply the predictors. It needs proper priors, and a formula that could be saved.
        replicates: How many times, at most 100,000.
        censoring: As for `model.simulate`.
        simulate: A function `(parameters, rng) -> data frame` to use in place of the model's own simulation.
            It does its own censoring.
        executor: Any `concurrent.futures.Executor`. By default, fits take turns on this machine.
        **options: Those of `fit`, such as `method` and `seed`.
    """
    fitting, replicates = FitOptions.read(**options), whole_number(replicates, "replicates", 1)
    if replicates > _MOST_REPLICATES:
        raise ModelError(f"replicates is over the limit of {_MOST_REPLICATES:,}. Ask for that or less.")
    if not isinstance(model, Simulated):
        raise ModelError(f"calibrate takes a model, such as fit.model, not a {type(model).__name__}.")
    if simulate is None:
        remedy = "Pass simulate=, a function that makes the table."
        if isinstance(model, MultiState):
            raise ModelError(f"A multi-state model does not simulate its own stays. {remedy}")
        model.responses[0].observed.require_simulable(remedy)
    if simulate is not None and censoring is not None:
        raise ModelError(
            "simulate= gives rows as they were recorded, so censor them there. Leave out censoring=."
        )
    if fitting.method == "map" or fitting.chains * fitting.draws < _LEVELS:
        raise ModelError(f"Calibration ranks the truth among draws, so it needs at least {_LEVELS} of them.")
    recipe = _Recipe(type(model), model.to_dict(), _one_row_each(model), censoring, simulate)
    truths = _from_prior(recipe.template(fitting), replicates, fitting)

    attempts = attempt_fits(recipe.replicate, truths, fitting, executor, "Calibrating")
    failures = {i: one.error for i, one in enumerate(attempts) if one.result is None}
    fitted = {i: one.result for i, one in enumerate(attempts) if one.result is not None}
    if not fitted:
        raise ModelError(f"No replicate could be fitted. The first failed with: {failures[0]}")
    ranks = pd.DataFrame.from_dict({i: result[0] for i, result in fitted.items()}, orient="index")
    return Calibration(ranks, {i: result[1] for i, result in fitted.items()}, failures)


@dataclass(frozen=True, eq=False)
class _Recipe:
    kind: type[Simulated]
    stored: Mapping[str, Any]
    data: pd.DataFrame
    censoring: Censoring
    simulate: Simulator | None

    def model(self, data: pd.DataFrame) -> Simulated:
        return self.kind.from_dict(self.stored, data, trust=True)

    def template(self, options: FitOptions) -> Simulated:
        """The model on simulated rows. None is missing, so its priors mean what they do in a replicate."""
        rng = np.random.default_rng(options.seed)
        *earlier, last = _from_prior(self.model(self.data), _TEMPLATE_TRIES, options)
        for truth in earlier:
            with suppress(StancensError), collect_warnings():  # a wide prior can give values that overflow
                return self.model(self.rows(truth, rng))
        return self.model(self.rows(last, rng))

    def rows(self, truth: Draws, rng: np.random.Generator) -> pd.DataFrame:
        if self.simulate is not None:
            return self.simulate(dict(zip(truth.names, truth.values.ravel().tolist(), strict=True)), rng)
        model, frame = self.model(self.data), self.data
        for response, part in zip(model.responses, likelihoods(model, truth), strict=True):
            frame = response.left_side.record(
                frame, part.sample(np.arange(len(frame)), rng)[0], self.censoring, rng
            )
        return frame

    def replicate(self, truth: Draws, options: FitOptions) -> tuple[dict[str, int], Diagnostics]:
        rng = np.random.default_rng([options.seed, 2])
        model = self.model(self.rows(truth, rng))
        posterior = model.infer(options)
        kept = posterior.draws.take(np.linspace(0, posterior.draws.size - 1, _LEVELS - 1).astype(int))
        names = model.population_names
        true, drawn = (np.column_stack([d.samples(names), _log_likelihood(model, d)]) for d in (truth, kept))
        ranks = (drawn < true).sum(axis=0) + rng.integers((drawn == true).sum(axis=0) + 1)
        return dict(zip([*names, "log-likelihood"], ranks.tolist(), strict=True)), posterior.diagnostics


def _from_prior(model: Simulated, count: int, options: FitOptions) -> list[Draws]:
    prior = model.sample_prior(count, chains=1, seed=options.seed, progress=options.progress)._draws
    return [prior.take(np.array([i])) for i in range(count)]


def _log_likelihood(model: Simulated, draws: Draws) -> np.ndarray:
    parts = likelihoods(model, draws)
    return np.sum(
        [part.log_lik(np.arange(len(model.data))) @ part.observed.weights for part in parts], axis=0
    )


def _one_row_each(model: Simulated) -> pd.DataFrame:
    """A row of weight 3 stands for three, and each needs an outcome of its own."""
    response = model.responses[0]
    if response.weights is None:
        return model.data
    counts = response.observed.weights
    if (counts % 1).any():
        raise ModelError(
            f"Rows cannot be simulated unless their weights, {response.weights!r}, are whole numbers."
        )
    if counts.sum() > _MOST_ROWS:
        raise ModelError(
            f"The weights, {response.weights!r}, stand for {counts.sum():,.0f} rows, and at most "
            f"{_MOST_ROWS:,} can be simulated. Calibrate with smaller weights."
        )
    rows = np.repeat(np.arange(len(counts)), counts.astype(int))
    repeated = model.data.iloc[rows].copy()
    repeated[response.weights] = 1
    return repeated
