"""CPU time, wall time and peak memory of all that is asked of a fit, at several sizes.

    python benchmarks/answers.py
    python benchmarks/answers.py --rows 200 20000 --new-rows 10000 --only survival impute

Each call runs in a fork of the process that holds the fit, so the peak is that of a whole process.
All rows are distinct, which is the slowest case. It needs Linux or macOS.
"""

import argparse
import io
import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd

import stancens as sc

matplotlib.use("agg")

PREDICTIONS = {
    "mean": lambda p: p.mean(),
    "median": lambda p: p.median(),
    "quantile": lambda p: p.quantile(0.9),
    "cdf": lambda p: p.cdf(1),
    "survival": lambda p: p.survival(1),
    "survival given": lambda p: p.survival(2, given=1),
    "hazard": lambda p: p.hazard(1),
    "rmst": lambda p: p.rmst(1),
    "recorded_mean": lambda p: p.recorded_mean(),
    "uncensored_mean": lambda p: p.uncensored_mean(),
    "prob_censored": lambda p: p.prob_censored(),
    "sample": lambda p: p.sample(),
}


def table(rows, family):
    rng = np.random.default_rng(rows)
    data = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd"))
    data["arm"] = rng.choice(["control", "drug"], rows)
    mu = data[list("abcd")].to_numpy() @ [0.4, -0.3, 0.2, 0] + 0.3 * (data["arm"] == "drug").to_numpy()
    values = {"mu": mu, "sigma": 0.6, "nu": 5, "shape": 2, "q": 0.5}
    y = family.sample(rng, **{name: values[name] for name in family.parameters})
    return data.assign(y=np.minimum(y, 1.5))


def fitted_calls(fit, file):
    def drawn(figure):
        figure.savefig(io.BytesIO())

    return {
        **{name: lambda ask=ask: ask(fit.predict()) for name, ask in PREDICTIONS.items()},
        "population survival": lambda: fit.predict(average=True).survival(1),
        "population median": lambda: fit.predict(average=True).median(),
        "impute": fit.impute,
        "effects": fit.effects,
        "contrast": lambda: fit.contrast("arm", "control", "drug", "rmst", t=1),
        "plot_survival": lambda: drawn(fit.plot_survival("arm")),
        "plot_effect": lambda: drawn(fit.plot_effect("a")),
        "plot_coefficients": lambda: drawn(fit.plot_coefficients()),
        "plot_ppc": lambda: drawn(fit.plot_ppc()),
        "plot_pit": lambda: drawn(fit.plot_pit()),
        "summary": fit.summary,
        "log_lik": fit.log_lik,
        "loo": fit.loo,
        "to_arviz": fit.to_arviz,
        "save": lambda: fit.save(file),
        "load": lambda: sc.load(file),
    }


def timed(call, pipe):
    cpu, wall = time.process_time(), time.perf_counter()
    try:
        call()
    except sc.StancensError as error:
        pipe.send(f" refused: {error} | | ")
        return
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    pipe.send(f"{cpu:8.2f} | {wall:8.2f} | {peak / 1e6:8,.0f}")


def report(name, rows, call):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=timed, args=(call, sender))
    child.start()
    child.join()
    result = receiver.recv() if receiver.poll() else f" failed with exit code {child.exitcode} | | "
    print(f"| {name:<26} | {rows:>7,} | {result} |", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, nargs="*", default=[200, 20_000, 200_000], help="fitted rows")
    parser.add_argument("--new-rows", type=int, nargs="*", default=[10_000, 100_000], help="predicted rows")
    parser.add_argument("--family", type=sc.family, default="weibull")
    parser.add_argument("--only", nargs="+", help="the names of the calls to time")
    options = parser.parse_args()

    def fit_to(rows):
        data = table(rows, options.family)
        model = sc.Regression("limits(y, right=1.5) ~ a + b + c + d + arm", data, options.family)
        return model.fit("laplace", seed=1, progress=False)

    def chosen(calls):
        return {name: call for name, call in calls.items() if name in (options.only or calls)}

    print(f"| {options.family.name + ', 4,000 draws':<26} |    Rows |   CPU, s |  Wall, s | Peak, MB |")
    print("|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        file, small = Path(folder) / "fit.nc", fit_to(200)
        for rows in options.new_rows:
            new = table(rows, options.family)
            for name, ask in chosen(PREDICTIONS).items():
                report(f"{name}, new rows", rows, lambda ask=ask, new=new: ask(small.predict(new)))
        # Imports are paid once, here, and not in each fork.
        for call in chosen(fitted_calls(small, file)).values() if options.rows else ():
            if not file.exists():
                small.save(file)
            call()
        for rows in options.rows:
            fit = fit_to(rows)
            fit.save(file)
            for name, call in chosen(fitted_calls(fit, file)).items():
                report(name, rows, call)


if __name__ == "__main__":
    main()
