import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from censored_samples import KINDS, censored_sample
from scipy import stats

import stancens as sc
from stancens.estimators.quantile.family import Quantile

plt.switch_backend("agg")


def fit_of(data, formula="survival(y, event) ~ x", method="laplace", draws=250, **options):
    model = sc.Regression(formula, data, **{"family": "weibull", **options})
    return model.fit(method, seed=1, draws=None if method == "map" else draws, progress=False)


def assert_same_loo(fit):
    ours, theirs = fit.loo(), az.loo(fit.to_arviz())
    assert (ours.elpd, ours.se, ours.p) == pytest.approx((theirs.elpd, theirs.se, theirs.p), abs=1e-6)
    assert ours.n_data_points == theirs.n_data_points


@pytest.fixture(scope="module")
def data():
    data = censored_sample("right", 120, seed=0)[0]
    data.loc[3, ["y", "event"]] = 0, False  # a constant column of log_lik
    data = data.astype({"event": float})
    data.loc[5, ["y", "event"]] = np.nan
    return data


def test_a_nuts_fit_has_every_group(data):
    fit = fit_of(data, method="nuts")
    exported = fit.to_arviz()
    assert exported.sample_stats["diverging"].dtype == bool
    np.testing.assert_allclose(exported.observed_data["y"], data.y.dropna())
    assert list(exported.log_likelihood["row"].values) == list(data.y.dropna().index)
    assert exported.posterior_predictive["y"].shape == (4, 250, 119)
    np.testing.assert_array_equal(exported.posterior["sigma"].values.ravel(), fit.draws().sigma)
    assert list(az.summary(exported).index) == list(fit.summary().index)
    assert_same_loo(fit)
    np.testing.assert_array_equal(
        fit.to_arviz().posterior_predictive["y"], exported.posterior_predictive["y"]
    )


def test_any_parameter_names(data):
    rng = np.random.default_rng(1)
    odd = data.assign(chain=rng.normal(size=120), cost=rng.choice(["$1", "$5_^$9"], 120))
    exported = fit_of(odd, "survival(y, event) ~ I(x / 2) + chain + cost").to_arviz(draws=200)
    assert len(az.summary(exported)) == 5
    az.plot_trace(exported)
    plt.gcf().canvas.draw()
    plt.close("all")


def test_many_levels_share_a_variable_and_keep_their_names():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.repeat([f"g{i}" for i in range(25)], 30), "y": rng.normal(size=750)})
    fit = fit_of(data, "y ~ g", family="normal", draws=25)
    exported = fit.to_arviz(pointwise=False)
    assert list(exported.posterior.data_vars) == ["Intercept", "g", "sigma"]
    assert list(az.summary(exported, kind="stats").index) == list(fit.summary().index)


@pytest.mark.parametrize(
    "index",
    [
        np.arange(120) // 2,
        pd.MultiIndex.from_product([range(60), ["a", "b"]]),
        pd.date_range("2020", periods=120, tz="UTC"),
        [f"é{i}" for i in range(120)],
    ],
    ids=["duplicates", "multi", "dates", "text"],
)
def test_any_index(data, index, tmp_path):
    fit = fit_of(data.set_axis(index))
    assert_same_loo(fit)
    assert list(fit.log_lik(draws=4).indexes["row"]) == list(index)
    fit.to_arviz(draws=4).to_netcdf(str(tmp_path / "exported.nc"), engine="h5netcdf")


def test_whole_weights_become_copies_and_others_are_left_out(data):
    assert_same_loo(fit_of(data.assign(n=np.arange(120) % 3), weights="n"))
    with pytest.warns(sc.StancensWarning, match="knows no weights"):
        exported = fit_of(data.assign(n=1.5), weights="n", weight_kind="frequency").to_arviz()
    assert not hasattr(exported, "log_likelihood")
    assert "weights" in exported.posterior.attrs["left_out"]


def test_a_mode_and_a_prior_have_no_log_likelihood(data):
    mode = fit_of(data, method="map")
    assert not hasattr(mode.to_arviz(), "log_likelihood")
    assert mode.model.sample_prior(10).to_arviz().prior_predictive["y"].shape == (4, 10, 119)


def test_replicates_are_capped_as_the_data_were():
    y = np.minimum(stats.norm.ppf((np.arange(1000) + 0.5) / 1000), 1)
    exported = fit_of(pd.DataFrame({"y": y}), "limits(y, right=1) ~ 1", family="normal").to_arviz()
    replicates = exported.posterior_predictive["y"].values
    assert replicates.max() == 1
    assert (replicates == 1).mean() == pytest.approx(0.159, abs=0.003)
    assert exported.observed_data["y"].size == 1000


@pytest.mark.parametrize("kind", KINDS)
def test_a_right_model_shows_no_misfit_in_recorded_values(kind):
    data, options = censored_sample(kind, 2000, seed=2)
    exported = fit_of(data, **options).to_arviz(draws=40)
    (observed,), (replicates,) = (
        group.values() for group in (exported.observed_data, exported.posterior_predictive)
    )
    assert stats.ks_2samp(observed.values, replicates.values.ravel()).statistic < 0.03


def test_latent_replicates_are_only_for_right_censoring(data):
    exported = fit_of(data).to_arviz(latent=True, draws=200)
    assert exported.posterior_predictive["y"].mean() > 1.5 * exported.observed_data["y"].mean()
    np.testing.assert_array_equal(exported.constant_data["y"], data.dropna().event)
    left, options = censored_sample("left", 100, seed=0)
    with pytest.raises(sc.ModelError, match="plot_ppc"):
        fit_of(left, **options).to_arviz(latent=True)


def test_a_family_with_no_density_is_exported_and_saved_without_one(tmp_path):
    data, options = censored_sample("limit", 200, seed=0)
    fit = fit_of(data, family=Quantile(0.2), method="map", **options)
    with pytest.warns(sc.StancensWarning, match="left out.*no distribution"):
        assert not hasattr(fit.to_arviz(), "posterior_predictive")
    for check in (fit.ppc, fit.pit, fit.log_lik):
        with pytest.raises(sc.ModelError, match="no distribution"):
            check()
    fit.save(tmp_path / "fit.nc")
    assert sc.load(tmp_path / "fit.nc").summary().equals(fit.summary())
