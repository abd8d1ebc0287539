"""Importance sampling of new units' effects, under each draw of the population's parameters.

Several sets of effects are proposed for each draw and cluster, and one is kept by its weight. Their mean
weight estimates the likelihood of the cluster's rows under that draw, and the draws are resampled by it.
"""

from dataclasses import replace

import numpy as np

from ...arrays import Floats, Integers, Mask
from ...engine.importance import LARGEST_PARETO_K, Weights, smoothed_weights
from ...engine.options import FitOptions
from ...engine.posterior import Diagnostics, Posterior
from ...engine.progress import stage
from ...errors import DataError
from ..data.units import describe_units
from ..integrator import Integrator
from .adaptation import adapt
from .likelihood import Likelihood
from .population import Population
from .proposal import Mixture, Proposal, Quadratic

# Weights must leave this many draws effective, or this share of them. Below that share, smoothing is tried.
_LEAST, _POOR = 100, 0.3
# One unit alone is at odds with the population if it leaves under this share.
_AT_ODDS = 0.03
# The variance that proposals may add to the log weights.
_QUIET = 0.15
# Effective proposals for each draw and cluster: when to stop, and the fewest that can go unweighted.
_ENOUGH, _FEWEST = 5.0, 2.5
# Rounds of proposals: in all, and for a heavy tail alone. Then proposals for each unit within a round.
_MOST_ROUNDS, _FOR_A_TAIL, _MOST_TRIES = 60, 20, 20
_ROUTE = "Forecast by importance sampling"
_REFIT = "For a sure answer, add the rows to the data and fit again."


def forecast(integrator: Integrator, population: Population, options: FitOptions) -> Posterior:
    """The posterior of `integrator`'s units."""
    rng = np.random.default_rng(
        [options.seed, *(one.observed.fingerprint for one in integrator.target.responses)]
    )
    likelihood = Likelihood(integrator, options.cores)
    with stage("Forecasting", options):
        guesses = adapt(likelihood, population, rng)
        posterior = None
        if smoothed := _smoothed_if_better(population, guesses.first, rng):
            posterior = _Attempt(likelihood, guesses, *smoothed, rng).reweighted(
                f"{_ROUTE}, from smoothed draws"
            )
        if posterior is None:
            attempt = _Attempt(likelihood, guesses, population, 0.0, rng)
            posterior = attempt.reweighted(_ROUTE) or attempt.as_fitted()
        draws = integrator.with_rows(posterior.draws, options)
    problems, notes = posterior.diagnostics.problems, posterior.diagnostics.notes
    problems += tuple(f"In the population's fit: {one}" for one in population.fitted.diagnostics.problems)
    if likelihood.unsolved:
        notes += (f"{likelihood.unsolved:,} of {likelihood.asked:,} proposals could not be solved.",)
    return Posterior(draws, replace(posterior.diagnostics, problems=problems, notes=notes))


def _smoothed_if_better(
    population: Population, guess: Quadratic, rng: np.random.Generator
) -> tuple[Population, Floats] | None:
    """Many rows can fix a shared parameter so closely that few of its draws suit them. New ones are then
    proposed from a kernel around each, and come with the log of the kernel's density over the proposal's.
    """

    def expected_share(draws: Population, log_ratio: Floats | float) -> float:
        weights = smoothed_weights(log_ratio + guess.log_mean(draws.means, draws.root).sum(axis=1))
        return weights.ess / len(weights.values)

    if (share := expected_share(population, 0.0)) > _POOR:
        return None
    centres = population.smoothed(0)
    each = guess.without_effects(centres.root).of_moves(centres.means, population.kernel_root)
    z, log_ratio = Proposal(Quadratic(each.H.sum(axis=1), each.h.sum(axis=1)).widened()).sample(rng)
    moved = population.smoothed(z)
    return (moved, log_ratio) if expected_share(moved, log_ratio) > max(1.5 * share, _AT_ODDS) else None


