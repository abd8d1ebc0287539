"""The viral-load example at default settings, over several data sets and guesses."""

from functools import cache

import numpy as np
import pytest
from ode.models import hiv

pytestmark = pytest.mark.long
RATES = ["beta", "d_I", "d_T", "sigma"]


@cache
def log_draws(seed, factor=1):
    guesses = {name: factor * value for name, value in hiv.TRUTH.items()}
    fit = hiv.build(hiv.simulate(seed), guesses=guesses).fit(seed=seed, progress=False)
    summary = fit.summary()
    print(f"\nseed {seed}, guesses times {factor}: R-hat {summary['r_hat'].max():.4f}", fit.diagnostics)
    assert fit.diagnostics.ok and fit.diagnostics.divergences == 0 and summary["r_hat"].max() < 1.01
    return np.log(fit.draws()[RATES])


def test_the_truth_is_recovered_in_five_data_sets():
    truth = np.log([hiv.TRUTH[name] for name in RATES])
    errors = np.array([(draws.mean() - truth) / draws.std() for draws in map(log_draws, range(1, 6))])
    print(errors.round(2))
    assert (np.abs(errors) > 3).sum() <= 1


@pytest.mark.parametrize("factor", [0.5, 2])
def test_the_guesses_hardly_matter(factor):
    moves = (log_draws(1, factor).mean() - log_draws(1).mean()) / log_draws(1).std()
    print(moves.round(2).to_dict())
    assert (moves[["beta", "d_I", "sigma"]].abs() < 0.5).all()
