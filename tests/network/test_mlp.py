"""The mlp term, against simulated truth, finite differences and Stan's own rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from regression_data import every_kind

import stancens as sc
from stancens.engine.options import FitOptions
from stancens.estimators.networks.training import networks_of, train
from stancens.submodels.network.ensemble import Ensemble, weight_sds

FORMULA = "survival(time, event) ~ mlp(a, b, c)"
QUICK = {"seed": 1, "progress": False, "chains": 2}
SHAPES = {
    "line": lambda a, b: 0.8 * a - 0.5 * b,
    "product": lambda a, b: 0.8 * a - 0.5 * b + 0.4 * a * b,
    "waves": lambda a, b: np.sin(2 * a) + np.abs(b) * np.tanh(2 * a),
    "ripple": lambda a, b: np.sin(3 * a) + 0.5 * b,
    "egg box": lambda a, b: np.sin(2.5 * a) * np.cos(2 * b),
}


def times(rows, seed, shape="product"):
    """Lognormal times with sigma 0.4, about a quarter of them censored. `c` has no effect."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    mu = SHAPES[shape](frame["a"], frame["b"])
    truth, end = np.exp(mu + rng.normal(0, 0.4, rows)), np.exp(rng.normal(1, 1, rows))
    return frame.assign(mu=mu, time=np.minimum(truth, end), event=truth <= end)


def spreading(rows, seed):
    """A Tobit outcome whose sigma is least at a = 0."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(-2, 2, (rows, 2)), columns=list("ab"))
    mu, sigma = 1 + np.sin(1.5 * frame["b"]), 0.25 + 0.2 * frame["a"] ** 2
    return frame.assign(mu=mu, sigma=sigma, y=np.maximum(rng.normal(mu, sigma), 0))


def error_and_coverage(fit, new):
    median = np.log(fit.predict(new).median())
    error = np.sqrt(np.mean((median["estimate"] - new["mu"]) ** 2))
    return error, new["mu"].between(median["lower"], median["upper"]).mean()


def trained(model):
    """The model's networks after training, which compiles none of its own program."""
    options = FitOptions(progress=False)
    return networks_of(train(model._submodel, options))


@pytest.fixture(scope="module")
def fit():
    return sc.Regression(FORMULA, times(400, 1), "lognormal").fit(**QUICK)


def test_an_interaction_is_found_with_honest_intervals(fit):
    # One fit's errors move together, so its coverage varies widely.
    others = [sc.Regression(FORMULA, times(400, seed), "lognormal").fit(**QUICK) for seed in (3, 4, 5)]
    error, coverage = np.mean([error_and_coverage(f, times(1000, 2)) for f in (fit, *others)], axis=0)
    sigma = fit.summary().loc["sigma"]
    assert fit.diagnostics.ok and "kfold" in fit.diagnostics.notes[-1]
    assert error < 0.15 and coverage > 0.85  # a line's error is 0.4
    assert sigma["lower"] < 0.4 < sigma["upper"]
    assert list(fit.summary().index) == ["Intercept", "a", "b", "c", "sigma", "sd(mlp)"]


@pytest.mark.filterwarnings("ignore::stancens.errors.ConvergenceWarning")
@pytest.mark.parametrize("shape", ["waves", "egg box"])
def test_intervals_hold_a_wiggly_truth(shape):
    models = (sc.Regression(FORMULA, times(500, seed, shape), "lognormal") for seed in (11, 12, 13))
    fits = [model.fit(**QUICK | {"chains": 1, "draws": 200}) for model in models]
    error, coverage = np.mean([error_and_coverage(f, times(1000, 0, shape)) for f in fits], axis=0)
    assert error < 0.25 and coverage >= 0.9


def test_each_input_has_its_own_sharpness():
    (network,) = trained(sc.Regression(FORMULA, times(500, 1, "ripple"), "lognormal"))
    a, b, c = network.tangent.ensemble.gain
    assert a > 2 * max(b, c)


def test_sharp_turns_are_followed():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"a": rng.uniform(-3, 3, 500)}).eval("mu = sin(4 * a)")
    data["time"] = np.exp(rng.normal(data["mu"], 0.3))
    fit = sc.Regression("time ~ mlp(a)", data, "lognormal").fit(**QUICK)
    assert error_and_coverage(fit, data)[0] < 0.1  # with the smoothest prior it is 0.6


def test_on_few_rows_of_a_line_it_does_as_well_as_a_line():
    data, new = times(80, 3, "line"), times(1000, 2, "line")
    network = sc.Regression(FORMULA, data, "lognormal").fit(**QUICK)
    line = sc.Regression("survival(time, event) ~ a + b + c", data, "lognormal").fit("laplace", **QUICK)
    assert error_and_coverage(network, new)[0] < error_and_coverage(line, new)[0] + 0.03


