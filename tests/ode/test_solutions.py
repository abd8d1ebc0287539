"""Solutions against closed forms and SciPy."""

import numpy as np
import pandas as pd
import pytest
from ode.models import QUIET, at, curve, decay, log_density, oral, rows
from scipy import stats
from scipy.integrate import solve_ivp

import stancens as sc


@pytest.mark.parametrize("positive", [False, True])
def test_a_row_at_t0(positive):
    fit = at(decay(rows([0, 1]), positive=positive))
    assert curve(fit, "x", [0, 1]) == pytest.approx([2, 0.7357589], rel=1e-6)


def test_times_may_be_negative_repeated_and_in_any_order():
    times = np.array([1, -2, 0.5, 1, -2, 0, 0.1 + 0.2, 0.3])
    fit = at(decay(rows(times), t0=-2))
    assert curve(fit, "x", times) == pytest.approx(2 * np.exp(-times - 2), rel=1e-6)


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("time", [60, 61, 70, 5000])
def test_a_state_near_zero_under_a_log(positive, time):
    data = rows([time], y=0.01, below=True)
    settings = {"positive": positive, "parameters": {"x0": sc.Shared(1)}, "rtol": 1e-4, "atol": 1e-6}
    model = decay(data, "nondetect(y, below)", priors="flat", **settings)
    value, gradient = log_density(model, np.zeros(3))
    assert value == pytest.approx(0, abs=1e-9)
    assert np.isfinite(gradient).all()


def test_a_dose_adds_to_a_state_held_as_a_logarithm():
    doses = pd.DataFrame({"time": [1, 2], "state": "x", "amount": [3, 4], "duration": [0, 2]})
    fit = at(decay(rows([5]), positive=True, doses=doses))
    t = np.array([1, 1.5, 3, 5])
    bolus = 3 * np.exp(1 - t) * (t > 1)
    infusion = 2 * (np.exp(np.minimum(t, 4) - t) - np.exp(2 - t)) * (t > 2)
    assert curve(fit, "x", t) == pytest.approx(2 * np.exp(-t) + bolus + infusion, rel=1e-6)


def test_a_repeated_dose_is_not_moved_before_its_row_by_rounding():
    doses = pd.DataFrame({"time": [0], "state": "x", "amount": 1, "every": 0.7, "repeats": 3})
    assert 3 * 0.7 < 2.1
    expected = 2 * np.exp(-2.1) + np.exp(-0.7 * np.arange(1, 4)).sum()
    assert curve(at(decay(rows([3]), doses=doses)), "x", [2.1]) == pytest.approx(expected, rel=1e-6)


def test_loose_tolerances_are_reported():
    data = rows(np.arange(1, 9), y=2 * np.exp(-np.arange(1, 9) + 0.001 * np.cos(np.arange(8))))
    with pytest.warns(sc.ConvergenceWarning, match="solver is not accurate enough"):
        loose = decay(data, rtol=0.01, atol=0.01).fit("map", **QUIET)
    assert (
        loose.diagnostics.solver_error > 0.3 > 0.03 > decay(data).fit("map", **QUIET).diagnostics.solver_error
    )


def test_a_stiff_system_is_noticed_solved_and_fitted():
    times = np.logspace(-2, 4, 13)

    def robertson(t, y):
        slow, fast, back = 0.04 * y[0], 3e7 * y[1] ** 2, 1e4 * y[1] * y[2]
        return back - slow, slow - fast - back, fast

    expected = solve_ivp(robertson, (0, 1e4), [1, 0, 0], "Radau", times, rtol=1e-10, atol=1e-16).y
    data = rows(times, y=expected[0] + np.random.default_rng(1).normal(0, 0.005, 13))
    model = sc.OdeModel(
        """
        ddt_A = -k * A + 1e4 * B * C;
        ddt_B = k * A - 1e4 * B * C - 3e7 * B^2;
        ddt_C = 3e7 * B^2;
        """,
        data,
        time="time",
        states={"A": sc.State(1), "B": sc.State(0), "C": sc.State(0)},
        parameters={"k": sc.Shared(0.1), "sigma": sc.Shared(0.01)},
        observations=[sc.Observation("y", "normal", mu="A", sigma="sigma")],
    )
    fixed = at(model, k=0.04)
    for name, values in zip("ABC", expected, strict=True):
        assert curve(fixed, name, times) == pytest.approx(values, rel=2e-5)
    fit = model.fit(chains=2, **QUIET)
    assert any("Solver: bdf" in note for note in fit.diagnostics.notes)
    k = fit.summary().loc["k"]
    assert abs(k["mean"] - 0.04) < 3 * k["sd"] < 0.004


