"""Rates, steady states, resets, start times and varying covariates, against closed forms and SciPy."""

import json

import numpy as np
import pandas as pd
import pytest
from ode.models import at, curve, decay, log_density, rows
from ode.regimens import STATES, expected_states, random_records
from scipy import special

import stancens as sc

pytestmark = pytest.mark.filterwarnings("ignore:No dose:stancens.DataWarning")
TIMES = np.array([0.3, 6, 7.1, 12, 20.5, 24, 31, 43.7, 70])
STEADY = pd.DataFrame({"time": [0], "state": "blood", "amount": 100, "every": 12, "steady_state": 1})
VALUES = {"ka": 0.9, "k": 0.1, "delay": 0.7, "F": 0.8, "R": 7.0, "D": 2.5, "sigma": 1.0}


def linear(data=None, doses=STEADY, **guesses):
    """Absorption, and elimination that follows a weight. It is solved exactly."""
    return sc.OdeModel(
        "ddt_gut = -ka * gut; ddt_blood = ka * gut - ke * blood;",
        rows(TIMES, wt=70, marker=0) if data is None else data,
        unit="id",
        time="time",
        states={"gut": sc.State(0, positive=True), "blood": sc.State(0)},
        parameters={name: sc.Shared(value, lower=None) for name, value in (VALUES | guesses).items()}
        | {"wt": sc.Varying("wt"), "marker": sc.Varying("marker", interpolate="linear")},
        derived={"ke": "k * wt / 70", "level": "marker"},
        observations=sc.Observation("y", mu="blood / wt", sigma="sigma"),
        doses=doses,
        lag={"gut": "delay"},
        bioavailability={"gut": "F", "blood": "sqrt(F)"},
        rate={"blood": "R"},
        duration={"blood": "D"},
        priors="flat",
    )


def linear_states(records, own, ka, k, delay, F, R, D, sigma):
    days, weights = own[["time", "wt"]].dropna().to_numpy().T

    def slopes(t, x):
        ke = k * weights[max((days <= t).sum() - 1, 0)] / 70
        return np.array([-ka * x[0], ka * x[0] - ke * x[1]])

    settings = {"lag": [delay, 0], "F": [F, F**0.5], "rate": R, "duration": D, "stops": days}
    return expected_states(slopes, [0, 0], records, own["time"], past=300, **settings)


def saturable(data=None, doses=STEADY, **guesses):
    """Elimination that saturates, of a substance that the body also makes, the more so with a marker."""
    values = {"vmax": 30, "km": 100, "made": 1, "begin": 0, "sigma": 1} | guesses
    return sc.OdeModel(
        "ddt_gut = -gut; ddt_blood = made + marker + gut - vmax * blood / (km + blood);",
        rows(TIMES, shift=0, marker=0) if data is None else data,
        unit="id",
        time="time",
        t0="begin + shift",
        states={"gut": sc.State(0), "blood": sc.State(3, positive=True)},
        parameters={name: sc.Shared(value, lower=None) for name, value in values.items()}
        | {"shift": sc.Constant("shift"), "marker": sc.Varying("marker", "linear")},
        observations=sc.Observation("y", mu="blood", sigma="sigma"),
        doses=doses,
        solver="adams",
        priors="flat",
    )


def saturable_states(records, vmax=30, km=100, made=1, begin=0, sigma=1, marks=([0], [0]), past=400):
    def slopes(t, x):
        inflow = made + np.interp(t, *marks) + x[0]
        return np.array([-x[0], inflow - vmax * x[1] / (km + x[1])]) * (t >= begin)

    settings = {"lag": [0, 0], "F": [1, 1], "rate": None, "duration": None, "stops": [begin, *marks[0]]}
    return expected_states(slopes, [0, 3], records, TIMES, start=-50, past=past, **settings)


def states(model, times=TIMES, **options):
    table = at(model).trajectories(times, **options)
    return np.column_stack([table.loc[table["name"] == name, "estimate"] for name in STATES])


