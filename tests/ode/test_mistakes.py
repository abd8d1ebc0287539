"""Mistakes are reported in the user's terms, and before any C++ is compiled."""

import json
import time
import warnings

import numpy as np
import pandas as pd
import pytest
from ode.models import decay, rows

import stancens as sc
from stancens.engine.toolchain import ensure_toolchain
from stancens.ode.equations import generator

DATA = rows([1, 2], units="ab", kg=[60, 60, 70, 70])


@pytest.fixture(autouse=True)
def no_compiling(monkeypatch):
    ensure_toolchain(progress=False)
    for name in ("compile_program", "open_runner"):
        monkeypatch.setattr(generator, name, lambda *args, **kwargs: pytest.fail("it was compiled"))


@pytest.mark.parametrize(
    ("equations", "message"),
    [
        ("real a = k;\nddt_x = -a * xx;", r"(?s)line 2: 'xx' is not defined. Did you mean 'x'.*-a \* xx;"),
        ("real a = k * x;", "never set ddt_x"),
        ("ddt_x = -k * x;\nddt_X = 1;", "line 2: 'X' is not a state"),
        ("\n  real a = k\n  ddt_x = -a * x;", r"(?s)line 1: is a ';' missing.*real a = k$"),
        ("ddt_x = -k * x", "line 1: the statement must end with ';'"),
        ("/* a\nb */ real a = 1;\nddt_x = -k * * x;", r"(?s)line 3: .*\* \* x"),
        ("real a = 1;\nddt_x = -expp(k) * x;", r"(?s)line 2: .*expp"),
        ("ddt_x = [k, x];", r"(?s)line 1: .*row_vector"),
        ("ddt_x = -k * x**2;", r"Write a power with \^"),
        ("ddt_x = -k * (x;", r"'\(' is never closed"),
        ("ddt_x = -k * x; # decay", "Comments start with //"),
        ("x = 2;\nddt_x = -k;", "line 1: 'x' is declared already"),
        ("real y_ = k;\nddt_x = -y_;", "line 1: the name 'y_' is reserved"),
        ("real advance = k;\nddt_x = -advance;", "line 1: the name 'advance' is reserved"),
        ("ddt_x = -k * x; } real f() { ", "'}' closes nothing"),
        ("ddt_x = -k * x; /* } real f() { ", "never closed"),
        ("ddt_x = -k * x; return y_;", "'return' is not allowed"),
        ('#include "other.stan"\nddt_x = -k * x;', "'#' is not allowed"),
        ("ddt_x = -β * k;", "'β' is not allowed"),
        ("ddt_x = -x;", "'k' is used nowhere"),
        ("ddt_x = 1 < t < 14 ? -k : 0;", "line 1: .*Write a < b && b < c"),
        ("if (9 >= x + (t > 1) > k) ddt_x = 1; else ddt_x = 0;", "Write a < b && b < c"),
        ("int n = 3;\nint half = n / 2;\nddt_x = -k * half;", "line 2: .*int.*real"),
        ("int n = 3;\nn /= 2;\nddt_x = -k * n;", "line 2: "),
    ],
)
def test_mistakes_in_the_equations(equations, message):
    with pytest.raises(sc.ModelError, match=message):
        decay(DATA, equations=equations)


