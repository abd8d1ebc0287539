"""How often convergence diagnostics flag good chains and bad ones, on simulated autoregressive chains."""

import numpy as np
import pytest
from scipy import signal

from stancens.engine.convergence import convergence, thresholds
from stancens.engine.nuts import _poor_mixing, sampling_problems
from stancens.engine.options import FitOptions
from stancens.engine.posterior import Draws

CHAINS, DRAWS = 4, 1000


def chains(rng, count, time=4):
    """Standard normal, with one effective draw in `time`."""
    rho = (time - 1) / (time + 1)
    noise = rng.normal(size=(count, CHAINS, DRAWS))
    values, _ = signal.lfilter(
        [np.sqrt(1 - rho**2)], [1, -rho], noise, zi=rho * rng.normal(size=(count, CHAINS, 1))
    )
    return np.moveaxis(values, 0, 2)


def shifted(rng, count, by):
    return chains(rng, count) + by * (np.arange(CHAINS) == 0)[:, None, None]


def stuck(rng, count):
    values = chains(rng, count)
    values[0] = values[0, 0]
    return values


FAULTS = {
    "shifted by 0.5 sd": lambda rng, count: shifted(rng, count, 0.5),
    "shifted by 0.75 sd": lambda rng, count: shifted(rng, count, 0.75),
    "stuck": stuck,
    "200 effective draws": lambda rng, count: chains(rng, count, time=20),
}


def verdicts(values):
    """Whether the run is repeated, and its problems."""
    stats = dict.fromkeys(["diverging", "tree_depth"], np.zeros(values.shape[:2]))
    draws = Draws(tuple(f"p{k}" for k in range(values.shape[2])), values, stats=stats)
    return _poor_mixing(draws) is not None, list(sampling_problems(draws, FitOptions()))


def failing(found, r_hat, ess):
    return (found.r_hat > r_hat) | (np.fmin(found.ess_bulk, found.ess_tail) < ess)


def test_good_fits_pass_whatever_their_size():
    values = chains(np.random.default_rng(1), 2000)
    assert failing(convergence(values), 1.01, 400).sum() > 5
    assert verdicts(values) == (False, [])
    small = [verdicts(part) for part in np.split(values, 400, axis=2)]
    assert np.mean([rerun or bool(problems) for rerun, problems in small]) <= 0.01


@pytest.mark.parametrize("fault", list(FAULTS)[1:])
def test_one_bad_parameter_is_found_among_many(fault):
    rng = np.random.default_rng(2)
    assert failing(convergence(FAULTS[fault](rng, 200)), *thresholds(CHAINS, DRAWS, 4000)).mean() > 0.97
    rerun, problems = verdicts(np.concatenate([FAULTS[fault](rng, 1), chains(rng, 400)], axis=2))
    assert rerun and "'p0'" in problems[0]


def test_a_short_run_that_mixes_well_is_flagged_but_not_repeated():
    rerun, problems = verdicts(chains(np.random.default_rng(3), 50, time=2)[:, :100])
    assert not rerun and "Raise draws" in problems[-1]


def test_long_runs_keep_the_usual_thresholds():
    assert thresholds(CHAINS, 4 * DRAWS, 4000) == (1.01, 400)


@pytest.mark.long
def test_the_table_of_false_alarms_and_power():
    """Prints the table in docs/fitting.md."""
    rng = np.random.default_rng(4)
    good = [convergence(chains(rng, 4000)) for _ in range(40)]
    bad = {name: convergence(make(rng, 1000)) for name, make in FAULTS.items()}
    for size in (5, 40, 400, 4000):
        allowed = thresholds(CHAINS, DRAWS, size)
        before, now = (
            np.mean([failing(found, *rule).reshape(-1, size).any(axis=1) for found in good])
            for rule in ((1.01, 400), allowed)
        )
        print(size, allowed, before, now, {name: failing(one, *allowed).mean() for name, one in bad.items()})
        assert now <= 0.01
