"""Options that are too large or can have no effect, and the quotas of a container."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from regression_data import TOBIT, tobit

import stancens as sc
from stancens import memory, quotas
from stancens.engine.toolchain import header

CAPPED = f"""
import json, resource, sys, time
from functools import partial
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
import numpy as np, pandas as pd, psutil, stancens as sc
from ode.models import decay, rows
from regression_data import TOBIT, tobit

build = partial(sc.Regression, TOBIT + "x")
model, ode = build(tobit()), decay(rows([1, 2, 3]))
heavy = sc.Regression("y ~ x", tobit().assign(n=10**9), weights="n")
long = pd.DataFrame({{"y": np.arange(1e6)}})
sc.calibrate, sc.fit_each
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for call in json.load(sys.stdin):
    start = time.process_time()
    try:
        eval(call)
    except sc.StancensError as error:
        print(json.dumps([call, str(error), time.process_time() - start]))
"""
SIZES = ["draws", "chains", "warmup", "max_treedepth", "cores", "threads_per_chain"]
CALLS = ["model.fit(", "ode.fit(", "sc.calibrate(model, ", "sc.fit_each(build, tobit(), 'arm', "]


def refusals(calls):
    run = subprocess.run(
        [sys.executable, "-c", CAPPED], input=json.dumps(calls), capture_output=True, text=True, timeout=600
    )
    found = [json.loads(line) for line in run.stdout.splitlines()]
    assert [call for call, _, _ in found] == calls, run.stderr
    assert max(seconds for _, _, seconds in found) < 1
    return [message for _, message, _ in found]


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_sizes_past_the_limits_are_refused_within_a_second():
    calls = [
        f"{call}method={method!r}, {size}={value})"
        for call in CALLS
        for method in ("nuts", "laplace", "pathfinder", "map")
        for size in SIZES
        for value in ("10**9", "np.int64(2**62)", "10**5000")
    ]
    calls += [f"{one}.sample_prior({size}=10**9)" for one in ("model", "ode") for size in ("draws", "chains")]
    calls += [
        "model.fit('laplace', chains=1000, draws=10_001)",
        "sc.calibrate(model, 10**9)",
        "sc.calibrate(heavy)",
        "sc.fit_each(build, long, 'y')",
    ]
    assert all("limit of" in message or "at most" in message for message in refusals(calls))


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_the_memory_check_sees_a_cap_on_the_address_space():
    sc.Regression(TOBIT + "x", tobit()).fit(progress=False)
    (message,) = refusals(["model.fit(draws=2_500_000)"])
    assert "GB is free" in message


@pytest.mark.parametrize(
    "option", [{"draws": 50}, {"chains": 2}, {"warmup": 5}, {"adapt_delta": 0.9}, {"step_size": 1}]
)
def test_a_mode_warns_once_of_options_for_draws(option):
    def build(rows):
        return sc.Regression(TOBIT + "x", rows)

    with pytest.warns(sc.StancensWarning, match=f"no effect: {next(iter(option))}") as caught:
        fits = sc.fit_each(build, tobit(), "arm", method="map", **option)
    assert len(caught) == 1
    assert not fits.warnings


def test_other_options_without_effect_are_warned_of():
    model = sc.Regression(TOBIT + "x", tobit())
    with pytest.warns(sc.StancensWarning, match="only the first of inits"):
        model.fit("map", inits=[{"x": x} for x in range(4)])
    with pytest.warns(sc.StancensWarning, match="warmup=0.*adapt_delta"):
        model.fit(warmup=0, adapt_delta=0.9, seed=1, progress=False)


@pytest.mark.parametrize(
    "option", [{"inits": 0}, {"inits": []}, {"inits": "random"}, {"inits": {"x": [1, 2]}}, {"progress": "no"}]
)
def test_options_are_not_read_as_something_else(option):
    with pytest.raises(sc.ModelError, match=next(iter(option))):
        sc.Regression(TOBIT + "x", tobit()).fit("map", **option)


V1, V2 = "4:memory:/job/step\n3:cpu,cpuacct:/job/step\n1:name=systemd:/\n0::/\n", "0::/job/step\n"


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Gives this process 64 cores, and the control groups that are described."""

    def make(membership, files):
        for name, text in {"self": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}")

    monkeypatch.setattr(quotas, "_MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(quotas, "_MOUNT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    quotas.cpu_quota.cache_clear()
    yield make
    quotas.cpu_quota.cache_clear()


def v1_cpu(folder, quota):
    return {f"cpu/{folder}/cpu.cfs_quota_us": quota, f"cpu/{folder}/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("", {}, 64),
        ("0::/\n", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 64),
        ("0::/\n", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "12800000 100000\n"}, 64),
        (V2, {"job/cpu.max": "125000 50000", "job/step/cpu.max": "800000 100000"}, 3),
        (V2, {"other/cpu.max": "100000 100000"}, 64),
        (V1, v1_cpu(".", 400_000), 4),
        (V1, v1_cpu(".", -1), 64),
        (V1, v1_cpu(".", -1) | v1_cpu("job/step", 500_000), 5),
    ],
)
def test_cores_follow_the_quota(container, membership, files, cores):
    container(membership, files)
    assert sc.FitOptions().cores == cores


@pytest.mark.parametrize("folder", [".", "job", "job/step"])
@pytest.mark.parametrize("version", [1, 2])
def test_the_memory_check_follows_the_quota_and_counts_cached_files_as_free(container, version, folder):
    model = sc.Regression(TOBIT + "x", tobit())
    fit = model.fit("laplace", seed=1)
    names = ["limit_in_bytes", "usage_in_bytes"] if version == 1 else ["max", "current"]
    place, total = (f"memory/{folder}", "total_") if version == 1 else (folder, "")
    stat = f"anon 700000000\n{total}active_file 50000000\n{total}inactive_file 150000000\n"
    files = zip([*names, "stat"], [10**9, 9 * 10**8, stat], strict=True)
    container(V1 if version == 1 else V2, {f"{place}/memory.{name}": text for name, text in files})
    with pytest.raises(sc.DataError, match=r"0\.3 GB is free"):
        fit.predict(tobit().iloc[np.zeros(40_000, int)], draws=True).mean()
    assert not header._has_room()


def test_no_limit_leaves_the_machines_memory(container):
    container(V1 + V2, {"memory/memory.limit_in_bytes": 9223372036854771712, "job/memory.max": "max\n"})
    assert memory.total_memory() == psutil.virtual_memory().total