def test_loops_locals_and_comments_are_fine():
    equations = """
    array[2] real part = {k, 1 / 2};  // a brace in a comment: }
    real total = 0, other = log(x);
    for (i in 1:2) { total += part[i]; }
    if (t > 1) ddt_x = -total * other; else ddt_x = 0;
    """
    code = decay(DATA, equations=equations).stan_code
    assert "{k, 1.0 / 2}" in code and "log(fmax(x, 1e-300))" in code and "a brace" not in code


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        *(
            ({"derived": {name: "k"}}, f"{name!r} is reserved")
            for name in ("t", "lower", "log_prior", "unit_means")
        ),
        *(({"derived": {name: "k"}}, "cannot name") for name in ("a b", "é", "a__", "ddt_a", "1a")),
        ({"derived": {"k": "1"}}, "declared more than once"),
        ({"derived": {"a": "b", "b": "a"}}, "in a circle"),
        ({"derived": {"a": "k; real b = 1"}}, "definition of a: ';' is not allowed"),
        ({"derived": {"a": "k +"}}, r"(?s)definition of a: .*k \+$"),
        ({"derived": {"a": "kg"}}, r"Constant\('column'\)"),
        ({"states": {"x": sc.State("x0 * t")}}, "before solving"),
        ({"states": {"x": 1.0}}, "must be State"),
        ({"parameters": {"k": 1.0}}, "must be Constant, Shared"),
        ({"lag": {"y": "k"}}, "'y' is not a state"),
        ({"rate": {"y": "k"}}, "rate: 'y' is not a state"),
        ({"t0": "kg"}, r"In t0: 'kg' is not defined.*Constant\('column'\)"),
        ({"t0": "x"}, "before solving"),
        ({"parameters": {"x0": sc.Varying("kg")}}, "nor a Varying"),
        ({"solver": "rk4"}, "Did you mean 'rk45'"),
        ({"lkj": 4}, "there are none"),
        ({"observations": [sc.Observation("y", mu="x", sigma="sigma")] * 2}, "would count twice"),
        ({"rtol": 0}, "rtol must be positive"),
        ({"correlated": ["k", "x0"]}, "'k' is not a Random parameter"),
        ({"parameterisation": "centerd"}, "Did you mean 'centred'"),
        ({"parameters": {"k": sc.Random(1, formula="0 + kg")}}, "must keep its intercept"),
        (
            {"parameters": {"k": sc.Random(1, group="kg"), "x0": sc.Random(1, group="id")}},
            "one grouping level",
        ),
    ],
)
def test_mistakes_in_the_declarations(changes, message):
    with pytest.raises(sc.ModelError, match=message):
        decay(DATA, **changes)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: sc.Random(-1), "lower=None"),
        (lambda: sc.Shared(np.nan), "finite number"),
        (lambda: sc.Individual(1, formula="kg"), "unpooled"),
        (lambda: sc.State(), "initial value"),
        (lambda: sc.Varying("kg", "next"), "'previous' or 'linear'"),
        (lambda: sc.Observation("survival(t, died)", mu="m", sigma="s"), "needs a family"),
        (lambda: sc.Observation("y", "gamma", mu="x", sigma="s"), "mu, shape"),
    ],
)
def test_a_declaration_checks_itself(declare, message):
    with pytest.raises(sc.ModelError, match=message):
        declare()


def doses(**changes):
    return {"doses": pd.DataFrame({"id": ["a"], "time": 0, "state": "x", "amount": 1} | changes)}