def wandering(rng, units=(1,)):
    """Rows at which either covariate may be missing."""
    data = rows(TIMES, units)
    gaps = (rng.random((2, len(data))) < 0.5) & (data["time"] != 12).to_numpy()
    wt, marker = np.where(gaps, np.nan, [rng.uniform(60, 120, len(data)), rng.uniform(0, 1, len(data))])
    return data.assign(wt=wt, marker=marker)


@pytest.mark.parametrize(("seed", "delay"), [(1, 0.7), (2, 29.0)])
def test_random_regimens_and_covariates_match_scipy(seed, delay, count=10):
    rng = np.random.default_rng(seed)
    data, records = wandering(rng, range(count)), [random_records(rng, [0, 0, 1, 2]) for _ in range(count)]
    doses = pd.concat([table.assign(id=u) for u, table in enumerate(records)])
    model, values = linear(data.assign(y=np.nan), doses, delay=delay), VALUES | {"delay": delay}
    expected = [linear_states(table, data[data["id"] == u], **values) for u, table in enumerate(records)]
    assert states(model) == pytest.approx(np.vstack(expected), rel=1e-7, abs=1e-8)


def test_random_regimens_of_a_nonlinear_system_match_scipy(seed=3, count=8):
    rng = np.random.default_rng(seed)
    records = [random_records(rng, [0, 1]) for _ in range(count)]
    records = [table.assign(rate=np.minimum(np.abs(table.get("rate", 0)), 15)) for table in records]
    doses = pd.concat([table.assign(id=u) for u, table in enumerate(records)])
    data = wandering(rng, range(count)).assign(shift=0, y=np.nan)
    expected = [
        saturable_states(records[u], begin=-2, marks=own[["time", "marker"]].dropna().to_numpy().T)
        for u, own in data.groupby("id")
    ]
    assert states(saturable(data, doses, begin=-2)) == pytest.approx(np.vstack(expected), rel=1e-4, abs=1e-5)


@pytest.mark.parametrize(("ka", "k"), [(0.1, 0.1), (1e12, 1e-3), (5, 4), (0.3, -0.05), (0.3, 0)])
def test_linear_equations_are_exact_however_close_fast_or_decayed(ka, k):
    doses = pd.DataFrame({"time": [0], "state": "gut", "amount": 1})
    model = linear(ka=ka, k=k, F=1, delay=0)
    expected = ka * np.exp(-k * TIMES) * TIMES * special.exprel((k - ka) * TIMES)
    assert states(model, doses=doses)[:, 1] == pytest.approx(expected, rel=1e-7, abs=0)
    assert "solver: matrix exponential" in repr(model)


@pytest.mark.parametrize("k", [1e-5, 0.1, 3])
def test_steady_states_in_closed_form(k):
    model, t = linear(k=k, F=1), np.array([0.5, 2, 12, 14])
    assert states(model, t)[:, 1] == pytest.approx(
        100 * np.exp(-k * t) / -np.expm1(-12 * k), rel=1e-5, abs=1e-9
    )
    endless = STEADY.assign(amount=0, every=None, rate=5)
    assert states(model, t, doses=endless)[:, 1] == pytest.approx(5 / k * np.exp(-k * t), rel=1e-5, abs=1e-9)
    two_at_once = STEADY.assign(duration=24, repeats=1)
    assert states(model, t, doses=two_at_once)[:, 1] == pytest.approx(100 / 12 / k, rel=1e-5)


@pytest.mark.parametrize("delay", [0, 12, 24])
def test_a_lag_of_whole_intervals_loses_no_dose(delay):
    found = states(linear(doses=STEADY.assign(time=0.1, state="gut"), delay=delay), [1.1])
    assert found[0, 0] == pytest.approx(80 * np.exp(-0.9) / -np.expm1(-0.9 * 12), rel=1e-6)


def test_a_steady_state_close_to_saturation_is_found():
    endless = STEADY.assign(amount=0, every=None, rate=28.9)
    assert states(saturable(doses=endless), [1e-9])[0, 1] == pytest.approx(100 * 29.9 / 0.1, rel=1e-4)


