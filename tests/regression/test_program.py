"""The model block, the generated `log_lik` and the NumPy twin are one likelihood."""

import re

import numpy as np
import pytest
from regression_data import TOBIT, every_kind, tobit
from stan_twin import assert_stan_equals_twin

import stancens as sc
from stancens.families import FAMILIES

FORMULA = "interval(lower, upper) ~ x + arm + offset(shift)"
WINDOW = {"truncation": ("entry", "exit")}
STRUCTURES = {name: {"family": name, **WINDOW} for name in FAMILIES} | {
    "fixed nu": {"family": sc.StudentT(nu=4)},
    "sigma formula": {"family": "weibull", "sigma": "z"},
    "cure": {"family": "weibull", "cure": "1", "priors": {"cure": sc.priors.Beta(2, 3)}, **WINDOW},
    "cure formula": {"family": "weibull", "cure": "arm"},
}


@pytest.mark.parametrize("structure", STRUCTURES)
def test_model_block_equals_the_rows(structure):
    model = sc.Regression(FORMULA, every_kind(), weights="count", **STRUCTURES[structure])
    points = np.random.default_rng(1).normal(0, 0.3, (4, len(model.parameter_names)))
    assert_stan_equals_twin(model, points)


@pytest.mark.parametrize("distance", [40, -40, 300, -300])
@pytest.mark.parametrize("name", FAMILIES)
def test_model_block_equals_the_rows_in_far_tails(name, distance):
    model = sc.Regression(FORMULA, every_kind(), name, weights="count", **WINDOW)
    parameters = model._parameters
    near = {"Intercept": 0.5, "x": 0.3, "arm[T.drug]": 0, "sigma": 1, "nu": 5, "shape": 2, "q": 0.05}
    near = {key: near[key] for key in model.parameter_names}
    origin = np.zeros(len(near))
    points = [parameters.with_values(origin, near | moved) for moved in ({}, {"Intercept": distance})]
    assert_stan_equals_twin(model, np.array(points))


@pytest.mark.parametrize(
    "priors",
    [
        "flat",
        {
            "Intercept": sc.priors.Cauchy(1, 2),
            "x": sc.priors.StudentT(3, 0, 1),
            "sigma": sc.priors.Gamma(2, 1),
        },
        {"x": "flat", "sigma": sc.priors.LogNormal(0, 1)},
    ],
)
def test_priors_are_data_and_agree_with_the_twin(priors):
    model = sc.Regression(TOBIT + "x + z", tobit(), priors=priors)
    assert model.stan_code == sc.Regression(TOBIT + "1", tobit()).stan_code
    assert_stan_equals_twin(model, np.random.default_rng(2).normal(0, 0.3, (3, 4)))


def test_fewer_exact_rows_than_columns():
    data = tobit(30)
    data.loc[data.index[data["code"] == 0][2:], "code"] = 1
    assert_stan_equals_twin(
        sc.Regression(TOBIT + "x + z", data), np.random.default_rng(3).normal(size=(3, 4))
    )


def test_the_code_holds_nothing_of_the_data():
    hostile = "x; } reject(1); // é"
    data = tobit(50).rename(columns={"x": hostile}).assign(count=2)
    model = sc.Regression(f"limits(y, left=0) ~ `{hostile}` * arm + offset(z)", data, weights="count")
    assert model.stan_code == sc.Regression(TOBIT + "x", tobit()).stan_code


@pytest.mark.parametrize("structure", STRUCTURES)
def test_every_function_in_a_program_is_called(structure):
    code = re.sub("//.*", "", sc.Regression(FORMULA, every_kind(), **STRUCTURES[structure]).stan_code)
    defined = re.findall(r"^  \S.* (\w+)\(", code[: code.index("\ndata {")], re.MULTILINE)
    assert len(defined) > 10
    assert [name for name in defined if len(re.findall(rf"\b{name}\(", code)) < 2] == []
