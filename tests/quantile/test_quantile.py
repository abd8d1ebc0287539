import pickle

import numpy as np
import pandas as pd
import pytest
import reference
from scipy import optimize, sparse, special

import stancens as sc
from stancens.engine.options import FitOptions
from stancens.engine.runner import open_runner
from stancens.estimators.quantile.histogram import Histogram

FORMULA = "interval(lower, upper) ~ x"


def sample(rows=600, seed=0):
    """All four kinds of row. The tau quantile is `(1 + x) + (1 + x / 2) * -log(1 - tau)`."""
    rng = np.random.default_rng(seed)
    x, start = rng.uniform(0, 2, rows), rng.random(rows)
    y = 1 + x + (1 + x / 2) * rng.exponential(size=rows)
    left = rng.uniform(0, 2 + x)
    right = left + 1 + rng.exponential(5, rows)
    binned = np.floor(y - start) + start
    lower, upper = np.where(rng.random(rows) < 0.2, [binned, binned + 1], y).clip(left, right)
    lower, upper = np.where(y < left, -np.inf, lower), np.where(y > right, np.inf, upper)
    lower, upper = np.where(y > right, right, lower), np.where(y < left, left, upper)
    return pd.DataFrame({"x": x, "y": y, "lower": lower, "upper": upper})


def truth(tau):
    return 1 - np.log1p(-tau) * np.array([1, 0.5])


def mode(formula, data, tau=0.5, log=False, **options):
    return sc.Regression(formula, data, family=sc.Quantile(tau, log), **options).fit("map", seed=1)


def table(*arguments, **options):
    return mode(*arguments, **options).summary()[["mean", "sd"]].to_numpy()


def assert_same(first, second):
    """Estimates and standard errors, to a fiftieth of a standard error."""
    assert np.abs((first - second) / second[:, 1:]).max() < 0.02


@pytest.fixture(scope="module")
def fit():
    return sc.Regression(FORMULA, sample(), family=sc.Quantile(0.75)).fit(seed=1, progress=False)


@pytest.mark.parametrize("tau", [0.25, 0.5, 0.75])
def test_mixed_censoring_recovers_the_truth(tau):
    data = sample(5000)
    assert min(list(sc.interval(data.lower, data.upper).counts().values())[:4]) > 200
    mean, sd = table(FORMULA, data, tau).T
    assert (np.abs(mean - truth(tau)) < 3 * sd).all()
    assert sd.max() < 0.1


@pytest.mark.parametrize("tau", [0.1, 0.5, 0.9])
def test_without_censoring_it_is_the_linear_programs_answer(tau):
    data = sample()
    design, identity = np.c_[np.ones(len(data)), data.x], sparse.eye(len(data))
    costs = np.repeat([0, tau, 1 - tau], [4, len(data), len(data)])
    parts = optimize.linprog(costs, A_eq=sparse.hstack([design, -design, identity, -identity]), b_eq=data.y).x
    mean, sd = table("y ~ x", data, tau).T
    assert (np.abs(mean - (parts[:2] - parts[2:4])) < 0.5 * sd).all()


def test_the_standard_error_of_a_sample_quantile_is_the_textbooks():
    data = pd.DataFrame({"y": special.ndtri((np.arange(2000) + 0.5) / 2000)})
    assert table("y ~ 1", data)[0, 1] == pytest.approx(np.sqrt(np.pi / 2 / 2000), rel=0.05)


@pytest.mark.parametrize("case", reference.cases("semiparametric.json"))
def test_agreement_with_r(case):
    data, expected = reference.table(case["file"]), pd.DataFrame(case["coef"]).T
    formula, log = f"interval(lower, upper) ~ {case['rhs']}", case["scale"] == "log"
    if case["method"] == "buckley_james":
        found = sc.buckley_james(formula, data, log).summary()
    else:
        found = (
            sc.Regression(formula, data, family=sc.Quantile(case["tau"], log))
            .fit("laplace", seed=1)
            .summary()
        )
    if case["method"] == "powell":
        fitted = found["mean"].iloc[0] + data[found.index[1:]] @ found["mean"].iloc[1:]
        residuals = data.hours - np.maximum(fitted, case["limit"])
        assert residuals @ (case["tau"] - (residuals < 0)) < 1.01 * case["objective"]
    else:
        assert (np.abs(found["mean"] - expected.est) < expected.se).all()
        assert (found.sd / expected.se).between(2 / 3, 3 / 2).all()


