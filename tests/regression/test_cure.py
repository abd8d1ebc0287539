"""The cure-fraction family against SciPy."""

import numpy as np
import pytest
from scipy import integrate, stats

import stancens as sc
from stancens.families.cure import Cured

FAMILY = Cured.of(sc.family("weibull"))
VALUES = {"mu": np.log(3), "sigma": 0.5, "cure": 0.3}
UNCURED = stats.weibull_min(2, scale=3)


def survival(t):
    return 0.3 + 0.7 * UNCURED.sf(t)


def test_log_lik_of_each_kind_of_row():
    found = FAMILY.log_lik([2, -np.inf, 2, 2, -np.inf], [2, 2, np.inf, 4, np.inf], (1, None), **VALUES)
    masses = [
        0.7 * UNCURED.pdf(2),
        survival(1) - survival(2),
        survival(2),
        survival(2) - survival(4),
        survival(1),
    ]
    np.testing.assert_allclose(found, np.log(masses) - np.log(survival(1)), atol=1e-12)


def test_summaries():
    assert np.exp(FAMILY.log_sf(4, **VALUES)) == pytest.approx(survival(4))
    assert np.exp(FAMILY.log_cdf(4, **VALUES)) == pytest.approx(1 - survival(4))
    assert survival(FAMILY.quantile(0.5, **VALUES)) == pytest.approx(0.5)
    assert FAMILY.quantile(0.8, **VALUES) == FAMILY.mean(**VALUES) == np.inf
    assert FAMILY.clipped_mean(None, 5, **VALUES) == pytest.approx(integrate.quad(survival, 0, 5)[0])


def test_draws_given_survival_so_far():
    draws = FAMILY.sample(np.random.default_rng(1), np.full(20_000, 3.0), **VALUES)
    assert draws.min() > 3
    assert np.isinf(draws).mean() == pytest.approx(0.3 / survival(3), abs=0.012)
    assert (draws > 4).mean() == pytest.approx(survival(4) / survival(3), abs=0.012)
