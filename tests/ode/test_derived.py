"""Derived parameters, such as a half-life, wherever parameters are reported."""

from dataclasses import replace

import numpy as np
import pytest
from ode.models import at
from ode.test_solutions import VALUES, dosing_model

import stancens as sc
from stancens.engine.options import FitOptions
from stancens.engine.posterior import Diagnostics, Draws, Posterior
from stancens.ode.derived import NEARBY_STEP


def finished(model, posterior):
    """The fit, as fitting leaves it."""
    options = FitOptions(progress=False)
    return model.fit_class(
        model, replace(posterior, draws=model.integrator.with_rows(posterior.draws, options)), options
    )


@pytest.fixture(scope="module")
def fit():
    """Units a and b have volumes of 10 and 20."""
    model = dosing_model(cl=sc.Random(2, formula="volume"))
    names = model.integrator.target.hierarchy.names
    values = np.random.default_rng(1).uniform(0.1, 0.9, (2, 10, len(names)))
    return finished(model, Posterior(Draws(names, values), Diagnostics("nuts", "given")))


def test_the_typical_unit_and_each_unit_that_differs(fit):
    population, draws = list(fit.summary(population=True).index), fit.draws()
    assert population[-4:] == ["sd(cl)", "half_life", "slow", "gap"]
    units = ["cl[a]", "cl[b]", "half_life[a]", "half_life[b]"]
    assert list(fit.summary().index) == population + units == list(fit.model.parameter_names)
    typical = draws["cl"] * np.exp(15 * draws["cl:volume"])
    np.testing.assert_allclose(draws["half_life"], np.log(2) * 15 / typical)
    np.testing.assert_allclose(draws["half_life[b]"], np.log(2) * 20 / draws["cl[b]"])


def test_they_are_saved_and_exported(fit, tmp_path):
    fit.save(path := tmp_path / "fit.nc")
    loaded = sc.load(path)
    assert loaded.summary(population=True).equals(fit.summary(population=True))
    assert {"half_life", "half_life[a]"} < set(loaded.to_arviz(pointwise=False)["posterior"].data_vars)


def test_a_model_saved_without_them_does_not_ask_for_them(fit):
    stored = {key: value for key, value in fit.model.to_dict().items() if key != "reports_derived"}
    assert "half_life" not in at(sc.OdeModel.from_dict(stored, fit.model.data)).summary(population=True).index


def test_a_whole_draw_can_be_simulated_from_but_a_half_life_cannot_be_set(fit):
    values, exactly = fit.summary()["mean"].to_dict(), lambda truth, rng: sc.interval(truth, truth)
    simulated = fit.model.simulate(values, censoring=[None, exactly], seed=1)
    assert simulated.attrs["parameters"]["ka"] == pytest.approx(values["ka"])
    with pytest.raises(sc.DataError, match="no parameter 'half_life'"):
        fit.model.simulate({"half_life": 2})


def test_at_a_mode_errors_come_by_the_delta_method():
    names, mode = tuple(VALUES), np.array(list(VALUES.values()))
    root = 0.1 * mode[:, None] * np.random.default_rng(1).normal(size=(len(mode), len(mode)))
    plain = Posterior.at_mode(names, mode, np.linalg.norm(root, axis=1), [True] * len(mode), None)
    nearby = {"nearby": (mode + NEARBY_STEP * np.vstack([root.T, -root.T]))[None, None]}
    draws = replace(plain.draws, auxiliary=plain.draws.auxiliary | nearby)
    fit = finished(dosing_model(), replace(plain, draws=draws))
    table, gap = fit.summary(), np.linalg.norm(root[names.index("F")] - root[names.index("a")])
    assert "nearby" not in fit._draws.auxiliary
    # A half-life's interval is that of the clearance, turned over. A difference's may reach below 0.
    assert table.loc["half_life[a]", "lower"] == pytest.approx(
        np.log(2) * 10 / table.loc["cl", "upper"], rel=1e-4
    )
    assert table.loc["gap", "lower"] == pytest.approx(VALUES["F"] - VALUES["a"] - 1.959964 * gap, rel=1e-4)
    assert np.isnan(finished(dosing_model(), plain).summary().loc["half_life", "sd"])
