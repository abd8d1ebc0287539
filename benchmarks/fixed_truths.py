"""How often 95% intervals hold a fixed truth, where default priors could overrule the data.

    python benchmarks/fixed_truths.py [--replicates 96] [--seed 0] [--only weibull] [--cases "3 events"]

Calibration draws its truths from the prior, so it cannot see a prior that is too narrow. Here the truth is
fixed, and the values come from SciPy's distributions. Replicates take turns at each size and each unit.
"""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from calibration import ERRORS, TYPICAL

import stancens as sc
from stancens.families import FAMILIES

ROWS, UNITS = (100, 1000, 10_000), (1.0, 1e-9, 1.0, 1e9)
SEEN = 0.00135  # as of a normal distribution beyond 3 sds
EVENTS = {"3 events": 3, "10 events": 10, "30 events": 30}
# Whether an interval holds the truth needs few draws. Their noise can only lower the coverage, on average.
SHORT_RUN = {"chains": 1, "warmup": 300, "draws": 500, "cores": 1, "progress": False}
CASES = [*EVENTS, "top seen", "bottom seen"]


def rare_events(family, events, rows, rng):
    """Follow-up ends at the last event or, on the whole line, the limit is at the lowest detected value."""
    x = (4 * rng.normal(size=rows)).round() / 4
    value = TYPICAL["x"] * x + ERRORS[family](TYPICAL).rvs(rows, random_state=rng)
    sign = 1 if FAMILIES[family].positive else -1
    limit = sign * np.sort(sign * value)[events - 1]
    exact = sign * value <= sign * limit
    table = pd.DataFrame({"x": x, "y": np.where(exact, value, limit), "code": np.where(exact, 0, sign)})
    return table.value_counts().reset_index(), None  # equal rows as one, with their count


def truncated(family, top, rng):
    """100 rows from one far tail."""
    x, error = rng.normal(size=100), ERRORS[family](TYPICAL)
    inverse, tail = (error.isf, error.sf) if top else (error.ppf, error.cdf)
    cut, mu = inverse(SEEN), TYPICAL["x"] * x
    value = mu + inverse(rng.random(100) * tail(cut - mu))
    return pd.DataFrame({"x": x, "y": value, "code": 0, "count": 1}), cut


def replicate(family, case, priors, seed):
    """Whether the intervals of the intercept, the slope and any sigma hold the truth."""
    rng, unit = np.random.default_rng(seed), UNITS[seed % len(UNITS)]
    if case in EVENTS:
        table, cut = rare_events(family, EVENTS[case], ROWS[seed % len(ROWS)], rng)
    else:
        table, cut = truncated(family, case == "top seen", rng)
    positive = FAMILIES[family].positive
    recorded = (lambda value: unit * np.exp(value)) if positive else (lambda value: unit * value)
    window = None if cut is None else (recorded(cut), None)[:: 1 if case == "top seen" else -1]
    truth = pd.Series(TYPICAL)[["Intercept", "x", "sigma"][: 2 + FAMILIES[family].has_sigma]]
    truth = truth + np.log(unit) * (truth.index == "Intercept") if positive else truth * unit
    # A shape keeps its default, since under a flat prior on one there is no posterior.
    flat = dict.fromkeys(truth.index, "flat") if priors == "flat" else None
    with warnings.catch_warnings(action="ignore"):
        model = sc.Regression(
            "censored(y, code) ~ x",
            table.assign(y=recorded(table["y"])),
            family,
            weights="count",
            truncation=window,
            priors=flat,
        )
        try:
            fit = model.fit(seed=seed, **SHORT_RUN)
        except sc.StancensError:
            return {"not fitted": True}
    summary = fit.summary().loc[truth.index]
    held = (summary["lower"] < truth) & (truth < summary["upper"])
    return {**held, "not fitted": False}


def line(executor, family, case, priors, seeds):
    tasks = [(family, case, priors, seed) for seed in seeds]
    results = pd.DataFrame(executor.map(replicate, *zip(*tasks, strict=True))).astype(float)
    shares = 100 * results.mean()
    covered = ", ".join(f"{shares[name]:.0f}" for name in ("Intercept", "x", "sigma") if name in shares)
    failed = int(results["not fitted"].sum())
    return covered + f" ({failed} not fitted)" * bool(failed)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--replicates", type=int, default=96)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", default=list(FAMILIES))
    parser.add_argument("--cases", nargs="+", default=CASES)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    seeds = range(arguments.seed, arguments.seed + arguments.replicates)
    print("| family | case | default priors | flat priors |\n|---|---|---|---|")
    with ProcessPoolExecutor(arguments.workers) as executor:
        for family in arguments.only:
            for case in arguments.cases:
                default = line(executor, family, case, "default", seeds)
                # Under heavy truncation, flat priors leave no posterior.
                flat = line(executor, family, case, "flat", seeds) if case in EVENTS else ""
                print(f"| {family} | {case} | {default} | {flat} |", flush=True)


if __name__ == "__main__":
    main()
