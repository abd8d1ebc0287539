"""Sampling as a process: seeds, silence, failures, and what is left behind."""

import gc
import os
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from regression_data import TOBIT, tobit

import stancens as sc
from stancens.engine.runner import open_runner

QUIET = {"seed": 1, "progress": False}
SCRIPT = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
import stancens as sc
from regression_data import TOBIT, tobit
model = sc.Regression(TOBIT + "x", tobit(seed=int(sys.argv[1])))
fit = model.fit(seed=1, progress=False)
print(repr(float(fit.draws()["x"].sum())))
"""


@pytest.fixture(scope="module")
def model():
    model = sc.Regression(TOBIT + "x", tobit())
    model.fit(**QUIET)
    return model


def start(seed, **options):
    command = [sys.executable, "-c", SCRIPT, str(seed)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def total(seed):
    return sc.Regression(TOBIT + "x", tobit(seed=seed)).fit(**QUIET).draws()["x"].sum()


def samplers(pid):
    """The process's running chains, once there are any."""
    for _ in range(3000):
        for child in psutil.Process(pid).children(recursive=True):
            try:
                if child.name() == "model" and "method=sample" in child.cmdline():
                    return [child]
            except psutil.Error:
                continue
        time.sleep(0.02)
    raise AssertionError("no chain started")


@pytest.mark.parametrize("method", ["nuts", "laplace", "pathfinder"])
def test_the_seed_alone_decides_the_draws(model, method):
    first = model.fit(method, seed=5, cores=1, progress=False).draws()
    pd.testing.assert_frame_equal(first, model.fit(method, seed=5, cores=2).draws(), check_exact=True)
    assert not first.equals(model.fit(method, seed=6, progress=False).draws())
    assert first.groupby("chain")["x"].mean().nunique() == 4


def test_progress_is_shown_unless_turned_off(model, capfd, caplog):
    model.fit(**QUIET)
    assert capfd.readouterr() == ("", "")
    assert not caplog.records
    model.fit(seed=1)
    assert "NUTS" in capfd.readouterr().err


def test_options_reach_the_sampler(model):
    with pytest.warns(sc.ConvergenceWarning, match="cut short at depth 1"):
        fit = model.fit(
            chains=2, draws=50, warmup=0, step_size=1e-4, max_treedepth=1, inits={"x": 7}, **QUIET
        )
    assert len(fit.draws()) == 100
    np.testing.assert_allclose(fit.draws()["x"], 7, atol=0.1)
    assert not fit.diagnostics.ok


def test_divergences_are_counted_and_warned_of(model):
    with pytest.warns(sc.ConvergenceWarning, match="diverged"):
        assert model.fit(warmup=0, step_size=50, draws=20, **QUIET).diagnostics.divergences > 0


def test_fits_at_once_get_the_draws_they_would_get_alone(model, tmp_path):
    folder = tmp_path / "my földer"
    folder.mkdir()
    environment = os.environ | {"TMPDIR": str(folder)}
    processes = [start(seed, cwd=folder, env=environment) for seed in (0, 1)]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(total, range(8)))
    alone = [total(seed) for seed in range(8)]
    assert together == alone
    assert [float(process.communicate()[0]) for process in processes] == alone[:2]
    assert not list(folder.iterdir())


def test_a_killed_chain_is_a_clear_error(model):
    killer = threading.Thread(target=lambda: samplers(os.getpid())[0].kill())
    killer.start()
    with pytest.raises(sc.EngineError, match="killed by signal 9"):
        model.fit(warmup=50_000_000, **QUIET)
    killer.join()
    assert model.fit(**QUIET).diagnostics.ok


def test_stans_own_complaint_is_shown(model):
    data = model.stan_data | {"N": 0}
    with (
        open_runner(model.stan_code, data, sc.FitOptions(progress=False)) as runner,
        pytest.raises(sc.EngineError, match="N is 0, but must be greater"),
    ):
        runner.sample("", 10)


def test_a_hundred_fits_leak_nothing(model, tmp_path, monkeypatch):
    import cmdstanpy

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    process = psutil.Process()

    def held():
        gc.collect()
        files = [*tmp_path.iterdir(), *Path(cmdstanpy._TMPDIR).iterdir()]
        return (
            len(files),
            process.num_fds(),
            len(process.children()),
            threading.active_count(),
            dict(os.environ),
        )

    model.fit(**QUIET)
    before, memory = held(), process.memory_info().rss
    for seed in range(100):
        model.fit(seed=seed, progress=False)
    assert held() == before
    assert process.memory_info().rss - memory < 10e6