@pytest.mark.parametrize(
    ("columns", "changes", "message"),
    [
        ({"time": [1, np.nan, 1, 2]}, {}, "'time' is missing or infinite in row 1"),
        ({"time": [1, 2, -1, 2]}, {}, "before t0 = 0 in row 2"),
        ({"id": ["a", "a", None, "b"]}, {}, "'id' is missing in row 2"),
        ({"y": [1, 0, 1, 1]}, {}, "only positive values"),
        ({"kg": [1, 2, 3, 3]}, {"parameters": {"x0": sc.Constant("kg")}}, "varies within unit 'a'"),
        ({"kg": [1, 2, 3, 3]}, {"parameters": {"k": sc.Random(1, formula="kg")}}, "varies within unit 'a'"),
        ({"kg": [1, 2, 3, 3]}, {"parameters": {"k": sc.Random(1, group="kg")}}, "varies within unit 'a'"),
        ({"kg": [1, 1, None, None]}, {"parameters": {"x0": sc.Constant("kg")}}, "infinite for unit 'b'"),
        ({"kg": 1}, {"parameters": {"k": sc.Random(1, formula="kg")}}, "the same for every unit"),
        ({}, {"parameters": {"x0": sc.Constant("KG")}}, "Did you mean 'kg'"),
        ({}, {"priors": {"sd(k)": sc.priors.HalfNormal(1)}}, "no parameter 'sd"),
        ({}, doses(id=["c"]), "units that have no rows: 'c'"),
        ({}, doses(state="gut"), "'gut' is not a state"),
        ({"kg": [1, 2, None, None]}, {"parameters": {"x1": sc.Varying("kg")}}, "no value for unit 'b'"),
        (
            {"kg": [1, 2, 3, 3], "time": 1},
            {"parameters": {"x1": sc.Varying("kg")}},
            "one time in rows 0 and 1",
        ),
        ({}, doses(steady_state=1, every=2) | {"equations": "ddt_x = -k * t * x;"}, "change with t"),
        ({}, doses(steady_state=1, every=2) | {"equations": "ddt_x = k;"}, "no equation uses 'x'"),
        ({}, doses(steady_state=2, every=2) | {"equations": "ddt_x = -k * x^2;"}, "add up only if"),
        ({}, doses(steady_state=2, every=2) | {"equations": "ddt_x = 1 - k * x;"}, "add up only if"),
        ({}, doses(time=-1), "before t0"),
        ({}, doses(amount=np.nan), "amount is missing"),
        ({}, doses(repeats=2), "no interval"),
        ({}, doses(every=2), "no repeats"),
        ({}, doses(every=2, repeats=1.5), "whole number"),
        ({}, doses(lag="k"), r"'lag': Pass OdeModel\(..., lag="),
        ({}, {"doses": doses()["doses"].rename(columns={"id": "ID"})}, "would apply to every unit"),
    ],
)
def test_mistakes_in_the_data(columns, changes, message):
    with pytest.raises(sc.DataError, match=message):
        decay(DATA.assign(**columns), **changes)


@pytest.mark.parametrize(
    ("exact", "equations"),
    [
        *(
            (True, f"ddt_x = {rate};")
            for rate in (
                "-k * x",
                "k^-2 * -x / exp(k) + 1",
                "(k > 1 ? 1 : 2) * (3 - (x - k) / 2)",
                "k * w * half",
            )
        ),
        (True, "real out = k * x; ddt_x = 1; ddt_x -= out;"),
        *(
            (False, f"ddt_x = k * {rate};")
            for rate in (
                "x * x",
                "1 / x",
                "x^2",
                "(x)^2",
                "2^x",
                "abs(x)",
                "x * half",
                "(x > 1)",
                "x > 1",
                "t * x",
                "(x) * (1 - x)",
                "1 / -x",
                "line * x",
                "2 > 1 ? x : 0",
                "{x, 1}[1]",
                "1 ./ x",
            )
        ),
        (False, "real a = k; a = x; ddt_x = a * x;"),
        (False, "ddt_x = k * x; ddt_x *= x;"),
        (False, "ddt_x = k * x; ddt_x = ddt_x * x;"),
        (False, "real a = k, b = x; ddt_x = b * x;"),
        (False, "ddt_x = k; if (x > 1) ddt_x = 0;"),
    ],
)
@pytest.mark.filterwarnings("ignore::stancens.StancensWarning")
def test_only_linear_equations_are_solved_exactly(exact, equations):
    parameters = {"w": sc.Varying("kg"), "line": sc.Varying("kg", "linear")}
    options = {"equations": equations, "parameters": parameters, "derived": {"half": "x / 2"}}
    assert ("_tol(" not in decay(DATA, solver="auto", **options).stan_code) == exact


@pytest.mark.parametrize(
    "changes", [{"solver": "bdf"}, {"rtol": 1e-3}, {"positive": True, "equations": "ddt_x = -k;"}]
)
def test_a_solver_is_used_if_it_is_asked_for_or_holds_a_state_at_zero(changes):
    assert "_tol(" in decay(DATA, **{"solver": "auto"} | changes).stan_code


def test_a_program_holds_only_the_kinds_of_record_that_it_needs():
    words = (
        "through_doses",
        "infusion_time",
        "through_periods",
        "steady_state",
        "start_time",
        "varying_value",
    )

    def held(**changes):
        code = decay(DATA, **doses(id=["a", "b"], **changes)).stan_code
        return [word for word in words if word in code]

    assert held(rate=2, reset=0, steady_state=0) == ["through_doses"]
    assert held(reset=1) == ["through_doses", "through_periods"]


