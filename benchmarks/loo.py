"""The time of `fit.loo()`, log-likelihood included, against ArviZ's on a ready matrix; and its peak memory.

python benchmarks/loo.py
python benchmarks/loo.py --rows 200000 --skip-arviz
"""

import argparse
import resource
import sys
import time

import arviz as az
import numpy as np
import pandas as pd

import stancens as sc


def timed(label, function):
    wall, cpu = time.perf_counter(), time.process_time()
    result = function()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    elpd = result.elpd_loo if hasattr(result, "elpd_loo") else result.elpd
    print(f"{label:<14} {wall:6.1f} s wall {cpu:6.1f} s CPU {peak:5.2f} GB peak so far   elpd {elpd:.2f}")
    return cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--skip-arviz", action="store_true")
    options = parser.parse_args()

    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(options.rows, 5)), columns=list("abcde"))
    data["y"] = np.maximum(data.to_numpy() @ rng.normal(size=5) + rng.normal(size=options.rows), 0)
    fit = sc.Regression("limits(y, left=0) ~ a + b + c + d + e", data).fit("laplace", seed=1)
    print(f"Tobit, {options.rows:,} rows, 4,000 draws")
    ours = timed("fit.loo()", fit.loo)
    if not options.skip_arviz:
        ready = fit.to_arviz()
        theirs = timed(f"ArviZ {az.__version__}", lambda: az.loo(ready))
        print(f"ratio of CPU times: {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
