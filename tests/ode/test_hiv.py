"""The viral-load model: its density, one short fit, and all that is done with a fit."""

import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from ode.models import QUIET, at, curve, hiv, log_density
from scipy import stats

import stancens as sc
from stancens.ode.equations import generator

DAYS = np.arange(3.0, 61, 3)
RANDOM = list(hiv.MEDIANS)


def scipy_log_lik(data, values, sigma):
    """Pointwise, for `values` of shape (patient, parameter)."""
    labels = sorted(set(data["id"]))
    taus = data.groupby("id")["tau"].first()
    loads = {
        label: hiv.infected_cells(DAYS, taus[label], *own) for label, own in zip(labels, values, strict=True)
    }
    error = stats.lognorm(sigma, scale=[loads[row.id][int(row.day / 3) - 1] for row in data.itertuples()])
    return np.select([data["cc"] == 0, data["cc"] == -1], [error.logpdf(data["VL"]), error.logcdf(50)], 0)


@pytest.fixture(scope="module")
def data():
    """Ragged and shuffled, with one patient all missing and one seen only under the limit."""
    data = hiv.simulate(2, patients=6).sample(frac=0.9, random_state=1)
    data = data[(data["id"] != "P05") | (data["cc"] == -1)].copy()
    data.loc[data["id"] == "P06", ["VL", "cc"]] = np.nan, 2
    return data


@pytest.fixture(scope="module")
def fit(data):
    with pytest.warns(sc.ConvergenceWarning, match="Raise draws"):
        return hiv.build(data).fit(chains=2, draws=100, **QUIET)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_the_log_density_is_scipys(data):
    model, guess = hiv.build(data), np.log([*hiv.MEDIANS.values(), 0.5])
    points = np.random.default_rng(1).normal(0, 0.2, (3, 9 + 6 * 4))
    expected = []
    for point in points:
        location, sds, z = guess + point[:5], 0.2 * np.exp(point[5:9]), point[9:].reshape(6, 4)
        total = scipy_log_lik(data, np.exp(location[:4] + sds * z), np.exp(location[4])).sum()
        expected.append(
            total - np.sum((point[:5] / 1.5) ** 2) / 2 + np.sum(np.log(sds) - sds**2 / 2) - np.sum(z**2) / 2
        )
    assert log_density(model, points)[0] == pytest.approx(expected, abs=1e-3)


def test_log_lik_is_in_the_users_order_and_needs_no_solver(fit, data, monkeypatch):
    generated = fit.log_lik(source="stan").to_numpy()
    monkeypatch.setattr(generator, "open_runner", lambda *args, **kwargs: pytest.fail("it was solved"))
    last = fit.draws().iloc[-1]
    values = [[last[f"{name}[P{u:02}]"] for name in RANDOM] for u in range(1, 7)]
    assert fit.log_lik().to_numpy() == pytest.approx(generated, abs=1e-8)
    assert generated[-1, -1] == pytest.approx(scipy_log_lik(data, values, last["sigma"]), abs=1e-4)


def test_a_short_fit_is_near_the_truth(fit):
    summary = fit.summary().loc[["beta", "d_I", "d_T", "sigma"]]
    assert ((summary["mean"] - pd.Series(hiv.TRUTH)[summary.index]).abs() < 3 * summary["sd"]).all()
    assert fit.diagnostics.solver_error < 0.05


def test_the_example_compiles_once(data):
    assert hiv.build(data, "VL", dict.fromkeys(hiv.TRUTH, 3)).stan_code == hiv.build(data).stan_code


def test_trajectories_of_fitted_typical_and_new_units(fit, data):
    tau, draws = data.groupby("id")["tau"].first(), fit.draws()

    def first_draw(**options):
        return fit.trajectories(DAYS, draws=True, **options).sel(name="I").to_numpy()[0, 0, 0]

    own = [draws.loc[0, f"{name}[P02]"] for name in RANDOM]
    assert first_draw(units=["P02"]) == pytest.approx(hiv.infected_cells(DAYS, tau["P02"], *own), rel=1e-4)
    assert first_draw(units=["P02"], constants={"tau": 20}) == pytest.approx(
        hiv.infected_cells(DAYS, 20, *own), rel=1e-4
    )
    assert first_draw(units="typical") == pytest.approx(
        hiv.infected_cells(DAYS, tau.median(), *draws.loc[0, RANDOM]), rel=1e-4
    )
    starts = fit.trajectories([0], units=pd.DataFrame({"id": range(20), "tau": 40}), draws=True).sel(name="I")
    effects = (
        np.log(starts.to_numpy().reshape(200, 20) / draws[["I0"]].to_numpy()) / draws[["sd(I0)"]].to_numpy()
    )
    assert stats.kstest(effects.ravel(), "norm").pvalue > 1e-3


