"""Whole fits on a machine that goes wrong, with the real compiler, real signals and real file systems.

Every path has a space and an accent, and numbers are written with a decimal comma where a German locale
can be made. A right result is the draws that this process gets.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from regression_data import TOBIT, tobit

import stancens as sc
from stancens.engine.toolchain import cache_folder, compile_program, ensure_toolchain

OPENING = f"""
import locale, os, sys
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
locale.setlocale(locale.LC_ALL, "")
import stancens as sc
from regression_data import TOBIT, tobit

def fit(seed=0, family="normal", **options):
    return sc.Regression(TOBIT + "x", tobit(seed=seed), family).fit(seed=1, **options)

def total(seed):
    return float(fit(seed).draws()["x"].sum())

def refusal(action):
    try:
        action()
    except (sc.EngineError, OSError) as error:
        return f"{{type(error).__name__}}: {{error}}"
"""


def expected(seed):
    return sc.Regression(TOBIT + "x", tobit(seed=seed)).fit(seed=1, progress=False).draws()["x"].sum()


class Machine:
    def __init__(self, root):
        self.root, self.cache, self.temporary = root, root / "cäche 1", root / "témp, 2"
        for folder in (self.cache, self.temporary):
            folder.mkdir(parents=True)
        self.environment = os.environ | {
            "STANCENS_CACHE": str(self.cache),
            "TMPDIR": str(self.temporary),
            "CMDSTAN": str(ensure_toolchain().cmdstan.home),
        }
        german = "localedef -i de_DE -f UTF-8 ./de_DE.UTF-8"
        if not subprocess.run(german, shell=True, cwd=root, capture_output=True).returncode:
            self.environment |= {"LOCPATH": str(root), "LC_ALL": "de_DE.UTF-8"}

    def with_program(self):
        """Fill the cache as an earlier fit would have. Gives the executable."""
        shared = compile_program(sc.Regression(TOBIT + "x", tobit()).stan_code)
        own = self.cache / shared.relative_to(cache_folder())
        shutil.copytree(shared.parent, own.parent)
        shutil.copytree(cache_folder() / "recipes", self.cache / "recipes", ignore=lambda *_: ["lock"])
        return own

    def start(self, code, wrapper=()):
        command = [*wrapper, sys.executable, "-c", OPENING + code]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.root, env=self.environment, text=True, **pipes)

    def lines(self, code, wrapper=()):
        process = self.start(code, wrapper)
        output, messages = process.communicate()
        assert not process.returncode, messages
        return output.splitlines()

    def small_disk(self, folder, size):
        """A wrapper under which `folder` is a file system of this size, for that process alone."""
        mount = f'mount -t tmpfs -o size={size} tmpfs "$0" && exec "$@"'
        return available(["unshare", "--map-root-user", "--mount", "sh", "-c", mount, str(folder)])


def available(wrapper):
    if not shutil.which(wrapper[0]) or subprocess.run([*wrapper, "true"], capture_output=True).returncode:
        pytest.skip(f"this machine does not allow {wrapper[0]}")
    return wrapper


def wait_for(find):
    deadline = time.monotonic() + 120
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def compilers(folder):
    """The compilers proper that are at work in a folder."""
    processes = psutil.process_iter(["name", "cmdline"])
    return [
        p
        for p in processes
        if p.info["name"] == "cc1plus" and str(folder) in " ".join(p.info["cmdline"] or ())
    ]


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path.resolve() / "my földer")


@pytest.mark.skipif(sys.platform != "linux", reason="looks for GCC's processes")
def test_after_killed_compiles_eight_processes_and_eight_threads_fit_from_an_empty_cache(machine):
    for number in (signal.SIGINT, signal.SIGKILL):
        process = machine.start("fit()")
        wait_for(lambda: compilers(machine.cache / "programs"))
        process.send_signal(number)
        process.communicate(timeout=60)
        wait_for(lambda: not compilers(machine.cache))
        assert not list(machine.cache.glob("programs/*/model"))

    left_by_the_kill = set(machine.temporary.iterdir())
    in_threads = """
from concurrent.futures import ThreadPoolExecutor
import polars  # cmdstanpy would, and it sets a variable of its own
before = dict(os.environ)
print(*ThreadPoolExecutor(8).map(total, range(8)))
assert dict(os.environ) == before
"""
    processes = [machine.start(code) for code in (*(f"print(total({k}))" for k in range(8)), in_threads)]
    outputs, messages = zip(*(process.communicate() for process in processes), strict=True)
    assert [process.returncode for process in processes] == [0] * 9, messages
    assert list(map(float, " ".join(outputs).split())) == 2 * [expected(seed) for seed in range(8)]
    assert "".join(messages).count("Compiling") == 1
    assert not list(machine.cache.rglob("scratch-*"))
    assert set(machine.temporary.iterdir()) == left_by_the_kill


def test_a_truncated_executable_is_built_again(machine):
    executable = machine.with_program()
    os.truncate(executable, executable.stat().st_size // 2)
    assert float(machine.lines("print(total(0))")[0]) == expected(0)


def test_a_read_only_cache_serves_what_it_has_and_explains_the_rest(machine):
    machine.with_program()
    as_a_user = available(["setpriv", "--bounding-set", "-dac_override"]) if os.getuid() == 0 else []
    subprocess.run(["chmod", "-R", "a-w", machine.cache], check=True)
    found, refusal = machine.lines("print(total(0)); print(refusal(lambda: fit(0, 'logistic')))", as_a_user)
    assert float(found) == expected(0)
    assert refusal.startswith("EngineError: Cannot write to the cache") and "STANCENS_CACHE" in refusal


@pytest.mark.parametrize("size", ["16k", "100k", "400k"], ids=["for Python", "for stanc", "for GCC"])
def test_a_full_cache_is_named_and_nothing_is_left_in_it(machine, size):
    code = "import glob; print(refusal(fit)); print(glob.glob('cäche 1/programs/*/[ms]*'))"
    *refusal, left = machine.lines(code, machine.small_disk(machine.cache, size))
    assert refusal[0].startswith("EngineError: Cannot write to the cache")
    assert left == "[]"


@pytest.mark.parametrize("size", ["8k", "24k", "40k", "200k", "400k"])
def test_a_full_temporary_folder_never_gives_fewer_draws(machine, size):
    machine.with_program()
    refusal = " ".join(machine.lines("print(refusal(fit))", machine.small_disk(machine.temporary, size)))
    assert refusal.startswith("EngineError") and "TMPDIR" in refusal


def test_a_program_that_cannot_run_is_named(machine):
    executable = machine.with_program()
    executable.write_bytes(bytes(executable.stat().st_size))
    (refusal,) = machine.lines("print(refusal(fit))")
    assert refusal.startswith("EngineError: Cannot run") and str(executable) in refusal


def test_a_full_disk_leaves_the_old_saved_fit(machine):
    (disk := machine.root / "dísk").mkdir()
    code = """
fit(method="map").save("dísk/fit.nc")
print(refusal(lambda: fit(method="laplace").save("dísk/fit.nc")))
print(sc.load("dísk/fit.nc").diagnostics.method, *os.listdir("dísk"))
"""
    refusal, kept = machine.lines(code, machine.small_disk(disk, "100k"))
    assert "Cannot save the fit" in refusal and "fit.nc" in refusal
    assert kept == "map fit.nc"
