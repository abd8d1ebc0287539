"""Signals and vanishing folders: Ctrl-C is heard, and no process or file is left."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from regression_data import TOBIT, tobit

import stancens as sc

OPENING = f"""
import os, shutil, signal, sys, tempfile, threading
from functools import partial
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
import stancens as sc
from ode.models import decay, rows
from regression_data import TOBIT, tobit
model = sc.Regression(TOBIT + "x", tobit())
"""
# None of these prints anything for hours, so a closed pipe would not end it.
SILENT = {"warmup": 0, "step_size": 1e-12, "max_treedepth": 25, "progress": False}
ENDLESS = """
decay(rows([1, 2, 3]), equations='''
    int n = 1;
    while (n >= 0) { n = (n * 3 + 1) % 1000; if (n > k * 1e300) n = -1; }
    ddt_x = n * k * x;
''')"""
WORK = {"sampling": f"model.fit(**{SILENT})", "an endless equation": f"{ENDLESS}.fit(progress=False)"}


@contextmanager
def python(code, folder):
    command, environment = [sys.executable, "-c", OPENING + code], os.environ | {"TMPDIR": str(folder)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with psutil.Popen(command, env=environment, text=True, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(psutil.NoSuchProcess):
            if condition():
                return True
        time.sleep(0.02)
    return False


def stuck(process):
    assert process.poll() is None, process.communicate()
    return any(child.name() == "model" and child.cpu_times().user > 0.3 for child in process.children(True))


@pytest.mark.parametrize("work", WORK)
@pytest.mark.parametrize(
    ("send", "number"),
    [
        (os.kill, signal.SIGINT),
        (os.kill, signal.SIGTERM),
        (os.kill, signal.SIGHUP),
        (os.kill, signal.SIGKILL),
        (os.killpg, signal.SIGINT),
        (os.killpg, signal.SIGKILL),
    ],
)
def test_a_signal_leaves_no_process_and_none_of_the_data(work, send, number, tmp_path):
    with python(WORK[work], tmp_path) as process:
        assert eventually(lambda: stuck(process), 600)
        family = process.children(recursive=True)
        send(process.pid, number)
        process.communicate(timeout=20)
        assert process.returncode == -number
        assert eventually(lambda: not any(one.is_running() and one.status() != "zombie" for one in family))
    assert eventually(lambda: not list(tmp_path.glob("stancens-*")))


def test_ctrl_c_always_ends_fit_each(tmp_path):
    code = f"""
import psutil, time

def press(delay):
    while not any(one.name() == "model" and "method=sample" in one.cmdline() for one in me.children(True)):
        time.sleep(0.01)
    time.sleep(delay)
    os.kill(me.pid, signal.SIGINT)

me, build = psutil.Process(), partial(sc.Regression, TOBIT + "x")
model.fit(progress=False)
pythons_own = set(me.children())  # tqdm's lock starts multiprocessing's resource tracker
for attempt in range(30):
    threading.Thread(target=press, args=[attempt / 300]).start()
    try:
        sc.fit_each(build, tobit(), "arm", **{SILENT})
    except KeyboardInterrupt:
        left = set(me.children()) - pythons_own
        print(len(left), " ".join(os.listdir(tempfile.gettempdir())).count("stancens-"))
"""
    with python(code, tmp_path) as process:
        output, messages = process.communicate(timeout=600)
    assert output.splitlines() == ["0 0"] * 30, messages


def test_fits_go_on_after_a_cleaner(tmp_path):
    code = """
def totals():
    fits = [model.fit(method, seed=1, progress=False) for method in ("nuts", "pathfinder")]
    fits.append(decay(rows([1, 2, 3, 4], y=[0.8, 0.2, 0.1, 0.05])).fit("map", seed=1, progress=False))
    print([float(fit.draws()["sigma"].sum()) for fit in fits])

totals()
for name in os.listdir(tempfile.gettempdir()):
    shutil.rmtree(os.path.join(tempfile.gettempdir(), name))
totals()
shutil.rmtree(tempfile.gettempdir())
totals()
"""
    with python(code, tmp_path) as process:
        output, messages = process.communicate(timeout=600)
    assert not process.returncode, messages
    assert output.splitlines() == output.splitlines()[:1] * 3


@pytest.mark.filterwarnings("ignore::stancens.ConvergenceWarning")
@pytest.mark.parametrize("threaded", ["true", "false"])
def test_each_chain_has_its_own_start_in_one_process_or_several(threaded, monkeypatch):
    monkeypatch.setattr("stancens.engine.process._build_info", lambda _: {"STAN_THREADS": threaded})
    still = {"draws": 1, "warmup": 0, "step_size": 1e-9, "max_treedepth": 1, "progress": False}
    fit = sc.Regression(TOBIT + "x", tobit()).fit(inits=[{"x": x} for x in (1, 2, 3, 4)], **still)
    assert fit.draws()["x"].tolist() == pytest.approx([1, 2, 3, 4], abs=1e-6)
