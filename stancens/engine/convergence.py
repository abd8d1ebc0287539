"""Rank-normalised split R-hat and effective sample sizes (Vehtari et al. 2021), for all parameters at once.

Every fit needs these before it returns, and importing ArviZ takes longer than most fits do.
A test holds them equal to ArviZ's.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from ..arrays import Floats, blocks

_FEWEST_DRAWS = 8


class Convergence(NamedTuple):
    """One value for each parameter; NaN for a constant, or where chains are too short to tell."""

    ess_bulk: Floats
    ess_tail: Floats
    r_hat: Floats


def convergence(values: Floats) -> Convergence:
    """Diagnose draws of shape (chain, draw, parameter)."""
    chains, draws, count = values.shape
    table = np.full((3, count), np.nan)
    if draws >= _FEWEST_DRAWS:
        with np.errstate(invalid="ignore", divide="ignore"):
            for block in blocks(count, chains * draws, cells=100_000):
                table[:, block] = _diagnose(np.moveaxis(values[:, :, block], 2, 0))
    return Convergence(*table)


def _diagnose(values: Floats) -> Convergence:
    half = values.shape[2] // 2
    split = np.concatenate([values[:, :, :half], values[:, :, -half:]], axis=1)
    low, high = np.quantile(values, [0.05, 0.95], axis=(1, 2), keepdims=True)
    median = np.median(split, axis=(1, 2), keepdims=True)
    scores = _normal_scores(split)
    return Convergence(
        _ess(scores),
        np.fmin(_ess(1.0 * (split <= low)), _ess(1.0 * (split <= high))),
        np.fmax(_r_hat(scores), _r_hat(_normal_scores(np.abs(split - median)))),
    )


def _normal_scores(split: Floats) -> Floats:
    flat = split.reshape(len(split), -1)
    size = flat.shape[1]
    order = np.argsort(flat, axis=1)
    ordered = np.take_along_axis(flat, order, axis=1)
    rises = ordered[:, 1:] != ordered[:, :-1]
    # Ties share the mean of their first and last positions.
    first, last = np.zeros(flat.shape, int), np.full(flat.shape, size - 1)
    first[:, 1:] = np.maximum.accumulate(rises * np.arange(1, size), axis=1)
    last[:, -2::-1] -= np.maximum.accumulate(rises[:, ::-1] * np.arange(1, size), axis=1)
    score_of_half_rank = special.ndtri((np.arange(2 * size - 1) / 2 + 5 / 8) / (size + 1 / 4))
    scores = np.empty(flat.shape)
    np.put_along_axis(scores, order, score_of_half_rank[first + last], axis=1)
    return scores.reshape(split.shape)


def _r_hat(split: Floats) -> Floats:
    draws = split.shape[2]
    between, within = split.mean(axis=2).var(axis=1, ddof=1), split.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(between / within + (draws - 1) / draws)


def _ess(split: Floats) -> Floats:
    count, chains, draws = split.shape
    means = split.mean(axis=2, keepdims=True)
    spectrum = np.fft.rfft(split - means, 2 * draws)
    autocovariance = np.fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1))[:, :draws] / draws
    variance = autocovariance[:, :1]
    pooled = variance + means.var(axis=1, ddof=1)
    rho = 1 - (variance * draws / (draws - 1) - autocovariance) / pooled
    rho[:, 0] = 1
    # Geyer's rule: sum pairs of lags, made decreasing, up to the first that is not positive.
    pairs = rho[:, : (draws - 1) // 2 * 2].reshape(count, -1, 2).sum(axis=2)
    kept = np.logical_and.accumulate(pairs > 0, axis=1)
    kept[:, -1] = False
    next_lag = rho[np.arange(count), 2 * kept.sum(axis=1)]
    time = 2 * (np.minimum.accumulate(pairs, axis=1) * kept).sum(axis=1) - 1 + np.maximum(next_lag, 0)
    return chains * draws / np.maximum(time, 1 / np.log10(chains * draws))
