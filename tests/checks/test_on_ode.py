"""The same checks, scores and files on an ODE fit, and on a model with two responses."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
from censored_samples import censored_sample
from ode.models import QUIET, decay, rows

import stancens as sc
from stancens.engine.options import FitOptions
from stancens.engine.posterior import Draws, Posterior

plt.switch_backend("agg")
pytestmark = pytest.mark.filterwarnings("ignore::stancens.ConvergenceWarning")


@pytest.fixture(scope="module")
def fit():
    data, rng = rows([0.5, 1, 1.5, 2, 3], units=range(8)), np.random.default_rng(4)
    y = 2 * np.exp(-rng.lognormal(0, 0.3, 8)[data["id"]] * data["time"] + rng.normal(0, 0.2, len(data)))
    data = data.assign(y=np.maximum(y, 0.1).where(data.index != 7))
    model = decay(data, "limits(y, left=0.1)", positive=True, parameters={"k": sc.Random(1)})
    return model.fit(chains=2, draws=400, **QUIET)


def test_scores(fit):
    np.testing.assert_allclose(fit.log_lik("stan", draws=10), fit.log_lik(draws=10), atol=1e-3)
    loo, by_unit = fit.loo(), fit.kfold(2, by=fit.model.unit_column)
    assert loo.n_data_points == by_unit.n_data_points == 39
    assert fit.log_score(fit.model.data).elpd == pytest.approx(loo.elpd + loo.p, abs=0.01)
    assert by_unit.elpd < loo.elpd - 10  # a new unit is harder to predict than a new row
    assert az.loo(fit.to_arviz()).se == pytest.approx(loo.se, abs=0.05)


def test_a_right_model_passes(fit):
    assert all(check.ok for check in (fit.ppc(), fit.ppc(by="id"), fit.pit(), fit.pit(loo=True)))


def test_a_loaded_fit_is_checked_without_trust_but_solved_only_with_it(fit, tmp_path):
    fit.save(path := tmp_path / "fit.nc")
    loaded = sc.load(path)
    assert (type(loaded), repr(loaded)) == (type(fit), repr(fit))
    assert (loaded.loo().elpd, loaded.pit().p_value) == (fit.loo().elpd, fit.pit().p_value)
    for solve in (
        lambda: loaded.trajectories([1.0]),
        lambda: loaded.kfold(2),
        lambda: loaded.log_lik("stan"),
    ):
        with pytest.raises(sc.StancensError, match="trust=True"):
            solve()
    assert sc.load(path, trust=True).trajectories([1.0], samples=9).equals(fit.trajectories([1.0], samples=9))


class SideBySide:
    """Two regressions on the same rows, as one model. Its scores must be the sums of theirs."""

    def __init__(self, models):
        self.models, self.data = models, models[0].data
        self.responses = tuple(model.responses[0] for model in models)

    def row_parameters(self, draws, data=None, response=0, groups="known"):
        model = self.models[response]
        return model.row_parameters(
            Draws(model.parameter_names, np.split(draws.values, 2, axis=2)[response]), data
        )

    def infer(self, options, held_out=None):
        masks = (None, None) if held_out is None else held_out.reshape(2, -1)
        parts = [model.infer(options, mask) for model, mask in zip(self.models, masks, strict=True)]
        values = np.concatenate([part.draws.values for part in parts], axis=2)
        return Posterior(Draws(tuple("abcdef"), values), parts[0].diagnostics)


def test_two_responses():
    data = censored_sample("right", 400, seed=0)[0]
    data["z"] = (data.x + np.random.default_rng(1).normal(size=400)).where(data.index % 4 > 0)
    models = [sc.Regression("survival(y, event) ~ x", data, "weibull"), sc.Regression("z ~ x", data)]
    options, joined = FitOptions.read(method="laplace", draws=250, **QUIET), SideBySide(models)
    *singles, both = (sc.Fit(model, model.infer(options), options) for model in (*models, joined))
    loo, exported = both.loo(), both.to_arviz()
    assert loo.elpd == pytest.approx(sum(fit.loo().elpd for fit in singles), abs=0.01)
    assert both.kfold(3).elpd == pytest.approx(loo.elpd, abs=6)
    assert az.loo(exported).se == pytest.approx(loo.se, abs=0.01)
    assert both.log_lik().response.to_series().value_counts().to_dict() == {"y": 400, "z": 400}
    assert [exported.posterior_predictive[name].shape[2] for name in "yz"] == [400, 300]
    assert both.pit().values.count().to_dict() == both.ppc().table.rows.to_dict() == {"y": 400, "z": 300}
    assert [ax.get_xlabel() for ax in both.plot_ppc().axes] == ["y", "z"]
    plt.close("all")
