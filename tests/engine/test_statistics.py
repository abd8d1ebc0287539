"""The engine's own R-hat, ESS and importance weights equal ArviZ's."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import signal

from stancens.engine.convergence import convergence
from stancens.engine.importance import smoothed_weights


@pytest.mark.parametrize("draws", [101, 1000])
@pytest.mark.parametrize("correlation", [-0.6, 0, 0.9])
def test_convergence(correlation, draws):
    values = signal.lfilter(
        [1], [1, -correlation], np.random.default_rng(1).normal(size=(4, draws, 3)), axis=1
    )
    values[:, :, 1] = np.round(values[:, :, 1], 1)
    values[0, :, 2] += 0.5
    ours, axes = convergence(values), {"chain_axis": 0, "draw_axis": 1}
    np.testing.assert_allclose(ours.r_hat, array_stats.rhat(values, **axes), rtol=1e-9)
    np.testing.assert_allclose(ours.ess_bulk, array_stats.ess(values, **axes), rtol=1e-6)
    np.testing.assert_allclose(
        ours.ess_tail, array_stats.ess(values, method="tail", prob=(0.05, 0.95), **axes), rtol=1e-6
    )


@pytest.mark.parametrize("heaviness", [0.1, 0.5, 1.2])
def test_importance_weights(heaviness):
    log_ratios = heaviness * np.random.default_rng(1).exponential(size=3600)
    log_weights, k = array_stats.psislw(-log_ratios)
    weights = smoothed_weights(log_ratios)
    assert weights.pareto_k == pytest.approx(k, abs=1e-6)
    np.testing.assert_allclose(weights.values, np.exp(log_weights), rtol=1e-6)
    assert (weights.fault(0) is None) == (heaviness < 0.7)
