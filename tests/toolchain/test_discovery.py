"""Which CmdStan is used, and what is said about those that are not."""

import subprocess
import sys
from importlib import metadata

import pytest

import stancens as sc
from stancens.engine.toolchain import compile_program, ensure_toolchain, find_toolchain
from stancens.errors import EngineError

DAMAGE = {
    "2.37 or later": lambda home: (home / "makefile").write_text("CMDSTAN_VERSION := 2.36.0"),
    "not a folder with CmdStan's makefile": lambda home: (home / "makefile").unlink(),
    "no bin/stanc": lambda home: (home / "bin/stanc").unlink(),
    "stanc does not run": lambda home: (home / "bin/stanc").write_bytes(b"\x7fELF\0"),
    "lacks sundials.a": lambda home: (home / "sundials.a").unlink(),
    "make fails": lambda home: (home / "makefile").write_text("CMDSTAN_VERSION := 2.39.0\ninclude gone"),
    "compiler, .* is not installed": lambda home: (home / "makefile").write_text(
        (home / "makefile").read_text() + "CXX = no-such-compiler"
    ),
}


def test_order_of_discovery(machine, monkeypatch):
    assert find_toolchain() is None
    for where in (
        ".cmdstan/cmdstan-2.39.0",
        ".cmdstan/cmdstan-2.100.0",
        "venv/bin/cmdstan",
        "conda/bin/cmdstan",
    ):
        home = machine.add_cmdstan(where)
        assert ensure_toolchain().cmdstan.home == home
    home = machine.add_cmdstan("named", version="2.37.0")
    monkeypatch.setenv("CMDSTAN", "~/named")
    assert ensure_toolchain().cmdstan.home == home


@pytest.mark.parametrize("fault", DAMAGE)
def test_a_bad_cmdstan_is_skipped_unless_it_was_named(machine, monkeypatch, fault):
    good, bad = machine.add_cmdstan(), machine.add_cmdstan("conda/bin/cmdstan")
    DAMAGE[fault](bad)
    reasons = []
    assert find_toolchain(reasons.append).cmdstan.home == good
    assert [str(bad) in reason for reason in reasons] == [True]
    monkeypatch.setenv("CMDSTAN", f"{bad}/")  # as conda's activation does
    assert find_toolchain(reasons.append).cmdstan.home == good
    assert reasons == reasons[:1] * 2
    monkeypatch.setenv("CONDA_PREFIX", str(machine.root / "another"))
    with pytest.raises(EngineError, match=f"CMDSTAN names .*{fault}"):
        compile_program("a")


def test_opting_out_explains_what_was_skipped(machine):
    machine.add_cmdstan(version="2.30.1")
    with pytest.raises(
        EngineError, match=r"STANCENS_NO_INSTALL.*version 2\.30\.1.*python -m stancens install"
    ):
        compile_program("a")


def test_command_line(machine, monkeypatch):
    def stancens(*arguments):
        return subprocess.run([sys.executable, "-m", "stancens", *arguments], capture_output=True, text=True)

    assert "none found" in stancens().stdout
    assert f"stancens {sc.__version__} on" in stancens().stdout
    assert sc.__version__ == metadata.version("stancens")
    assert not machine.cache.exists()
    home = machine.add_cmdstan()
    assert "not built yet" in stancens().stdout
    report = stancens("install").stdout
    assert f"CmdStan: 2.39.0 in {home}" in report
    assert "Precompiled header: ready" in report
    monkeypatch.setenv("CMDSTAN", "nowhere")
    failed = stancens()
    assert failed.returncode == 1
    assert failed.stderr.startswith("CMDSTAN names nowhere")
