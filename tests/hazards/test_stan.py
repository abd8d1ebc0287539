"""Each hazard family's model block, generated `log_lik` and NumPy twin are one likelihood."""

import numpy as np
import pytest
from regression_data import every_kind
from stan_twin import assert_stan_equals_twin
from survival_data import COMPETING, HAZARDS, SURVIVAL, competing, trial

import stancens as sc
from stancens.families.registry import HAZARD_FAMILIES

FORMULA = "interval(lower, upper) ~ x + arm + offset(shift)"
WINDOW = {"truncation": ("entry", "exit"), "weights": "count"}


def near_the_start(model):
    start = np.concatenate([part.start(1.0) for part in model._parameters.components])
    return start + np.random.default_rng(1).normal(0, 0.03, (3, len(start)))


def test_every_hazard_family_is_tested():
    assert {sc.family(family).name for family in HAZARDS.values()} == set(HAZARD_FAMILIES)


@pytest.mark.parametrize("name", HAZARDS)
def test_the_model_block_equals_the_rows_near_and_in_far_tails(name):
    model = sc.Regression(FORMULA, every_kind(150), HAZARDS[name], **WINDOW)
    points = near_the_start(model)
    assert_stan_equals_twin(model, points)
    for distance in (10, -40, -300, *[40, 300] * (name in ("odds", "probit"))):
        far = model._parameters.with_values(points[0], {"Intercept": distance})
        assert_stan_equals_twin(model, np.array([points[0], far]))


@pytest.mark.parametrize(
    ("name", "terms", "options"),
    [
        ("cox", "strata(batch) + tve(x) + tve(arm, df=1)", WINDOW),
        ("royston_parmar", "strata(batch) + tve(x)", {"cure": "arm", "background": "rate"}),
    ],
)
def test_so_it_does_with_strata_effects_that_change_cure_and_a_background(name, terms, options):
    data = every_kind(300).assign(rate=0.1)
    data = data[(data["lower"] == data["upper"]) | data["upper"].isna()] if "cure" in options else data
    model = sc.Regression(f"{FORMULA} + {terms}", data, HAZARDS[name], **options)
    assert_stan_equals_twin(model, near_the_start(model))


@pytest.mark.parametrize("name", ["cox", "royston_parmar"])
def test_nuts_agrees_with_importance_sampling_of_the_twin(name):
    model = sc.Regression(SURVIVAL + "x + arm", trial(1500), HAZARDS[name])
    fit, weighted = (model.fit(method, seed=1, progress=False) for method in ("nuts", "laplace"))
    assert fit.diagnostics.ok and fit.ppc().ok and fit.pit().ok and weighted.diagnostics.method == "laplace"
    found, expected = fit.summary()[:3], weighted.summary()[:3]
    assert (np.abs(found["mean"] - expected["mean"]) < 0.2 * expected["sd"]).all()
    np.testing.assert_allclose(found["sd"], expected["sd"], rtol=0.1)
    np.testing.assert_allclose(fit.log_lik("stan", draws=20), fit.log_lik(draws=20), rtol=1e-8)


def test_causes_of_different_families_share_one_program(tmp_path):
    families = {"relapse": "cox", "death": "weibull"}
    model = sc.MultiState(COMPETING + "x + arm", competing(), families)
    fit, mode = model.fit(seed=1, progress=False), model.fit("map").summary()
    assert fit.diagnostics.ok and fit.ppc().ok
    assert (np.abs(fit.summary()["mean"] - mode["mean"]) < 0.4 * mode["sd"]).all()
    assert fit.loo(source="stan").elpd == pytest.approx(fit.loo().elpd)
    assert "m2_log_lik" in (code := model.write_stan(tmp_path).read_text()) and "relapse" not in code


def test_a_spline_that_starts_almost_flat_does_not_diverge():
    data = trial(120)
    data.loc[0, ["time", "status"]] = 1e-5, 1
    fit = sc.Regression(SURVIVAL + "x + arm", data, sc.RoystonParmar()).fit(seed=1, progress=False)
    assert fit.diagnostics.ok and not any("diverged" in note for note in fit.diagnostics.notes)