class _Attempt:
    """Effects under every draw of a population, and the draws' weights."""

    def __init__(
        self,
        likelihood: Likelihood,
        guesses: Mixture,
        population: Population,
        log_ratio: Floats | float,
        rng: np.random.Generator,
    ) -> None:
        self._likelihood, self._guesses, self._population, self._rng = likelihood, guesses, population, rng
        clusters = population.clusters
        count = clusters.max() + 1
        each = guesses.first.without_effects(population.unit_root).of_moves(
            population.means, population.group_root
        )
        self._for_groups = Proposal(each.summed(clusters, count).widened())
        # What is kept: each unit's eta, and its new group's part in that.
        self._kept = np.zeros((*population.means.shape, 2))
        self._total, squares = np.full((2, len(population.vector), count), -np.inf)
        self._effective, open_ = np.zeros(count), np.arange(count)
        for rounds in range(1, _MOST_ROUNDS + 1):
            units = np.flatnonzero(np.isin(clusters, open_))
            values, log_weights = self._propose(units)
            self._total[:, open_], taken = _draw_one(self._total[:, open_], log_weights[:, open_], rng)
            squares[:, open_] = np.logaddexp(squares[:, open_], 2 * log_weights[:, open_])
            taken = taken[:, np.searchsorted(open_, clusters[units]), None, None]
            self._kept[:, units] = np.where(taken, values, self._kept[:, units])
            with np.errstate(invalid="ignore"):
                self._effective = np.nan_to_num(np.exp(2 * self._total - squares)).mean(axis=0)
            self._weights = smoothed_weights(log_ratio + self._total.sum(axis=1))
            # About how much variance the proposals, and not the draws, put into the log weights.
            noise = (1 / np.maximum(self._effective[open_], 1) - 1 / rounds).sum()
            if rounds > 1 and noise < _QUIET and not _fault(self._weights):
                break
            heavy = [not smoothed_weights(self._total[:, c]).pareto_k < LARGEST_PARETO_K for c in open_]
            open_ = open_[(self._effective[open_] < _ENOUGH) | (np.array(heavy) & (rounds < _FOR_A_TAIL))]
            if not open_.size or not population.root.any():
                break

    def _propose(self, units: Integers) -> tuple[Floats, Floats]:
        """New values for these units, and the log weights of their clusters."""
        population, rng = self._population, self._rng
        clusters, root = population.clusters[units], population.unit_root[:, units]
        z, log_weights = self._for_groups.sample(rng)
        of_group = (population.group_root[:, units] @ z[:, clusters, :, None])[..., 0]
        means = population.means[:, units] + of_group
        proposal = Proposal(self._guesses.of_units(units).of_moves(means, root))
        kept, total = means, np.full(means.shape[:2], -np.inf)
        # A cluster's weight is the product of its units', so each of those must be the more exact.
        tries = min(int(np.bincount(clusters).max()), _MOST_TRIES) if population.h.random else 1
        for _ in range(tries):
            z, log_ratios = proposal.sample(rng)
            eta = means + (root @ z[..., None])[..., 0]
            total, taken = _draw_one(total, self._likelihood(eta, units) + log_ratios, rng)
            kept = np.where(taken[..., None], eta, kept)
        np.add.at(log_weights.T, clusters, total.T - np.log(tries))
        return np.stack([kept, of_group], axis=-1), log_weights

    def reweighted(self, route: str) -> Posterior | None:
        """The joint posterior of the units and the population, if the weights can be trusted."""
        if _fault(weights := self._weights):
            return None
        diagnostics = Diagnostics("forecast", route, pareto_k=weights.pareto_k, importance_ess=weights.ess)
        return self._posterior(weights.resample(self._rng, len(weights.values)), diagnostics)

    def as_fitted(self) -> Posterior:
        """Each draw of the population unweighted, with the effects that were kept under it."""
        size, problems = len(self._total), []
        has_effects = bool(self._population.root.any())
        at_odds = np.array([smoothed_weights(own).ess < _AT_ODDS * size for own in self._total.T]) | (
            not has_effects
        )
        if has_effects and (missed := self._effective < _FEWEST).any():
            problems.append(f"Too few proposals suit the rows of {self._describe(missed)}. {_REFIT}")
        elif at_odds.any():
            problems.append(
                f"The rows of {self._describe(at_odds)} disagree with the fitted population, or say far more "
                f"of it than the fit does. Check their doses and values. {_REFIT}"
            )
        elif len(at_odds) == 1:
            problems.append(f"The weights of the proposals cannot be trusted. {_REFIT}")
        note = (
            "The population's parameters keep their fitted posterior, since its draws cannot be reweighted "
            f"by these rows: {_fault(self._weights)}."
        )
        usable = np.flatnonzero(np.isfinite(self._total).all(axis=1))
        if not usable.size:
            raise DataError(f"No draw of the population suits all of these rows. {_REFIT}")
        route = f"{_ROUTE}, with the population as fitted"
        diagnostics = Diagnostics(
            "forecast", route, tuple(problems), (note,), importance_ess=float(len(usable))
        )
        return self._posterior(np.resize(usable, size), diagnostics)

    def _posterior(self, samples: Integers, diagnostics: Diagnostics) -> Posterior:
        population, h = self._population.take(samples), self._population.h
        eta, of_group = np.moveaxis(self._kept[samples], -1, 0)
        effects = population.group_effects
        if groups := h.study.groups:
            own, first = np.unique(groups.of_row, return_index=True)
            effects[:, own] += of_group[:, first][..., h.grouped]
        shape = population.fitted.draws.shape
        parts = (one.reshape(*shape, *one.shape[1:]) for one in (population.vector, effects, eta))
        return Posterior(h.draws(*parts), diagnostics)

    def _describe(self, clusters: Mask) -> str:
        labels = np.array(self._population.h.study.units.labels)
        return describe_units(labels[clusters[self._population.clusters]].tolist())


def _fault(weights: Weights) -> str | None:
    return weights.fault(min(_POOR, _LEAST / len(weights.values)))


def _draw_one(total: Floats, log_weights: Floats, rng: np.random.Generator) -> tuple[Floats, Mask]:
    """The log of the weights' running sum, and where the latest takes the place of the one that is kept."""
    total = np.logaddexp(total, log_weights)
    return total, log_weights + rng.exponential(size=total.shape) > total
