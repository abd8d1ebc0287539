"""Time stancens' compile of a Stan program against CmdStan's own `make`.

    python benchmarks/compile_time.py [program.stan] [--repeats 3]

The default program is that of a Tobit regression. Each repeat starts from an empty cache. Both
builds use the CmdStan and compiler that stancens finds.
"""

import argparse
import os
import resource
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd

import stancens as sc
from stancens.engine.toolchain import common_header, compile_program, ensure_toolchain

ACTIVATE = 'for script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$script"; done; '


def tobit_code():
    data = pd.DataFrame({"y": [0, 0, 1.2, 2.5, 0.7, 3.1], "x": [0, 2, 1, 4, 3, 5]})
    return sc.Regression("limits(y, left=0) ~ x", data).stan_code


def stock_build(cmdstan, code, folder):
    """Prepare a mirror of CmdStan, and return a function that runs `make` there as a user would."""
    for part in ("stan", "lib", "bin", "make", "makefile"):
        (folder / part).symlink_to(cmdstan.home / part)
    shutil.copytree(cmdstan.home / "src", folder / "src")
    (folder / "model.stan").write_text(code)
    env, command = dict(os.environ), "make model"
    if prefix := cmdstan.conda_prefix:
        env |= {"CONDA_PREFIX": str(prefix), "PATH": f"{prefix}/bin:{env['PATH']}"}
        command = f'{ACTIVATE} make model TBB_INC="{prefix}/include" TBB_LIB="{prefix}/lib"'
    return lambda: subprocess.run(
        ["bash", "-c", command], cwd=folder, env=env, check=True, capture_output=True
    )


def timed(action):
    def cpu_seconds():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    wall, cpu = time.perf_counter(), cpu_seconds()
    action()
    return {"wall s": time.perf_counter() - wall, "compiler CPU s": cpu_seconds() - cpu}


def one_round(cmdstan, code):
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as mirror:
        os.environ.update(STANCENS_CACHE=cache, CMDSTAN=str(cmdstan.home))
        times = {"stock make": timed(stock_build(cmdstan, code, Path(mirror)))}
        times["first compile ever"] = timed(lambda: compile_program(code, progress=False))
        header = common_header(ensure_toolchain())
        print(f"The first compile left a precompiled header: {header.is_ready()}")
        header.build()
        for case in ("new structure", "known structure"):
            times[case] = timed(lambda: compile_program(code + "\n", progress=False))
    return pd.DataFrame(times).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("program", nargs="?", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    code = arguments.program.read_text() if arguments.program else tobit_code()
    cmdstan = ensure_toolchain().cmdstan
    rounds = pd.concat(one_round(cmdstan, code) for _ in range(arguments.repeats))
    table = rounds.groupby(level=0, sort=False).median()
    table["wall / stock"] = table["wall s"] / table.loc["stock make", "wall s"]
    print(table.round(3))
