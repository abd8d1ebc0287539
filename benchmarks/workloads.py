"""Simulated regressions. Neighbouring predictors correlate at 0.7, and 40% of rows are censored.

This needs NumPy and pandas alone, so that the peer's environment can make the same rows.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

REAL_LINE = ("normal", "logistic", "student_t")
SPLINES = ("cox", "royston_parmar")  # these are fitted to Weibull times
ERRORS = {
    "normal": lambda rng, n: rng.standard_normal(n),
    "logistic": lambda rng, n: 0.6 * rng.logistic(size=n),
    "student_t": lambda rng, n: rng.standard_t(5, n),
    "lognormal": lambda rng, n: 0.7 * rng.standard_normal(n),
    "weibull": lambda rng, n: 0.7 * np.log(rng.exponential(size=n)),
    "loglogistic": lambda rng, n: 0.4 * rng.logistic(size=n),
    "exponential": lambda rng, n: np.log(rng.exponential(size=n)),
    "gamma": lambda rng, n: np.log(rng.gamma(2.0, size=n)),
    "gengamma": lambda rng, n: 0.7 * np.log(rng.gamma(4.0, size=n) / 4) / 0.5,
}


@dataclass(frozen=True)
class Workload:
    """`extra` is one of "interval", "truncated", "weighted", "sigma" and "slopes"."""

    family: str
    rows: int = 2000
    predictors: int = 10
    groups: int = 0
    extra: str = ""

    @property
    def formula(self):
        terms = [f"x{j}" for j in range(self.predictors)]
        if self.groups:
            terms.append("(1 + x0 | g)" if self.extra == "slopes" else "(1 | g)")
        return f"censored(y, code, lower=lower, upper=upper) ~ {' + '.join(terms)}"

    @property
    def options(self):
        known = {
            "truncated": {"truncation": ("entry", None)},
            "weighted": {"weights": "count"},
            "sigma": {"sigma": "x0 + x1"},
        }
        return known.get(self.extra, {})


WORKLOADS = {
    "tobit2k": Workload("normal"),
    "weib2k": Workload("weibull"),
    "tobit20k": Workload("normal", 20_000, 20),
    "weib20k": Workload("weibull", 20_000, 20),
    "group5k": Workload("normal", 5000, 5, 200),
    **{family: Workload(family) for family in ERRORS if family not in ("normal", "weibull")},
    "interval": Workload("weibull", extra="interval"),
    "truncated": Workload("weibull", extra="truncated"),
    "weighted": Workload("normal", extra="weighted"),
    "sigma": Workload("normal", extra="sigma"),
    "slopes": Workload("normal", 5000, 5, 200, "slopes"),
    "cox2000": Workload("cox"),
    "spline2000": Workload("royston_parmar"),
    "cox20000": Workload("cox", 20_000, 20),
    "spline20000": Workload("royston_parmar", 20_000, 20),
}


def make(workload, seed=1):
    """On the real line, rows are left-censored at one limit. Times are right-censored at random."""
    rng, n, k = np.random.default_rng(seed), workload.rows, workload.predictors
    x = rng.standard_normal((n, k))
    for j in range(1, k):
        x[:, j] = 0.7 * x[:, j - 1] + np.sqrt(1 - 0.7**2) * x[:, j]
    frame = pd.DataFrame(x).add_prefix("x").assign(lower=np.nan, upper=np.nan)
    linear = 0.5 + x @ rng.normal(0, 0.3, k)
    if workload.groups:
        frame["g"] = group = rng.integers(workload.groups, size=n)
        intercept, other = rng.normal(0, 0.5, (2, workload.groups))[:, group]
        linear += intercept + (0.3 * intercept + 0.5 * other) * x[:, 0] * (workload.extra == "slopes")
    linear += ERRORS[workload.family if workload.family not in SPLINES else "weibull"](rng, n) * np.exp(
        0.3 * x[:, 0] * (workload.extra == "sigma")
    )
    if workload.family in REAL_LINE:
        limit = np.quantile(linear, 0.4)
        frame = frame.assign(y=np.maximum(linear, limit), code=-(linear < limit).astype(int))
    else:
        limit = rng.normal(0, 0.8, n)
        limit += np.quantile(linear - limit, 0.6)
        frame = frame.assign(y=np.exp(np.minimum(linear, limit)), code=(linear > limit).astype(int))
    if workload.extra == "interval":
        visit, seen = np.floor(linear / 0.5) * 0.5, frame["code"] == 0
        frame.loc[seen, ["lower", "upper"]] = np.exp(np.c_[visit, visit + 0.5])[seen]
        frame.loc[seen, "code"] = 3
    if workload.extra == "truncated":
        frame["entry"] = rng.uniform(0.01, 0.4, n)
        frame = frame[frame["y"] > frame["entry"]]
    if workload.extra == "weighted":
        frame["count"] = rng.integers(1, 5, n)
    return frame
