"""What must not change an ODE model's answers: names, dtypes, other rows, and how much is censored."""

import pickle

import numpy as np
import pandas as pd
import pytest
from ode.models import QUIET, at, biphasic, curve, decay, rows

import stancens as sc

ROLES = ("id", "time", "y", "kg", "arm", "site", "start")
NAMES = [
    *("yield", "class", "lead (µg/l)", "lead_µg", "wt.kg", "CD4+", "CD4-", "2nd", "a b", "$x^$", "_x"),
    *("t", "x", "k", "unit", "name", "index", "real", "log", "体重", "time", "id"),
]


def study():
    data = rows([0.5, 1, 3], units=range(1, 7))
    own = {
        "kg": [50, 62.5, 71, 80, 95, 66],
        "arm": list("abcabc"),
        "site": list("ppqqrr"),
        "start": range(2, 8),
    }
    data = data.assign(**{name: np.array(values)[data["id"] - 1] for name, values in own.items()})
    doses = pd.DataFrame({"id": range(1, 7), "time": 0.7, "state": "x", "amount": np.arange(6) + 0.5})
    return data.assign(y=np.linspace(0.1, 2, 18).round(2)), doses.assign(every=1.5, repeats=9)


def build(data, doses, names=ROLES):
    unit, time, y, kg, arm, site, start = names
    parameters = {"k": sc.Random(1, formula=f"`{kg}` + `{arm}`", group=site), "x0": sc.Constant(start)}
    return decay(data, f"limits(`{y}`, left=0.3)", unit=unit, time=time, parameters=parameters, doses=doses)


def answers(model, data):
    fit = model.sample_prior(5, chains=1, **QUIET)
    given = data[[name for name in data if name not in model.responses[0].columns]]
    tables = [fit.predict(data[::-1]).median(), fit.trajectories([2], units=given)[["estimate", "upper"]]]
    simulated = model.simulate(seed=1)["truth"]
    return np.concatenate([np.ravel(table) for table in (*tables, fit.log_lik(), simulated)])


@pytest.fixture(scope="module")
def plain():
    data, doses = study()
    return answers(build(data, doses), data)


@pytest.mark.parametrize("seed", range(8))
def test_any_column_name_works_wherever_a_plain_one_does(plain, seed):
    names = dict(
        zip(ROLES, np.random.default_rng(seed).choice(NAMES, 7, replace=False).tolist(), strict=True)
    )
    data, doses = (table.rename(columns=names) for table in study())
    model = build(data, doses, names.values())
    assert answers(model, data) == pytest.approx(plain)
    figure = model.plot_init_check(units=[1])
    figure.canvas.draw()
    assert figure.axes[0].get_xlabel().replace("\\", "") == names["time"]


@pytest.mark.parametrize("dtype", [object, "str", "string[python]", "string[pyarrow]", "arrow", "category"])
def test_every_text_dtype_reads_alike(plain, dtype):
    kind = pd.ArrowDtype(pytest.importorskip("pyarrow").string()) if dtype == "arrow" else dtype
    data, doses = study()
    data, doses = (table.map(str).astype(kind) for table in (data, doses.assign(duration="")))
    data["kg"] = study()[0]["kg"]  # as a categorical, a covariate would have levels
    assert answers(build(data, doses), data) == pytest.approx(plain)


@pytest.mark.parametrize("groups", ["known", "new", "population"])
def test_a_rows_prediction_does_not_depend_on_the_other_rows(groups):
    data, doses = study()
    fit = build(data, doses[:1].drop(columns="id")).sample_prior(20, chains=1, **QUIET)
    rng = np.random.default_rng(1)
    new = data.assign(time=rng.uniform(0, 20, len(data)), kg=data["kg"] + 3)
    if groups != "known":
        new = new.assign(id=new["id"] + 3, site=new["site"].replace("r", "elsewhere"))
    together = fit.predict(new, groups=groups).median(draws=True).to_numpy()
    for count in (1, 1, 2, 7):
        some = rng.choice(len(new), count, replace=False)
        alone = fit.predict(new.iloc[some], groups=groups).median(draws=True).to_numpy()
        assert alone == pytest.approx(together[..., some], rel=1e-5, abs=1e-12)