@pytest.mark.parametrize(
    "build",
    [lambda: saturable(vmax=9.3), lambda: saturable(vmax=2), lambda: linear(k=0), lambda: linear(k=-0.01)],
)
def test_a_system_with_no_steady_state_fails(build):
    with pytest.raises(sc.ModelError, match="no steady state"):
        states(build(), [1])


def test_records_at_one_time_act_in_the_order_of_the_table():
    doses = pd.DataFrame({"time": 1, "state": ["blood", None], "amount": [100, 0], "reset": [False, True]})
    model = linear(F=1)
    assert states(model, [2], doses=doses)[0, 1] == 0
    assert states(model, [2], doses=doses[::-1])[0, 1] == pytest.approx(100 * np.exp(-0.1))


def test_a_row_at_a_steady_state_record():
    data = rows([0, 0], wt=1, marker=0, after_dose=[False, True])
    with pytest.warns(sc.DataWarning, match="row 0. Such a row comes before the record"):
        model = linear(data, F=1, k=7)
    assert at(model).predict(data).median()["estimate"].tolist() == pytest.approx([0, 143.10128])


def test_a_negative_lag_brings_later_doses_forward_but_not_before_the_start_or_a_reset():
    doses = pd.DataFrame({"time": [6], "state": "gut", "amount": 100, "every": 2, "repeats": 1e6})
    model = linear(delay=-5)
    assert states(model, [4], doses=doses)[0, 0] == pytest.approx(80 * np.exp([-2.7, -0.9]).sum())
    for change in ({"time": 0}, {"reset": True}, {"steady_state": 2}):
        with pytest.raises(sc.ModelError, match="a lag that puts a dose before t0"):
            states(model, [7], doses=doses.assign(**change))


def check_gradient(model, values, log_lik):
    centre = np.array(list(values.values()), dtype=float)
    gradient = log_density(model, np.zeros(len(centre)), centre=centre, factor=np.eye(len(centre)))[1]
    slopes = [
        (log_lik(*(centre + step)) - log_lik(*(centre - step))) / 2e-4 for step in 1e-4 * np.eye(len(centre))
    ]
    assert gradient[0] == pytest.approx(slopes, rel=2e-4, abs=1e-5)


def test_the_gradient_in_rates_durations_and_steady_states():
    data = wandering(np.random.default_rng(1))
    doses = pd.DataFrame({"time": [0, 5, 22], "state": ["gut", "blood", "blood"], "rate": [3, -1, -2]})
    doses = doses.assign(amount=100, every=24, steady_state=[1, 2, 0], repeats=1)

    def log_lik(*values):
        mu = linear_states(doses, data, *values)[:, 1] / data["wt"].ffill().bfill()
        return -np.sum(np.log(values[-1]) + (1 - mu) ** 2 / 2 / values[-1] ** 2)

    check_gradient(linear(data, doses), VALUES, log_lik)


@pytest.mark.parametrize("begin", [-3, 6.5])
def test_the_gradient_in_the_start_and_a_nonlinear_steady_state(begin):
    doses = pd.concat([STEADY.assign(time=5, duration=4, steady_state=0, repeats=0), STEADY.assign(time=22)])
    values = {"vmax": 30, "km": 100, "made": 1, "begin": begin, "sigma": 50}

    def log_lik(*values):
        mu = saturable_states(doses, *values, past=200)[:, 1]
        return -np.sum(np.log(values[-1]) + (1 - mu) ** 2 / 2 / values[-1] ** 2)

    check_gradient(saturable(doses=doses, **values), values, log_lik)


def test_each_unit_has_its_own_start_and_the_states_are_continuous_in_it():
    doses = pd.DataFrame({"time": [1, 2, 40], "state": "blood", "amount": 50, "duration": [0, 8, 0]})
    doses = doses.assign(every=12, repeats=0, steady_state=[0, 0, 1])
    shifts = [-30, 1 - 1e-7, 1, 1 + 1e-7, 6 - 1e-7, 6, 6 + 1e-7, 15]
    data = rows(TIMES, range(8), shift=np.repeat(shifts, len(TIMES)), marker=0)
    found = states(saturable(data, doses)).reshape(8, -1, 2)
    for unit in (0, 2, 5, 7):
        assert found[unit] == pytest.approx(saturable_states(doses, begin=shifts[unit]), rel=1e-4)
    assert found[[1, 3, 4, 6]] == pytest.approx(found[[2, 2, 5, 5]], rel=1e-5)
    assert found[7, :2, 1] == pytest.approx([3, 3 + 50 + 25])


