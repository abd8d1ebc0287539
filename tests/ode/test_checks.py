"""The visual predictive check, NPDE and units' effects, at known parameters and against NumPy."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from ode.models import biphasic
from scipy import stats

import stancens as sc
from stancens.checks.bins import bin_rows
from stancens.checks.npde import npde
from stancens.engine.options import FitOptions
from stancens.engine.posterior import Diagnostics, Draws, Posterior

plt.switch_backend("agg")
DAYS = np.array([0, 2, 7, 14, 28, 56, 84, 112.0])
NAMES = ["P1", "P2", "k1", "k2"]
MEANS, SDS = np.array([np.log(1e5), np.log(2e3), np.log(0.4), 0.03]), np.array([1, 1, 0.3, 0.012])
SIGMA, LIMIT = 0.2, 2.62


def curves(eta):
    """log10 V, of shape (..., day)."""
    P1, P2, k1, k2 = np.moveaxis(eta, -1, 0)[..., None]
    return np.log10(np.exp(P1 - np.exp(k1) * DAYS) + np.exp(P2 - k2 * DAYS))


def study(units, seed):
    """Effects, and values before censoring by (unit, day). About 30% are below the limit."""
    rng = np.random.default_rng(seed)
    eta = rng.normal(MEANS, SDS, (units, 4))
    return eta, rng.normal(curves(eta), SIGMA)


def table_of(y, limit=LIMIT):
    unit, day = np.indices(y.shape).reshape(2, -1)
    data = pd.DataFrame({"id": unit, "day": DAYS[day], "y": np.maximum(y, limit).ravel()})
    return data.assign(low=(y < limit).ravel(), limit=np.broadcast_to(limit, y.shape).ravel())


def modes(y, means=MEANS, sigma=SIGMA):
    """Each unit's conditional mode, by a random search that never sees the true effects."""

    def log_density(eta):
        z = (np.maximum(y, LIMIT) - curves(eta)) / sigma
        return (
            np.where(y < LIMIT, stats.norm.logcdf(z), -(z**2) / 2).sum(1)
            - (((eta - means) / SDS) ** 2).sum(1) / 2
        )

    rng, best = np.random.default_rng(0), np.tile(means, (len(y), 1))
    height = log_density(best)
    for step in np.geomspace(1, 0.01, 300):
        tried = best + step * SDS * rng.normal(size=best.shape)
        better = (new := log_density(tried)) > height
        best[better], height[better] = tried[better], new[better]
    return best


def fit_at(model, values, method="map"):
    """A fit whose draws are these: by name, a number or one for each draw."""
    table = np.column_stack(np.broadcast_arrays(*(values[name] for name in model.parameter_names)))
    draws = model.integrator.with_rows(Draws(model.parameter_names, table[None].astype(float)), FitOptions())
    return model.fit_class(model, Posterior(draws, Diagnostics(method, "given")), FitOptions())


def viral_fit(data, eta, outcome="nondetect(y, low)", means=MEANS, sigma=SIGMA, method="map"):
    natural = lambda k, value: value if k == 3 else np.exp(value)  # noqa: E731
    values = {"sigma": sigma}
    for k, name in enumerate(NAMES):
        values |= {name: natural(k, means[k]), f"sd({name})": SDS[k]}
        values |= {f"{name}[{u}]": natural(k, eta[..., u, k]) for u in range(eta.shape[-2])}
    return fit_at(biphasic(data, outcome), values, method)


def correlations(errors):
    return np.corrcoef(errors.reshape(-1, len(DAYS)).T)[np.triu_indices(len(DAYS), 1)]


@pytest.fixture(scope="module")
def truth():
    return study(200, 1)


@pytest.fixture(scope="module")
def fit(truth):
    return viral_fit(table_of(truth[1]), modes(truth[1]))


@pytest.fixture(scope="module")
def small(truth):
    """Shuffled rows with a repeated text index, and one of them missing."""
    eta, y = (part[:30] for part in truth)
    data = table_of(y).sample(frac=1, random_state=1).rename(lambda row: f"r{row % 100}")
    data.iloc[0, [2, 3]] = np.nan, False
    return viral_fit(data, eta + np.array([-0.1, 0, 0.1])[:, None, None] * SDS, method="nuts")


@pytest.mark.parametrize("route", ["mode", "draws"])
def test_npde_is_standard_normal_and_uncorrelated(truth, fit, route):
    eta, y = truth
    if route == "draws":  # the effects that made the data are a draw from their posterior
        fit = viral_fit(table_of(y), np.stack([eta, eta]), method="nuts")
    table = fit.residuals()
    assert (table["kind"] == "left").mean() == pytest.approx(0.3, abs=0.02)
    errors = table["NPDE"].to_numpy()
    assert stats.kstest(errors, "norm").pvalue > 0.01
    assert errors[table["time"] > 60].std() == pytest.approx(1, abs=3 / np.sqrt(4 * len(y)))
    assert np.abs(correlations(errors)).max() < 3.5 / np.sqrt(len(y))


