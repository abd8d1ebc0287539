"""Saving and loading: what survives, what is refused, and what an interruption leaves."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import stancens as sc
from stancens.results.saving import fit_file

NEW = pd.DataFrame({"dose (mg)": [1.5, 3.0], "arm": ["placebo", "é"]})


def small_fit(method="laplace"):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "time": 0.1 + rng.weibull(2, 90),
            "event": pd.array(rng.random(90) < 0.8, "boolean"),
            "dose (mg)": rng.uniform(1, 4, 90),
            "arm": pd.Categorical(["placebo", "é", "drug"] * 30, ["placebo", "é", "drug"]),
            "n": np.arange(90) % 2 + 1,
            "private": "not for the file",
        },
        index=pd.MultiIndex.from_product([range(45), ["a", "b"]], names=["id", None]),
    )
    model = sc.Regression(
        "survival(time, event) ~ log(`dose (mg)`) + arm",
        data,
        "weibull",
        truncation=(0.05, None) if method != "nuts" else None,
        weights="n",
        priors={"Intercept": sc.priors.Normal(0, 2)},
    )
    if method == "prior":
        return model.sample_prior(25, seed=1)
    return model.fit(method, seed=1, draws=1000 if method == "nuts" else 25, progress=False)


@pytest.fixture(scope="module")
def fit():
    return small_fit()


@pytest.fixture
def path(fit, tmp_path):
    fit.save(saved := tmp_path / "my fit é.nc")
    return saved


def rewrite(path, change):
    """Edit the description as a forger would, with a checksum to match."""
    description, groups = fit_file.read(path)
    change(description)
    fit_file.write(path, description, groups)


@pytest.mark.parametrize("method", ["laplace", "map", "prior", "nuts"])
def test_everything_survives(method, tmp_path):
    fit = small_fit(method)
    fit.save(tmp_path / "fit.nc")
    loaded = sc.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.model.data, fit.model.data)
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary(), check_exact=True)
    assert (loaded.diagnostics, loaded.options) == (fit.diagnostics, fit.options)
    assert (repr(loaded), repr(loaded.model)) == (repr(fit), repr(fit.model))
    np.testing.assert_equal(dict(loaded._draws.stats), dict(fit._draws.stats))
    assert loaded.log_lik().identical(fit.log_lik())


def test_a_new_process_predicts_identically_with_no_cmdstan(fit, path, tmp_path):
    script = (
        "import sys, stancens as sc; fit = sc.load(sys.argv[1]);"
        "print(fit.predict().median().to_numpy().tolist()); assert 'rattler' not in sys.modules"
    )
    empty = {name: str(tmp_path / "nothing") for name in ("STANCENS_CACHE", "CMDSTAN", "HOME", "PATH")}
    output = subprocess.check_output([sys.executable, "-c", script, path], env=os.environ | empty)
    assert json.loads(output) == fit.predict().median().to_numpy().tolist()


@pytest.mark.arviz
@pytest.mark.filterwarnings("error::UserWarning")
def test_it_opens_in_arviz(fit, path):
    import arviz as az

    opened = az.from_netcdf(path)
    assert list(az.summary(opened, kind="stats").index) == list(fit.summary().index)


def test_only_the_used_columns_are_held(path):
    assert list(sc.load(path).model.data) == ["time", "event", "dose (mg)", "arm", "n"]
    assert b"private" not in path.read_bytes()
    assert b"not for the file" not in path.read_bytes()


def test_a_released_file_predicts_what_its_draws_imply():
    loaded = sc.load(Path(__file__).with_name("released") / "format_1_weibull.nc")
    draws = loaded.draws()
    mu = draws["Intercept"] + np.log(3.0) * draws["log(`dose (mg)`)"] + draws["arm[T.é]"]
    median = np.exp(mu) * np.log(2) ** draws["sigma"]
    assert loaded.predict(NEW).median().estimate[1] == pytest.approx(median.median())
    assert (
        loaded.model.responses[0].observed.outcome.counts()["right"] == (~loaded.model.data.event).sum() > 0
    )


def test_a_formula_with_the_users_own_code_is_refused_at_once(tmp_path):
    def double(x):
        return 2 * x

    fit = sc.Regression("y ~ double(x)", pd.DataFrame({"x": [1, 2, 3, 4], "y": [1, 3, 2, 5]})).fit("map")
    with pytest.raises(sc.ModelError, match="double"):
        fit.save(tmp_path / "fit.nc")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("key", "template"),
    [
        ("formula", "survival(time, event) ~ I({})"),
        ("formula", "survival(time, event) ~ offset({})"),
        ("formula", "survival({}, event) ~ arm"),
        ("sigma", "I({})"),
    ],
)
def test_loading_runs_no_stored_code(path, tmp_path, key, template):
    marker = tmp_path / "ran"
    rewrite(path, lambda stored: stored["model"].update({key: template.format(f"open('{marker}', 'w')")}))
    with pytest.raises(sc.ModelError):
        sc.load(path)
    assert not marker.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda stored: stored.update({"class": "Fit"}), "damaged"),
        (lambda stored: stored.pop("names"), "damaged"),
        (lambda stored: stored["probe"].reverse(), "no longer predicts"),
    ],
)
def test_an_inconsistent_file_is_refused(path, change, message):
    rewrite(path, change)
    with pytest.raises(sc.DataError, match=message):
        sc.load(path)


def test_damage_is_found(fit, path):
    whole = path.read_bytes()
    at = whole.index(fit.draws()["sigma"].to_numpy()[:4].tobytes())
    for contents in (b"", b"a,b\n1,2\n", whole[: len(whole) // 2], whole[:at] + bytes(8) + whole[at + 8 :]):
        path.write_bytes(contents)
        with pytest.raises(sc.DataError, match="damaged"):
            sc.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file.attrs.update(stancens_format=99), "version 99.*Upgrade"),
        (lambda file: file.attrs.clear(), "not written by fit.save"),
        (lambda file: file.update(other=h5py.ExternalLink("other.nc", "/")), "points outside"),
    ],
)
def test_a_newer_or_foreign_file_is_refused(path, change, message):
    with h5py.File(path, "r+") as file:
        change(file)
    with pytest.raises(sc.DataError, match=message):
        sc.load(path)


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_an_interrupted_save_leaves_the_old_file(path, monkeypatch, error):
    def fail(_):
        raise error

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(error)):
        small_fit("map").save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_killed_save_leaves_the_old_file(path):
    script = (
        "import os, sys, stancens as sc; os.fsync = lambda _: os.kill(os.getpid(), 9);"
        "sc.load(sys.argv[1]).model.fit('map').save(sys.argv[1])"
    )
    before = path.read_bytes()
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGKILL
    assert path.read_bytes() == before


def test_a_missing_folder_is_named(fit, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere.fit\.nc"):
        fit.save(tmp_path / "nowhere" / "fit.nc")
