"""Each workload written by hand in PyMC and sampled by nutpie. `regression.py` runs this."""

import json
import os
import runpy
import sys
import time
from pathlib import Path

import arviz as az
import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt
from scipy.interpolate import BSpline
from workloads import REAL_LINE, SPLINES, WORKLOADS, make


def error_functions(family):
    """The log density, up to a constant, and the log mass on the censored side, of the standard error."""
    below = family in REAL_LINE
    if family in ("normal", "lognormal"):
        return lambda z: -(z**2) / 2, lambda z: pm.logcdf(pm.Normal.dist(), z if below else -z)
    if family in ("logistic", "loglogistic"):
        return lambda z: z - 2 * pt.softplus(z), lambda z: -pt.softplus(-z if below else z)
    if family in ("weibull", "exponential"):
        return lambda z: z - pt.exp(z), lambda z: -pt.exp(z)
    if family == "student_t":
        t = pm.StudentT.dist(pm.Gamma("nu", 2, 0.1, initval=10))
        return lambda z: pm.logp(t, z), lambda z: pm.logcdf(t, z)
    if family == "gamma":
        k = pm.LogNormal("shape", 0, 2.5, initval=1)
        return lambda z: k * z - pt.exp(z) - pt.gammaln(k), lambda z: pt.log(pt.gammaincc(k, pt.exp(z)))
    q = pm.HalfNormal("q", 2)  # kept positive, which spares the peer a branch
    k = q**-2
    return (
        lambda z: pt.log(q) + k * (pt.log(k) + q * z - pt.exp(q * z)) - pt.gammaln(k),
        lambda z: pt.log(pt.gammaincc(k, k * pt.exp(q * z))),
    )


def group_effects(workload, frame):
    group = frame["g"].to_numpy()
    if workload.extra != "slopes":
        return pm.Normal("effect", 0, pm.HalfNormal("sd", 2.5), shape=workload.groups)[group]
    sd, cor = pm.HalfNormal("sd", 2.5, shape=2), 2 * pm.Beta("cor", 2, 2) - 1
    intercept = pm.Normal("effect", 0, sd[0], shape=workload.groups)
    slope = pm.Normal("effect_slope", cor * sd[1] / sd[0] * intercept, sd[1] * pt.sqrt(1 - cor**2))
    return intercept[group] + slope[group] * frame["x0"].to_numpy()


def build(workload, frame):
    frame = frame.sort_values("code", key=lambda code: code.isin([-1, 1]))  # so that slices replace masks
    seen = int(frame["code"].isin([0, 3]).sum())
    x = np.ascontiguousarray(frame.filter(regex=r"^x\d"))
    with pm.Model() as model:
        mu = pm.Normal("intercept", 0, 5) + pt.dot(x, pm.Normal("beta", 0, 2.5, shape=x.shape[1]))
        if workload.groups:
            mu += group_effects(workload, frame)
        if workload.extra == "sigma":
            log_sigma = pt.dot(np.c_[np.ones(len(x)), x[:, :2]], pm.Normal("gamma", 0, 1.5, shape=3))
            precision, log_sigma = pt.exp(-log_sigma), log_sigma[:seen]
        else:
            sigma = 1.0 if workload.family in ("exponential", "gamma") else pm.HalfNormal("sigma", 2.5)
            precision, log_sigma = 1 / sigma, pt.log(sigma)

        def z(column):
            values = frame[column].fillna(1).to_numpy()
            return ((values if workload.family in REAL_LINE else np.log(values)) - mu) * precision

        log_pdf, log_tail = error_functions(workload.family)
        if workload.extra == "interval":
            lower, upper = log_tail(z("lower")[:seen]), log_tail(z("upper")[:seen])
            parts = [lower + pt.log1mexp(upper - lower), log_tail(z("y")[seen:])]
        elif workload.family in ("weibull", "exponential"):  # one pass serves both kinds of row
            events = (frame["code"] == 0).to_numpy(float)
            parts = [pt.dot(events, z("y")) - seen * log_sigma, log_tail(z("y"))]
        else:
            parts = [log_pdf(z("y")[:seen]) - log_sigma, log_tail(z("y")[seen:])]
        if workload.extra == "weighted":
            parts = [
                part * count
                for part, count in zip(parts, np.split(frame["count"].to_numpy(float), [seen]), strict=True)
            ]
        if workload.extra == "truncated":
            parts.append(-log_tail(z("entry")))
        pm.Potential("likelihood", sum(part.sum() for part in parts))
    return model


