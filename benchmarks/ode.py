"""ODE models: effective draws per second against HBOMS, and time per gradient against the number of units.

    python benchmarks/ode.py --peer-python PYTHON

Both programs fit the same viral-load panel on the same cores, one after the other, with compiling left out.
PYTHON must have hboms and arviz; without it, only stancens is timed. HBOMS needs a CmdStan: set CMDSTAN.
"""

import argparse
import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
GUESSES = {"I0": 0.1, "d_T": 0.05, "beta": 1.7, "d_I": 0.5}


def timed(work):
    """The result of `work`, with the wall and CPU seconds that it and its child processes took."""
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    result = work()
    return result, {"wall": time.perf_counter() - wall, "cpu": sum(os.times()[:4]) - cpu}


def viral_panel(options):
    return import_module("hiv_data").make(options.seed)


def stancens_fit(options):
    example = runpy.run_path(str(ROOT / "examples" / "hiv_viral_load.py"))
    data = viral_panel(options)
    example["build"](data).simulate(seed=0)  # compiles
    fit, times = timed(
        lambda: example["build"](data).fit(seed=options.seed, cores=options.cores, progress=False)
    )
    ess = fit.summary().loc[list(example["TRUTH"]), "ess_bulk"].min()
    return times | {"ess": ess, "divergences": fit.diagnostics.divergences}


def hboms_fit(options):
    """Runs under the peer's interpreter. The model and settings are those of HBOMS's own tutorial."""
    import arviz
    import hboms

    patients = [rows for _, rows in viral_panel(options).groupby("id")]
    model = hboms.HbomsModel(
        name="viral_load",
        odes=import_module("peer_hboms").EQUATIONS,
        init="T_0 = T0;\nI_0 = I0;",
        params=[
            *(hboms.Parameter(name, guess, "random") for name, guess in GUESSES.items()),
            hboms.Parameter("T0", 1e6, "const"),
            hboms.Parameter("sigma", 0.5, "fixed"),
            hboms.Parameter("tau", [float(rows["tau"].iloc[0]) for rows in patients], "const_indiv"),
        ],
        state=[hboms.Variable("T"), hboms.Variable("I")],
        obs=[hboms.Observation("VL", censored=True)],
        dists=[hboms.StanDist("lognormal", "VL", params=["log(I)", "sigma"])],
        options={"integrator": "ode_bdf_tol"},
    )
    columns = {"VL": "VL", "cc_VL": "cc", "Time": "day"}
    data = {key: [rows[column].tolist() for rows in patients] for key, column in columns.items()}
    settings = {"iter_warmup": options.peer_draws, "iter_sampling": options.peer_draws, "step_size": 0.01}
    settings |= {
        "chains": options.cores,
        "threads_per_chain": 1,
        "seed": options.seed,
        "show_progress": False,
    }
    times = timed(lambda: model.sample(data=data, **settings))[1]
    draws = model.fit.draws_pd()
    population = [name for name in draws if name == "sigma" or name.startswith(("loc_", "scale_"))]
    ess = min(float(arviz.ess(draws[name].to_numpy().reshape(options.cores, -1))) for name in population)
    return times | {"ess": ess, "divergences": int(draws["divergent__"].sum())}


def run_peer(options):
    arguments = [
        f"--{name.replace('_', '-')}={getattr(options, name)}"
        for name in ("peers", "seed", "cores", "peer_draws")
    ]
    command = [os.path.abspath(options.peer_python), Path(__file__).resolve(), "--as-peer", *arguments]
    with tempfile.TemporaryDirectory() as folder:
        output = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(output.splitlines()[-1])


def dosing_model(units):
    """An oral dose every 12 hours for three days, and ten samples from each unit."""
    import numpy as np
    import pandas as pd

    import stancens as sc

    def build(data):
        return sc.OdeModel(
            "ddt_gut = -ka * gut;\nddt_blood = ka * gut - ke * blood;",
            data,
            unit="subject",
            time="time",
            states={"gut": sc.State(0), "blood": sc.State(0)},
            parameters={
                "ka": sc.Random(1),
                "ke": sc.Random(0.1),
                "cl": sc.Random(0.05),
                "sigma": sc.Shared(0.7),
            },
            derived={"C": "blood * ke / cl"},
            observations=[sc.Observation("limits(conc, left=1)", "normal", mu="C", sigma="sigma")],
            doses=pd.DataFrame({"time": [0], "state": "gut", "amount": 4, "every": 12, "repeats": 5}),
        )

    times = [0.5, 1, 2, 6, 12, 36, 61, 66, 72, 96]
    design = {"subject": np.repeat(np.arange(units), len(times)), "time": times * units, "conc": np.nan}
    return build(build(pd.DataFrame(design)).simulate(seed=1))


def gradient_seconds(model, count):
    """CPU seconds for one gradient in the whitened form, with the cost of starting Stan taken off."""
    import numpy as np

    from stancens.engine.options import FitOptions
    from stancens.engine.runner import open_runner

    data = model.stan_data
    data |= {"solver": [1, 1e-4, 1e-4, 1e4]}
    size = data["n_population"] + data["n_units"] * len(data["varying"])
    points = np.random.default_rng(1).normal(0, 0.3, (count + 1, size))
    with open_runner(model.stan_code, data, FitOptions(progress=False), optimize=False) as runner:
        one, many = (
            timed(lambda some=some: runner.log_density(some))[1]["cpu"] for some in (points[:1], points)
        )
    return (many - one) / count


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peer-python", help="an interpreter that has hboms")
    parser.add_argument(
        "--peers", type=lambda path: Path(path).resolve(), default=ROOT.parent / "shared" / "peers"
    )
    parser.add_argument("--peer-draws", type=int, default=200, help="HBOMS's warm-up, and its draws")
    parser.add_argument("--only", choices=["viral", "dosing"])
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    sys.path.append(str(options.peers))
    if options.as_peer:
        print(json.dumps(hboms_fit(options)))
        return
    if options.only != "viral":
        print("| Units | ms per gradient | µs per unit |\n|---|---|---|")
        for units in (25, 50, 100, 200, 400):
            seconds = gradient_seconds(dosing_model(units), 20_000 // units)
            print(f"| {units} | {1e3 * seconds:.1f} | {1e6 * seconds / units:.0f} |", flush=True)
    if options.only != "dosing":
        if not (options.peers / "hiv_data.py").exists():
            sys.exit(
                f"The viral-load panel is made by hiv_data.py, which is not in {options.peers}. Pass --peers."
            )
        runs = {"stancens": stancens_fit(options)} | (
            {"HBOMS": run_peer(options)} if options.peer_python else {}
        )
        print(
            "\n| | Wall s | CPU s | Smallest ESS | Divergences | ESS per wall s | ESS per CPU s |",
            "|---" * 7 + "|",
            sep="\n",
        )
        for name, run in runs.items():
            print(
                f"| {name} | {run['wall']:.0f} | {run['cpu']:.0f} | {run['ess']:.0f} | {run['divergences']} "
                f"| {run['ess'] / run['wall']:.3g} | {run['ess'] / run['cpu']:.3g} |"
            )
        if "HBOMS" in runs:
            ours, theirs = (run["ess"] / run["wall"] for run in runs.values())
            print(f"\nstancens gives {ours / theirs:.0f} times as many effective draws per second.")


if __name__ == "__main__":
    main()
