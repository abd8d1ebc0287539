"""R's answers on real data: flexsurv, coxph, cox.zph, survfit and riskRegression."""

import numpy as np
import pandas as pd
import pytest
import reference
from survival_data import COMPETING, TRANSITION

import stancens as sc

CASES = reference.cases("hazards.json")
# Each compiles a program of its own, and test_stan.py checks the same code.
LONG = ("heart_cox", "veteran_cox_strata")
COX = [
    case._replace(marks=[pytest.mark.long]) if case.id in LONG else case
    for case in CASES
    if case.values[0] is None or case.values[0]["model"] == "cox"
]
PARAMETRIC = [case for case in CASES if case.values[0] is None or case.values[0]["model"] != "cox"]


def build(case, **options):
    terms = [case["rhs"]]
    for key, term in {"tv_rhs": "tve({}, df=1)", "strata": "strata({})", "group": "(1 | {})"}.items():
        terms += [term.format(case[key])] if case.get(key) else []
    family = case["model"]
    if family == "spline":
        family = sc.RoystonParmar(knots=np.exp(case["knots"]), scale=case["scale"])
    elif family == "piecewise":
        family = sc.Piecewise(case["breaks"])
    options |= {"truncation": (case["entry"], None)} if case["entry"] else {}
    formula = f"interval(lower, upper) ~ {' + '.join(terms)}"
    return sc.Regression(
        formula, reference.table(case["file"]), family, background=case.get("bhazard"), **options
    )


def assert_within(found, expected, errors):
    gaps = np.abs(np.ravel(found) - expected["est"])
    assert (gaps <= errors * np.array(expected["se"]) + 1e-9).all(), (found, expected)


@pytest.mark.parametrize("case", PARAMETRIC)
def test_the_mode_is_flexsurvs(case):
    fit = build(case, priors="flat").fit("map")
    summary = fit.summary()
    varying = {f"tve({name})": value for name, value in (case["tv_coef"] or {}).items()}
    for name, expected in (case["coef"] | varying).items():
        assert_within(summary.loc[name, "mean"], expected, 0.02)
        assert summary.loc[name, "sd"] == pytest.approx(expected["se"], rel=0.01)
    assert fit.criteria()["log_lik"] == pytest.approx(case["loglik"], abs=0.01)
    times, given = case["times"], case["given"] or None
    for row in case["predictions"]:
        prediction = fit.predict(pd.DataFrame([row["x"]]))
        assert_within(prediction.survival(times, given)["estimate"], row["survival"], 0.05)
        assert_within(prediction.hazard(times)["estimate"], row["hazard"], 0.05)
        assert_within(prediction.rmst(times, given)["estimate"], row["rmst"], 0.05)


@pytest.mark.parametrize("case", COX)
def test_the_default_cox_fit_is_near_coxph(case):
    fit = build(case).fit(seed=1, progress=False)
    assert fit.diagnostics.ok, fit.diagnostics
    for name, expected in case["coef"].items():
        assert_within(fit.summary().loc[name, "mean"], expected, 0.5)
    if case["group"]:
        low, high = case["frailty_sd_interval"]
        assert low < fit.summary().loc["sd(Intercept | id)", "mean"] < high
    for name, expected in (case["zph"] or {}).items():
        found = fit.check_ph().loc[name.replace("GLOBAL", "global")]
        assert found["df"] == expected["df"]
        assert np.sqrt(found["chisq"]) == pytest.approx(np.sqrt(expected["chisq"]), abs=0.1)  # in sds


@pytest.mark.parametrize("number", [0, 1])
def test_competing_risks(number):
    case = reference.answers("competing.json")["competing"][number]
    data, times = reference.table(case["file"]), case["times"]
    fit = sc.MultiState(COMPETING + case["rhs"], data, "weibull", priors="flat").fit("map")
    curves = sc.nonparametric(COMPETING + "1", data, times=times)
    for cause in case["causes"]:
        assert_within(curves.loc[cause, "estimate"], case["aalen_johansen"][cause], 1e-6)
        np.testing.assert_allclose(curves.loc[cause, "se"], case["aalen_johansen"][cause]["se"], rtol=1e-6)
        for name, expected in case["weibull"][cause]["coef"].items():
            assert_within(fit.summary().loc[f"{cause}:{name}", "mean"], expected, 0.02)
        for row in case["predictions"]:
            found = fit.predict(pd.DataFrame([row["x"]])).incidence(times, state=cause)
            assert_within(found["estimate"], row["incidence"][cause], 0.05)


def test_illness_and_death():
    (case,) = reference.answers("competing.json")["illness_death"]
    data, times = reference.table(case["file"]), case["times"]
    fit = sc.MultiState(TRANSITION + case["rhs"], data, "weibull", id="id", priors="flat").fit("map")
    expected = sum(move["loglik"] for move in case["weibull"].values())
    assert fit.criteria()["log_lik"] == pytest.approx(expected, abs=0.01)
    curves = sc.nonparametric(TRANSITION + "1", data, times=times, id="id")
    for state, curve in case["aalen_johansen"].items():
        assert_within(curves.loc[state, "estimate"], curve, 1e-6)
        np.testing.assert_allclose(curves.loc[state, "se"], curve["se"], rtol=1e-6)
        for row in case["predictions"]:
            found = fit.predict(pd.DataFrame([row["x"]])).occupancy(times, state=state)
            assert_within(found["estimate"], row["probability"][state], 0.05)


@pytest.mark.parametrize("case", reference.cases("scores.json"))
def test_scores(case):
    data = reference.table(case["file"])
    arguments = data[case["column"]], sc.survival(data["time"], data["status"]), case["t"]
    scores = {"brier": sc.metrics.brier_score, "auc": sc.metrics.auc, "uno_c": sc.metrics.uno_concordance}
    for name, score in scores.items():
        assert score(*arguments) == pytest.approx(case[name]["est"], abs=1e-9)
