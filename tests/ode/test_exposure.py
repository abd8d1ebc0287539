"""Exposure against closed forms, and predictions under other doses."""

import numpy as np
import pandas as pd
import pytest
from ode.models import at, oral
from scipy import optimize, stats

import stancens as sc
from stancens.ode.piecewise import Piecewise

DATA = pd.DataFrame({"subject": ["A", "A", "B", "B"], "time": [1, 24] * 2, "conc": [3, 1, 4, 2.0]})
OWN = pd.DataFrame({"subject": ["A", "B"], "time": 0, "state": "gut", "amount": [4, 8]})
KE = 0.1


def fit_at(ka=1.0):
    """C is the amount in the blood."""
    return at(oral(DATA, OWN), **{"ka[A]": ka, "ka[B]": ka, "cl[A]": KE, "cl[B]": KE, "cl": KE})


def dose(state="blood", **columns):
    return pd.DataFrame({"time": [0], "state": state, "amount": 10, **columns})


def absorbed(t, ka, ke=KE):
    t = np.maximum(t, 0)
    return ka / (ka - ke) * (np.exp(-ke * t) - np.exp(-ka * t))


@pytest.mark.parametrize("ka", [0.3, 500])
def test_an_oral_dose_however_sharp_its_peak(ka):
    found = fit_at(ka).exposure("C", window=(0, 1000), above=2)["estimate"]
    top = np.log(ka / KE) / (ka - KE)
    for unit, amount in (("A", 4), ("B", 8)):
        rise, fall = (
            optimize.brentq(lambda t, a=amount: a * absorbed(t, ka) - 2, top, end) for end in (0, 1000)
        )
        expected = [amount / KE, amount * absorbed(top, ka), 0, fall - rise]
        np.testing.assert_allclose(found[unit], expected, rtol=5e-4, atol=1e-9)


def test_the_window_opens_after_a_dose_and_closes_before_one():
    regimen = dose(every=12, repeats=30)
    found = fit_at().exposure("conc", (240, 264), 8, doses=regimen, units="typical")["estimate"]["typical"]
    peaks = 10 * (1 - np.exp(-KE * 12 * np.array([21, 22]))) / (1 - np.exp(-KE * 12))
    troughs = peaks * np.exp(-KE * 12)
    expected = [(peaks - troughs).sum() / KE, peaks[1], troughs[0], np.log(peaks / 8).sum() / KE]
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_an_infusion_peaks_as_it_ends():
    found = fit_at().exposure("blood", (1, 30), doses=dose(duration=0.7 * np.pi), units=["B"])["estimate"][
        "B"
    ]
    plateau = 10 / (0.7 * np.pi * KE)
    peak, first = (plateau * -np.expm1(-KE * t) for t in (0.7 * np.pi, 1))
    last = peak * np.exp(-KE * (30 - 0.7 * np.pi))
    np.testing.assert_allclose(
        found, [plateau * (0.7 * np.pi - 1) + (first - last) / KE, peak, last], rtol=1e-5
    )


def test_each_draw_has_its_own_answer():
    prior = oral(DATA, OWN).sample_prior(60, chains=2, seed=1, progress=False)
    found = prior.exposure("C", (0, 24), doses=dose(), draws=True)
    assert found.dims == ("chain", "draw", "unit", "quantity")
    ke, cl = prior.draws()[["ke", "cl[B]"]].to_numpy().T
    area = 10 / cl * -np.expm1(-ke * 24)
    np.testing.assert_allclose(found.sel(unit="B", quantity="auc").to_numpy().ravel(), area, rtol=1e-4)
    table = prior.exposure("C", (0, 24), doses=dose(), prob=0.8)
    np.testing.assert_allclose(table.loc["B", "auc"], np.quantile(area, [0.5, 0.1, 0.9]), rtol=1e-4)


@pytest.mark.parametrize("ka", [2.0, 1e9])
def test_corners_and_jumps_at_times_that_differ_between_draws(ka):
    lag, ke = np.random.default_rng(1).lognormal([[0], [-1.5]], 0.4, (2, 200))[..., None]
    curve = Piecewise(np.array([0.0, 48]), 0.3, 0.0)
    while curve.wanted.size:
        curve.take(absorbed(curve.wanted - lag, ka, ke))
    area, peak, trough, above = curve.summaries()
    lag, ke = lag[:, 0], ke[:, 0]
    top = np.log(ka / ke) / (ka - ke)
    left = np.exp(-ke * (48 - lag)) * ka / (ka - ke)
    crossings = [
        [optimize.brentq(lambda t, k=k: absorbed(t, ka, k) - 0.3, t, end) for end in (0, 99)]
        for k, t in zip(ke, top, strict=True)
    ]
    np.testing.assert_allclose(area, (1 - left) / ke, rtol=2e-3)
    np.testing.assert_allclose(peak, absorbed(top, ka, ke), rtol=2e-3)
    np.testing.assert_allclose(above, np.diff(crossings)[:, 0], atol=48 * 1e-3)
    assert not trough.any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "blod"}, "Did you mean 'blood'"),
        ({"window": 24}, "a start and an end"),
        ({"window": (24, 12)}, "must start at t0"),
        ({"window": (-1, 12)}, "must start at t0"),
        ({"window": (0, np.inf)}, "finite time"),
        ({"above": "high"}, "above must be a finite number"),
        ({"units": "new"}, "Give them as doses="),
        ({"doses": OWN[:1]}, "none for unit 'B'"),
        ({"doses": dose(every=0.001, repeats=10**6)}, "shorter window"),
    ],
)
def test_bad_requests(arguments, message):
    with pytest.raises(sc.StancensError, match=message):
        fit_at().exposure(**{"name": "C"} | arguments)


def test_predictions_and_scores_under_other_doses():
    fit, mean = fit_at(), 10 * np.exp(-KE * DATA["time"])
    np.testing.assert_allclose(fit.predict(doses=dose()).mean()["estimate"], mean, rtol=1e-5)
    score = fit.log_score(DATA, doses=dose())
    assert score.elpd == pytest.approx(stats.norm.logpdf(DATA["conc"], mean).sum(), rel=1e-5)
    fitted = np.repeat([4, 8], 2) * absorbed(DATA["time"], 1)
    np.testing.assert_allclose(fit.predict(DATA).mean()["estimate"], fitted, rtol=1e-5)


def test_a_new_unit_never_goes_without_its_doses():
    fit, new = fit_at(), DATA.replace({"A": "X", "B": "Y"})
    doses = OWN.replace({"A": "X", "B": "Y"})
    found = fit.predict(new, groups="population", doses=doses).mean()["estimate"]
    np.testing.assert_allclose(found, np.repeat([4, 8], 2) * absorbed(DATA["time"], 1), rtol=1e-5)
    for ask in (fit.predict, fit.log_score):
        for rows, given, message in (
            (new, None, "Give them as doses="),
            (new, doses[:1], "none for unit 'Y'"),
            (new.drop(columns="subject"), OWN, "rows have no column 'subject'"),
        ):
            with pytest.raises(sc.StancensError, match=message):
                ask(rows, groups="new", doses=given)