def test_a_varying_quantity_in_new_rows_and_other_units():
    data = rows([2, 10, 20], wt=[70, 140, None], marker=0, y=[1, None, 1])
    built = linear(data, F=1)
    fit = at(sc.OdeModel.from_dict(json.loads(json.dumps(built.to_dict())), built.data, trust=True))
    peak = 100 / -np.expm1(-1.2)

    def predicted(**columns):
        return fit.predict(pd.DataFrame({"id": 1, "marker": 0} | columns)).median()["estimate"].tolist()

    assert curve(fit, "ke", [0, 9.99, 10, 99]) == pytest.approx([0.1, 0.1, 0.2, 0.2])
    assert (
        predicted(time=[20], wt=140)
        == predicted(time=[20], wt=None)
        == pytest.approx([peak * np.exp(-3) / 140])
    )
    assert predicted(time=[15, 20], wt=35)[1] == pytest.approx(peak * np.exp(-2.25) / 35)
    assert curve(fit, "blood", [20], constants={"wt": 70}) == pytest.approx(peak * np.exp(-2))
    assert curve(fit, "ke", [0, 20], units="typical") == pytest.approx(0.15)
    new = pd.DataFrame({"id": 9, "time": [0, 4], "wt": 70, "marker": [0, 1]})
    assert curve(fit, "level", [1, 5], units=new) == pytest.approx([0.25, 1])
    with pytest.raises(sc.DataError, match="Add the column 'id'"):
        fit.predict(new.drop(columns="id"), groups="population").median()
    with pytest.raises(sc.DataError, match="'wt' is not a predictor"):
        fit.plot_effect("wt")


def test_a_varying_quantity_may_step_at_a_dose():
    data = rows([12, 12, 24, 24, 30], wt=[70, 70, 70, 140, None], marker=0, after_dose=[0, 1, 0, 1, 0])
    fit = at(linear(data, pd.concat([STEADY.assign(repeats=1), STEADY.assign(time=24)]), F=1))
    slow, fast = 100 / np.expm1(1.2), 100 / -np.expm1(-2.4)
    expected = np.array([slow, slow + 100, slow, fast, fast * np.exp(-1.2)]) / [70, 70, 70, 140, 140]
    assert fit.predict(data).median()["estimate"].to_numpy() == pytest.approx(expected)
    assert fit.predict(data[3:]).median()["estimate"].to_numpy() == pytest.approx(expected[3:])


def test_an_offset_is_a_known_coefficient():
    data = rows([1], units=range(3), kg=[35, 70, 105], age=[1, 5, 2])
    parameters = {"k": sc.Shared(1, formula="offset(0.75 * log(kg / 70)) + age - offset(age / 10)")}
    built = decay(data, parameters=parameters)
    model = sc.OdeModel.from_dict(built.to_dict(), built.data, trust=True)
    fit, k = at(model, **{"k:age": 0.1}), (data["kg"].to_numpy() / 70) ** 0.75
    assert model.population_names == ("x0", "k", "k:age", "sigma")
    assert curve(fit, "x", [1]) == pytest.approx(2 * np.exp(-k))
    assert curve(fit, "x", [1], units="typical") == pytest.approx(2 * np.exp(-(k.prod() ** (1 / 3))))
    new = pd.DataFrame({"id": [9], "kg": 140, "age": 3})
    assert curve(fit, "x", [1], units=new) == pytest.approx(2 * np.exp(-(2**0.75)))
    known = decay(data, parameters={"k": sc.Shared(1, formula="offset(0.75 * log(kg / 70))")}, priors="flat")
    gradient = log_density(known, np.zeros(3))[1][0]
    assert gradient[1] == pytest.approx(np.sum((np.log(2) - k) * k) / 0.25)