def test_a_network_for_sigma_follows_the_spread_and_stan_agrees():
    model = sc.Regression(
        "limits(y, left=0) ~ mlp(a, b)", spreading(400, 1), sigma="mlp(a, b, hidden=(16, 8))"
    )
    fit, new = model.fit(seed=1, progress=False), spreading(1000, 2)
    sigma = np.median(fit.model.row_parameters(fit._draws, new)(slice(None))["sigma"], axis=0)
    interval = fit.predict(new).sample(prob=0.9, recorded=True)
    assert fit.diagnostics.ok
    assert np.sqrt(np.mean(np.log(sigma / new["sigma"]) ** 2)) < 0.2  # a constant's error is 0.45
    assert 0.86 < new["y"].between(interval["lower"], interval["upper"]).mean() < 0.96
    np.testing.assert_allclose(fit.log_lik("stan", draws=10), fit.log_lik(draws=10), atol=1e-6)


def test_an_upper_quantile_bends_where_the_median_does_not():
    data, new = spreading(800, 1), spreading(1000, 2)
    fit = sc.Regression("limits(y, left=0) ~ mlp(a, b)", data, sc.Quantile(0.9)).fit(**QUICK)
    error = fit.predict(new).quantile(0.9)["estimate"] - (new["mu"] + 1.2816 * new["sigma"])
    assert np.sqrt(np.mean(error**2)) < 0.2  # a shifted median's error is 0.31


@pytest.mark.filterwarnings("ignore::stancens.errors.ConvergenceWarning")
def test_loo_and_compare_allow_for_the_training():
    data, new = times(200, 1, "waves"), times(4000, 0, "waves")
    network = sc.Regression(FORMULA, data, "lognormal").fit(**QUICK | {"chains": 1, "draws": 300})
    line = sc.Regression("survival(time, event) ~ a + b + c", data, "lognormal").fit("laplace", **QUICK)
    loo, log_lik = network.loo(), network.log_lik().values[0]
    by_weights = -np.log(np.exp(-log_lik).mean(axis=0)).mean()  # importance sampling, blind to the training
    on_new_rows = network.log_score(new).elpd / 4000 - true_score(new) + true_score(data)
    assert loo.elpd / 200 < by_weights - 0.01
    assert abs(loo.elpd / 200 - on_new_rows) < 2 * loo.se / 200  # one data set says no more than this
    assert "10-fold" in str(loo) and "Pareto" not in str(loo) and (loo.pareto_k == 0).all()
    table = sc.compare({"line": line, "network": loo})
    assert table["elpd"].to_dict() == {"network": loo.elpd, "line": line.loo().elpd}
    assert table.index[0] == "network"


def test_predictive_checks_pass(fit):
    assert fit.pit().ok and fit.ppc().ok


def test_a_refit_learns_nothing_from_rows_held_out(fit):
    data, held_out = times(400, 1), np.arange(400) < 200
    spoilt = data.assign(time=data["time"] * np.exp(held_out * np.sin(3 * data["c"])))
    model = sc.Regression(FORMULA, spoilt, "lognormal").fit(**QUICK).model
    draws = model.infer(fit.options, 1.0 * held_out).draws
    mu = model.row_parameters(draws)(slice(None))["mu"].mean(axis=0)
    assert np.sqrt(np.mean((mu - data["mu"]) ** 2)) < 0.2
    weights = draws.auxiliary["mu_mlp1.W2"]
    assert weights.strides[:2] == (0, 0) and not np.allclose(weights[0, 0], model.stan_data["mu_mlp1_W2"])


def test_saved_and_pickled_fits_predict_identically_without_stan(fit, tmp_path, monkeypatch):
    new, path = times(20, 2), tmp_path / "fit.nc"
    fit.save(path)
    monkeypatch.setattr("stancens.engine.runner.compile_program", None)
    for again in (sc.load(path), pickle.loads(pickle.dumps(fit))):
        pd.testing.assert_frame_equal(again.predict(new).median(), fit.predict(new).median(), rtol=1e-9)
    assert path.stat().st_size < 3e6


def test_the_seed_fixes_the_draws_and_units_and_order_do_not_matter(fit):
    pd.testing.assert_frame_equal(fit.model.fit(**QUICK).draws(), fit.draws(), check_exact=True)
    data = times(400, 1)
    other = data.assign(a=1e6 * data["a"] + 5e6, b=data["b"] / 1e4, time=365 * data["time"])[::-1]
    (network,), (own,) = (
        trained(sc.Regression(FORMULA, other, "lognormal")),
        networks_of(fit.model._submodel),
    )
    columns, expected = network.matrix(None)[::-1], own.matrix(None)
    # L-BFGS stops short of the mode and magnifies rounding, which shows most on the outermost rows.
    found, wanted = columns @ columns.T, expected @ expected.T
    assert np.linalg.norm(found - wanted) < 0.01 * np.linalg.norm(wanted)


