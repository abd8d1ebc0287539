import numpy as np
import pandas as pd
import pytest
import reference
from scipy import stats

import stancens as sc

FORMULA = "survival(t, event) ~ x"


def sample(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    time, end = np.exp(x + rng.gumbel(size=rows)), np.exp(rng.normal(1.5, 2, rows))
    return pd.DataFrame({"x": x, "t": np.minimum(time, end), "event": time < end, "time": time})


def estimates(formula, data, **options):
    return sc.buckley_james(formula, data, replicates=2, **options).coefficients.to_numpy()


def one_step(data, coefficients):
    """The textbook's step, with SciPy's Kaplan-Meier."""
    fitted = coefficients[0] + coefficients[1] * data.x.to_numpy()
    residuals = np.log(data.t.to_numpy()) - fitted
    exact = data.event.to_numpy() | (residuals == residuals.max())
    curve = stats.ecdf(stats.CensoredData.right_censored(residuals, ~exact)).cdf
    mass = np.diff(curve.probabilities, prepend=0)
    completed = [
        r if seen else np.average(curve.quantiles, weights=mass * (curve.quantiles > r))
        for r, seen in zip(residuals, exact, strict=True)
    ]
    return np.polyfit(data.x, fitted + completed, 1)[::-1]


def test_without_censoring_it_is_least_squares():
    data = sample()
    found, line = sc.buckley_james("time ~ x", data).summary(), stats.linregress(data.x, np.log(data.time))
    np.testing.assert_allclose(found["mean"], [line.intercept, line.slope])
    np.testing.assert_allclose(found.sd, [line.intercept_stderr, line.stderr], rtol=0.2)
    assert list(found) == ["mean", "sd", "lower", "upper", "ess_bulk", "ess_tail", "r_hat"]


def test_it_recovers_the_truth():
    found = sc.buckley_james(FORMULA, sample(2000), replicates=50).summary()
    assert (np.abs(found["mean"] - [np.euler_gamma, 1]) < 3 * found.sd).all()


def test_it_ends_at_the_textbook_iterations_limit_or_the_average_of_its_cycle():
    endings = set()
    for seed in range(12):
        data = sample(25, seed)
        found = sc.buckley_james(FORMULA, data, replicates=2)
        path = [np.zeros(2)]
        for _ in range(120):
            path.append(one_step(data, path[-1]))
        np.testing.assert_allclose(found.coefficients, np.mean(path[-60:], axis=0), atol=2e-3)
        endings.add(found.cycled)
    assert endings == {True, False}


def test_it_matches_r_closely():
    (case,) = (c for c in reference.answers("semiparametric.json") if c["method"] == "buckley_james")
    expected = pd.DataFrame(case["coef"]).T
    found = estimates(f"survival(time, status) ~ {case['rhs']}", reference.table(case["file"]))
    assert (np.abs(found - expected.est) < 0.01 * expected.se).all()


def test_left_censoring_weights_offsets_and_missing_rows():
    data = sample().assign(count=np.arange(400) % 3)
    expected = estimates(FORMULA, data)
    mirrored = data.assign(y=-np.log(data.t), below=~data.event)
    np.testing.assert_allclose(
        estimates("nondetect(y, below) ~ x", mirrored, log=False), -expected, atol=1e-3
    )
    np.testing.assert_allclose(estimates(f"{FORMULA} + offset(x)", data), expected - [0, 1], atol=1e-3)
    repeated = data.loc[data.index.repeat(data["count"])]
    np.testing.assert_allclose(
        estimates(FORMULA, data, weights="count"), estimates(FORMULA, repeated), atol=1e-3
    )
    gaps = data.assign(time=data.time.where(data.index >= 50))
    np.testing.assert_allclose(estimates("time ~ x", gaps), estimates("time ~ x", data[50:]))


def test_the_seed_fixes_the_errors():
    first, again, other = (
        sc.buckley_james(FORMULA, sample(), replicates=10, seed=s).summary() for s in (1, 1, 2)
    )
    assert first.equals(again)
    assert not first.sd.equals(other.sd)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("limits(time, left=0.5, right=9) ~ x", "one side"),
        ("limits(time, right=1e-9) ~ x", "needs exact values"),
        ("survival(t, event) ~ x + event", "do not settle"),
        ("survival(t, event) ~ s(x)", "ordinary terms"),
        ("x ~ t", "'x'"),
    ],
)
def test_what_it_cannot_fit_is_refused(formula, words):
    with pytest.raises(sc.StancensError, match=words):
        sc.buckley_james(formula, sample())
