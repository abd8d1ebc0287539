"""Aalen and Johansen's (1978) estimate of the share in each state, with the infinitesimal jackknife."""

from itertools import pairwise

import numpy as np

from ..arrays import Floats, Integers
from ..censoring import Observed


def aalen_johansen(
    observed: Observed, origin: Integers, end: Integers, states: int, times: Floats
) -> tuple[Floats, Floats]:
    """Estimates and standard errors by (time, state), at increasing `times`. `end` is negative if censored.

    Everyone starts as those at risk at the first move are spread.
    """
    weights, stop, moves = observed.weights, observed.outcome.lower, np.flatnonzero(end >= 0)
    moments = np.unique(stop[moves]) if len(moves) else stop.min(keepdims=True)
    # A row is at risk at the moments from `first` up to, but not including, `past`.
    past = moments.searchsorted(stop, side="right")
    first = np.minimum(moments.searchsorted(observed.window.lower, side="right"), past - (end >= 0))
    changes = np.zeros((len(moments) + 1, states))
    np.add.at(changes, (np.append(first, past), np.tile(origin, 2)), np.append(weights, -weights))
    at_risk = np.maximum(changes.cumsum(axis=0)[:-1], 1e-300)
    hazards = np.zeros((len(moments), states, states))
    np.add.at(hazards, (past[moves] - 1, origin[moves], end[moves]), weights[moves])
    hazards /= at_risk[..., None]
    hazards -= hazards.sum(axis=2)[..., None] * np.eye(states)

    shares = [at_risk[0] / at_risk[0].sum()]
    for step in hazards:
        shares.append(shares[-1] + shares[-1] @ step)
    per_subject = np.array(shares[:-1]) / np.where(at_risk > 1e-9 * weights.min(), at_risk, np.inf)
    influence = (np.eye(states)[origin] - shares[0]) * ((first == 0) & (past > 0))[:, None] / at_risk[0].sum()

    subject = np.arange(len(weights)) if observed.subjects is None else observed.subjects.of_row
    copies = 1.0 if observed.sampled else np.bincount(subject, weights) / np.bincount(subject)
    reached, errors = moments.searchsorted(times, side="right"), []
    for low, high in pairwise([0, *reached]):
        # What a change at each of these moments does to the shares after the last of them.
        onward = np.tile(np.eye(states), (high - low + 1, 1, 1))
        for k in reversed(range(high - low)):
            onward[k] = onward[k + 1] + hazards[low + k] @ onward[k + 1]
        exposed = np.zeros(onward.shape)
        exposed[1:] = np.cumsum(per_subject[low:high, :, None] * (hazards[low:high] @ onward[1:]), axis=0)
        influence = influence @ onward[0]
        influence -= (
            exposed[np.clip(past, low, high) - low, origin] - exposed[np.clip(first, low, high) - low, origin]
        )
        own = moves[(past[moves] > low) & (past[moves] <= high)]
        jumps = onward[past[own] - low, end[own]] - onward[past[own] - low, origin[own]]
        influence[own] += per_subject[past[own] - 1, origin[own], None] * jumps
        errors.append(
            [np.sqrt((np.bincount(subject, weights * one) ** 2 / copies).sum()) for one in influence.T]
        )
    return np.clip(np.array(shares)[reached], 0, 1), np.array(errors)