def test_it_trains_among_other_terms_on_every_kind_of_row():
    formula = "interval(lower, upper) ~ mlp(x, arm) + mlp(z) + offset(shift) + (1 | site)"
    options = {"truncation": ("entry", None), "weights": "count", "cure": "mlp(x)"}
    model = sc.Regression(formula, every_kind(120), "weibull", **options)
    assert {"sd(mlp)", "sd(mlp2)", "logit_cure:sd(mlp)"} < set(model.parameter_names)
    for network in trained(model):
        assert np.average((network.matrix(None) ** 2).sum(axis=1), weights=network.setting.weights) == (
            pytest.approx(1)
        )


@pytest.mark.parametrize("widths", [(2, 3), (3, 4, 2), (1, 2, 3, 2)])
def test_the_kernel_is_the_product_of_gradients(widths):
    ensemble, x = (
        Ensemble.from_prior(widths, 0.5 + np.arange(widths[0])),
        np.random.default_rng(1).normal(size=(5, widths[0])),
    )
    arrays, depth, gradients = ensemble.arrays(), len(widths) - 1, []

    def output(arrays):
        units = x * ensemble.gain
        for i in range(1, depth + 1):
            total = units @ arrays[f"W{i}"] + arrays[f"b{i}"][:, None]
            units = total + np.sqrt(1 + total**2) - 1
        return np.einsum("mnu,mu->n", units, arrays["output"])

    for name, array in arrays.items():
        sd = weight_sds(widths)[int(name[1]) - 1] if name[0] == "W" else 1
        for move in 1e-20j * np.eye(array.size):
            gradients.append(sd * output(arrays | {name: array + move.reshape(array.shape)}).imag / 1e-20)
    np.testing.assert_allclose(ensemble.kernel(x, x), np.transpose(gradients) @ gradients, rtol=1e-10)


def test_widths_and_inputs_are_data_and_the_prior_needs_no_training():
    data = times(50, 1)
    model, other = (sc.Regression(f, data, "lognormal") for f in (FORMULA, "time ~ mlp(a, hidden=[5, 9])"))
    assert model.stan_code == other.stan_code and "mu_mlp1_W2[m]" in model.stan_code
    assert np.isfinite(model.sample_prior(20, seed=1).predict().median()).all(axis=None)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("mlp()", "list its inputs"),
        ("mlp(a, hidden=())", "hidden= must"),
        ("mlp(a, hidden=(8, 0))", "hidden= must"),
        ("mlp(a, hidden=2.5)", "hidden= must"),
        ("mlp(a, layers=2)", "no option 'layers'"),
        ("mlp(I(a > 0))", "only 2 different values"),
        ("mlp(a, d)", "'d'"),
        ("mlp(a, b, I(a + b))", "collinear"),
    ],
)
def test_bad_terms_are_explained(term, message):
    with pytest.raises(sc.StancensError, match=message):
        sc.Regression(f"time ~ {term}", times(30, 1))


def test_a_joint_mode_is_refused_before_any_compile(monkeypatch):
    monkeypatch.setattr("stancens.engine.runner.compile_program", None)
    with pytest.raises(sc.ModelError, match="method='nuts'"):
        sc.Regression(FORMULA, times(30, 1), "lognormal").fit("map")


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::stancens.errors.ConvergenceWarning")
@pytest.mark.parametrize("shape", SHAPES)
def test_what_intervals_are_worth(shape):
    """The study whose figures are in docs/neural-networks.md."""
    new, rows = times(4000, 0, shape), []
    for seed in range(21, 31):
        model = sc.Regression(FORMULA, times(500, seed, shape), "lognormal")
        fit = model.fit(**QUICK | {"chains": 1, "draws": 400})
        interval, noise = np.log(fit.predict(new).sample()), np.random.default_rng(seed).normal(0, 0.4, 4000)
        predictive = (new["mu"] + noise).between(interval["lower"], interval["upper"]).mean()
        rows.append([*error_and_coverage(fit, new), predictive, fit.summary().loc["sigma", "mean"]])
    _, coverage, predictive, sigma = means = np.mean(rows, axis=0)
    print(shape, means.round(3))
    assert coverage >= 0.9 and predictive > 0.92 and abs(sigma - 0.4) < 0.03


def true_score(frame):
    upper = np.where(frame["event"], frame["time"], np.inf)
    return sc.family("lognormal").log_lik(frame["time"], upper, mu=frame["mu"], sigma=0.4).mean()
