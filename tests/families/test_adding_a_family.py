"""A family that is not a location and a scale needs only its own declaration. This one is Gompertz's."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import stancens as sc
from stancens.families import FAMILIES
from stancens.families.base import EffectMeasure
from stancens.families.gumbel import GumbelError
from stancens.families.parameters import Location, Parameter
from stancens.families.transformation import Transformation


class Growth(Parameter):
    """The slope of the log hazard in time, so its prior follows the unit of time."""

    def default_prior(self, scale, coefficients):
        return sc.priors.Normal(0, float(10 * np.exp(scale.centre)))


class Gompertz(Transformation):
    """The hazard is exp(mu + growth * y), and z is the log of its integral."""

    equation = "the hazard of y is exp(mu + growth * y)"

    @property
    def effect_measures(self):
        return {"hazard_ratio": EffectMeasure(lambda _, p: p["mu"])}

    def smooth_over(self, name, params):
        return np.maximum(np.abs(params["growth"]), np.exp(params["mu"])) if name == "growth" else 1.0

    def _z(self, y, mu, growth):
        return mu + self.linear(y) + np.log(special.exprel(growth * y))

    def _y(self, z, mu, growth):
        return np.log1p(np.maximum(growth * np.exp(z - mu), -1)) / growth

    def _log_slope(self, y, mu, growth):
        return -np.log(y * special.exprel(-growth * y))

    def _mass_and_mean(self, lower, upper, mu, growth):
        raise NotImplementedError("no test asks for a mean")

    def _stan_z(self, y, mu, growth):
        return f"{mu} + log(expm1({growth} * {y}) / {growth})"

    def _stan_log_slope(self, y, mu, growth):
        return f"-log(-expm1(-{growth} * {y}) / {growth})"


@pytest.fixture
def model(monkeypatch):
    parameters = Location("mu"), Growth("growth")
    gompertz = Gompertz("own_gompertz", parameters, GumbelError(), positive=True, direction=-1)
    monkeypatch.setitem(FAMILIES, "own_gompertz", gompertz)
    rng = np.random.default_rng(1)
    x = rng.normal(size=400)
    days = distribution(x, -7, 0.5, 0.002).rvs(random_state=rng)
    data = pd.DataFrame({"x": x, "days": np.minimum(days, 900), "died": days <= 900})
    return sc.Regression("survival(days, died) ~ x", data, "own_gompertz")


def distribution(x, intercept, slope, growth):
    return stats.gompertz(np.exp(intercept + slope * x) / growth, scale=1 / growth)


def test_its_mode_and_answers_are_scipys(model, tmp_path):
    data = model.data

    def deviance(p):
        rows = distribution(data["x"], p[0], p[1], p[2] / 1000)
        return -np.where(data["died"], rows.logpdf(data["days"]), rows.logsf(data["days"])).sum()

    expected = optimize.minimize(deviance, [-7, 0.5, 2], method="Nelder-Mead", tol=1e-9).x * [1, 1, 1e-3]
    sc.Regression(model.formula, data, "own_gompertz", priors="flat").fit("map").save(tmp_path / "fit.nc")
    fit = sc.load(tmp_path / "fit.nc")
    np.testing.assert_allclose(fit.summary()["mean"], expected, rtol=1e-4)
    median = fit.predict({"x": [1]}).median()["estimate"].item()
    assert median == pytest.approx(distribution(1, *expected).median(), rel=1e-4)
    assert fit.effects().loc[("hazard_ratio", "x"), "estimate"] == pytest.approx(
        np.exp(expected[1]), rel=1e-4
    )


def test_stan_samples_it(model):
    fit, mode = model.fit(seed=1, progress=False), model.fit("map").summary()
    assert fit.diagnostics.ok and fit.ppc().ok
    assert (np.abs(fit.summary()["mean"] - mode["mean"]) < 0.2 * mode["sd"]).all()
    np.testing.assert_allclose(fit.summary()["sd"], mode["sd"], rtol=0.1)
    np.testing.assert_allclose(fit.log_lik("stan", draws=20), fit.log_lik(draws=20), rtol=1e-8)
