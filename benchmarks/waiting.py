"""How long users wait for the import, for a new formula of a known structure, and for a very long table.

    python benchmarks/waiting.py [--rows 100000 1000000]

Each is timed in a new process.
"""

import argparse
import statistics
import subprocess
import sys
from pathlib import Path

PREPARE = """
import resource, time
from workloads import Workload, make
workload = Workload("{family}", {rows}, {predictors})
frame = make(workload)
"""
FIT = """
import stancens as sc
sc.Regression(workload.formula, frame, workload.family).fit("{method}", seed=1, progress=False).summary()
"""


def measure(statements, setup="import resource, time", repeats=5):
    """The median seconds, and the peak memory in GB."""
    report = "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)"
    script = "\n".join([setup, "start = time.perf_counter()", statements, report])
    runs = [
        subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parent)
        for _ in range(repeats)
    ]
    return [statistics.median(map(float, values)) for values in zip(*map(bytes.split, runs), strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    nuts, laplace = FIT.format(method="nuts"), FIT.format(method="laplace")
    small, other = (PREPARE.format(family="normal", rows=200, predictors=k) for k in (3, 5))
    cases = {
        "`import pandas`": ("import pandas",),
        "`import stancens`": ("import stancens",),
        "200 rows by NUTS, the first fit in a process that has pandas": (nuts, small),
        "200 rows by NUTS, a later formula": (nuts, other + nuts + small),
    }
    for family in ("normal", "weibull"):
        for rows in parser.parse_args().rows:
            setup = PREPARE.format(family=family, rows=rows, predictors=20)
            cases[f"{rows:,} rows by 20 predictors, {family}, Laplace"] = (laplace, setup, 1)
    print("| What | Seconds | Peak GB |\n|---|--:|--:|")
    for name, arguments in cases.items():
        print("| {} | {:.2f} | {:.2f} |".format(name, *measure(*arguments)), flush=True)


if __name__ == "__main__":
    main()
