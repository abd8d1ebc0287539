"""Simulation-based calibration of every family, and of truncation, each kind of term and ODE models.

    python benchmarks/calibration.py [--replicates 200] [--seed 0] [--only weibull groups] [--figures FOLDER]

Rows are simulated here with SciPy's distributions, so they share no code with the Stan programs or their
NumPy twins; only `spline`, `cure` and the hazard families use the model's own NumPy simulation.
The last line judges the whole table at once.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

import stancens as sc
from stancens.families import FAMILIES

ERRORS = {
    "normal": lambda p: stats.norm(),
    "logistic": lambda p: stats.logistic(),
    "student_t": lambda p: stats.t(p["nu"]),
    "lognormal": lambda p: stats.norm(),
    "weibull": lambda p: stats.gumbel_l(),
    "loglogistic": lambda p: stats.logistic(),
    "exponential": lambda p: stats.gumbel_l(),
    "gamma": lambda p: stats.loggamma(p["shape"]),
    "gengamma": lambda p: stats.loggamma(
        p["q"] ** -2, loc=2 * np.log(abs(p["q"])) / abs(p["q"]), scale=1 / abs(p["q"])
    ),
}
TYPICAL = {"Intercept": 0.0, "x": 0.5, "sigma": 1.0, "nu": 5.0, "shape": 2.0, "q": 0.5}
# Under the default priors of these shapes, values can be too extreme for a double to hold.
SHAPES = {"shape": sc.priors.LogNormal(0.5, 1), "q": sc.priors.Normal(0, 1)}
# Far beyond its entry times or fixed limits, a population leaves no trace of where it is.
MODEST = {
    "Intercept": sc.priors.Normal(0, 1),
    "x": sc.priors.Normal(0, 0.5),
    "sigma": sc.priors.LogNormal(-0.3, 0.4),
}


TERMS = {
    "groups": "x + (1 | g)",
    "many groups": "x + (1 | g)",
    "slopes": "x + (1 + x | g)",
    "horseshoe": "horseshoe(x + u + v + w)",
}


def design(rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "entry": rng.uniform(0.05, 0.6, rows)})
    frame[["u", "v", "w"]] = rng.normal(size=(rows, 3))
    return frame.assign(g=np.arange(rows) % (rows // 5))


def location(frame, p, extra):
    if extra == "horseshoe":  # its columns are centred over the rows that are not lost
        columns = frame[list("xuvw")] - frame[list("xuvw")][:-2].mean()
        return p["Intercept"] + columns.to_numpy() @ [p.get(name, 0.0) for name in columns]
    intercept, slope = (
        p[name] + np.array([p.get(f"({name} | g)[{g}]", 0.0) for g in frame["g"]])
        for name in ("Intercept", "x")
    )
    return intercept + slope * frame["x"].to_numpy()


def regression_rows(family, rows, extra, p, rng):
    """Limits on both sides differ by row; a fifth of the rest fall between visits; two rows are lost.

    The limits are set from the first rows, which are exact. Depending only on what is seen, they bias
    nothing; and every replicate has all kinds of row, however wide the prior.
    """
    frame, sigma, error = design(rows), p.get("sigma", 1.0), ERRORS[family](p)
    mu = location(frame, p, extra)
    if "log_sigma:u" in p:
        sigma = np.exp(p["log_sigma:Intercept"] + p["log_sigma:u"] * frame["u"].to_numpy())
    floor = np.log(frame["entry"].to_numpy()) if extra == "truncation" else np.full(rows, -np.inf)
    if extra == "truncation":  # the hazard that accrues after entry is exponential
        value = mu + sigma * np.logaddexp((floor - mu) / sigma, np.log(rng.exponential(size=rows)))
    else:
        value = mu + sigma * error.rvs(rows, random_state=rng) * (
            np.sign(p["q"]) if family == "gengamma" else 1
        )
    pilot = 3 if extra == "small" else 8
    centre, spread = value[:pilot].mean(), value[:pilot].std(ddof=1)
    left = np.maximum(
        centre + spread * rng.normal(0.7 if extra == "small" else -0.9, 0.2, rows), floor + 0.01
    )
    right, gap = left + spread * rng.uniform(1.5, 2.5, rows), 0.4 * spread
    visit = np.where(rng.random(rows) < 0.2, left + np.floor((value - left) / gap) * gap, np.nan)
    lower = np.select([value <= left, value > right], [-np.inf, right], np.fmin(value, visit))
    upper = np.select(
        [value <= left, value > right], [left, np.inf], np.minimum(np.fmax(value, visit + gap), right)
    )
    lower[:pilot] = upper[:pilot] = value[:pilot]
    bounds = np.exp([lower, upper]) if FAMILIES[family].positive else np.array([lower, upper])
    bounds[:, -2:] = np.nan
    return frame.assign(lower=bounds[0], upper=bounds[1])


def regression(family, rows=60, extra=""):
    simulate = partial(regression_rows, family, rows, extra)
    model = sc.Regression(
        f"interval(lower, upper) ~ {TERMS.get(extra, 'x')}",
        simulate(TYPICAL, np.random.default_rng(1)),
        family,
        sigma="u" if extra == "sigma" else "1",
        truncation=("entry", None) if extra == "truncation" else None,
        priors=MODEST
        if extra == "truncation"
        else {n: p for n, p in SHAPES.items() if n in FAMILIES[family].parameters},
    )
    return model, simulate


def own_simulation(terms, family, **options):
    """For what only the model can simulate: values between two fixed limits."""
    frame = design(60)
    frame["y"] = np.exp(frame["x"] / 2 + frame["u"])
    return sc.Regression(f"limits(y, left=0.2, right=5) ~ {terms}", frame, family, **options), None


def competing_rows(p, rng):
    frame = design(100)
    times = [
        stats.weibull_min(1 / p[f"{cause}:sigma"]).rvs(100, random_state=rng)
        * np.exp(p[f"{cause}:Intercept"] + p[f"{cause}:x"] * frame["x"])
        for cause in "ab"
    ]
    times = np.array([*times, rng.exponential(2, 100)])
    return frame.assign(time=times.min(axis=0), cause=np.array(["a", "b", "none"])[times.argmin(axis=0)])


def competing():
    priors = MODEST | {"Intercept": sc.priors.Normal(0, 0.3)}
    rows = competing_rows({f"{c}:{k}": TYPICAL[k] for c in "ab" for k in priors}, np.random.default_rng(1))
    both = {f"{cause}:{name}": prior for cause in "ab" for name, prior in priors.items()}
    model = sc.MultiState("competing(time, cause, censored='none') ~ x", rows, "weibull", priors=both)
    return model, competing_rows


def decay_rows(p, rng):
    frame = pd.DataFrame({"id": np.repeat(np.arange(5), 4), "day": np.tile([0.5, 1, 2, 4], 5)})
    rate = np.array([p.get(f"k[{unit}]", p["k"]) for unit in frame["id"]])
    return frame.assign(
        y=np.maximum(10 * np.exp(-rate * frame["day"]) * rng.lognormal(0, p["sigma"], len(frame)), 1)
    )


def decay(kind):
    model = sc.OdeModel(
        "ddt_A = -k * A;",
        decay_rows({"k": 0.7, "sigma": 0.3}, np.random.default_rng(1)),
        unit="id",
        time="day",
        states={"A": sc.State("10", positive=True)},
        parameters={"k": kind(0.7), "sigma": sc.Shared(0.3)},
        observations=[sc.Observation("limits(y, left=1)", "lognormal", mu="log(A)", sigma="sigma")],
        priors={
            "k": sc.priors.LogNormal(-0.4, 0.5),
            **({"sd(k)": sc.priors.HalfNormal(0.4)} if kind is sc.Random else {}),
            "sigma": sc.priors.LogNormal(-1.2, 0.4),
        },
    )
    return model, decay_rows


def oral_rows(p, rng):
    frame = pd.DataFrame({"id": np.repeat(np.arange(6), 4), "hour": np.tile([0.5, 2, 6, 16], 6)})
    ka, ke = (np.array([p.get(f"{name}[{unit}]", p[name]) for unit in frame["id"]]) for name in ("ka", "ke"))
    level = 10 * ka / (ka - ke) * (np.exp(-ke * frame["hour"]) - np.exp(-ka * frame["hour"]))
    return frame.assign(y=np.maximum(rng.normal(level, p["sigma"]), 1.5))


def oral():
    medians = {"ka": 1.2, "ke": 0.12, "sigma": 0.6}
    priors = {name: sc.priors.LogNormal(np.log(value), 0.3) for name, value in medians.items()}
    model = sc.OdeModel(
        "ddt_gut = -ka * gut;\nddt_blood = ka * gut - ke * blood;",
        oral_rows(medians, np.random.default_rng(1)),
        unit="id",
        time="hour",
        states={"gut": sc.State(10), "blood": sc.State(0)},
        parameters={"ka": sc.Random(1.2), "ke": sc.Random(0.12), "sigma": sc.Shared(0.6)},
        observations=[sc.Observation("limits(y, left=1.5)", "normal", mu="blood", sigma="sigma")],
        priors=priors | dict.fromkeys(["sd(ka)", "sd(ke)"], sc.priors.HalfNormal(0.3)),
    )
    return model, oral_rows


BOTH = ("nuts", "laplace")
hazard = partial(own_simulation, priors={"Intercept": sc.priors.Normal(-0.5, 0.5), "x": MODEST["x"]})
CASES = {
    **{family: (partial(regression, family), BOTH) for family in ERRORS},
    "truncation": (partial(regression, "weibull", extra="truncation"), BOTH),
    "small": (partial(regression, "normal", 20, "small"), (*BOTH, "pathfinder")),
    "groups": (partial(regression, "normal", 60, "groups"), ("nuts",)),
    "ode": (partial(decay, sc.Random), ("nuts",)),
    "ode, shared": (partial(decay, sc.Shared), ("laplace",)),
    "many groups": (partial(regression, "normal", 250, "many groups"), ("nuts",)),
    "slopes": (partial(regression, "normal", 60, "slopes"), ("nuts",)),
    "horseshoe": (partial(regression, "normal", 60, "horseshoe"), ("nuts",)),
    "sigma": (partial(regression, "normal", 60, "sigma"), BOTH),
    "spline": (partial(own_simulation, "s(x)", "lognormal", priors=MODEST), ("nuts",)),
    "cure": (partial(own_simulation, "x", "weibull", cure="1", priors=MODEST), BOTH),
    "cox": (partial(hazard, "x", "cox"), ("nuts",)),
    **{
        f"royston_parmar, {scale}": (partial(hazard, "x", sc.RoystonParmar(scale=scale)), BOTH)
        for scale in ("hazard", "odds", "normal")
    },
    "weibull_ph": (partial(hazard, "x", "weibull_ph"), BOTH),
    "gompertz": (partial(hazard, "x", "gompertz"), BOTH),
    "piecewise": (partial(hazard, "x", sc.Piecewise([0.7, 1.5])), BOTH),
    "competing": (competing, BOTH),
    "ode, stand-in": (oral, ("nuts",)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--figures", type=Path)
    arguments = parser.parse_args()
    print("| case | method | not fitted | failed a diagnostic | fast path | smallest p | for |")
    print("|---|---|--:|--:|--:|--:|---|")
    p_values = []
    with ProcessPoolExecutor() as executor:
        for name in arguments.only:
            build, methods = CASES[name]
            model, simulate = build()
            for method in methods:
                seed = arguments.seed + 10 * list(CASES).index(name) + methods.index(method)
                options = {"method": method, "seed": seed, "cores": 1, "progress": False}
                options["stand_in"] = name != "ode"
                result = sc.calibrate(
                    model, arguments.replicates, simulate=simulate, executor=executor, **options
                )
                fits, p = result.diagnostics.values(), result.summary()["p_value"]
                slow = ("NUTS with full", "NUTS with small") if method == "nuts" else ("NUTS",)
                fast = np.mean([not fit.route.startswith(slow) for fit in fits])
                if name == "ode, stand-in":
                    fast = np.mean([fit.pareto_k is not None for fit in fits])
                doubtful, worst = sum(not fit.ok for fit in fits), p.idxmin().replace("|", r"\|")
                cells = [name, method, len(result.failures), doubtful, f"{fast:.0%}", f"{p.min():.4f}", worst]
                print(f"| {' | '.join(map(str, cells))} |", flush=True)
                p_values += list(p)
                if arguments.figures:
                    result.plot().savefig(arguments.figures / f"calibration-{name}-{method}.png", dpi=80)
                    plt.close()
    threshold = 0.05 / len(p_values)
    outside = sum(p <= threshold for p in p_values)
    print(f"\n{len(p_values)} tests; {outside} outside the whole table's 95% band (p <= {threshold:.5f}).")


if __name__ == "__main__":
    main()