def from_the_margin(y, replicates, rng):
    """Each censored value as one of its row's replicates that are below the limit."""
    chosen = np.argmax((replicates < LIMIT) * rng.uniform(0.1, 1, replicates.shape), axis=0)
    return np.where(y < LIMIT, replicates[chosen, np.arange(len(y))], y)


def test_imputing_from_the_margin_would_not_do(truth):
    y, rng = truth[1], np.random.default_rng(2)
    replicates = study(500 * len(y), 3)[1].reshape(500, -1)
    units = np.arange(y.size).reshape(y.shape)
    errors = npde(from_the_margin(y.ravel(), replicates, rng), replicates, units, rng)
    assert errors.reshape(y.shape)[:, -2:].std() > 1.3


def test_wrong_models_are_shown(truth):
    y = truth[1][:60]
    slow = MEANS - [0, 0, 0.5, 0]
    wrong = viral_fit(table_of(y), modes(y, slow), means=slow)
    assert wrong.residuals().groupby("time")["NPDE"].mean()[7] < -0.5
    assert wrong.vpc().query("time == 7 and statistic == '50%'")["outside"].item()
    noisy = viral_fit(table_of(y), modes(y, sigma=0.35), sigma=0.35)
    assert noisy.residuals()["NPDE"].std() < 0.88


def test_predictions_are_on_the_rows_index(truth, small):
    table, data = small.residuals(), small.model.data
    day = np.searchsorted(DAYS, data["day"])
    assert table.index.equals(data.index) and (table["unit"] == data["id"]).all()
    np.testing.assert_allclose(table["PRED"], curves(MEANS)[day], rtol=1e-5)
    np.testing.assert_allclose(table["IPRED"], curves(truth[0])[data["id"], day], atol=0.01)
    assert table["NPDE"].isna().tolist() == [True] + [False] * (len(data) - 1)
    pd.testing.assert_frame_equal(small.residuals(outcome="y"), table)


def test_the_vpc_agrees_with_numpy_and_hides_what_censoring_hides(truth, fit):
    y, table = truth[1], fit.vpc().set_index("statistic")
    studies = study(1000 * len(y), 4)[1].reshape(1000, *y.shape)
    for level in (5, 50, 95):
        own, true = table.loc[f"{level}%"], np.percentile(y, level, axis=0)
        hidden = np.percentile(y, level, axis=0, method="lower") < LIMIT
        np.testing.assert_allclose(own["observed"], np.where(hidden, np.nan, true))
        assert ((own["observed_lower"] <= true + 1e-12) & (true - 1e-12 <= own["observed_upper"])).all()
        band = np.quantile(np.percentile(studies, level, axis=1), [0.025, 0.5, 0.975], axis=0).T
        assert (np.abs(own[["lower", "simulated", "upper"]] - band) < 0.15 * np.ptp(band, 1)[:, None]).all(
            axis=None
        )
    assert 3 < table["observed"].isna().sum() < 10 and table["outside"].sum() <= 3
    below = table.loc["below limit"]
    np.testing.assert_allclose(below["observed"], (y < LIMIT).mean(axis=0))
    np.testing.assert_allclose(below["simulated"], (studies < LIMIT).mean(axis=(0, 1)), atol=0.006)


@pytest.mark.parametrize("correction", ["additive", "proportional"])
def test_prediction_correction_bounds_what_uncensored_data_would_give(truth, correction):
    eta, y = (part[:60] for part in truth)
    limit = np.where(np.arange(60) % 2, LIMIT, 3.0)[:, None]
    fit = viral_fit(table_of(y, limit), eta, "limits(y, left=limit)")
    table = fit.vpc(bins=[0, 10, 200], prediction_correction=correction, percentiles=[10, 50, 90])
    for start, days in ((0, DAYS < 10), (14, DAYS > 10)):
        own, typical = table[table["start"] == start], curves(MEANS)[days]
        ratio, shift = np.median(typical) / typical, np.median(typical) - typical
        true = np.percentile(
            y[:, days] + shift if correction == "additive" else y[:, days] * ratio, [10, 50, 90]
        )
        assert (own["observed_lower"][:3] < true + 1e-5).all() and (
            true - 1e-5 < own["observed_upper"][:3]
        ).all()
        assert own["observed"].iloc[3] == (y < limit)[:, days].mean()
    assert (
        table["observed"][:3].notna().all() and np.isnan(table["observed"][4]) and not table["outside"].any()
    )


def test_strata_and_another_axis(small):
    data = small.model.data
    table = small.vpc(data["id"] < 10, bins=1, against=data["day"] / 7, percentiles=50).query(
        "statistic == '50%'"
    )
    assert table["stratum"].tolist() == ["id = False", "id = True"] and (table["end"] == 16).all()
    assert table["rows"].sum() == len(data) - 1


