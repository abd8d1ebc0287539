"""Tables of doses: every column is read or refused, and only the doses that matter cost anything."""

import json
import time

import numpy as np
import pandas as pd
import pytest
from ode.models import at, curve, decay, rows

import stancens as sc

DATA = rows([1, 47], units=(1, 2))
BOLUS = pd.DataFrame({"id": [1, 2], "time": 0, "state": "x", "amount": 100})
TIMES = np.array([1, 12, 47])


def dosed(doses, data=DATA, **changes):
    """Elimination at the rate 0.1, from nothing."""
    parameters = {"x0": sc.Shared(0, lower=None), "k": sc.Shared(0.1)}
    return decay(data, doses=doses, parameters=parameters, **changes)


def amounts(model, times=TIMES, **options):
    return curve(at(model), "x", times, **options)


def after_boluses(times, given):
    elapsed = np.subtract.outer(times, given)
    return (100 * np.exp(-0.1 * np.abs(elapsed)) * (elapsed > 0)).sum(axis=1)


@pytest.mark.parametrize("by_unit", [True, False])
@pytest.mark.parametrize(
    ("columns", "remedy"),
    [
        ({"RATE": 10}, "Call it 'rate'"),
        ({"Duration": 10}, "Call it 'duration'"),
        ({"repeat": 3, "every": 12}, "Call it 'repeats'"),
        ({"ii": 12, "addl": 3}, "'ii': Call it 'every'. 'addl': Call it 'repeats'"),
        ({"ss": 1, "every": 12, "repeats": 0}, "Call it 'steady_state'"),
        ({"evid": 1}, "read_nonmem"),
        ({"steady_state": True}, "a steady state has no interval"),
        ({"steady_state": 3, "every": 12}, "not 0, 1 or 2"),
        ({"steady_state": 1, "every": 12, "amount": 0, "rate": 5}, "amount 0 and no every"),
        ({"amount": 0, "rate": 5}, "a rate but no amount"),
        ({"rate": 10, "duration": 10}, "both a rate and a duration"),
        ({"rate": [10, -3]}, "neither -1 nor -2 in row 1"),
        ({"rate": -1}, r"no rate for 'x', in rows 0 and 1. Pass OdeModel\(..., rate="),
        ({"rate": -2}, "no duration for 'x'"),
        ({"reset": 2}, "'reset' must be 0, 1"),
        ({"reset": True, "state": None}, "the state is missing"),
        ({"reset": True, "amount": 0, "every": 12, "repeats": 2}, "a reset has repeats"),
        ({"route": "oral"}, "'route'.*Keep only"),
        ({"every": 12, "repeats": [3, None]}, "no repeats in row 1"),
        ({"every": 12, "repeats": ""}, "no repeats"),
        ({"every": -12, "repeats": 0}, "every is negative"),
        ({"duration": pd.Timedelta(minutes=30)}, "holds durations"),
    ],
)
def test_a_column_that_would_not_be_read_is_refused(columns, remedy, by_unit):
    doses = (BOLUS if by_unit else BOLUS.drop(columns="id")).assign(**columns)
    with pytest.raises(sc.DataError, match=remedy):
        dosed(doses)
    with pytest.raises(sc.DataError, match=remedy):
        at(dosed(BOLUS)).trajectories([1], doses=doses)


def test_the_remedies_give_the_right_amounts():
    first = {"units": [1]}
    assert amounts(dosed(BOLUS.assign(rate=10)), [1], **first) == pytest.approx(9.516258)
    assert amounts(dosed(BOLUS.assign(every=12, repeats=3)), [47], **first) == pytest.approx(47.24, abs=5e-3)


def test_a_row_may_come_after_the_dose_at_its_time():
    data = rows([0, 0, 2.1, 2.1, 3], units=(1, 2), after_dose=[True, False, 1, None, "TRUE"] * 2)
    model = dosed(BOLUS.assign(every=0.7, repeats=3), data)
    expected = after_boluses(data["time"].to_numpy() - 1e-9, 0.7 * np.arange(4)) + [100, 0, 100, 0, 0] * 2
    loaded = sc.OdeModel.from_dict(model.to_dict(), model.data, trust=True)
    assert loaded.simulate({"sigma": 1e-9}, seed=1)["truth"].to_numpy() == pytest.approx(expected, abs=1e-4)
    predicted = at(model).predict(data[::-1]).median()["estimate"].to_numpy()
    assert predicted == pytest.approx(expected[::-1], abs=1e-4)
    with pytest.raises(sc.DataError, match="'after_dose' must be 0, 1"):
        dosed(BOLUS, DATA.assign(after_dose="yes"))
    with pytest.raises(sc.DataError, match="Call it 'after_dose'"):
        dosed(BOLUS, DATA.assign(AFTER_DOSE=True))


