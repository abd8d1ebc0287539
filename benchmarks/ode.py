"""Population ODE models: a default fit against nlmixr2's SAEM estimate, by size, and on real data.

    python benchmarks/ode.py --rscript RSCRIPT

Both programs fit the same table on the same cores, one after the other, with compiling left out.
RSCRIPT must have nlmixr2 and jsonlite; without it, only stancens is timed.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

import pandas as pd

import stancens as sc
from stancens.engine.toolchain import compile_program
from stancens.ode.stand_in import program
from stancens.ode.stand_in.layout import Layout

SHARED = Path(__file__).resolve().parents[2] / "shared"
NAMES = ["hiv12", "hiv100", "oral100", "twocpt100", "saturable100"]


def timed_fit(build, data, **options):
    """Wall seconds to build the model and fit it, once its programs are compiled."""
    target = build(data).integrator.target
    for code in (target.program.code, program.code(Layout(target))):
        compile_program(code, optimize=False, progress=False)
    start = time.perf_counter()
    fit = build(data).fit(progress=False, **options)
    return fit, time.perf_counter() - start


def verdict(fit):
    """The smallest bulk ESS of the population's parameters, Pareto k, and the count of problems."""
    k, ess = fit.diagnostics.pareto_k, fit.summary(population=True)["ess_bulk"].min()
    return f"{ess:,.0f} | {'solver' if k is None else f'{k:.2f}'} | {len(fit.diagnostics.problems)}"


def workload(options, name, units=None):
    """Its table, and the function that builds its model."""
    sys.path.append(str(options.shared / "peers"))
    workloads, models = import_module("ode_workloads"), import_module("ode_models")
    slopes, usual, *rest = workloads.WORKLOADS[name]
    workloads.WORKLOADS[name] = (slopes, units or usual, *rest)
    return workloads.make(name, options.seed), lambda table: models.model(name, table)


def saem_seconds(options, name, table):
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder) / "data.csv", index=False)
        command = [options.rscript, options.shared / "peers" / "peer_nlmixr2.R", name, "data.csv"]
        environment = os.environ | {"PATH": f"{options.rscript.parent}{os.pathsep}{os.environ['PATH']}"}
        run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=True)
    return json.loads(run.stdout.strip().splitlines()[-1])["seconds"]


def against_saem(options):
    print("| Workload | SAEM s | Posterior s | Ratio | Smallest ESS | Pareto k | Problems | `map` s |")
    print("|---" + "|--:" * 7 + "|")
    for name in options.workloads:
        table, build = workload(options, name)
        theirs = saem_seconds(options, name, table) if options.rscript else float("nan")
        fit, ours = timed_fit(build, table, seed=options.seed)
        start = time.perf_counter()
        build(table).fit("map", progress=False)
        quick = time.perf_counter() - start
        cells = f"{theirs:.1f} | {ours:.1f} | {ours / theirs:.2f} | {verdict(fit)} | {quick:.1f}"
        print(f"| {name} | {cells} |", flush=True)


def of_size(options, units):
    table, build = workload(options, "oral100", units)
    fit, seconds = timed_fit(build, table, seed=options.seed)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"| {units:,} | {seconds:.0f} | {megabytes:,.0f} | {verdict(fit)} |"


def against_size(options):
    print("| Units | Seconds | Peak MB | Smallest ESS | Pareto k | Problems |\n|--:" + "|--:" * 5 + "|")
    for units in (100, 1000):
        with ProcessPoolExecutor(1) as fresh:
            print(fresh.submit(of_size, options, units).result(), flush=True)


def viral_decay(data):
    """Virus from short-lived and long-lived infected cells, with its clearance fixed at 3 a day."""
    return sc.OdeModel(
        "ddt_I = -delta * I;\nddt_L = -mu * L;\nddt_V = 3 * (I + L - V);",
        data,
        unit="id",
        time="day",
        states={"I": sc.State("V0 * (1 - f)"), "L": sc.State("V0 * f"), "V": sc.State("V0")},
        parameters={
            "V0": sc.Random(1e5),
            "f": sc.Random(0.03, upper=1),
            "delta": sc.Random(0.4),
            "mu": sc.Random(0.03, lower=None),
            "sigma": sc.Shared(0.3),
        },
        observations=sc.Observation("nondetect(vl, cens)", "normal", mu="log10(V)", sigma="sigma"),
    )


def target_cells(data):
    """Each state is a share of its steady value before treatment, which has the efficacy `e`."""
    return sc.OdeModel(
        """
        ddt_T = d * (R0 - T - (R0 - 1) * (1 - e) * T * V);
        ddt_I = delta * ((1 - e) * T * V - I);
        ddt_V = 3 * (I - V);
        """,
        data,
        unit="id",
        time="day",
        states={name: sc.State(1, positive=True) for name in "TIV"},
        parameters={
            "V0": sc.Random(1e5),
            "e": sc.Random(0.7, upper=1),
            "delta": sc.Random(0.6),
            "R0": sc.Constant(3),
            "d": sc.Shared(0.05),
            "sigma": sc.Shared(0.3),
        },
        observations=sc.Observation("nondetect(vl, cens)", "normal", mu="log10(V0 * V)", sigma="sigma"),
    )


def on_real_data(options):
    data = pd.read_csv(options.shared / "reference" / "actg315.csv")
    print("| Model | Seconds | Smallest ESS | Pareto k | Problems |\n|---" + "|--:" * 4 + "|")
    for build in (viral_decay, target_cells):
        fit, seconds = timed_fit(build, data, seed=options.seed)
        print(f"| {build.__name__} | {seconds:.0f} | {verdict(fit)} |", flush=True)


def main():
    tables = {"saem": against_saem, "size": against_size, "real": on_real_data}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rscript", type=lambda path: Path(path).absolute())
    parser.add_argument("--shared", type=lambda path: Path(path).resolve(), default=SHARED)
    parser.add_argument("--only", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--workloads", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if not (options.shared / "peers" / "ode_workloads.py").exists():
        sys.exit(
            f"The workloads are in peers/ode_workloads.py, which is not in {options.shared}. Pass --shared."
        )
    for name in options.only:
        tables[name](options)
        print()


if __name__ == "__main__":
    main()
