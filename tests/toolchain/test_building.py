"""The cache of programs, and faults during a build."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from stancens.engine.toolchain import common_header, compile_program, ensure_toolchain, header, tuning
from stancens.errors import EngineError

HEADER = "preamble.hpp.gch"


@pytest.fixture(autouse=True)
def home(machine):
    return machine.add_cmdstan()


@pytest.fixture
def spare_core(machine, monkeypatch):
    monkeypatch.setattr(header, "_has_room", lambda: True)


def is_whole(executable):
    return subprocess.check_output([executable], env={}) == b"whole\n"


def test_a_hit_starts_no_process_and_writes_nothing(machine, monkeypatch, capsys):
    executable = compile_program("a")
    assert "Compiling" in capsys.readouterr().err
    monkeypatch.setattr(subprocess, "Popen", None)
    monkeypatch.setattr("stancens.engine.toolchain.cache.workshop", None)
    assert compile_program("a") == executable
    assert capsys.readouterr() == ("", "")


def test_a_build_leaves_cmdstan_and_the_process_as_they_were(machine, home, capfd):
    def state():
        return dict(os.environ), os.getcwd(), {file: file.stat().st_mtime_ns for file in home.rglob("*")}

    before = state()
    assert is_whole(compile_program("a", threads=True, progress=False))
    assert state() == before
    assert capfd.readouterr() == ("", "")
    assert not list(machine.cache.rglob("scratch-*"))


def test_whatever_changes_the_executable_changes_its_place(machine, monkeypatch):
    places = [compile_program("a"), compile_program("b")]
    places += [compile_program("a", threads=True), compile_program("a", optimize=False)]
    machine.add_cmdstan(version="2.39.1")
    places.append(compile_program("a"))
    monkeypatch.setenv("CXXFLAGS", "-O1")
    places.append(compile_program("a"))
    assert len(set(places)) == len(places)


@pytest.mark.parametrize("bundled", [False, True])
def test_a_clusters_settings_reach_the_users_own_compiler_but_not_condas(machine, monkeypatch, bundled):
    if bundled:
        machine.add_cmdstan("conda/bin/cmdstan")
        for part in (
            "conda-meta/history",
            "bin/x86_64-conda-linux-gnu-g++",
            "bin/arm64-apple-darwin-clang++",
        ):
            machine.write(machine.root / "conda" / part)
    for name in ("CPATH", "LIBRARY_PATH", "PE_ENV", "STAN_THREADS"):
        monkeypatch.setenv(name, f"/{name}")
    for step in ("model.o", "model"):
        machine.on(step, 'echo "saw $CPATH$LIBRARY_PATH$PE_ENV" >> "$here/log"')
    compile_program("a")
    assert machine.calls("saw") == ["saw " if bundled else "saw /CPATH/LIBRARY_PATH/PE_ENV"] * 2
    assert "-DSTAN_THREADS" not in machine.calls("model.o")[0]


def test_two_kinds_of_cpu_share_a_cache(machine, monkeypatch):
    places = []
    for cpu in ("sse2 avx2 avx512f", "sse2 avx2", "sse2", "sse2 avx2 avx512f"):
        monkeypatch.setattr(tuning, "cpu", lambda cpu=cpu: cpu)
        places.append(compile_program("a"))
    assert len(set(places)) == 3
    assert ["-march=native" in call for call in machine.calls("model.o")] == [True, True, False]


def test_a_cmdstan_built_for_a_chosen_cpu_keeps_its_eigen(monkeypatch):
    monkeypatch.setattr(tuning, "cpu", lambda: "avx2")
    assert not any("EIGEN" in flag.upper() for flag in tuning.model_flags(["g++", "-march=haswell"]))


@pytest.mark.parametrize(
    ("mains", "threads", "threaded", "built"),
    [
        (["main.o"], False, False, 0),
        (["main.o"], True, True, 1),
        (["main.o", "main_threads.o"], False, True, 0),
        ([], False, True, 1),
    ],
)
def test_threads_are_used_when_free_or_wanted(machine, monkeypatch, mains, threads, threaded, built):
    monkeypatch.setenv("CMDSTAN", str(machine.add_cmdstan("other", mains=mains)))
    for code in "ab":
        compile_program(code, threads=threads)
    assert ["-DSTAN_THREADS" in call for call in machine.calls("model.o")] == [threaded] * 2
    assert len(machine.calls("main.o")) == built


@pytest.mark.parametrize("damage", [lambda f: os.truncate(f, 12), lambda f: f.chmod(0o644), os.unlink])
def test_a_damaged_executable_is_rebuilt(machine, damage):
    damage(compile_program("a"))
    assert is_whole(compile_program("a"))


def test_a_cache_of_truncated_files_heals(machine):
    compile_program("a")
    for file in filter(os.path.isfile, machine.cache.rglob("*")):
        os.truncate(file, 3)
    assert is_whole(compile_program("a"))


def test_eight_threads_and_eight_processes_compile_once(machine):
    machine.on("model.o", "sleep 0.5")
    processes = [machine.python("print(compile_program('a', progress=False))") for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        places = {str(place) for place in pool.map(compile_program, "a" * 8) if is_whole(place)}
    assert {process.communicate()[0].strip() for process in processes} == places
    assert len(places) == len(machine.calls("model.o")) == 1


IN_THREAD = "import concurrent.futures as f; f.ThreadPoolExecutor().submit(compile_program, 'a').result()"


@pytest.mark.parametrize(
    ("code", "step", "kill", "number"),
    [
        ("compile_program('a')", "model.o", os.kill, signal.SIGINT),
        ("compile_program('a')", "model", os.kill, signal.SIGKILL),
        ("compile_program('a')", "model.o", os.kill, signal.SIGTERM),
        ("compile_program('a')", "model.o", os.killpg, signal.SIGTERM),
        (
            "import signal; signal.signal(1, signal.SIG_DFL); compile_program('a')",
            "model",
            os.kill,
            signal.SIGHUP,
        ),
        ("common_header(ensure_toolchain()).build()", HEADER, os.kill, signal.SIGKILL),
        (IN_THREAD, "model.o", os.killpg, signal.SIGINT),
    ],
)
def test_an_interrupted_build_leaves_no_compiler_and_nothing_in_use(machine, code, step, kill, number):
    stalled = machine.stall(step)
    process = machine.python(code)
    compiler = stalled()
    kill(process.pid, number)
    process.communicate(timeout=30)
    assert machine.wait_for_end_of(compiler)
    assert not list(machine.cache.rglob(f"{step}.seal"))
    machine.on(step)
    common_header(ensure_toolchain()).build()
    assert is_whole(compile_program("a"))
    assert not list(machine.cache.rglob("scratch-*"))


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo 'ld: No space left on device'; exit 1", "No space left.*STANCENS_CACHE"),
        ("kill -9 $$", "killed or ran out of memory"),
        ("echo 'x.hpp: error: oops'; exit 1", "(?s)compiler failed.*oops"),
    ],
)
def test_a_failed_build_is_explained_and_can_be_repeated(machine, script, message):
    machine.on("model", script)
    with pytest.raises(EngineError, match=message):
        compile_program("a")
    machine.on("model")
    assert is_whole(compile_program("a"))


def test_a_cache_that_cannot_be_written(machine):
    machine.write(machine.cache)  # a file in its place stops root too
    with pytest.raises(EngineError, match=r"Cannot write to the cache.*STANCENS_CACHE"):
        compile_program("a")


def test_the_first_fit_never_waits_for_the_header(machine, spare_core):
    stalled = machine.stall(HEADER)
    machine.on("model.o", f'until [ -e "{machine.root}/pid-{HEADER}" ]; do sleep 0.01; done')
    assert is_whole(compile_program("a"))
    assert machine.wait_for_end_of(stalled())
    machine.on(HEADER, "sleep 0.2")
    for code in "bc":
        compile_program(code)
    assert ["/headers/" in call for call in machine.calls("model.o")] == [False, False, True]


def test_a_failed_or_damaged_header_costs_only_time(machine, spare_core):
    machine.on(HEADER, "exit 1")
    assert all(is_whole(compile_program(code)) for code in "ab")
    machine.on(HEADER)
    compile_program("c")
    machine.on("model.o", 'case "$*" in */headers/*) exit 1; esac')
    assert is_whole(compile_program("d"))
    os.truncate(next(machine.cache.rglob(HEADER)), 3)
    assert not common_header(ensure_toolchain()).is_ready()
