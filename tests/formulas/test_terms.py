"""A term means what it says, or is refused with the way to say it."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest

import stancens as sc


def table(n=120, seed=1):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.uniform(0.5, 2, (n, 4)), columns=list("xzuv"))
    data = data.assign(a=rng.random(n) < 0.5, b=rng.random(n) < 0.5, dose=rng.integers(1, 4, n))
    return data.assign(g=rng.choice(["north", "south"], n), y=data["x"] + rng.normal(size=n))


def mode(terms, data):
    return sc.Regression(f"y ~ {terms}", data, priors="flat").fit("map")


def means(fit, rows=None):
    return fit.predict(rows).mean()["estimate"].to_numpy()


def least_squares(columns, y):
    design = np.column_stack([np.ones(len(y)), *columns])
    return design @ np.linalg.lstsq(design, y)[0]


@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("exp10(x)", lambda d: [10**d.x]),
        ("sin(x) + cos(x)", lambda d: [np.sin(d.x), np.cos(d.x)]),
        ("(x + z)**2", lambda d: [d.x, d.z, d.x * d.z]),
        ("(x + z)^999", lambda d: [d.x, d.z, d.x * d.z]),
        ("I(a + b)", lambda d: [1.0 * d.a + d.b]),
        ("I((x > 1) + (z > 1) - a)", lambda d: [1.0 * (d.x > 1) + (d.z > 1) - d.a]),
        ("I(-a * x)", lambda d: [-1.0 * d.a * d.x]),
        ("dose + C(dose):x", lambda d: [d.dose, *(d.x * (d.dose == k) for k in (1, 2, 3))]),
        ("a / x", lambda d: [d.a, d.a * d.x]),
        (". - y - g - dose - a - b - u - v", lambda d: [d.x, d.z]),
    ],
)
def test_terms_against_least_squares(terms, columns):
    data = table()
    np.testing.assert_allclose(means(mode(terms, data)), least_squares(columns(data), data.y), atol=1e-4)


def test_the_callers_own_function_comes_before_ours():
    def center(values):
        return values**3

    data = table()
    fit = sc.Regression("y ~ center(x)", data, priors="flat").fit("map")
    np.testing.assert_allclose(means(fit), least_squares([data.x**3], data.y), atol=1e-4)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("x + x**2", r"I\(x\*\*2\)"),
        ("x + x^2", r"I\(x\*\*2\)"),
        ("log(x)**2", r"I\(log\(x\)\*\*2\)"),
        ("(x + 1)**2", r"I\(\(x \+ 1\)\*\*2\)"),
        ("x**0.5", r"I\(x\*\*0.5\)"),
        ("x * x", r"I\(x \* x\)"),
        ("x + x:x", r"I\(x \* x\)"),
        ("x + 1 / z", r"I\(1 / z\)"),
        ("x / z", r"'x' is a number.*I\(x / "),
        ("x - z", r"'z' is not among.*I\(\.\.\. - z\)"),
        (". - Dose", "'Dose' is not among"),
        ("horseshoe(x + z + u) - u", "'u' is not among"),
        ("(x + x**2 | g)", r"I\(x\*\*2\)"),
        ("I(x^2)", r"Write I\(x \*\* 2\)"),
        ("np.maximum(x, z, u)", "takes 2 arguments, not 3"),
        ("log(x, 10)", "takes 1 argument, not 2"),
        ("strata(g)", "baseline hazard"),
        ("factor(g)", r"C\(x\)"),
        ("s(x):g", "a term of its own"),
    ],
)
def test_arithmetic_that_would_be_ignored(terms, message):
    with pytest.raises(sc.ModelError, match=message):
        sc.Regression(f"y ~ {terms}", table())


@pytest.mark.parametrize("formula", ["y ~ logit(x)", "y ~ cluster(g)", "logit(y) ~ x", "y + logit(x) ~ z"])
def test_an_unknown_function_is_not_taken_for_a_slip(formula):
    with pytest.raises(sc.ModelError) as error:
        sc.Regression(formula, table())
    assert "Did you mean" not in str(error.value)


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        *[(name, "lognormal") for name in ("lnorm", "log-normal", "Log Normal", "lognormall", "loggaussian")],
        *[(name, "loglogistic") for name in ("llogis", "llogistic", "log_logistic")],
        ("exp", "exponential"),
        ("Gaussian", "normal"),
        ("generalized_gamma", "gengamma"),
        ("weibullPH", "weibull_ph"),
        ("coxph", "cox"),
        *[(name, None) for name in ("genf", "invgamma", "skew_normal")],
    ],
)
def test_a_familys_hint_never_leads_to_another_model(name, meant):
    with pytest.raises(sc.DataError, match=f"Did you mean '{meant}'" if meant else "Choose from"):
        sc.family(name)


NAMES = [
    *["lead (µg/l)", "lead_µg", "yield", "class", "lambda", "wt.kg", "CD4+", "2019", "1", "a'b", 'a"b', "x)"],
    *[
        "scale",
        "C",
        "np",
        "log",
        "_s0",
        "back\\slash",
        "a:b",
        "a|b",
        "a ~ b",
        "{x}",
        "e\u0301te\u0301",
        " pad ",
    ],
]
TEMPLATES = [
    "{0} + I({0}**2)",
    "log({0}):g + np.sqrt({0})",
    "I(scale({0}) * scale({0})) + scale(z)",
    "poly({0}, 2) + offset({0} / 10)",
    "C({0} > 1, Treatment(True)) + exp({0})",
]


@pytest.mark.parametrize("name", NAMES)
def test_any_name_works_where_a_plain_one_does(name):
    data, new = table(), table(5, seed=2)
    for template in TEMPLATES:
        expected = means(mode(template.format("x"), data), new)
        for spelt in {f"`{name}`", f"Q({name!r})", *[name] * name.replace(".", "").isidentifier()}:
            fit = mode(template.format(spelt), data.rename(columns={"x": name}))
            np.testing.assert_allclose(means(fit, new.rename(columns={"x": name})), expected, err_msg=spelt)


@pytest.mark.parametrize("name", NAMES)
def test_any_name_can_be_a_category_a_group_a_spline_or_the_outcome(name):
    data = table()
    for formula, column in [
        ("y ~ C({})", "dose"),
        ("y ~ (1 + x | {})", "g"),
        ("y ~ (1 + {} || g)", "x"),
        ("y ~ s({})", "x"),
        ("y ~ horseshoe({} + z + u)", "x"),
        ("limits({}, left=0) ~ x", "y"),
    ]:
        expected = sc.Regression(formula.format(column), data).stan_data
        found = sc.Regression(formula.format(f"`{name}`"), data.rename(columns={column: name})).stan_data
        np.testing.assert_equal(found, expected, err_msg=formula)


@pytest.mark.parametrize(
    ("terms", "names"),
    [("scale(`CD4+`) + scale(`CD4-`)", ["CD4+", "CD4-"]), ("poly(wt.kg, 2) + wt_kg", ["wt.kg", "wt_kg"])],
)
def test_similar_names_keep_their_own_state(terms, names):
    data, new, rename = table(), table(3, seed=2), dict(zip("xz", names, strict=True))
    plain = mode(terms.replace("`", "").replace(names[0], "x").replace(names[1], "z"), data)
    fit = mode(terms, data.rename(columns=rename))
    np.testing.assert_allclose(fit.summary()["mean"], plain.summary()["mean"])
    np.testing.assert_allclose(means(fit, new.rename(columns=rename)), means(plain, new))


def test_coefficients_are_named_as_the_terms_were_written():
    data = table().rename(columns={"x": "wt.kg", "z": "a b"})
    model = sc.Regression('y ~ `a b` + log(wt.kg) + log(`a b`) + C(g, Treatment("south")):u', data)
    assert model.parameter_names[1:5] == (
        "a b",
        "log(`wt.kg`)",
        "log(`a b`)",
        "C(g, Treatment('south'))[north]:u",
    )


def test_a_name_in_its_other_unicode_form():
    decomposed = table().rename(columns={"x": "a\u0302ge"})
    fit = mode("\u00e2ge", decomposed)
    np.testing.assert_allclose(means(fit, decomposed), means(mode("x", table())))


def wells(sites=3, each=3):
    rng = np.random.default_rng(1)
    well = np.repeat(np.arange(sites * each), 6)
    data = pd.DataFrame({"site": [f"s{w // each}" for w in well], "well": [f"w{w}" for w in well]})
    return data.assign(x=rng.normal(size=len(well)), y=rng.normal(size=len(well)) + well % 4)


@pytest.mark.parametrize(
    "terms", ["site / well", "site:well", "site + site:well", "0 + site / well", "well %in% site"]
)
@pytest.mark.parametrize("sites", [3, 25])
def test_nested_levels_give_the_means_of_the_inner_ones(terms, sites):
    data = wells(sites, 4)
    fit = mode(terms, data)
    expected = data.groupby("well")["y"].transform("mean")
    np.testing.assert_allclose(means(fit), expected, atol=1e-4)
    np.testing.assert_allclose(means(fit, data[::7]), expected[::7], atol=1e-4)
    with pytest.raises(sc.DataError, match=r"combination of 'site' and 'well' that is in row 1"):
        fit.predict(pd.DataFrame({"site": ["s0", "s1"], "well": "w1"}))


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("empty", [(False, False), (False, True), (True, False), (True, True)])
def test_an_empty_cell(empty, as_text):
    data = table()
    gone = (data["a"] == empty[0]) & (data["b"] == empty[1])
    data = data.astype({"a": str, "b": str}) if as_text else data
    fit = mode("a * b", data[~gone])
    expected = data[~gone].groupby(["a", "b"])["y"].transform("mean")
    np.testing.assert_allclose(means(fit, data[~gone]), expected, atol=1e-4)
    with pytest.raises(sc.DataError, match="no row with the combination of 'a' and 'b'"):
        fit.predict(data[gone])


def test_effects_and_plots_beside_an_empty_cell():
    fit = mode("x + site / well", wells()[3:])
    with pytest.warns(sc.StancensWarning, match="'site' and 'well' .* left out"):
        effects = fit.effects()
    assert effects["estimate"].item() == pytest.approx(fit.summary().loc["x", "mean"])
    with pytest.raises(sc.DataError, match="combination"):
        fit.effects("site")
    assert fit.plot_effect("x").axes


TEXT = {
    "object": object,
    "string": "string[python]",
    "arrow": "string[pyarrow]",
    "arrow dtype": lambda values: values.astype("string").convert_dtypes(dtype_backend="pyarrow"),
    "category": "category",
    "bytes": lambda values: values.map(str.encode).astype(object),
}


@pytest.mark.parametrize("dtype", TEXT)
def test_every_text_dtype_reads_alike(dtype):
    rng = np.random.default_rng(1)
    clean = pd.DataFrame(
        {
            "result": rng.choice(["ND", "2.500,5", "<1.500", "1.900", "3.100"], 80),
            "limit": "1.250",
            "state": rng.choice(["décédé", "vivant"], 80),
            "site": rng.choice(["Genève", "Sion"], 80),
        }
    ).astype(object)
    untidy = clean.map(lambda text: rng.choice([text, f" {text} ", text.replace("è", "e\u0300")]))
    untidy["state"] = untidy["state"].map(lambda text: rng.choice([text, text.replace("é", "e\u0301")]))
    convert = TEXT[dtype] if dtype in ("arrow dtype", "bytes") else lambda values: values.astype(TEXT[dtype])
    loaded = untidy.apply(convert).assign(time=np.arange(1, 81))
    if dtype == "category":
        loaded["site"] = loaded["site"].cat.reorder_categories(sorted(set(untidy["site"]), key=str.strip))
    for left in ("reported(result, limit, decimal=',', thousands='.')", "survival(time, state == 'décédé')"):
        with warnings.catch_warnings(action="error"):
            first, second = (
                sc.Regression(f"{left} ~ site", rows, "lognormal").fit("map")
                for rows in (clean.assign(time=loaded["time"]), loaded)
            )
        pd.testing.assert_frame_equal(second.summary(), first.summary())
        np.testing.assert_allclose(means(first, loaded), means(first))
        by_site = [fit.predict(by="site").median()["estimate"].to_dict() for fit in (first, second)]
        assert by_site[1] == pytest.approx(by_site[0])


@pytest.mark.parametrize("terms", ["g", "C(g)", "(1 | g)"])
@pytest.mark.parametrize(
    "pair", [("north", "NORTH"), ("St. Mary", "St Mary"), ("MW-1", "MW1"), ("Zürich", "Zurich")]
)
def test_levels_that_look_alike(pair, terms):
    with pytest.warns(sc.DataWarning, match="differ only in") as caught:
        sc.Regression(f"y ~ {terms}", table().assign(g=[*pair, "other"] * 40))
    assert all(repr(label) in str(caught[0].message) for label in pair)


def test_levels_whose_signs_matter():
    with warnings.catch_warnings(action="error"):
        sc.Regression("y ~ g", table().assign(g=["A+", "A-", "A", "w1-11", "w11-1", "w111"] * 20))


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y", "%Y-%m-%dT%H:%M", None],
)
def test_dates_are_not_categories_unless_asked(spelling):
    dates = pd.Series(pd.date_range("2024-01-05", periods=6, freq="17D").repeat(20))
    data = table().assign(day=dates.dt.strftime(spelling) if spelling else dates.dt.date)
    with pytest.raises(sc.DataError, match=r"'day' holds dates.*C\(day\)"):
        sc.Regression("y ~ day", data)
    assert len(sc.Regression("y ~ C(day)", data).parameter_names) == 7


@pytest.mark.parametrize("spelling", ["{}%", "{} kg", "${}"])
def test_many_numbers_with_units_are_not_categories(spelling):
    with pytest.raises(sc.DataError, match="numbers with units"):
        sc.Regression("y ~ w", table().assign(w=[spelling.format(k % 30) for k in range(120)]))
    few = table().assign(w=[spelling.format(k % 3) for k in range(120)])
    assert len(sc.Regression("y ~ w", few).parameter_names) == 4


def test_a_power_of_a_sum_has_each_interaction_once():
    assert len(sc.Regression("y ~ (x + z + u + v)**10", table()).parameter_names) == 2**4 + 1


PAST_THE_LIMITS = """
import resource, time
import numpy as np, pandas as pd, stancens as sc
data = pd.DataFrame(np.random.default_rng(1).random((200, 41))).add_prefix("x").assign(y=1.0, g="a")
sc.Regression("y ~ bs(x0, df=4)", data)
resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30, 2 * 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 20,) * 2)
names = list(data.columns[:40])
for terms in [
    "bs(x0, df=1000000)", "bs(x0, 1000000)", "bs(x0, degree=10**6)", "cr(x0, df=10**6)", "poly(x0, 10**8)",
    "hashed(x0, 10**9)", "I(" + "-" * 3000 + "x0)", "I(" + "x0 + " * 3000 + "x1)",
    "(" * 3000 + "x0" + ")" * 3000,
    "log(" * 500 + "x0" + ")" * 500, "(" + "+".join(names) + ")**10", "*".join(names), "x0 + " * 10**6 + "x1",
    ":".join(f"C(g, levels=['a', '{k}'])" for k in range(40)), "I(x0 * 9**9**9)",
    "+".join(f"x{k}" for k in range(20000)), "+".join(f"I(x0 + {k})" for k in range(9000)),
]:
    start = time.process_time()
    try:
        sc.Regression("y ~ " + terms, data)
    except sc.StancensError as error:
        assert "limit" in str(error) or "Overflow" in str(error), error
    else:
        raise AssertionError(terms[:50])
    print(round(time.process_time() - start, 2), terms[:30])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on memory")
def test_a_formula_past_the_limits_is_refused_under_a_cap_on_memory_and_time():
    run = subprocess.run([sys.executable, "-c", PAST_THE_LIMITS], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert len(run.stdout.splitlines()) == 17


@pytest.mark.parametrize("count", [3000, 3001])
def test_a_run_of_signs_is_refused(count):
    with pytest.raises(sc.ModelError, match="sign"):
        sc.Regression("y ~ x " + "-" * count + " z", table())
