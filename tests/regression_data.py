"""Simulated tables for the regression tests, made with NumPy alone."""

import numpy as np
import pandas as pd

TOBIT = "censored(y, code) ~ "


def predictors(n, rng):
    return pd.DataFrame(
        {"x": rng.normal(size=n), "z": rng.uniform(10, 30, n), "arm": rng.choice(["control", "drug"], n)}
    )


def floored(frame, truth, share=0.3):
    """The frame with `truth` left-censored at one limit."""
    limit = np.quantile(truth, share)
    return frame.assign(y=np.maximum(truth, limit), code=-(truth < limit).astype(int))


def tobit(n=200, seed=1):
    rng = np.random.default_rng(seed)
    frame = predictors(n, rng)
    return floored(frame, 1 + 0.8 * frame["x"] + 0.5 * (frame["arm"] == "drug") + rng.normal(size=n))


def every_kind(n=60, seed=1):
    """Positive rows of all five kinds, under all four kinds of window, with weights, offsets and groups."""
    rng = np.random.default_rng(seed)
    frame = predictors(n, rng)
    truth = np.exp(0.5 + 0.3 * frame["x"] + 0.4 * rng.normal(size=n)).to_numpy()
    kind, window = np.arange(n) % 5, np.arange(n) % 4
    return frame.assign(
        lower=truth * np.array([1, np.nan, 0.8, np.nan, 0.9])[kind],
        upper=truth * np.array([1, 1.2, np.nan, np.nan, 1.1])[kind],
        entry=np.where(window % 2, 0.5 * truth, -np.inf),
        exit=np.where(window // 2, 2.5 * truth, np.inf),
        count=rng.integers(0, 4, n),
        shift=rng.normal(0, 0.1, n),
        site=rng.integers(6, size=n),
        batch=rng.choice(list("abcd"), n),
    )
