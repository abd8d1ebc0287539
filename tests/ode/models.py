"""The few model structures that these tests compile, and ways to look inside them."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

import stancens as sc
from stancens.engine.options import FitOptions
from stancens.engine.posterior import Diagnostics, Posterior
from stancens.engine.runner import open_runner
from stancens.ode.unit_values import draw_units, read_values

hiv = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "examples" / "hiv_viral_load.py")))
QUIET = {"seed": 1, "progress": False}


def decay(data, outcome="y", positive=False, **changes):
    """y' = -k y, seen with log-normal error."""
    arguments = {
        "unit": "id" if "id" in data else None,
        "time": "time",
        "states": {"x": sc.State("x0", positive=positive)},
        "observations": [sc.Observation(outcome, "lognormal", mu="log(x)", sigma="sigma")],
        "solver": "rk45",
    }
    parameters = {"x0": sc.Shared(2), "k": sc.Shared(1), "sigma": sc.Shared(0.5)}
    parameters |= changes.pop("parameters", {})
    return sc.OdeModel(
        changes.pop("equations", "ddt_x = -k * x;"), data, parameters=parameters, **arguments | changes
    )


def biphasic(data, outcome="y", **changes):
    """Two decaying populations in closed form, seen on the log10 scale."""
    parameters = {
        "P1": sc.Random(1e5),
        "P2": sc.Random(2e3),
        "k1": sc.Random(0.4),
        "k2": sc.Random(0.03, lower=None),
        "sigma": sc.Shared(0.3),
    }
    return sc.OdeModel(
        None,
        data,
        unit="id",
        time="day",
        states={"V": sc.State(solution="P1 * exp(-k1 * t) + P2 * exp(-k2 * t)")},
        parameters=parameters | changes.pop("parameters", {}),
        observations=[sc.Observation(outcome, "normal", mu="log10(V)", sigma="sigma")],
        **changes,
    )


def oral(data, doses, **changes):
    """One compartment with first-order absorption."""
    parameters = {"ka": sc.Random(1), "ke": sc.Shared(0.1), "cl": sc.Random(0.05), "sigma": sc.Shared(1)}
    return sc.OdeModel(
        """
        ddt_gut = -ka * gut;
        ddt_blood = ka * gut - ke * blood;
        """,
        data,
        unit="subject",
        time="time",
        states={"gut": sc.State(0), "blood": sc.State(0)},
        parameters=parameters | changes.pop("parameters", {}),
        derived={"C": "blood * ke / cl"},
        observations=[sc.Observation(changes.pop("outcome", "conc"), "normal", mu="C", sigma="sigma")],
        doses=doses,
        **changes,
    )


def rows(times, units=(1,), **columns):
    frame = pd.DataFrame([(unit, time) for unit in units for time in times], columns=["id", "time"])
    return frame.assign(**{"y": 1.0} | columns)


def at(model, **values):
    """A fit whose one draw is the given values, with the guesses and fresh effects for the others."""
    hierarchy = model.integrator.target.hierarchy
    population, given = read_values(hierarchy, values, hierarchy.guess())
    effects = draw_units(hierarchy, population[None], np.random.default_rng(0), given)
    draws = hierarchy.draws(population[None, None], *(array[None] for array in effects))
    return model.fit_class(model, Posterior(draws, Diagnostics("prior", "fixed")), FitOptions())


def curve(fit, name, times, **options):
    table = fit.trajectories(times, **options)
    return table.loc[table["name"] == name, "estimate"].to_numpy()


def log_density(model, points, **data):
    """Stan's log density and gradient, from the compiled program and the public data."""
    options = FitOptions(progress=False)
    unused = {"n_pairs": 0} | dict.fromkeys(["pair", "pair_shape", "unpooled_scale"], np.empty(0))
    code = model.integrator.target.program.code
    with open_runner(code, unused | model.stan_data | data, options, optimize=False) as runner:
        return runner.log_density(np.atleast_2d(points))