TIMES = np.array([0, 0.2, 1, 4, 6.5, 8, 8.25, 12, 12.3, 13, 20, 24.3, 30, 40])
DOSES = pd.DataFrame(
    {
        "id": ["a", "a", "a", "b"],
        "time": [0, 5, 6, 8],
        "state": ["gut", "blood", "blood", "gut"],
        "amount": [100, 30, 20, 50],
        "duration": [np.nan, 3, 4, 0],
        "every": [12, np.nan, np.nan, np.nan],
        "repeats": [2, np.nan, np.nan, 0],
    }
)
DERIVED_PARAMETERS = {"half_life": "log(2) * V / cl", "slow": "1 / ka", "gap": "F - a", "litres": "V / 1000"}
VALUES = {"ka": 1.2, "cl": 2.0, "delay": 0.3, "F": 0.8, "stop": 15.0, "a": 0.2, "b": 0.1, "noise": 2.0}


@pytest.fixture(scope="module")
def dosing():
    return dosing_model()


def dosing_model(**others):
    """Boluses, overlapping infusions, a lag, an estimated switch, two outcomes and a combined error."""
    data = rows(TIMES, "ab", volume=np.repeat([10.0, 20.0], len(TIMES))).sample(frac=1, random_state=1)
    rng = np.random.default_rng(1)
    data["y"] = np.where(rng.random(len(data)) < 0.2, np.nan, rng.uniform(0.1, 5, len(data)))
    data["low"] = np.where(rng.random(len(data)) < 0.2, np.nan, rng.uniform(0, 40, len(data)))
    data["high"] = data["low"] + rng.choice([0, 5, np.inf], len(data))
    return sc.OdeModel(
        """
        // Clearance halves at a time that is not known.
        real out = (t < stop ? 1 : 1/2) * cl * C;
        ddt_gut = -ka * gut;
        ddt_blood = ka * gut - out;
        """,
        data,
        unit="id",
        time="time",
        states={"gut": sc.State(0, positive=True), "blood": sc.State(0)},
        parameters={name: sc.Shared(value) for name, value in VALUES.items()}
        | {"V": sc.Constant("volume")}
        | others,
        derived={"effect": "50 * C / (2 + C)", "C": "blood / V"} | DERIVED_PARAMETERS,
        observations=[
            sc.Observation("limits(y, left=0.5)", "normal", mu="C", sigma="sqrt(a^2 + (b * C)^2)"),
            sc.Observation("interval(low, high)", sc.StudentT(nu=4), mu="effect", sigma="noise"),
        ],
        doses=DOSES,
        lag={"gut": "delay"},
        bioavailability={"gut": "F"},
        switch_times=["stop", 22.0],
        priors="flat",
    )


def concentrations(unit, ka, cl, delay, F, stop, **others):
    boluses = {delay + 12 * i: 100 * F for i in range(3)} if unit == "a" else {8 + delay: 50 * F}
    volume, y, now, found = 10 if unit == "a" else 20, np.zeros(2), 0, {}
    for end in sorted({*TIMES, *boluses, 5, 6, 8, 10, stop}):
        rate = (unit == "a") * (10 * (5 <= now < 8) + 5 * (6 <= now < 10))
        k = cl / volume * (1 if now < stop else 0.5)
        if end > now:

            def slopes(t, y, rate=rate, k=k):
                return -ka * y[0], ka * y[0] - k * y[1] + rate

            y = solve_ivp(slopes, (now, end), y, "DOP853", rtol=1e-11, atol=1e-13).y[:, -1]
        found[end], now, y = y[1] / volume, end, y + np.array([boluses.get(end, 0), 0])
    return np.array([found[time] for time in TIMES])


