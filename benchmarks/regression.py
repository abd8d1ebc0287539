"""Effective draws per second: stancens against hand-written PyMC sampled by nutpie, on the same cores.

    python benchmarks/regression.py --peer-python PATH [--only tobit2k gamma] [--repeats 3] [--seed 1]

PATH is a Python with pymc, nutpie and numba. The two take turns on each workload. Each time runs from a data
frame to draws, for 4 chains of 1,000, with compiling left out; the peer's also leaves out building its model
and any diagnostics. The table holds the medians of the repeats, and the better of nutpie's two adaptations.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
from workloads import WORKLOADS, make

import stancens as sc

PEERS = Path(__file__).resolve().parents[2] / "shared" / "peers"


def fit_once(workload, frame, method, seed):
    start = time.perf_counter()
    model = sc.Regression(workload.formula, frame, workload.family, **workload.options)
    fit = model.fit(method, seed=seed, progress=False)
    seconds = time.perf_counter() - start
    return fit.summary().loc[list(model.population_names)], seconds


def ours(workload, frame, method, seeds):
    fit_once(workload, frame, method, 0)  # compiles and imports
    runs = [fit_once(workload, frame, method, seed) for seed in seeds]
    rates = {
        end: [summary[f"ess_{end}"].min() / seconds for summary, seconds in runs] for end in ("bulk", "tail")
    }
    return {end: np.median(values) for end, values in rates.items()}, runs


def compare(name, peer_python, seed, repeats):
    workload, seeds = WORKLOADS[name], range(1, repeats + 1)
    frame = make(workload, seed)
    command = [peer_python, Path(__file__).with_name("peer_pymc.py"), name, str(seed), str(repeats), PEERS]
    peer = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])
    nuts, runs = ours(workload, frame, "nuts", seeds)
    summary = runs[0][0]
    slopes = summary.loc[[f"x{j}" for j in range(workload.predictors)]]
    if (np.abs(slopes["mean"] - peer["slopes"]) > 0.2 * slopes["sd"]).any():
        raise SystemExit(f"{name}: the two posteriors differ, so their speeds cannot be compared")
    row = {
        "NUTS s": f"{np.median([seconds for _, seconds in runs]):.2f}",
        "ESS/s": f"{nuts['bulk']:,.0f}",
        "peer ESS/s": f"{peer['bulk']:,.0f}",
        "ratio": f"{nuts['bulk'] / peer['bulk']:.1f}",
        "tail ratio": f"{nuts['tail'] / peer['tail']:.1f}",
        "laplace ratio": "",
    }
    if not workload.groups:
        row["laplace ratio"] = f"{ours(workload, frame, 'laplace', seeds)[0]['bulk'] / peer['bulk']:.1f}"
    return pd.Series(row)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peer-python", required=True)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seed", type=int, default=1, help="of the data")
    arguments = parser.parse_args()
    for i, name in enumerate(arguments.only):
        row = compare(name, arguments.peer_python, arguments.seed, arguments.repeats)
        if i == 0:
            print(f"| workload | {' | '.join(row.index)} |\n|---{'|--:' * len(row)}|")
        print(f"| {name} | {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
