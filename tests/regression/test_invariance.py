"""What must not change the answer."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from regression_data import TOBIT, every_kind, tobit

import stancens as sc
from stancens.families import FAMILIES

SEEDS = range(3)
MIXED = "interval(lower, upper) ~ x + z + arm"


def mode(formula, data, *args, **options):
    return sc.Regression(formula, data, *args, **options).fit("map").summary()[["mean", "sd"]]


def assert_same(first, second):
    np.testing.assert_allclose(
        (first["mean"].to_numpy() - second["mean"].to_numpy()) / first["sd"], 0, atol=2e-3
    )
    np.testing.assert_allclose(first["sd"], second["sd"], rtol=2e-3)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", FAMILIES)
def test_units_change_only_the_units(name, seed):
    data = every_kind(200, seed)
    stretch, per = 10.0 ** np.random.default_rng(seed).uniform(-7, 7, 2)
    changed = data.assign(lower=data["lower"] * stretch, upper=data["upper"] * stretch, z=data["z"] * per)
    expected = mode(MIXED, data, name)
    expected.loc["z"] /= per
    if FAMILIES[name].positive:
        expected.loc["Intercept", "mean"] += np.log(stretch)
    else:
        expected.loc[expected.index != "nu"] *= stretch
    assert_same(expected, mode(MIXED, changed, name))


def test_the_zero_of_a_column_changes_only_the_intercept():
    data = tobit(20)
    moved = data.assign(z=data["z"] + 1e9, y=data["y"] - 273.15)
    assert_same(mode(TOBIT + "z", data)[1:], mode(TOBIT + "z", moved)[1:])


@pytest.mark.parametrize("seed", SEEDS)
def test_row_order_and_the_index(seed):
    data = every_kind(100, seed)
    order = np.random.default_rng(seed).permutation(100)
    shuffled = data.iloc[order].set_axis(list("ab") * 50)
    first, second = (sc.Regression(MIXED, rows, "weibull").fit("map") for rows in (data, shuffled))
    assert_same(first.summary(), second.summary())
    np.testing.assert_allclose(first.log_lik()[0, 0, order], second.log_lik()[0, 0], atol=1e-3)


@pytest.mark.parametrize("seed", SEEDS)
def test_weights_are_copies_and_missing_rows_change_nothing(seed):
    data = every_kind(100, seed)
    copies = data.loc[data.index.repeat(data["count"])].dropna(subset=["lower", "upper"], how="all")
    options = {"family": "gamma", "truncation": ("entry", "exit")}
    assert_same(mode(MIXED, data, weights="count", **options), mode(MIXED, copies, **options))


@pytest.mark.parametrize("seed", SEEDS)
def test_negating_the_outcome_swaps_the_sides(seed):
    data = every_kind(100, seed)
    mirrored = mode(MIXED, data.assign(lower=-data["upper"], upper=-data["lower"]))
    mirrored.iloc[:-1, 0] *= -1
    assert_same(mode(MIXED, data), mirrored)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_shrinking_interval_tends_to_the_exact_row(name):
    data = every_kind(200)
    narrow = data.assign(upper=data["upper"].where(data["upper"] != data["lower"], data["upper"] + 1e-6))
    assert_same(mode(MIXED, data, name), mode(MIXED, narrow, name))


def test_equivalent_left_sides():
    data = tobit()
    below, limit = data["code"] == -1, data["y"].min()
    data = data.assign(
        below=below,
        limit=limit,
        low=data["y"].mask(below),
        text=np.where(below, "<", "") + data["y"].map(repr),
    )
    expected = mode(TOBIT + "x", data)
    for left in ("nondetect(y, below)", "limits(y, left=limit)", "interval(low, y)", "reported(text)"):
        assert_same(expected, mode(f"{left} ~ x", data))


def test_an_offset_is_a_known_coefficient():
    data = tobit()
    assert_same(
        mode(TOBIT + "x + offset(z / 10)", data), mode(TOBIT + "x", data.assign(y=data["y"] - data["z"] / 10))
    )


LOADED = {
    "nullable": lambda d: d.convert_dtypes(),
    "arrow": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "object": lambda d: d.astype(object),
    "text": lambda d: d.map(str),
    "padded text": lambda d: d.map(lambda value: f" {value} "),
    "unused category": lambda d: d.assign(arm=pd.Categorical(d["arm"], ["control", "absent", "drug"])),
    "small integers": lambda d: d.astype({"z": "int8"}),
    "timedelta": lambda d: d.assign(z=pd.to_timedelta(d["z"], unit="D")),
    "two-level index": lambda d: d.set_index([d["arm"].rename("a"), d["code"].rename("c")]),
    "polars": pl.from_pandas,
    "dict": lambda d: d.to_dict("list"),
}


@pytest.mark.parametrize("loaded", LOADED)
def test_data_as_people_load_it(loaded):
    data = tobit().assign(z=lambda d: d["z"].round(), flag=lambda d: d["x"] > 1)
    formula = TOBIT + "x * arm + I(z**2)"
    expected, found = mode(formula, data), mode(formula, LOADED[loaded](data))
    assert list(found.index) == list(expected.index)
    assert_same(expected, found)


def test_names_with_spaces_and_accents():
    data = tobit()
    renamed = data.rename(columns={"x": "âge (ans)", "y": "Conc. µg/L", "arm": "class"})
    found = mode("censored(`Conc. µg/L`, code) ~ `âge (ans)` + log(z) + class", renamed)
    assert list(found.index[:3]) == ["Intercept", "âge (ans)", "log(z)"]
    assert_same(mode(TOBIT + "x + log(z) + arm", data), found)


def test_names_from_r_and_from_a_bare_array():
    expected = mode(TOBIT + "x + log(z)", tobit())
    dotted = tobit().rename(columns={"x": "ph.ecog", "z": "meal.cal", "y": "wt.loss"})
    assert_same(expected, mode("censored(wt.loss, code) ~ ph.ecog + np.log(meal.cal)", dotted))
    numbered = tobit().assign(z=lambda d: np.log(d["z"])).rename(columns={"x": 0, "z": 1})
    assert_same(expected, mode(TOBIT + ". - arm", numbered))


def test_a_dot_is_every_other_column():
    assert_same(mode(TOBIT + ". - z", tobit()), mode(TOBIT + "x + arm", tobit()))


def test_a_formula_can_use_the_callers_functions_and_constants():
    def shifted(values, by):
        return values - by

    amount = 20  # noqa: F841
    found = sc.Regression(TOBIT + "shifted(z, amount)", tobit()).fit("map").summary()
    assert_same(found, mode(TOBIT + "I(z - 20)", tobit()))


def test_later_edits_to_the_frame_do_not_reach_the_model():
    data = tobit()
    model, expected = sc.Regression(TOBIT + "x", data), mode(TOBIT + "x", data)
    data.loc[:, ["x", "y"]] = 0.0
    assert_same(expected, model.fit("map").summary())
