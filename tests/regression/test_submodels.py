"""Submodels with their own rows and families share one Stan program, and each gets the fit it has alone."""

from types import SimpleNamespace

import numpy as np
import pytest
from regression_data import TOBIT, every_kind, tobit

import stancens as sc
from stancens.submodels.program import Program

QUIET = {"seed": 1, "progress": False}


def together(models):
    program = Program({prefix: model._submodel for prefix, model in models.items()})
    return SimpleNamespace(
        responses=program.responses,
        row_parameters=program.row_parameters,
        stan_log_lik=program.stan_log_lik,
        infer=lambda options, held_out=None: (
            program if held_out is None else program.without(held_out)
        ).infer(options),
    )


@pytest.fixture(scope="module")
def models():
    return {
        "level:": sc.Regression(TOBIT + "x + z", tobit(150)),
        "time:": sc.Regression("interval(lower, upper) ~ x + arm", every_kind(220), "weibull"),
    }


@pytest.mark.filterwarnings("ignore:Pathfinder failed")
@pytest.mark.parametrize("method", ["nuts", "laplace", "pathfinder", "map"])
def test_each_has_the_posterior_that_it_has_alone(models, method):
    fit = sc.Fit.run(together(models), sc.FitOptions.read(method=method, **QUIET))
    assert fit.diagnostics.ok
    assert method in repr(fit.diagnostics).lower() or fit.diagnostics.method == method == "map"
    for prefix, model in models.items():
        alone = model.fit("map" if method == "map" else "laplace", **QUIET).summary()
        joint = fit.summary().loc[prefix + alone.index].set_axis(alone.index)
        assert (np.abs(joint["mean"] - alone["mean"]) < 0.15 * alone["sd"]).all()
        np.testing.assert_allclose(joint["sd"], alone["sd"], rtol=0.1)


def test_answers_and_checks_follow_each_ones_rows(models):
    fit = sc.Fit.run(together(models), sc.FitOptions.read(method="laplace", **QUIET))
    alone = [model.fit("laplace", **QUIET) for model in models.values()]
    for number, own in enumerate(alone):
        found, expected = fit.predict(outcome=number).median(), own.predict().median()
        assert found.index.equals(expected.index)
        assert (np.abs(found - expected)["estimate"] < 0.05 * (expected["upper"] - expected["lower"])).all()
    np.testing.assert_allclose(fit.log_lik("stan", draws=20), fit.log_lik(draws=20), rtol=1e-7, atol=1e-9)
    assert fit.loo().elpd == pytest.approx(sum(own.loo().elpd for own in alone), abs=0.5)
    assert fit.kfold(5).elpd == pytest.approx(fit.loo().elpd, abs=fit.loo().se / 2)
    assert fit.pit().ok and fit.to_arviz(draws=20).log_likelihood["log_lik"].shape[2] > 300