def test_repeated_doses_match_scipy(dosing):
    fit = at(dosing)
    expected = np.concatenate([concentrations(unit, **VALUES) for unit in "ab"])
    assert curve(fit, "C", TIMES) == pytest.approx(expected, rel=1e-5, abs=1e-9)
    assert curve(fit, "effect", TIMES) == pytest.approx(50 * expected / (2 + expected), rel=1e-5, abs=1e-8)


def test_two_censored_outcomes_and_the_gradient_in_lags_and_switches(dosing):
    data, centre = dosing.data, np.log(list((VALUES | {"delay": 0.35}).values()))

    def pointwise(logs):
        values = dict(zip(VALUES, np.exp(logs), strict=True))
        by_unit = {unit: dict(zip(TIMES, concentrations(unit, **values), strict=True)) for unit in "ab"}
        C = np.array([by_unit[unit][time] for unit, time in zip(data["id"], data["time"], strict=True)])
        first = stats.norm(C, np.hypot(values["a"], values["b"] * C))
        second = stats.t(4, 50 * C / (2 + C), values["noise"])
        y, low, high = (data[name].to_numpy() for name in ("y", "low", "high"))
        mass = np.where(low == high, second.pdf(low), second.sf(low) - second.sf(high))
        return np.nan_to_num(np.r_[np.where(y <= 0.5, first.logcdf(0.5), first.logpdf(y)), np.log(mass)])

    value, gradient = log_density(dosing, np.zeros(len(centre)), centre=centre)
    assert value[0] == pytest.approx(pointwise(centre).sum(), rel=1e-6)
    slopes = [
        (pointwise(centre + d) - pointwise(centre - d)).sum() / 2e-5 for d in 1e-5 * np.eye(len(centre))
    ]
    assert gradient[0] == pytest.approx(slopes, rel=1e-4)
    assert dosing.stan_log_lik(at(dosing, delay=0.35)._draws)[0, 0] == pytest.approx(
        pointwise(centre), abs=1e-4
    )


def test_a_typical_unit_needs_doses_when_the_fitted_units_differ(dosing):
    fit = at(dosing)
    with pytest.raises(sc.ModelError, match="different doses"):
        fit.trajectories([1], units="typical")
    own = DOSES[DOSES["id"] == "b"].drop(columns="id")
    typical = curve(fit, "C", TIMES, units="typical", doses=own, constants={"V": 20})
    assert typical == pytest.approx(concentrations("b", **VALUES), rel=1e-5, abs=1e-9)
    assert len(fit.plot_trajectories(states=True).axes) == 2 * 2 + 2


@pytest.mark.filterwarnings("ignore::stancens.ConvergenceWarning")
def test_absorption_and_elimination_swapping_roles_is_reported():
    design = pd.DataFrame({"subject": 1, "time": np.repeat([0.5, 1, 2, 4, 8, 16], 3), "conc": np.nan})
    doses = pd.DataFrame({"time": [0], "state": "gut", "amount": 4})
    shared = {"ka": sc.Shared(0.45), "ke": sc.Shared(0.45), "cl": sc.Shared(0.05), "sigma": sc.Shared(0.5)}
    data = oral(design, doses, parameters=shared).simulate({"ka": 1, "ke": 0.2}, seed=1)
    reports = [oral(data, doses, parameters=shared).fit("map", seed=seed).diagnostics for seed in range(3)]
    well_guessed = shared | {"ka": sc.Shared(1), "ke": sc.Shared(0.2)}
    reports.append(oral(data, doses, parameters=well_guessed).fit("map", seed=0).diagnostics)
    assert all("another mode" in " ".join(report.problems) for report in reports)


def test_an_exact_value_where_the_state_is_zero_names_its_row():
    doses = pd.DataFrame({"time": [0], "state": "x", "amount": 2})
    model = decay(rows([0, 1]), doses=doses, parameters={"x0": sc.Shared(0, lower=None)})
    with pytest.raises(sc.DataError, match="cannot have given row 0"):
        model.fit(**QUIET)
