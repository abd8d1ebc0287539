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
import pyarrow as pa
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
    return model.fit(method, seed=1, draws=25 if method == "laplace" else None, progress=False)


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


@pytest.mark.filterwarnings("error::UserWarning")
def test_it_opens_in_arviz(fit, path):
    import arviz as az

    opened = az.from_netcdf(path)
    assert list(az.summary(opened, kind="stats").index) == list(fit.summary().index)


def test_only_the_used_columns_are_held(path):
    assert list(sc.load(path).model.data) == ["time", "event", "dose (mg)", "arm", "n"]
    assert b"private" not in path.read_bytes()
    assert b"not for the file" not in path.read_bytes()


@pytest.mark.parametrize("index", [[], ["site"], ["site", "name"], ["name", "arm"]])
@pytest.mark.parametrize(
    "dtype", ["category", pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string())), "string"]
)
def test_nothing_of_the_rows_that_were_filtered_out_is_held(index, dtype, tmp_path):
    labels = {name: [f"{name} b", f"{name} withheld", f"{name} a"] * 10 for name in ("site", "name", "arm")}
    data = pd.DataFrame(labels).astype(dtype).assign(y=np.arange(30.0) % 7, dose=[1, 987654321, 2] * 10)
    data["arm"] = pd.Categorical(labels["arm"])
    data["dose"] = pd.Categorical(data["dose"], [2, 987654321, 1], ordered=True)
    if index:
        levels = [data[name].array for name in index]
        data.index = pd.MultiIndex.from_arrays(levels) if len(index) > 1 else pd.Index(levels[0])
    data.attrs["note"] = "withheld"
    fit = sc.Regression("y ~ arm", data[np.arange(30) % 3 != 1], sigma="dose").fit("map")
    fit.save(path := tmp_path / "fit.nc")
    assert b"withheld" not in path.read_bytes()
    assert np.int64(987654321).tobytes() not in path.read_bytes()
    loaded = sc.load(path)
    assert list(loaded.model.data["dose"].cat.categories) == [2, 1]
    assert loaded.log_lik().identical(fit.log_lik())


@pytest.mark.parametrize(
    "dtype",
    [
        "datetime64[ns, dateutil/{}]",
        "datetime64[ns, {}]",
        "datetime64[ns, Europe/../../../..{}]",
        "interval[datetime64[ns, dateutil/{}], right]",
        "Sparse[datetime64[ns, dateutil/{}]]",
        "timestamp[ns, tz=dateutil/{}][pyarrow]",
        "U1000000000",
    ],
)
@pytest.mark.parametrize("place", ["column", "categories", "index"])
def test_loading_opens_no_file_that_a_dtype_names(path, tmp_path, monkeypatch, dtype, place):
    def forge(stored):
        (_, event, _, arm, _), (_, level) = stored["data"]["columns"], stored["data"]["index"]
        {"column": event, "categories": arm["categories"], "index": level}[place]["dtype"] = dtype.format(
            other
        )

    (other := tmp_path / "other").touch()
    rewrite(path, forge)
    opened, real_open = [], open
    monkeypatch.setattr(
        "builtins.open", lambda name, *a, **k: opened.append(name) or real_open(name, *a, **k)
    )
    with pytest.raises(sc.DataError, match="not a dtype that a fit is saved with"):
        sc.load(path)
    assert not [name for name in opened if str(other) in str(name)]


def test_options_that_would_now_be_refused_still_load(path):
    rewrite(path, lambda stored: stored["options"].update(max_treedepth=40, warmup=0, adapt_delta=0.9))
    assert sc.load(path).options.max_treedepth == 40


def test_trust_is_not_given_by_accident(path):
    with pytest.raises(sc.ModelError, match="True or False"):
        sc.load(path, trust="no")


def test_only_a_file_is_replaced(fit, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    for target in (pipe, tmp_path):
        with pytest.raises(OSError, match="Give a file"):
            fit.save(target)
    assert pipe.is_fifo()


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
        (
            lambda file: file.create_dataset(
                "other", (9,), "f8", compression=32015, allow_unknown_filter=True
            ),
            "points outside",
        ),
        (lambda file: file.update(again=file["posterior"]), "a group twice"),
        (lambda file: file.create_dataset("other", (10**14,), "f8", chunks=(9,)), "GB is free"),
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
