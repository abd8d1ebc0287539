"""When NUTS is run again, and what is said of it."""

import pytest
from ode.models import decay, rows
from regression_data import TOBIT, tobit

import stancens as sc

# A depth of 1 mixes poorly on every route.
POOR = {"seed": 1, "chains": 2, "max_treedepth": 1, "adapt_delta": 0.99}
MODELS = {
    "regression": lambda: sc.Regression(TOBIT + "x", tobit()),
    "ode": lambda: decay(rows([1, 2, 3, 4], y=[0.9, 0.2, 0.12, 0.03])),
}


@pytest.mark.parametrize("kind", MODELS)
def test_a_short_run_is_returned_with_its_problems(kind, capfd):
    with pytest.warns(sc.ConvergenceWarning, match="Raise draws"):
        fit = MODELS[kind]().fit(draws=150, **POOR)
    assert fit.diagnostics.route == "NUTS with a short warm-up"
    assert fit.diagnostics.notes[0].startswith("In this short run")
    shown = capfd.readouterr().err
    assert "full adaptation" not in shown
    assert ("Searching for the mode" in shown) == (kind == "ode")


@pytest.mark.filterwarnings("ignore::stancens.ConvergenceWarning")
@pytest.mark.parametrize("kind", MODELS)
def test_a_rerun_says_why_before_it_starts(kind, capfd):
    fit = MODELS[kind]().fit(**POOR)
    shown = capfd.readouterr().err
    assert fit.diagnostics.route == "NUTS with full adaptation"
    assert 0 < shown.find(fit.diagnostics.notes[0]) < shown.find("NUTS with full adaptation:")
    MODELS[kind]().fit(progress=False, **POOR)
    assert capfd.readouterr() == ("", "")
