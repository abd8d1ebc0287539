import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from censored_samples import KINDS, censored_sample
from scipy import stats

import stancens as sc
from stancens.checks.recorders import recorder

plt.switch_backend("agg")


def fit_of(data, formula, family="weibull", method="laplace", **options):
    return sc.Regression(formula, data, family, **options).fit(method, seed=1, draws=100, progress=False)


def checks_of(fit):
    return {"ppc": fit.ppc(draws=59), "pit": fit.pit(), "loo_pit": fit.pit(loo=True)}


@pytest.mark.parametrize("kind", KINDS)
def test_a_right_model_passes_and_a_wrong_family_is_flagged(kind):
    data, options = censored_sample(kind, 1500, seed=4)
    right, wrong = (
        checks_of(fit_of(data, family=family, **options)) for family in ("weibull", "exponential")
    )
    assert all(check.ok for check in right.values())
    assert stats.kstest(right["pit"].values, "uniform").pvalue > 0.01
    # Where rows say least, the other checks need more of them than this.
    sharp = {"current status": ["pit"], "entry": ["pit", "ppc"]}.get(kind, wrong)
    assert not any(wrong[name].ok for name in sharp)
    assert "MISFIT" in repr(wrong["pit"])


@pytest.mark.long
@pytest.mark.parametrize("kind", KINDS)
def test_false_alarms_are_rare_and_a_near_family_is_caught_more_than_by_chance(kind):
    flagged = []
    for seed in range(60):
        data, options = censored_sample(kind, 1000, seed)
        fits = (fit_of(data, family=family, **options) for family in ("weibull", "lognormal"))
        flagged.append([[not check.ok for check in checks_of(fit).values()] for fit in fits])
    false_alarms, caught = np.mean(flagged, axis=0)
    print(
        f"\n{kind}: ppc, pit, LOO-PIT flag {false_alarms.round(2)} if right, {caught.round(2)} if lognormal"
    )
    assert false_alarms.max() <= stats.binom.ppf(0.99, 60, 0.05) / 60 < caught[1]


@pytest.mark.parametrize("kind", KINDS)
def test_replicates_are_censored_as_the_data_were(kind):
    data, options = censored_sample(kind, 4000, seed=0)
    observed = sc.Regression(data=data, family="weibull", **options).responses[0].observed
    rng = np.random.default_rng(1)
    scale = np.exp(0.3 * data.x.to_numpy())
    start = (np.maximum(observed.window.lower, 0) / scale) ** 1.5
    truth = scale * (start + rng.exponential(size=(1, len(data)))) ** (1 / 1.5)
    lower, upper = recorder(observed, scale)(truth, np.arange(len(data)), rng)
    assert ((lower <= truth) & (truth <= upper)).all()
    assert sc.Censored(lower[0], upper[0]).counts() == pytest.approx(observed.outcome.counts(), abs=150)


def test_current_status_replicates_keep_each_rows_visit():
    data, options = censored_sample("current status", 200, seed=0)
    observed = sc.Regression(data=data, family="weibull", **options).responses[0].observed
    rng, visit = np.random.default_rng(1), np.where(np.isinf(data.upper), data.lower, data.upper)
    truth = rng.weibull(1.5, (5, 200))
    lower, upper = recorder(observed, data.x.to_numpy())(truth, np.arange(200), rng)
    assert (np.where(truth > visit, lower, upper) == visit).all()


@pytest.mark.parametrize("kind", ["current status", "detection limits"])
def test_censoring_that_follows_a_predictor_is_no_misfit(kind):
    alarms = 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=600)
        y = np.exp(x) * rng.weibull(1.5, 600)
        if kind == "current status":
            visit = np.exp(rng.normal(-x, 1))
            lower, upper = np.where(y > visit, visit, 0), np.where(y > visit, np.inf, visit)
        else:
            limit = np.exp(rng.normal(x - 0.5, 0.3))
            lower, upper = np.where(y < limit, 0, y), np.maximum(y, limit)
        data = {"x": x, "lower": lower, "upper": upper}
        alarms += not fit_of(data, "interval(lower, upper) ~ x").ppc().ok
    assert alarms <= 1