def plain(data):
    return {key: np.asarray(value).tolist() for key, value in data.items()}


def test_names_labels_and_dtypes_change_neither_program_nor_data():
    def build(data, unit, time, y, kg):
        parameters = {"k": sc.Random(1, formula=f"`{kg}`"), "x0": sc.Constant(kg)}
        given = pd.DataFrame({unit: data[unit].iloc[::2], time: 1, "state": "x", "amount": 2})
        return decay(data, f"`{y}`", unit=unit, time=time, parameters=parameters, doses=given)

    names = {"id": "patient }", "time": "día; 1", "y": "load // $", "kg": "real"}
    messy = DATA.assign(id=["a};", "a};", "b/*", "b/*"], kg=["60", None, None, "70"], time=["1", "2"] * 2)
    messy = messy.astype({"id": "category", "y": "Float32"}).set_axis([9, 9, "z", 0]).rename(columns=names)
    clean, other = build(DATA, *names), build(messy, *names.values())
    assert other.stan_code == clean.stan_code
    assert plain(other.stan_data) == plain(clean.stan_data)
    assert other.parameter_names[-2:] == ("k[a};]", "k[b/*]")


def test_a_stored_model_reaches_stan_only_when_trusted(monkeypatch):
    parameters = {"k": sc.Random(1, formula="log(kg)", upper=5), "x0": sc.Random(2)}
    options = {"correlated": True, "priors": {"k": sc.priors.Gamma(2, 1)}, "switch_times": [1.5, "k"]}
    model = decay(
        DATA, parameters=parameters, lag={"x": 0.1}, **options, **doses(id=["a", "b"], every=1, repeats=2)
    )
    stored = json.loads(json.dumps(model.to_dict(), allow_nan=False, sort_keys=True))
    monkeypatch.setattr(generator, "check_syntax", lambda code: pytest.fail("it reached stanc"))
    loaded = sc.OdeModel.from_dict(stored, model.data, trust=False)
    assert (loaded.stan_code, repr(loaded)) == (model.stan_code, repr(model))
    assert plain(loaded.stan_data) == plain(model.stan_data)
    for action in (loaded.fit, loaded.simulate, loaded.sample_prior, loaded.plot_init_check):
        with pytest.raises(sc.ModelError, match=r"sc.load\(path, trust=True\)"):
            action()


def test_an_observation_cannot_be_a_quantile():
    with pytest.raises(sc.ModelError, match="needs a distribution"):
        sc.Observation("y", sc.Quantile(0.5), mu="x")


VISITS = rows([1, 2, 3], units="abc", dropped=[0, 0, 1, 0, 0, 0, 0, 0, 1], end=np.repeat([3.5, 9, 4], 3))
VISITS.loc[5, "time"] = 4
VISITS = VISITS.assign(code=1 - VISITS["dropped"], day=VISITS["time"], died=np.repeat([1, 0, 1], 3))


def with_lifetime(data, outcome, mu, **changes):
    measured = sc.Observation("y", "lognormal", mu="log(x)", sigma="sigma")
    return decay(data, observations=[measured, sc.Observation(outcome, "exponential", mu=mu)], **changes)


@pytest.mark.parametrize("mu", ["x", "k + risk", "k * t"])
@pytest.mark.parametrize(
    "outcome",
    ["survival(time, dropped)", "survival(end, died)", "censored(time, code)", "censored(day, code)", "time"],
)
def test_a_hazard_that_changes_over_time_is_refused(outcome, mu):
    with pytest.raises(sc.ModelError, match="hazard is not integrated"):
        with_lifetime(VISITS, outcome, mu, derived={"risk": "2 * x"})


@pytest.mark.parametrize("outcome", ["survival(time, dropped)", "survival(end, died)"])
def test_one_lifetime_is_not_counted_at_every_visit(outcome):
    with pytest.raises(sc.DataError, match="count as another lifetime"):
        with_lifetime(VISITS, outcome, "log(k)")


