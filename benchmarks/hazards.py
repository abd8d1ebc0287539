"""How the hazard models grow with their rows, and Royston-Parmar by Laplace against lifelines' Cox model.

    python benchmarks/hazards.py --peer-python PATH

PATH is a Python with lifelines. Times run from a data frame to a fit, and leave out compiling. Memory is
the peak that Python allocates, in a second run.
"""

import argparse
import subprocess
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from workloads import Workload, make

import stancens as sc

PEER = """
import time, lifelines, workloads
frame = workloads.make(workloads.Workload("cox", 100_000, 20)).drop(columns=["lower", "upper"])
frame["code"] = 1 - frame["code"]
start = time.perf_counter()
lifelines.CoxPHFitter().fit(frame, "y", "code")
print(time.perf_counter() - start)
"""


def split(frame):
    """Two rows for each subject, between which x1 changes."""
    frame = frame.assign(id=np.arange(len(frame)), start=0.0)
    cut = frame["y"] * np.random.default_rng(0).uniform(0.2, 0.8, len(frame))
    later = frame.assign(start=cut, x1=frame["x1"] + 0.1 * frame["x2"] ** 2)
    return pd.concat([frame.assign(y=cut, code=1), later], ignore_index=True)


def fitter(family, method, extra, rows, predictors=5):
    workload = Workload(family, rows // (1 + (extra == "id")), predictors)
    frame, formula, options = make(workload), workload.formula + " + tve(x0)" * (extra == "tve"), {}
    if extra == "id":
        frame, options = split(frame), {"id": "id", "truncation": ("start", None)}
    return lambda: sc.Regression(formula, frame, family, **options).fit(method, seed=1, progress=False)


def seconds(run):
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def megabytes(run):
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peer-python", required=True)
    command = [parser.parse_args().peer_python, "-c", PEER]
    print("| model | seconds, 2,000 rows | 8,000 rows | MB, 2,000 rows | 8,000 rows |\n|---|--:|--:|--:|--:|")
    for family, method in (("cox", "nuts"), ("royston_parmar", "laplace")):
        for extra in ("", "tve", "id"):
            runs = [fitter(family, method, extra, rows) for rows in (2000, 8000)]
            runs[0]()  # imports and compiles
            sizes = [f"{megabytes(run):.0f}" for run in runs]
            cells = [f"{family}, {method} {extra}", *(f"{seconds(run):.2f}" for run in runs), *sizes]
            print(f"| {' | '.join(cells)} |", flush=True)
    ours, pairs = fitter("royston_parmar", "laplace", "", 100_000, 20), []
    for _ in range(3):
        theirs = subprocess.run(command, cwd=Path(__file__).parent, check=True, stdout=subprocess.PIPE).stdout
        pairs.append((seconds(ours), float(theirs)))
    print("100,000 rows by 20: stancens {:.1f} s, lifelines {:.1f} s".format(*np.median(pairs, axis=0)))


if __name__ == "__main__":
    main()