def test_pit_values_lie_in_each_rows_own_range():
    data, options = censored_sample("entry", 100, seed=0)
    data = data.astype({"event": float})
    data.loc[2, ["y", "event"]] = np.nan
    data.index = data.index // 2
    fit = fit_of(data, **options)
    draws, values = fit.draws(), fit.pit().values
    scale = np.exp(draws[["Intercept"]].to_numpy() + draws[["x"]].to_numpy() * data.x.to_numpy())
    weibull = stats.weibull_min(1 / draws[["sigma"]].to_numpy(), scale=scale)
    cdf = (1 - weibull.sf(data.y) / weibull.sf(data.entry)).mean(axis=0)
    assert values.index.equals(data.index)
    np.testing.assert_array_equal(values.isna(), data.y.isna())
    np.testing.assert_allclose(values[data.event == 1], cdf[data.event == 1], rtol=1e-8)
    assert (values >= cdf)[data.event == 0].all()


@pytest.fixture(scope="module")
def two_spreads():
    rng = np.random.default_rng(0)
    lab = np.repeat(["_a$", "$b^^$"], 300)
    y = np.maximum(rng.normal(size=600) * np.where(lab == "_a$", 1, 2), -0.5)
    return pd.DataFrame({"lab": lab, "y": y, "x": rng.normal(size=600)})


@pytest.mark.parametrize("check", ["ppc", "pit"])
def test_by_finds_a_misfit_within_groups(two_spreads, check):
    wrong, right = (
        fit_of(two_spreads, "limits(y, left=-0.5) ~ lab", "normal", sigma=s) for s in ("1", "lab")
    )
    found = getattr(wrong, check)(by="lab")
    assert found.table.rows.to_dict() == {"lab = $b^^$": 300, "lab = _a$": 300}
    assert not found.ok
    assert getattr(right, check)(by="lab").ok
    assert getattr(right, check)(by=two_spreads.x).table.rows.tolist() == [150] * 4
    for panel, (lower, upper), ok in zip(found.panels, found.bands, found.table.ok, strict=True):
        assert ok == ((lower <= panel.observed) & (panel.observed <= upper)).all()
    figure = getattr(wrong, f"plot_{check}")(by="lab")
    figure.canvas.draw()
    assert len(figure.axes) == 2
    plt.close(figure)


@pytest.mark.parametrize("check", ["ppc", "pit"])
def test_weighted_rows_are_checked_as_copies(check):
    lower = np.floor(np.random.default_rng(0).weibull(1.5, 3000) * 4) / 4
    expanded = pd.DataFrame({"lower": lower, "upper": lower + 0.25})
    table = expanded.value_counts().reset_index()
    formula = "interval(lower, upper) ~ 1"
    one, other = (
        getattr(fit, check)() for fit in (fit_of(table, formula, weights="count"), fit_of(expanded, formula))
    )
    assert one.ok
    np.testing.assert_allclose(one.panels[0].observed, other.panels[0].observed, atol=2e-3)
    spreads = [result.panels[0].replicates.std(axis=0).mean() for result in (one, other)]
    assert spreads[0] == pytest.approx(spreads[1], rel=0.15)


@pytest.mark.parametrize("kind", ["limit", "right", "mixed"])
def test_a_mode_and_a_prior_can_be_checked(kind):
    data, options = censored_sample(kind, 200, seed=0)
    mode = fit_of(data, method="map", **options)
    assert mode.ppc(prob=0.99).ok
    assert mode.pit(prob=0.99).ok
    spreads = [
        fit.ppc(draws=39).panels[0].replicates.std() for fit in (mode, mode.model.sample_prior(seed=1))
    ]
    assert spreads[1] > spreads[0]
    with pytest.raises(sc.ModelError, match="too few"):
        mode.ppc(draws=5)
