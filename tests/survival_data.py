"""Simulated follow-up for the tests of hazard and multi-state models, made with NumPy alone."""

import numpy as np
import pandas as pd
from regression_data import predictors

import stancens as sc

SURVIVAL = "survival(time, status) ~ "
COMPETING = "competing(time, cause, censored='censored') ~ "
TRANSITION = "transition(start, stop, `from`, to, censored='censored') ~ "
START_STOP = {"truncation": ("start", None), "id": "id"}
HAZARDS = {
    "cox": "cox",
    "royston_parmar": sc.RoystonParmar(),
    "odds": sc.RoystonParmar(2, scale="odds"),
    "probit": sc.RoystonParmar(2, scale="normal"),
    "weibull_ph": "weibull_ph",
    "gompertz": "gompertz",
    "piecewise": sc.Piecewise([1.0, 2.0]),
}


def trial(n=400, seed=1):
    """Weibull times of shape 1.3, with log hazard ratios of 0.5 for x and -0.6 for the drug."""
    rng = np.random.default_rng(seed)
    frame = predictors(n, rng).assign(site=rng.choice(["north", "south"], n), id=np.arange(n))
    rate = 0.3 * np.exp(0.5 * frame["x"] - 0.6 * (frame["arm"] == "drug"))
    truth, end = (rng.exponential(size=n) / rate) ** (1 / 1.3), rng.uniform(1, 8, n)
    return frame.assign(time=np.minimum(truth, end), status=(truth <= end).astype(int))


def split(frame, seed=1):
    """The same follow-up as start-stop rows, in no order: two for most subjects."""
    rng = np.random.default_rng(seed)
    cut = frame["time"] * rng.uniform(0.2, 0.8, len(frame)) * (rng.random(len(frame)) < 0.7)
    rows = pd.concat([frame.assign(start=0.0, time=cut, status=0)[cut > 0], frame.assign(start=cut)])
    return rows.sample(frac=1, random_state=seed).reset_index(drop=True)


def competing(n=500, seed=1):
    rng = np.random.default_rng(seed)
    frame = predictors(n, rng)
    relapse = (rng.exponential(size=n) / (0.2 * np.exp(-0.7 * (frame["arm"] == "drug")))) ** (1 / 0.8)
    death = (rng.exponential(size=n) / (0.05 * np.exp(0.5 * frame["x"]))) ** (1 / 1.8)
    times = np.array([relapse, death, rng.uniform(1, 9, n)])
    return frame.assign(time=times.min(0), cause=np.array(["relapse", "death", "censored"])[times.argmin(0)])


def rates(x):
    """Of `stays`: a generator over well, ill and dead. The ill can recover."""
    moves = np.array([[0, 0.3 * np.exp(0.5 * x), 0.05], [0.2, 0, 0.4], [0, 0, 0]])
    return moves - np.diag(moves.sum(axis=1))


def stays(n=400, seed=1):
    rng, names, rows = np.random.default_rng(seed), ["well", "ill", "dead"], []
    for subject, (x, end) in enumerate(zip(rng.normal(size=n), rng.uniform(2, 8, n), strict=True)):
        state, start = 0, 0.0
        while state < 2 and start < end:
            waits = rng.exponential(size=3) / np.maximum(rates(x)[state], 1e-300)
            stop, to = start + waits.min(), waits.argmin()
            rows.append(
                (subject, x, start, min(stop, end), names[state], names[to] if stop < end else "censored")
            )
            state, start = to, stop
    return pd.DataFrame(rows, columns=["id", "x", "start", "stop", "from", "to"])


def mode(formula, data, family, **options):
    return sc.Regression(formula, data, family, priors="flat", **options).fit("map")


def quick(formula, data, family, **options):
    return sc.Regression(formula, data, family, **options).fit("laplace", seed=1, draws=250, progress=False)