def test_the_table_of_trajectories(fit):
    table = fit.trajectories([30, 10], units=["P01"], prob=0.8)
    assert table[["time", "name", "kind"]].to_numpy().tolist()[:4] == [
        [30, "T", "state"],
        [30, "I", "state"],
        [30, "VL", "outcome"],
        [10, "T", "state"],
    ]
    load, infected = table.iloc[2], fit.trajectories([30], units=["P01"], draws=True).sel(name="I").to_numpy()
    assert [load["lower"], load["estimate"], load["upper"]] == pytest.approx(
        np.quantile(infected, [0.1, 0.5, 0.9])
    )
    mixture = stats.lognorm(fit.draws()["sigma"], scale=infected.ravel())
    ends = [mixture.cdf(load[f"predictive_{end}"]).mean() for end in ("lower", "upper")]
    assert ends == pytest.approx([0.1, 0.9], abs=0.01)


def test_new_rows_of_known_and_unseen_units(fit, data):
    model, draws = fit.model, fit._draws
    kept, again = (model.row_parameters(draws, rows)(slice(None))["mu"] for rows in (None, data))
    assert again == pytest.approx(kept)
    stranger = pd.DataFrame({"id": "P99", "day": [10, 20], "tau": 40})
    with pytest.raises(sc.DataError, match="'P99' was not fitted"):
        model.row_parameters(draws, stranger)
    both, one = (
        model.row_parameters(draws, rows, groups="new")(slice(None))["mu"]
        for rows in (stranger, stranger[1:])
    )
    assert one[:, 0] == pytest.approx(both[:, 1], abs=1e-4)
    typical = model.row_parameters(draws, stranger.drop(columns="id"), groups="population")(slice(None))["mu"]
    expected = curve(fit, "I", [10, 20], units="typical", constants={"tau": 40})
    assert np.exp(np.median(typical, axis=0)) == pytest.approx(expected, rel=1e-3)


def test_a_model_loaded_without_trust_keeps_its_rows(fit):
    loaded = sc.OdeModel.from_dict(json.loads(json.dumps(fit.model.to_dict())), fit.model.data, trust=False)
    ours, theirs = (model.row_parameters(fit._draws)(slice(None))["mu"] for model in (fit.model, loaded))
    assert np.array_equal(ours, theirs)


def test_simulate_follows_the_model_and_its_limit():
    model = hiv.build(hiv.simulate(3, patients=30))
    simulated = model.simulate(hiv.TRUTH | {"beta[P01]": 2.5}, seed=1)
    used = simulated.attrs["parameters"]
    loads = [
        hiv.infected_cells(DAYS, rows["tau"].iloc[0], *(used[f"{name}[{label}]"] for name in RANDOM))
        for label, rows in simulated.groupby("id")
    ]
    assert used["beta[P01]"] == pytest.approx(2.5)
    assert stats.kstest(np.log(simulated["truth"] / np.concatenate(loads)) / 0.5, "norm").pvalue > 1e-3
    assert simulated["VL"].equals(simulated["truth"].clip(lower=50))
    assert (simulated["cc"] == -1).equals(simulated["truth"] < 50)


def test_the_plots_have_a_panel_for_each_unit(fit, data):
    for figure in (fit.plot_trajectories(), fit.model.plot_init_check()):
        assert [ax.get_title() for ax in figure.axes] == [f"id P{u:02}" for u in range(1, 7)]
        assert {ax.get_yscale() for ax in figure.axes} == {"log"}
        marks = {line.get_marker(): line.get_xdata() for line in figure.axes[0].lines}
        own = data[data["id"] == "P01"]
        assert sorted(marks["v"]) == sorted(own.loc[own["cc"] == -1, "day"])
        assert len(marks["o"]) == (own["cc"] == 0).sum()
    (line,) = fit.model.plot_init_check(units=["P01"], states=["I"]).axes[1].lines
    assert line.get_ydata()[60] == pytest.approx(
        curve(
            at(fit.model, **dict.fromkeys([f"sd({n})" for n in RANDOM], 1e-9)), "I", [line.get_xdata()[60]]
        )[0],
        rel=1e-4,
    )