def cox_log_lik(eta, time, events):
    """Ten B-splines in time, whose log weights are a random walk with its variance integrated out."""
    knots = np.append(0, np.quantile(time[:events], np.linspace(0, 1, 10)[1:] ** 1.25))
    padded, within = np.pad(knots, 3, mode="edge"), np.minimum(time, knots[-1])
    spline = BSpline(padded, np.eye(10)[np.minimum(np.arange(12), 9)], 3)
    integrals = spline.antiderivative()(within) + spline(within) * (time - within)[:, None]
    centres = np.convolve(padded[1:-1], np.ones(3) / 3, "valid")
    trend = np.diff(np.log([centres[1] / 2, *centres[1:9], centres[9:].mean()]))
    walk = np.tri(10, 9, -1) @ (np.eye(9) + 5 * np.outer(trend, trend) / (trend @ trend))
    steps = pm.Flat("steps", shape=9)
    weights = pt.exp(pt.dot(walk - walk.mean(axis=0), steps))
    prior = -(10 + 9) / 2 * pt.log1p(pt.sum(steps**2) / (10 * 0.6**2))
    hazards = eta[:events].sum() + pt.log(pt.dot(spline(time[:events]), weights)).sum()
    return prior + hazards - pt.dot(pt.exp(eta), pt.dot(integrals, weights))


def royston_parmar_log_lik(eta, time, events):
    """Three degrees of freedom, with the columns made orthogonal."""
    u = np.log(time)
    a, *inner, b = np.quantile(u[:events], np.linspace(0, 1, 4))

    def columns(power):
        cubes = {knot: np.maximum(u - knot, 0) ** power for knot in (a, *inner, b)}
        return [cubes[k] - ((b - k) * cubes[a] + (k - a) * cubes[b]) / (b - a) for k in inner]

    values, slopes = np.column_stack([u, *columns(3)]), np.column_stack([u**0, *(3 * c for c in columns(2))])
    values -= values.mean(axis=0)
    root = np.linalg.qr(values / np.sqrt(len(u)), mode="r")
    gamma = pm.Normal("gamma", 0, 10, shape=3, initval=root[:, 0])
    z = eta + pt.dot(values @ np.linalg.inv(root), gamma)
    return (
        z[:events].sum()
        + pt.log(pt.dot(slopes[:events] @ np.linalg.inv(root), gamma)).sum()
        - pt.exp(z).sum()
    )


def build_hazard(workload, frame):
    frame = frame.sort_values("code")
    x = np.ascontiguousarray(frame.filter(regex=r"^x\d"))
    log_lik = cox_log_lik if workload.family == "cox" else royston_parmar_log_lik
    with pm.Model() as model:
        eta = pm.Normal("intercept", 0, 5) + pt.dot(x, pm.Normal("beta", 0, 2.5, shape=x.shape[1]))
        pm.Potential("likelihood", log_lik(eta, frame["y"].to_numpy(), int((frame["code"] == 0).sum())))
    return model


def sample(compiled, adaptation, seed):
    cores = len(os.sched_getaffinity(0))
    start = time.perf_counter()
    trace = nutpie.sample(
        compiled, chains=4, cores=cores, draws=1000, seed=seed, progress_bar=False, adaptation=adaptation
    )
    seconds = time.perf_counter() - start
    names = [
        name
        for name in trace.posterior.data_vars
        if not name.startswith("effect") and not name.endswith("__")
    ]
    ess = {end: az.ess(trace, var_names=names, method=end) for end in ("bulk", "tail")}
    rates = [min(float(values[name].min()) for name in names) / seconds for values in ess.values()]
    return rates, trace.posterior["beta"].mean(["chain", "draw"]).values.tolist()


def peer_model(name, frame, peers):
    """For the five main workloads, the model in the folder `peers` if it is there. Otherwise this file's."""
    workload, other = WORKLOADS[name], Path(peers) / "peer_pymc.py"
    if other.exists() and name.endswith("k"):
        return runpy.run_path(str(other))["build"](workload.family, frame)
    return (build_hazard if workload.family in SPLINES else build)(workload, frame)


def main(name, seed, repeats, peers):
    compiled = nutpie.compile_pymc_model(peer_model(name, make(WORKLOADS[name], int(seed)), peers))
    runs = [[sample(compiled, kind, i + 1) for i in range(int(repeats))] for kind in ("diag", "low_rank")]
    bulk, tail = np.max([np.median([rates for rates, _ in kind], axis=0) for kind in runs], axis=0)
    print(json.dumps({"bulk": bulk, "tail": tail, "slopes": runs[1][0][1]}))


if __name__ == "__main__":
    main(*sys.argv[1:])