@pytest.mark.parametrize("seed", range(3))
def test_every_column_changes_the_result_or_is_refused(seed):
    rng = np.random.default_rng(seed)
    numbers = {name: rng.uniform(1, 5, 2) for name in ("day", "amount", "duration", "every")}
    table = pd.DataFrame({"id": [1, 2], "state": "x", "repeats": rng.integers(1, 4, 2), **numbers})
    data = DATA.rename(columns={"time": "day"})
    before = amounts(dosed(table, data, time="day"))
    changes = {name: table[name] + 1 for name in (*numbers, "repeats")} | {"id": [2, 1], "state": "y"}
    strangers = ["time", "unit", "ID", "amount ", "evid", "cmt", "F", "k", "y", 0, f"c{rng.integers(99)}"]
    read = set()
    for name, values in (changes | dict.fromkeys(strangers, (1, 2))).items():
        changed = table.copy()
        changed[name] = values
        try:
            assert amounts(dosed(changed, data, time="day")) != pytest.approx(before, rel=1e-3)
            read.add(name)
        except sc.DataError as error:
            assert str(name) in str(error)
    assert read == set(table) - {"state"}


def test_units_in_the_index_are_not_taken_for_everybody():
    with pytest.raises(sc.DataError, match="reset_index"):
        dosed(BOLUS.set_index("id"))


@pytest.mark.parametrize("name", ["state", "amount", "duration", "every", "repeats"])
def test_the_data_may_use_a_name_that_the_doses_use(name):
    doses = BOLUS.assign(time=[0, 2], duration=3, every=4, repeats=[1, 2])
    expected = amounts(dosed(doses))
    assert amounts(dosed(doses, DATA.rename(columns={"time": name}), time=name)) == pytest.approx(expected)
    data = DATA.rename(columns={"id": name})
    assert amounts(dosed(doses.rename(columns={"id": "unit"}), data, unit=name)) == pytest.approx(expected)


def test_a_column_cannot_be_both_the_unit_and_the_amount():
    with pytest.raises(sc.DataError, match="column called 'unit'"):
        dosed(
            BOLUS.assign(amount=[1, 2]).drop(columns="id"),
            DATA.rename(columns={"id": "amount"}),
            unit="amount",
        )


def test_durations_are_days_in_the_doses_as_in_the_data():
    data = DATA.assign(time=pd.to_timedelta(DATA["time"], "D"))
    model = dosed(BOLUS.assign(every=pd.Timedelta(hours=288), repeats=3), data)
    assert amounts(model, pd.to_timedelta(TIMES, "D"), units=[1]) == pytest.approx(
        after_boluses(TIMES, [0, 12, 24, 36])
    )
    with pytest.raises(sc.DataError, match="'times' holds durations"):
        amounts(dosed(BOLUS), pd.to_timedelta(TIMES, "h"))


@pytest.mark.parametrize(
    ("units", "named"),
    [
        ([1, 2], "unit '2'"),
        (None, "unit '2'"),
        ("typical", "'typical'"),
        (pd.DataFrame({"id": [1, 7]}), "'7'"),
    ],
)
def test_other_doses_must_name_every_unit_asked_for(units, named):
    with pytest.raises(sc.DataError, match=f"none for .*{named}.*amount 0"):
        amounts(dosed(BOLUS), units=units, doses=BOLUS[:1])


def test_a_unit_can_be_given_nothing():
    found = amounts(dosed(BOLUS), doses=BOLUS.assign(amount=[100, 0]))
    assert found == pytest.approx(np.r_[after_boluses(TIMES, [0]), 0, 0, 0])


@pytest.mark.parametrize("repeats", [1e6, 1e18])
def test_repeats_after_the_last_row_cost_nothing(repeats):
    start, data = time.process_time(), rows([1, 8], units=(1, 2))
    endless, four = (dosed(BOLUS.assign(every=2, repeats=count), data) for count in (repeats, 4))
    assert np.array_equal(endless.stan_data["events"], four.stan_data["events"])
    assert time.process_time() - start < 1
    loaded = sc.OdeModel.from_dict(json.loads(json.dumps(endless.to_dict())), data, trust=True)
    assert amounts(loaded, [99], units="typical") == pytest.approx(after_boluses([99], np.arange(0, 99, 2)))
    with pytest.raises(sc.DataError, match="100,000 for a unit"):
        amounts(endless, [1e6])


def test_repeats_and_the_same_doses_written_out_are_one_regimen():
    doses = pd.DataFrame({"id": [1, 2, 2], "time": [0, 0, 12], "every": 12, "repeats": [1, 0, 0]})
    model = dosed(doses.assign(state="x", amount=100))
    assert amounts(model, units="typical") == pytest.approx(after_boluses(TIMES, [0, 12]))


def test_an_instant_infusion_is_not_lost():
    found = amounts(dosed(BOLUS.assign(time=5, duration=1e-14)), units=[1])
    assert found == pytest.approx(after_boluses(TIMES, [5]))


@pytest.mark.parametrize("unit", [1e-15, 1e9])
def test_the_unit_of_time_changes_nothing(unit):
    doses = BOLUS.assign(duration=2, every=12, repeats=3)
    scaled = doses.assign(duration=2 * unit, every=12 * unit)
    found = curve(at(dosed(scaled), k=0.1 / unit), "x", TIMES * unit)
    assert found == pytest.approx(amounts(dosed(doses)), rel=1e-5)
