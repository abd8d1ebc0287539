"""Polynomials in place of the solver: their Stan program, their correction, and giving way to the solver."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from ode.models import QUIET, oral

import stancens as sc
from stancens.engine.options import FitOptions
from stancens.engine.runner import open_runner
from stancens.ode.rows import solved_by, unit_log_lik
from stancens.ode.solving import Solver
from stancens.ode.stand_in import program
from stancens.ode.stand_in.layout import Layout
from stancens.ode.stand_in.polynomial import Polynomial
from stancens.ode.stand_in.units import StandIn

DOSE = pd.DataFrame({"time": [0], "state": "gut", "amount": 4})
SOLVER = Solver("ckrk", 1e-9, 1e-12, 10_000)
TIMES = [0.5, 1, 2, 5, 12, 30]


@pytest.fixture(scope="module")
def data():
    """Shuffled and ragged, with every kind of row."""
    design = pd.DataFrame({"subject": np.repeat(range(5), 6), "time": TIMES * 5, "conc": np.nan})
    data = oral(design, DOSE).simulate({"sd(ka)": 0.5, "sigma": 0.4}, seed=1)
    data = data.assign(lower=data["conc"], upper=data["conc"])
    data.loc[data["conc"] < 1, ["lower", "upper"]] = -np.inf, 1
    data.loc[[2, 9], "upper"] += 0.5
    data.loc[[3], "upper"] = np.inf
    data.loc[[7], ["lower", "upper"]] = np.nan
    return data.sample(frac=0.9, random_state=1)


@pytest.fixture(scope="module")
def model(data):
    return oral(data, DOSE, outcome="interval(lower, upper)")


@pytest.fixture(scope="module")
def exact(model):
    return model.fit(stand_in=False, chains=2, **QUIET)


def distances(fit, exact):
    """Of the means, in Monte Carlo errors."""
    ours, theirs = fit.summary(), exact.summary()
    return (
        (ours["mean"] - theirs["mean"]).abs()
        / theirs["sd"]
        / np.hypot(*(s["ess_bulk"] ** -0.5 for s in (ours, theirs)))
    )


def distort(monkeypatch, factor):
    """Every polynomial is too large by this factor."""
    fit = Polynomial.fit

    def distorted(*arguments):
        right = fit(*arguments)
        return replace(right, coefficients=factor * right.coefficients)

    monkeypatch.setattr(Polynomial, "fit", distorted)


def test_a_polynomial_takes_only_the_terms_that_it_needs():
    def function(x):
        return np.column_stack([np.sin(x[:, 0] + x[:, 1]) + x[:, 2], np.exp(-x[:, 3])])

    rng = np.random.default_rng(0)
    points, others = rng.normal(0, 0.5, (600, 4)), rng.normal(0, 0.35, (200, 4))
    polynomial = Polynomial.fit(points, function(points), np.ones(600), np.ones(2), 1e-3)
    assert polynomial(others) == pytest.approx(function(others), abs=5e-3)
    assert len(polynomial.coefficients) < 60  # there are 126 monomials up to the fifth degree
    assert not polynomial.wall(others).any() and (polynomial.wall(others + 5) < -10).all()


def test_stans_density_differs_from_the_exact_one_by_the_weights(model):
    target, rng = model.integrator.target, np.random.default_rng(1)
    h, layout, options = target.hierarchy, Layout(target), FitOptions(progress=False)
    eta = h.link_guesses + rng.normal(0, 0.2, (100, 5, 4))
    stand_in = StandIn.fit(layout, eta, solved_by(target, SOLVER)(eta))
    population = h.guess() + rng.normal(0, 0.2, (1, 8, 6))
    wider = h.means(population, h.study.cohort.X) + rng.normal(0, 0.5, (1, 8, 5, 4))
    draws = h.draws(population, np.empty((1, 8, 0, 0)), wider)
    (coordinates, points), eta = target.centred(draws), target.eta(draws)
    with open_runner(program.code(layout), program.data(stand_in, coordinates), options, False) as runner:
        approximate = runner.log_density(points)[0]
    with target.open(coordinates, SOLVER, options) as runner:
        right = runner.log_density(points)[0]
    log_weights = (unit_log_lik(target, solved_by(target, SOLVER)(eta)) - stand_in.log_lik(eta)).sum(axis=1)
    assert any(unit.wall(eta[:, u, layout.inputs]).any() for u, unit in enumerate(stand_in.units))
    assert np.ptp(log_weights) > 1
    assert np.ptp(right - approximate - log_weights) < 1e-5


def test_the_posterior_is_the_solvers(model, exact):
    fit = model.fit(chains=2, **QUIET)
    assert "polynomials" in fit.diagnostics.route and "polynomials" not in exact.diagnostics.route
    assert fit.diagnostics.ok and fit.diagnostics.pareto_k < 0.7 and fit.diagnostics.importance_ess > 1500
    assert distances(fit, exact).max() < 4
    assert fit.log_lik().to_numpy() == pytest.approx(fit.log_lik(source="stan").to_numpy(), abs=1e-8)


def test_the_weights_correct_a_biased_stand_in(model, exact, monkeypatch):
    """Too large by 1.5%, the polynomials are matched by a clearance that is as much too large."""
    distort(monkeypatch, 1.015)
    fit = model.fit(**QUIET)
    assert "polynomials" in fit.diagnostics.route and fit.diagnostics.importance_ess < 3500
    own = [f"cl[{u}]" for u in range(5)]
    shift = np.log(fit.draws()[own]).to_numpy().mean() - np.log(exact.draws()[own]).to_numpy().mean()
    assert abs(shift) < 0.006


def test_a_poor_stand_in_gives_way_to_the_solver(model, exact, monkeypatch):
    distort(monkeypatch, 1.3)
    fit = model.fit(chains=2, **QUIET)
    assert "polynomials" not in fit.diagnostics.route and fit.diagnostics.pareto_k is None
    assert fit.diagnostics.notes[0].startswith("Polynomials could not stand in for the solver")
    assert distances(fit, exact).max() < 4


@pytest.mark.parametrize(
    ("observation", "inputs", "suits"),
    [
        ({"family": "normal", "sigma": "s"}, ["k"], True),
        ({"family": "normal", "sigma": "s * x"}, ["k", "s"], True),
        ({"family": "student_t", "sigma": "0.3", "nu": "s"}, ["k"], True),
        ({"family": "student_t", "sigma": "s", "nu": "1 + x"}, ["k"], False),
    ],
)
def test_only_parameters_that_reach_the_rows_are_inputs(data, observation, inputs, suits):
    model = sc.OdeModel(
        "ddt_x = -k * x;",
        data,
        unit="subject",
        time="time",
        states={"x": sc.State(5)},
        parameters={"k": sc.Random(0.1), "s": sc.Shared(3)},
        observations=sc.Observation("conc", mu="x", **observation),
    )
    layout = Layout(model.integrator.target)
    assert [["k", "s"][k] for k in layout.inputs] == inputs and layout.suits == suits