def test_automatic_bins_keep_visits_whole():
    rng, visits = np.random.default_rng(1), np.array([0.25, 0.5, 1, 2, 4, 8, 12, 24, 48])
    for units in (12, 100):
        x = np.repeat(visits, units) * rng.uniform(0.93, 1.07, units * len(visits))
        np.testing.assert_array_equal(bin_rows(x, None, units), np.arange(len(x)).reshape(-1, units))
    assert len(bin_rows(np.tile(np.arange(20.0), 100), None, 100)) == 20
    sizes = list(map(len, bin_rows(rng.exponential(size=300), None, 100)))
    assert sum(sizes) == 300 and 16 <= min(sizes) <= max(sizes) < 32


def test_effects_and_shrinkage(truth, fit):
    best, table = modes(truth[1]), fit.units()
    np.testing.assert_allclose(table["effect"], (best - MEANS).T.ravel(), atol=1e-9)
    np.testing.assert_allclose(table.query("parameter == 'k1'")["estimate"], np.exp(best[:, 2]))
    np.testing.assert_allclose(table["shrinkage"].unique(), 1 - best.std(axis=0, ddof=1) / SDS)
    assert table["lower"].isna().all()


def test_covariates_are_matched_by_label_or_by_row(small):
    ids = small.model.data["id"]
    by_label = pd.DataFrame({"id": map(str, range(40)), "kg": 50.0 + np.arange(40), "effect": "a"})[::-1]
    for given in (by_label, by_label.set_index("id"), (50.0 + ids).rename("kg")):
        table = small.units(given)
        assert (table["kg"] == 50 + table["unit"]).all() and table["effect"].dtype == float


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.vpc(bins=[0, 50]), "Add an edge"),
        (lambda fit: fit.vpc(bins=[200, 0]), "increasing"),
        (lambda fit: fit.vpc(bins=0), "bins must be"),
        (lambda fit: fit.vpc(percentiles=[0.05, 0.5]), "from 1 to 99"),
        (lambda fit: fit.vpc(prediction_correction="log"), "no prediction_correction"),
        (lambda fit: fit.vpc(against=[1, 2]), "against= must be"),
        (lambda fit: fit.vpc(by="arm"), "keeps only the columns"),
        (lambda fit: fit.vpc(samples=10**9), "fewer samples"),
        (lambda fit: fit.residuals(outcome="z"), "no outcome"),
        (lambda fit: fit.residuals(samples=30), "32 or more"),
        (lambda fit: fit.units("day"), "'day' can vary"),
        (lambda fit: fit.units(pd.DataFrame({"id": [1], "kg": 70})), "no row for units"),
        (lambda fit: fit.units(pd.DataFrame({"kg": [70]})), "needs the column 'id'"),
    ],
)
def test_bad_requests(small, ask, message):
    with pytest.raises(sc.StancensError, match=message):
        ask(small)


def test_figures(small):
    ids = small.model.data["id"]
    covariates = pd.DataFrame({"$kg^": ids.where(ids > 2), "arm": np.where(ids % 2, r"$\oops$", "_b")})
    figures = [
        small.plot_vpc(covariates["arm"], prediction_correction="additive"),
        small.plot_residuals(),
        small.plot_units(covariates),
        small.plot_trajectories(units=range(4)),
    ]
    assert [len(figure.axes) for figure in figures] == [4, 6, 12, 4]
    for figure in figures:
        figure.canvas.draw()
    for ax in figures[-1].axes:
        assert [line.get_ydata()[0] for line in ax.lines if line.get_label() == "limit"] == [LIMIT]
        assert LIMIT - 1.2 < ax.get_ylim()[0] < LIMIT
    plt.close("all")


@pytest.mark.long
def test_the_table_of_imputations():
    """Prints the table in docs/ode-diagnostics.md."""
    (eta, y), rng = study(3000, 11), np.random.default_rng(5)
    replicates, best = study(500 * len(y), 3)[1].reshape(500, -1), modes(y)

    def given(eta):
        below = stats.truncnorm.rvs(
            -np.inf, (LIMIT - curves(eta)) / SIGMA, curves(eta), SIGMA, random_state=rng
        )
        return np.where(y < LIMIT, below, y).ravel()

    completed = {"uncensored": y.ravel(), "draw": given(eta), "mode": given(best)}
    completed["margin"] = from_the_margin(y.ravel(), replicates, rng)
    units = np.arange(y.size).reshape(y.shape)
    errors = {name: npde(values, replicates, units, rng) for name, values in completed.items()}
    errors["importance"] = viral_fit(table_of(y), best).residuals()["NPDE"].to_numpy()
    for name, own in errors.items():
        largest = np.abs(correlations(own)).max()
        print(name, np.mean(y < LIMIT), own.std(), own[units[:, -1]].std(), largest)
        assert (largest < 0.07) == (name not in ("mode", "margin"))
