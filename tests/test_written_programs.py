"""`write_stan`: files that a Stan user can read, and that run without stancens."""

import re
import subprocess

import cmdstanpy
import numpy as np
import pytest
from ode.models import biphasic, hiv, oral, rows
from regression_data import TOBIT, tobit

import stancens as sc
from stancens.engine.toolchain import compile_program, ensure_toolchain

QUIET = {"seed": 1, "progress": False}


def grouped_ode():
    data = rows([0, 3, 10], units=range(4), y=4.0).rename(columns={"time": "day"})
    data = data.assign(secret_kg=60 + data["id"], secret_site=data["id"] // 2)
    parameters = {"P1": sc.Random(1e5, formula="secret_kg", group="secret_site")}
    return biphasic(data, parameters=parameters, correlated=["k1", "k2"])


MODELS = {
    "tobit": lambda: sc.Regression(TOBIT + "secret + z", tobit().rename(columns={"x": "secret"})),
    "terms": lambda: sc.Regression(
        TOBIT + "s(x) + horseshoe(z + arm) + (1 + x | secret)",
        tobit().assign(secret=lambda d: np.arange(len(d)) % 9),
    ),
    "quantile": lambda: sc.Regression(TOBIT + "x", tobit(), sc.Quantile(0.6)),
    "hiv": lambda: hiv.build(hiv.simulate(1, patients=3)),
    "doses": lambda: oral(rows([1, 2], subject=1, conc=1.0), {"time": [0], "state": ["gut"], "amount": [4]}),
    "groups of units": grouped_ode,
}


def without_blanks(code):
    return re.sub(r"//.*|\s", "", code)


@pytest.mark.parametrize("kind", MODELS)
def test_the_files_are_the_program(kind, tmp_path):
    model, folder = MODELS[kind](), tmp_path / "new" / "földer"
    text = model.write_stan(folder).read_text()
    whole = re.sub(r"#include (\S+)", lambda found: (folder / found[1]).read_text(), text)
    assert "#include" in text and without_blanks(whole) == without_blanks(model.stan_code)
    assert "secret" not in whole + (folder / "data.json").read_text()
    cmdstan = ensure_toolchain(progress=False).cmdstan
    command = [cmdstan.stanc, "--include-paths=.", "model.stan"]
    subprocess.run(command, cwd=folder, env=cmdstan.environment(), check=True)


@pytest.mark.parametrize(("kind", "lines"), [("tobit", 105), ("hiv", 150)])
def test_a_reader_sees_the_model_and_little_else(kind, lines, tmp_path):
    text = MODELS[kind]().write_stan(tmp_path).read_text()
    assert len(text.splitlines()) <= lines
    assert all(part in text for part in ("code == -1", "log_priors(", "~ Normal(", "parameters {"))
    everything = text + "".join(path.read_text() for path in tmp_path.glob("include/ode_[gs]*"))
    assert not re.search("dose|infus|lag|event|cure|window", everything) and "group" not in text
    assert not re.search("unpooled|pair|correlations", text)


def run_alone(model, folder, optimize, **options):
    model.write_stan(folder)
    alone = cmdstanpy.CmdStanModel(
        exe_file=compile_program(model.stan_code, optimize=optimize, progress=False)
    )
    return alone.sample(
        folder / "data.json", chains=1, seed=1, output_dir=folder, show_progress=False, **options
    )


def test_a_regression_runs_alone(tmp_path):
    model = MODELS["tobit"]()
    run, ours = run_alone(model, tmp_path, optimize=True), model.fit(**QUIET)
    means = [*run.stan_variable("mu_coefficients").mean(axis=0), run.stan_variable("sigma").mean()]
    assert (np.abs(means - ours.summary()["mean"]) < 0.2 * ours.summary()["sd"]).all()
    np.testing.assert_allclose(
        run.stan_variable("log_lik").mean(axis=0), ours.log_lik().mean(["chain", "draw"]), atol=0.05
    )


def test_an_ode_model_writes_its_parameters_by_name(tmp_path):
    model = grouped_ode()
    run = run_alone(
        model, tmp_path, optimize=False, iter_warmup=10, iter_sampling=5, inits=0.5, max_treedepth=3
    )
    names = "P1 P1_coefficient_1 P2 k1 k2 sigma sd_P1 sd_P2 sd_k1 sd_k2 group_sd_P1 cor_k1_k2"
    written = np.column_stack([run.stan_variable(name) for name in names.split()])
    expected = model.integrator.target.hierarchy.to_user(run.stan_variable("population"))
    np.testing.assert_allclose(written, expected, rtol=1e-4)


def test_a_parameter_may_have_the_name_of_stans_data():
    observation = sc.Observation("y", mu="time + y", sigma=1)
    parameters = {"time": sc.Shared(1), "y": sc.Shared(1)}
    model = sc.OdeModel(None, rows([1, 2]), time="time", parameters=parameters, observations=observation)
    assert "real time_value =" in model.stan_code and "real y_value =" in model.stan_code


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "taken").write_text("")
    with pytest.raises(sc.EngineError, match="taken"):
        MODELS["tobit"]().write_stan(tmp_path / "taken")


def test_loo_and_arviz_can_read_stans_log_lik(monkeypatch):
    fit = MODELS["tobit"]().fit("laplace", **QUIET)
    loo, table = fit.loo(), fit.to_arviz(draws=40).log_likelihood["y"]
    generated = fit.model.stan_log_lik
    monkeypatch.setattr(fit.model, "stan_log_lik", lambda draws: generated(draws) - 1)
    np.testing.assert_allclose(fit.loo(source="stan").elpd_i, loo.elpd_i - 1, atol=1e-8)
    np.testing.assert_allclose(
        fit.to_arviz(draws=40, source="stan").log_likelihood["y"], table - 1, atol=1e-8
    )
    for ask in (fit.loo, fit.to_arviz, fit.log_lik):
        with pytest.raises(sc.ModelError, match="'python' or 'stan'"):
            ask(source="Stan")
