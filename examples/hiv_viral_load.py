"""Viral load in 12 patients, before and after treatment, with a detection limit of 50 copies.

The data are simulated with SciPy. The script fits them twice: with the rows under the limit censored, and
with the limit taken for a measurement. docs/hiv-viral-load.md explains what it shows.

    python examples/hiv_viral_load.py [--quick] [--figures FOLDER]
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp
from scipy.special import expit

import stancens as sc

MEDIANS = {"I0": 0.1, "d_T": 0.05, "beta": 1.7, "d_I": 0.5}
T0, SPREAD, SIGMA, LIMIT = 1e6, 0.15, 0.5, 50.0
TRUTH = MEDIANS | {"sigma": SIGMA} | {f"sd({name})": SPREAD for name in MEDIANS}

# Target cells T become infected cells I, until treatment stops new infections around day tau.
EQUATIONS = """
real infections = beta * (1 - inv_logit(5 * (t - tau))) * T * I / T0;
ddt_T = d_T * (T0 - T) - infections;
ddt_I = infections - d_I * I;
"""


def infected_cells(days, tau, I0, d_T, beta, d_I):
    """One patient's I on the given days, by SciPy."""

    def slopes(t, cells):
        target, infected = cells
        infections = beta * expit(5 * (tau - t)) * target * infected / T0
        return d_T * (T0 - target) - infections, infections - d_I * infected

    return solve_ivp(slopes, (0, days[-1]), (T0, I0), "DOP853", days, rtol=1e-10, atol=1e-14).y[1]


def simulate(seed, patients=12):
    """A row for each visit. `cc` is -1 where the load was under the limit, which `VL` then holds."""
    rng, days, visits = np.random.default_rng(seed), np.arange(3.0, 61, 3), []
    for patient in range(1, patients + 1):
        own = {name: median * rng.lognormal(0, SPREAD) for name, median in MEDIANS.items()}
        tau = rng.normal(40, 5)
        load = infected_cells(days, tau, **own) * rng.lognormal(0, SIGMA, len(days))
        recorded = {"VL": np.maximum(load, LIMIT), "cc": np.where(load < LIMIT, -1, 0)}
        visits.append(pd.DataFrame({"id": f"P{patient:02}", "day": days, "tau": tau, **recorded}))
    return pd.concat(visits, ignore_index=True)


def build(data, outcome="censored(VL, cc, left=50)", guesses=TRUTH):
    """The model. Whatever the outcome and the guesses are, it is the same Stan program."""
    return sc.OdeModel(
        EQUATIONS,
        data,
        unit="id",
        time="day",
        states={"T": sc.State("T0", positive=True), "I": sc.State("I0", positive=True)},
        parameters={
            "T0": sc.Constant(T0),
            "tau": sc.Constant("tau"),
            **{name: sc.Random(guesses[name]) for name in MEDIANS},
            "sigma": sc.Shared(guesses["sigma"]),
        },
        observations=[sc.Observation(outcome, "lognormal", mu="log(I)", sigma="sigma")],
    )


def against_truth(fit):
    return fit.summary().loc[list(TRUTH)].assign(truth=pd.Series(TRUTH)).round(3).to_string()


def plot_damage(fits):
    """The posteriors of sigma and d_I under each treatment of the limit."""
    figure, axes = plt.subplots(1, 2, figsize=(8, 2.8), layout="constrained")
    for ax, name in zip(axes, ("sigma", "d_I"), strict=True):
        for label, fit in fits.items():
            ax.hist(fit.draws()[name], bins=40, density=True, alpha=0.6, label=label)
        ax.axvline(TRUTH[name], color="black", linestyle="--", label="truth")
        ax.set(xlabel=name, yticks=[])
        ax.spines[["top", "right", "left"]].set_visible(False)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="two short chains: enough for a first look")
    parser.add_argument("--figures", type=Path, default=Path("figures"), help="where to save the figures")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    options = {"seed": arguments.seed} | ({"chains": 2, "draws": 150} if arguments.quick else {})
    arguments.figures.mkdir(parents=True, exist_ok=True)

    def save(figure, name):
        figure.savefig(arguments.figures / f"hiv-{name}.png", dpi=80)
        plt.close(figure)

    data = simulate(arguments.seed)
    model = build(data)
    print(model.stan_code, model, sep="\n")
    save(model.plot_init_check(states=["T"]), "init-check")

    fit = model.fit(**options)
    print("\nRows under the limit censored:", against_truth(fit), fit.diagnostics, fit.loo(), sep="\n")
    save(fit.plot_trajectories(), "fit")
    save(fit.plot_ppc(), "predictive-check")

    naive = build(data, outcome="VL").fit(**options)
    print("\nThe limit taken for a measurement:", against_truth(naive), naive.diagnostics, sep="\n")
    save(plot_damage({"censored": fit, "limit as a measurement": naive}), "damage")
    print(f"\nThe figures are in {arguments.figures}.")


if __name__ == "__main__":
    main()