def test_a_lifetime_may_depend_on_a_units_parameters():
    once = VISITS.assign(**VISITS[["end", "died"]].where(VISITS["time"] >= 3))
    model = with_lifetime(once, "survival(end, died)", "log(k)")
    assert model.stan_data["code"][1].tolist() == [2, 2, 0, 2, 2, 1, 2, 2, 0]


def test_an_empty_outcome_can_be_declared_but_not_fitted():
    with pytest.raises(sc.DataError, match="'y' is missing in every row"):
        decay(DATA.assign(y=np.nan)).fit()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (doses(), "no row for unit 'b'.*amount 0"),
        ({"lag": {"x": "k"}}, "No dose goes into 'x', so its lag"),
        ({"bioavailability": {"x": 0.5}}, "so its bioavailability"),
        (doses(id=["a", "b"]) | {"duration": {"x": "k"}}, "No dose with rate -2 goes into 'x'"),
        (doses(id=["a", "b"]) | {"t0": "k"}, "doses before t0 = k for units 'a' and 'b'"),
        ({"parameters": {"kg": sc.Varying("kg")}}, "Varying 'kg' is used nowhere"),
        ({"parameters": {"kg": sc.Constant("kg")}}, "'kg' is used nowhere"),
        (
            {"parameters": {"tau": sc.Shared(1)}, "switch_times": "tau"},
            "'tau', so its posterior is its prior",
        ),
        ({"equations": "ddt_x = (fmod(t, 24) < 1) - k * x;"}, "line 1: .*switch_times"),
        ({"equations": "real since = t - 3;\nddt_x = (since > 0) - k * x;"}, "line 2: .*switch_times"),
        ({"equations": "ddt_x = (t == 12) - k * x;"}, "give the input as doses"),
    ],
)
def test_what_would_have_no_effect_is_warned_of(changes, message):
    with pytest.warns(sc.StancensWarning, match=message):
        decay(DATA, **changes)


@pytest.mark.parametrize(
    "changes",
    [
        doses(id=["a", "b"], amount=[1, 0]),
        {"equations": "ddt_x = (fmod(t, 24) < 1) - k * x;", "switch_times": [1, 24, 25]},
        {"equations": "real gap = x - t;\nddt_x = (gap > 0) + (x > t) + (t == 0 ? 1 : 1 / t) - k * x;"},
        {"equations": "ddt_x = (1 < t && t - k < 14) - (x > 1 == k > 1) * x;"},
    ],
)
def test_what_is_meant_is_not_warned_of(changes):
    with warnings.catch_warnings(action="error"):
        assert decay(DATA, **changes).parameter_names == ("x0", "k", "sigma")


@pytest.mark.parametrize(
    "changes",
    [
        {"equations": f"ddt_x = {'-' * 3000}k * x;"},
        {"equations": f"ddt_x = -k * {'(' * 5000}x{')' * 5000};"},
        {"equations": f"ddt_x = -k * {'exp(' * 51}x{')' * 51};"},
        {"equations": f"ddt_x = -k{' + x' * 5000};"},
        {"equations": f"ddt_x = {'x ? 1 : ' * 2000}k;"},
        {"equations": f"{'if (k) ' * 3000}ddt_x = 1;"},
        {"equations": "ddt_x = -k;" + "ddt_x += x;" * 10**6},
        {"derived": {"a": "k^" * 2000 + "k"}},
        {"derived": {f"a{i}": "k" for i in range(100_000)}},
        {"states": {"x": sc.State("x0" + " * 1" * 2000)}},
        {"observations": sc.Observation("y", mu="!" * 2000 + "x", sigma="sigma")},
        {"switch_times": np.arange(1e6)},
        doses(id=["a", "b"], every=1e-9, repeats=1e12),
    ],
)
def test_too_large_a_model_is_refused_at_once(changes):
    start = time.process_time()
    with pytest.raises(sc.StancensError, match="limit"):
        decay(DATA, **changes)
    assert time.process_time() - start < 1