def test_the_methods_agree(fit):
    nuts, laplace = fit.summary(0.9), fit.model.fit("laplace", seed=1).summary(0.9)
    assert fit.diagnostics.ok
    for column in ("mean", "lower", "upper"):
        assert (np.abs(nuts[column] - laplace[column]) < 0.15 * nuts.sd).all()
    np.testing.assert_allclose(nuts.sd, fit.model.fit("map").summary().sd, rtol=0.02)


def test_stan_and_numpy_have_the_same_working_density(fit):
    model, submodel = fit.model, fit.model._submodel
    points = submodel.parameters.from_user(fit.draws()[list(model.parameter_names)].to_numpy()[:50])
    with open_runner(model.stan_code, model.stan_data, FitOptions(progress=False)) as runner:
        density = runner.log_density(points)[0]
    twin = submodel.log_posterior(1)(points)
    assert np.ptp(twin) > 1
    assert np.ptp(twin - density) < 1e-3


def test_predictions_are_of_the_one_quantile_and_survive_saving(fit, tmp_path):
    new = pd.DataFrame({"x": [0.0, 1.0]})
    predicted = fit.predict(new).quantile(0.75)
    np.testing.assert_allclose(predicted.estimate, fit.summary()["mean"].cumsum(), atol=0.02)
    fit.save(tmp_path / "fit.nc")
    for copy in (sc.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        pd.testing.assert_frame_equal(copy.predict(new).quantile(0.75), predicted)
        assert copy.model.family == sc.Quantile(0.75)
    with pytest.raises(sc.ModelError, match=r"Quantile\(0.5\)"):
        fit.predict(new).median()


@pytest.mark.parametrize(
    "ask",
    [
        lambda fit: fit.log_lik(),
        lambda fit: fit.log_lik(source="stan"),
        lambda fit: fit.loo(),
        lambda fit: fit.impute(),
        lambda fit: fit.predict().mean(),
        lambda fit: fit.predict().survival(2.0),
        lambda fit: fit.predict().sample(),
        lambda fit: fit.model.simulate({"Intercept": 0, "x": 1}, censoring={"left": 0}),
    ],
)
def test_what_needs_a_distribution_is_refused(fit, ask):
    with pytest.raises(sc.ModelError, match="no distribution"):
        ask(fit)


@pytest.mark.parametrize("option", [{"sigma": "x"}, {"cure": "1"}, {"truncation": (0, None)}])
def test_unsupported_options_are_refused(option):
    with pytest.raises(sc.ModelError, match=f"cannot take {next(iter(option))}="):
        sc.Regression("y ~ x", sample(), family=sc.Quantile(0.5, log=True), **option)


@pytest.mark.parametrize("arguments", [(0,), (1,), (50,), (np.nan,), ("0.5",), ([0.1, 0.9],), (0.5, "yes")])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(sc.ModelError, match="must be"):
        sc.Quantile(*arguments)


def test_weights_are_repeated_rows_and_missing_rows_are_nothing():
    data = sample(300).assign(count=np.arange(300) % 4)
    expected = table(FORMULA, data.loc[data.index.repeat(data["count"])])
    assert_same(table(FORMULA, data, weights="count"), expected)
    padded = pd.concat([data, pd.DataFrame({"x": [1.0] * 20, "count": 1})])
    assert_same(table(FORMULA, padded, weights="count"), expected)


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_units_do_not_matter(unit):
    data = sample()
    scaled = data.assign(lower=data.lower * unit, upper=data.upper * unit)
    assert_same(table(FORMULA, scaled) / unit, table(FORMULA, data))


def test_left_and_right_are_mirror_images():
    data = sample()
    mirrored = table(FORMULA, data.assign(lower=-data.upper, upper=-data.lower), 0.3)
    assert_same(mirrored * [-1, 1], table(FORMULA, data, 0.7))


def test_logs_and_offsets_are_changes_of_the_outcome():
    data = sample().assign(z=np.sin(np.arange(600)))
    moved = data.assign(lower=np.exp(data.lower + data.z), upper=np.exp(data.upper + data.z))
    found = mode(f"{FORMULA} + offset(z)", moved, log=True)
    assert_same(found.summary()[["mean", "sd"]].to_numpy(), table(FORMULA, data))
    predicted = found.predict(pd.DataFrame({"x": [0.0], "z": [2.0]})).median().estimate
    assert predicted.item() == pytest.approx(np.exp(2 + found.summary()["mean"]["Intercept"]), rel=0.01)


def test_a_tight_prior_holds():
    mean, sd = table(FORMULA, sample(), priors={"x": sc.priors.Normal(0.5, 0.001)})[1]
    assert (mean, sd) == pytest.approx((0.5, 0.001), rel=0.02)


def test_a_level_with_one_row_is_not_claimed_to_be_known():
    assert table("y ~ x + rare", sample().assign(rare=np.arange(600) == 0))[2, 1] > 0.5


def test_a_wild_value_changes_nothing():
    data = sample()
    wild = data.assign(y=data.y.where(data.y < data.y.max(), 1e9))
    assert np.abs(table("y ~ x", wild) - table("y ~ x", data)).max() < 0.01


def hidden_cases():
    data = sample().assign(late=np.arange(600) % 3 == 0)
    end = np.random.default_rng(1).uniform(0, np.where(data.late, 2, 20))
    return [
        ("limits(y, left=4) ~ x", data, 0.1, "Fit a higher quantile"),
        ("limits(y, right=3) ~ x", data, 0.9, "Fit a lower quantile"),
        ("survival(t, y == t) ~ late", data.assign(t=np.minimum(data.y, end)), 0.5, "one part of the data"),
        ("y ~ x", data, 0.999, "too few rows"),
    ]


@pytest.mark.parametrize(("formula", "data", "tau", "words"), hidden_cases())
def test_a_hidden_quantile_is_flagged(formula, data, tau, words):
    with pytest.warns(sc.ConvergenceWarning, match=words):
        assert not mode(formula, data, tau).diagnostics.ok


def test_a_partly_hidden_quantile_is_noted():
    diagnostics = mode("limits(y, left=2.3) ~ x", sample()).diagnostics
    assert diagnostics.ok
    assert "extrapolation" in diagnostics.notes[0]


def test_held_out_rows_have_no_say():
    data, held_out = sample(), np.arange(600) < 200
    spoilt = data.assign(y=data.y + 3 * held_out)
    model = sc.Regression("y ~ x", spoilt, family=sc.Quantile(0.5), priors="flat")
    found = model.infer(FitOptions(method="map"), held_out).draws.values.ravel()
    np.testing.assert_allclose(found, table("y ~ x", data[~held_out], priors="flat")[:, 0], atol=0.002)


def test_the_histograms_derivatives_match_differences():
    rng = np.random.default_rng(0)
    lower, upper = np.sort(rng.random((2, 80)), axis=0)
    upper[:40] = lower[:40]
    histogram = Histogram.of(lower, upper, np.c_[np.ones(80), rng.normal(size=80)], rng.random(80) + 0.5)
    point = rng.normal(0, 0.3, len(histogram._layout.feature))
    _, gradient, hessian = histogram._derivatives(point)
    for k, step in enumerate(1e-5 * np.eye(len(point))):
        up, down = histogram._derivatives(point + step), histogram._derivatives(point - step)
        assert (up[0] - down[0]) / 2e-5 == pytest.approx(gradient[k], abs=1e-5)
        np.testing.assert_allclose((up[1] - down[1]) / 2e-5, hessian[k], atol=1e-5)


def test_group_effects_are_recovered():
    rng = np.random.default_rng(0)
    group, effects, x = np.arange(600) % 20, rng.normal(0, 1, 20), rng.normal(size=600)
    data = pd.DataFrame({"x": x, "g": group, "y": x + effects[group] + rng.exponential(size=600) - np.log(4)})
    model = sc.Regression("limits(y, left=-1.5) ~ x + (1 | g)", data, family=sc.Quantile(0.75))
    fit = model.fit(seed=1, chains=2, progress=False)
    expected = pd.Series({"Intercept": effects.mean(), "x": 1, "sd(Intercept | g)": effects.std()})
    found = fit.summary().loc[expected.index]
    assert fit.diagnostics.divergences == 0
    assert (np.abs(found["mean"] - expected) < 2.5 * found.sd).all()
    assert np.abs(fit.predict().quantile(0.75).estimate - x - effects[group]).mean() < 0.35
