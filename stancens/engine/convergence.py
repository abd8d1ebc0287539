"""Rank-normalised split R-hat and effective sample sizes (Vehtari et al. 2021), for all parameters at once.

Every fit needs these before it returns, and importing ArviZ takes longer than most fits do.
A test holds them equal to ArviZ's.
"""

from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from ..arrays import Floats, Integers, Mask, blocks
from ..parallel import in_parallel

_FEWEST_DRAWS = 8
_FEW_LAGS = 16
USUAL_R_HAT = 1.01
_USUAL_ESS_PER_CHAIN = 100
# A good fit has at least one effective draw in five, and should seldom fail by chance.
_GOOD_AUTOCORRELATION_TIME = 5
_FALSE_ALARMS = 0.01


class Convergence(NamedTuple):
    """One value for each parameter; NaN for a constant, or where chains are too short to tell."""

    ess_bulk: Floats
    ess_tail: Floats
    r_hat: Floats


class Thresholds(NamedTuple):
    r_hat: float
    ess: float


def thresholds(chains: int, draws: int, parameters: int) -> Thresholds:
    """The usual largest R-hat and smallest ESS, widened to what the worst of a good fit reaches by chance."""
    # The variance of the half-chains' means is a scaled chi-square.
    freedom = 2 * chains - 1
    excess = special.chdtri(freedom, _FALSE_ALARMS / max(parameters, 1)) / freedom
    r_hat = np.sqrt(1 + (_GOOD_AUTOCORRELATION_TIME * excess - 1) / (draws / 2))
    # The error of an ESS has no such closed form. The square root follows it in simulations.
    ess = draws / _GOOD_AUTOCORRELATION_TIME / np.sqrt(excess)
    return Thresholds(max(USUAL_R_HAT, r_hat), chains * min(_USUAL_ESS_PER_CHAIN, ess))


def convergence(values: Floats) -> Convergence:
    """Diagnose draws of shape (chain, draw, parameter)."""
    chains, draws, count = values.shape
    if draws < _FEWEST_DRAWS or not count:
        return Convergence(*np.full((3, count), np.nan))
    by_parameter = np.moveaxis(values, 2, 0)
    parts = in_parallel(lambda at: _diagnose(by_parameter[at].copy()), blocks(count, chains * draws, 64_000))
    return Convergence(*np.concatenate(parts, axis=1))


def _diagnose(values: Floats) -> Convergence:
    count, chains, draws = values.shape
    half = draws // 2
    split = np.concatenate([values[:, :, :half], values[:, :, -half:]], axis=1)
    tails = [int(share * (chains * draws - 1)) for share in (0.05, 0.95)]
    low, high = np.sort(values.reshape(count, -1))[:, tails].T[..., None, None]
    order = _order(split.reshape(count, -1))
    ordered = split.take(order)
    middle = chains * half
    folded = np.abs(ordered - ordered[:, middle - 1 : middle + 1].mean(axis=1, keepdims=True))
    # Distances from the median fall and then rise, and a stable sort merges two such runs in one pass.
    refolded = _order(folded, "stable")
    scores = _normal_scores(ordered, order).reshape(split.shape)
    folded_scores = _normal_scores(folded.take(refolded), order.take(refolded)).reshape(split.shape)
    return Convergence(
        _ess(scores),
        np.fmin(_ess(1.0 * (split <= low)), _ess(1.0 * (split <= high))),
        np.fmax(_r_hat(scores), _r_hat(folded_scores)),
    )


def _order(rows: Floats, kind: Literal["stable"] | None = None) -> Integers:
    """What sorts each row, as positions in the flattened array."""
    return rows.argsort(kind=kind) + np.arange(0, rows.size, rows.shape[1])[:, None]


def _normal_scores(ordered: Floats, order: Integers) -> Floats:
    """Of rows that `order` has sorted, unsorted again and flattened. Ties share their mean rank."""
    scores, size = np.empty(ordered.size), ordered.shape[1]
    table = _score_of_half_rank(size)
    scores[order] = table[::2]
    if len(tied := np.flatnonzero(ordered[:, 1:] == ordered[:, :-1])):
        tied += tied // (size - 1)
        starts = np.diff(tied, prepend=-2) > 1
        first, last = tied[starts], tied[np.roll(starts, -1)] + 1
        shared = table[first % size + last % size][starts.cumsum() - 1]
        scores[order.take([tied, tied + 1])] = shared
    return scores


@lru_cache(maxsize=1)
def _score_of_half_rank(size: int) -> Floats:
    return special.ndtri((np.arange(2 * size - 1) / 2 + 5 / 8) / (size + 1 / 4))


def _r_hat(split: Floats) -> Floats:
    draws = split.shape[2]
    between, within = split.mean(axis=2).var(axis=1, ddof=1), split.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(between / within + (draws - 1) / draws)


def _ess(split: Floats) -> Floats:
    _, chains, draws = split.shape
    means = split.mean(axis=2)
    centred, between = split - means[..., None], means.var(axis=1, ddof=1)
    # Chains that mix well need only a few lags, which cost less than a Fourier transform.
    lags = range(min(_FEW_LAGS, draws - 1) // 2 * 2)
    products = np.stack([np.vecdot(centred[..., k:], centred[..., : draws - k]) for k in lags], 2).mean(1)
    time, ended = _autocorrelation_time(products, between, draws)
    if not ended.all():
        spectrum = np.fft.rfft(centred[~ended], 2 * draws)
        products = np.fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1))[:, : (draws - 1) // 2 * 2]
        time[~ended] = _autocorrelation_time(products, between[~ended], draws)[0]
    return chains * draws / np.maximum(time, 1 / np.log10(chains * draws))


def _autocorrelation_time(products: Floats, between: Floats, draws: int) -> tuple[Floats, Mask]:
    """From a chain's mean sum of products at each lag. Also whether these lags were enough."""
    rho = 1 - (products[:, :1] / (draws - 1) - products / draws) / (
        products[:, :1] / draws + between[:, None]
    )
    rho[:, 0] = 1
    # Geyer's rule: sum pairs of lags, made decreasing, up to the first that is not positive.
    pairs = rho[:, ::2] + rho[:, 1::2]
    kept = np.logical_and.accumulate(pairs > 0, axis=1)
    ended, kept[:, -1] = ~kept[:, -1], False
    next_lag = rho[np.arange(len(rho)), 2 * kept.sum(axis=1)]
    time = 2 * (np.minimum.accumulate(pairs, axis=1) * kept).sum(axis=1) - 1 + np.maximum(next_lag, 0)
    return time, ended