def test_a_units_curve_does_not_depend_on_the_other_units():
    fit = at(build(*study()))
    alone = curve(fit, "x", [4], units=[2], constants={"x0": 9})
    assert curve(fit, "x", [1, 4], units=[2, 5, 2], constants={"x0": 9})[[1, 5]] == pytest.approx(alone[0])


@pytest.mark.parametrize(
    ("columns", "message"),
    [({"y": 1.0}, r"measurements in units= \('y'\) are not used"), ({"k": 2.0}, "not used: 'k'")],
)
def test_columns_of_new_units_that_are_not_used_are_named(columns, message):
    fit = at(decay(rows([1], units=(1, 2))))
    with pytest.warns(sc.DataWarning, match=message):
        fit.trajectories([1], units=pd.DataFrame({"id": [9], "time": 1, **columns}))


def test_a_single_point_has_no_interval():
    table = at(decay(rows([1]))).trajectories([1])
    assert table[["lower", "upper"]].isna().all(axis=None) and table["estimate"].notna().all()


def rare_detects(rng, detects=4, count=300):
    """Exponential decay from 2 at the rate 1, with all but the highest values below the limit."""
    time = rng.uniform(0, 3, count)
    y = 2 * np.exp(-time + rng.normal(0, 0.5, count))
    limit = np.sort(y)[-detects - 1]
    return pd.DataFrame({"time": time, "y": np.maximum(y, limit), "limit": limit})


def test_default_priors_do_not_depend_on_the_recorded_spread():
    rng = np.random.default_rng(1)
    few, many = (decay(rare_detects(rng, detects), "limits(y, left=limit)") for detects in (3, 290))
    assert repr(few).partition("priors:")[2] == repr(many).partition("priors:")[2] != ""


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::stancens.ConvergenceWarning")
def test_intervals_hold_the_truth_when_nearly_every_row_is_censored():
    rng, truth, held = np.random.default_rng(1), pd.Series({"x0": 2, "k": 1, "sigma": 0.5}), []
    for seed in range(40):
        model = sc.OdeModel(
            None,
            rare_detects(rng),
            time="time",
            states={"x": sc.State(solution="x0 * exp(-k * t)")},
            parameters={"x0": sc.Shared(5), "k": sc.Shared(0.4), "sigma": sc.Shared(1)},
            observations=sc.Observation("limits(y, left=limit)", "lognormal", mu="log(x)", sigma="sigma"),
        )
        summary = model.fit(chains=2, draws=400, seed=seed, progress=False).summary()
        held.append(truth.between(summary["lower"], summary["upper"]))
    print(np.mean(held, axis=0))
    assert np.mean(held, axis=0).min() >= 0.85


@pytest.mark.parametrize(
    ("guess", "message"),
    [(0, "k2 ~ Normal.*guess of the right size"), (-300, None)],
)
def test_a_default_prior_that_overrules_the_data_is_a_problem(guess, message):
    """The rate is -400, in a unit of time in which a guess of 0 says nothing of its size."""
    day = np.linspace(0, 0.002, 12)
    y = np.log10(2e3 * np.exp(400 * day) + 1) + np.random.default_rng(1).normal(0, 0.05, 12)
    parameters = {
        "P1": sc.Shared(1),
        "P2": sc.Shared(2e3),
        "k1": sc.Shared(1),
        "k2": sc.Shared(guess, lower=None),
    }
    model = biphasic(pd.DataFrame({"id": 1, "day": day, "y": y}), parameters=parameters)
    if message:
        with pytest.warns(sc.ConvergenceWarning, match=message):
            model.fit("map", **QUIET)
    else:
        fit = model.fit("map", **QUIET)
        assert fit.diagnostics.ok and fit.summary().loc["k2", "mean"] == pytest.approx(-400, abs=100)


def test_a_model_keeps_no_column_that_it_does_not_use():
    model = decay(rows([1, 2], y=1.0, surname="Quisenberry"))
    assert b"Quisenberry" not in pickle.dumps(model)
