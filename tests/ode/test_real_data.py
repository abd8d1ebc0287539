"""Theophylline against R's nlme, and viral decay in ACTG 315."""

import numpy as np
import pytest
import reference
from ode.models import QUIET, biphasic, oral

import stancens as sc


@pytest.fixture(scope="module")
def theophylline():
    data = reference.table("theoph.csv")
    doses = data.drop_duplicates("subject").assign(time=0, state="gut").rename(columns={"dose": "amount"})
    solved = oral(data, doses[["subject", "time", "state", "amount"]])
    closed = sc.OdeModel(
        None,
        data,
        unit="subject",
        time="time",
        states={"C": sc.State(solution="dose * ke * ka / cl * (exp(-ke * t) - exp(-ka * t)) / (ka - ke)")},
        parameters={
            "ka": sc.Random(1),
            "ke": sc.Shared(0.1),
            "cl": sc.Random(0.05),
            "sigma": sc.Shared(1),
            "dose": sc.Constant("dose"),
        },
        observations=[sc.Observation("conc", "normal", mu="C", sigma="sigma")],
    )
    return solved.fit(chains=2, **QUIET), closed.fit(**QUIET)


def test_theophylline_agrees_with_nlme(theophylline):
    (answer,) = reference.answers("nonlinear.json")
    for fit in theophylline:
        draws = fit.draws()
        assert fit.diagnostics.ok
        for ours, theirs in {"ka": "lKa", "ke": "lKe", "cl": "lCl"}.items():
            expected = answer["fixed"][theirs]
            assert np.log(draws[ours]).mean() == pytest.approx(expected["est"], abs=expected["se"])
        spreads = {"sd(ka)": answer["random_sd"]["lKa"], "sd(cl)": answer["random_sd"]["lCl"]}
        for name, expected in (spreads | {"sigma": answer["residual_sd"]}).items():
            assert draws[name].mean() == pytest.approx(expected, abs=draws[name].std())


def test_the_quick_look_is_nlmes_estimate(theophylline):
    """Both use Lindstrom and Bates's method. The weak priors move only the sds, and those little."""
    (answer,) = reference.answers("nonlinear.json")
    fit = theophylline[0].model.fit("map", **QUIET)
    summary = fit.summary()
    assert fit.diagnostics.ok
    for ours, theirs in {"ka": "lKa", "ke": "lKe", "cl": "lCl"}.items():
        expected, (estimate, error) = answer["fixed"][theirs], summary.loc[ours, ["mean", "sd"]]
        assert np.log(estimate) == pytest.approx(expected["est"], abs=0.1 * expected["se"])
        assert error / estimate == pytest.approx(expected["se"], rel=0.07)
    spreads = [answer["random_sd"]["lKa"], answer["random_sd"]["lCl"], answer["residual_sd"]]
    assert summary.loc[["sd(ka)", "sd(cl)", "sigma"], "mean"].to_numpy() == pytest.approx(spreads, rel=0.07)
    own = summary.index.str.contains("[", regex=False)
    spread = np.log(theophylline[0].draws()[summary.index[own]]).std().to_numpy()
    assert (summary["sd"] / summary["mean"])[own].to_numpy() == pytest.approx(spread, rel=0.25)


def test_the_equations_and_the_closed_form_agree(theophylline):
    solved, closed = (fit.summary() for fit in theophylline)
    error = closed["sd"] * np.sqrt(1 / solved["ess_bulk"] + 1 / closed["ess_bulk"])
    assert ((solved["mean"] - closed["mean"]).abs() < 4 * error).all()


def test_substituting_the_limit_changes_the_second_slope():
    data = reference.table("actg315.csv")
    censored, substituted = (
        biphasic(data, outcome).fit(**QUIET) for outcome in ("nondetect(vl, cens)", "vl")
    )
    assert censored.diagnostics.ok and substituted.diagnostics.ok
    right, wrong = (fit.summary() for fit in (censored, substituted))
    assert right.loc["k2", "mean"] - wrong.loc["k2", "mean"] > wrong.loc["k2", "sd"]
