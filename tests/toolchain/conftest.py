"""A fake CmdStan and compiler, so that faults can be tried in milliseconds."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from stancens.engine.toolchain import header

MAKEFILE = """CMDSTAN_VERSION := {version}
CXX = {compiler}
COMPILE.cpp = "$(CXX)" $(if $(STAN_THREADS),-DSTAN_THREADS) -c
LINK.cpp = "$(CXX)"
CMDSTAN_MAIN_O = src/cmdstan/main$(if $(STAN_THREADS),_threads).o
SUNDIALS_TARGETS = sundials.a
ifeq ($(filter clean%,$(MAKECMDGOALS)),)
include main.d
endif
main.d: ; touch $@
"""
STANC = """#!/bin/sh
[ "$1" = --version ] && echo stanc3 && exit
cp model.stan model.cpp
"""
# Logs its call, half writes its output, obeys the file named for its step, and finishes.
COMPILER = """#!/bin/sh
here=$(dirname "$0")
for target; do :; done
step=$(basename "$target")
echo "$step $*" >> "$here/log"
echo '#!/bin/sh' > "$target"
[ -e "$here/on-$step" ] && . "$here/on-$step"
echo 'echo whole' >> "$target"
chmod +x "$target"
"""


class Machine:
    """A home folder with an empty cache and a fake compiler. Every path has a space and an accent."""

    def __init__(self, root):
        self.root = root
        self.cache = root / "cache"
        self.compiler = self.write(root / "tools/c++", COMPILER)

    def write(self, file, text=""):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(0o755)
        return file

    def add_cmdstan(self, where=".cmdstan/cmdstan-2.39.0", version="2.39.0", mains=("main.o",)):
        home = self.root / where
        self.write(home / "makefile", MAKEFILE.format(version=version, compiler=self.compiler))
        self.write(home / "bin/stanc", STANC)
        for part in ["sundials.a", *(f"src/cmdstan/{main}" for main in mains)]:
            self.write(home / part)
        return home

    def on(self, step, script=":"):
        """Make the compiler run a shell script while it writes the file named `step`."""
        self.write(self.compiler.with_name(f"on-{step}"), script)

    def calls(self, step):
        log = self.compiler.with_name("log")
        return (
            [line for line in log.read_text().splitlines() if line.split()[0] == step] if log.exists() else []
        )

    def stall(self, step):
        """Make a step hang in a child process, as cc1plus would. The result waits for that child's id."""
        record = self.root / f"pid-{step}"
        self.on(step, f'sleep 60 & echo $! > "{record}.new"; mv "{record}.new" "{record}"; wait')
        return lambda: self.wait_until(record.exists) and int(record.read_text())

    def python(self, code):
        command = [sys.executable, "-c", f"from stancens.engine.toolchain import *\n{code}"]
        return subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True
        )

    def wait_until(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return True

    def wait_for_end_of(self, pid):
        def ended():
            state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
            return state.stdout.strip()[:1] in ("", "Z")

        return self.wait_until(ended)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine = Machine(Path(os.path.realpath(tmp_path)) / "my földer")
    for name in ("CMDSTAN", "CONDA_PREFIX", "CXX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(machine.root))
    monkeypatch.setenv("STANCENS_CACHE", str(machine.cache))
    monkeypatch.setenv("STANCENS_NO_INSTALL", "1")
    monkeypatch.setenv("CONDA_PREFIX", str(machine.root / "conda"))
    monkeypatch.setattr(sys, "prefix", str(machine.root / "venv"))
    monkeypatch.setattr(header, "_has_room", lambda: False)
    return machine
