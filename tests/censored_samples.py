"""Simulated tables with 60% of the rows censored in each way, made without the package."""

import numpy as np
import pandas as pd

KINDS = ("limit", "right", "left", "entry", "interval", "current status", "mixed")


def censored_sample(kind, rows, seed):
    """Weibull times with a covariate `x`. Returns the table and the arguments of `Regression`."""
    rng = np.random.default_rng(seed)

    def times(x):
        return np.exp(0.3 * x) * rng.weibull(1.5, len(x))

    x = rng.normal(size=4 * rows)
    t, entry = times(x), rng.uniform(0, 0.8, len(x)) * (kind == "entry")
    x, t, entry = (values[t > entry][:rows] for values in (x, t, entry))
    data = pd.DataFrame({"x": x})
    if kind == "limit":
        return data.assign(y=np.minimum(t, 0.62)), {"formula": "limits(y, right=0.62) ~ x"}
    if kind == "left":
        limit = rng.choice([0.5, 1.0, 1.6], rows)
        return data.assign(y=np.maximum(t, limit), below=t < limit), {"formula": "nondetect(y, below) ~ x"}
    if kind in ("right", "entry"):
        end = entry + rng.exponential(0.78 if kind == "right" else 0.6, rows)
        options = {
            "formula": "survival(y, event) ~ x",
            "truncation": ("entry", None) if entry.any() else None,
        }
        return data.assign(y=np.minimum(t, end), event=t <= end, entry=entry), options

    count = {"interval": 30, "current status": 1, "mixed": 3}[kind]
    visits = np.cumsum(rng.uniform(0.05, 2 if count == 1 else 0.7, (rows, count)), axis=1)
    lower = np.where(visits < t[:, None], visits, 0 if kind == "interval" else -np.inf).max(axis=1)
    upper = np.where(visits >= t[:, None], visits, np.inf).min(axis=1)
    exact = rng.random(rows) < (0 if kind == "current status" else 0.4)
    data = data.assign(lower=np.where(exact, t, lower), upper=np.where(exact, t, upper))
    return data, {"formula": "interval(lower, upper) ~ x"}
