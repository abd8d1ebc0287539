"""Fits that earlier releases saved still open, and give the answers that they gave then.

After a change of format, `PYTHONPATH=tests python tests/saving/test_released_files.py` adds the new
format's files. It never replaces one.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ode.models import oral
from regression_data import TOBIT, every_kind, tobit
from survival_data import COMPETING, START_STOP, SURVIVAL, TRANSITION, competing, split, stays, trial

import stancens as sc
from stancens.results.saving import fit_file

FOLDER = Path(__file__).with_name("released")
pytestmark = pytest.mark.filterwarnings("ignore::stancens.ConvergenceWarning")


def dosed():
    times = [1.0, 2, 4, 9]
    data = pd.DataFrame({"subject": np.repeat(["P1", "P2", "P3", "é"], 4), "time": times * 4, "conc": 1.0})
    data["kg"] = np.repeat([60, 70, 80, 95], 4)
    doses = pd.DataFrame({"time": [0], "state": "gut", "amount": 4.0, "every": 6, "repeats": 1})
    options = {
        "outcome": "limits(conc, left=4)",
        "parameters": {"cl": sc.Random(0.05, formula="log(kg / 70)")},
        "correlated": True,
    }
    return oral(oral(data, doses, **options).simulate(seed=1), doses, **options)


MODELS = {
    "groups": lambda: sc.Regression(
        TOBIT + "s(x) + arm + (1 + x | g)", tobit(60).assign(g=np.arange(60) % 5)
    ),
    "horseshoe": lambda: sc.Regression(TOBIT + "horseshoe(x + z + arm)", tobit(60)),
    "mlp": lambda: sc.Regression(TOBIT + "mlp(x, z, hidden=(3, 3))", tobit(30)),
    "quantile": lambda: sc.Regression(TOBIT + "x", tobit(60), sc.Quantile(0.6)),
    "cure": lambda: sc.Regression(
        "interval(lower, upper) ~ x + offset(shift)", every_kind(), "gengamma", sigma="z", cure="arm"
    ),
    "ode": dosed,
    "cox": lambda: sc.Regression(SURVIVAL + "x + tve(arm) + strata(site)", trial(80), "cox"),
    "subjects": lambda: sc.Regression(SURVIVAL + "tve(x)", split(trial(80)), "royston_parmar", **START_STOP),
    "background": lambda: sc.Regression(
        SURVIVAL + "x", trial(80).assign(rate=0.02), sc.Piecewise([1, 2]), background="rate"
    ),
    "competing": lambda: sc.MultiState(
        COMPETING + "x + arm",
        competing(80),
        {"death": "gompertz", "relapse": "weibull_ph"},
        terms={"death": "x"},
    ),
    "transitions": lambda: sc.MultiState(TRANSITION + "x", stays(80), "weibull", id="id"),
}
SINCE = dict.fromkeys(["cox", "subjects", "background", "competing", "transitions"], 2)


def answers(fit):
    of_states = isinstance(fit.model, sc.MultiState)
    fitted = fit.predict(average=True).occupancy(2) if of_states else fit.predict().quantile(0.6)
    found = {"summary": fit.summary(), "fitted": fitted}
    if isinstance(fit.model, sc.Regression):
        new = fit.model.data.head(3).assign(x=[-1, 0.5, 3])
        found["new"] = fit.predict(new).quantile(0.6)
    if fit.model.responses[0].family.name != "quantile":
        found["log_lik"] = fit.log_lik().sum("row")
    return {name: np.ravel(values).tolist() for name, values in found.items()}


@pytest.mark.parametrize(
    ("kind", "version"),
    [(kind, v) for kind in MODELS for v in range(SINCE.get(kind, 1), fit_file.FORMAT_VERSION + 1)],
)
@pytest.mark.filterwarnings("error::stancens.DataWarning")
def test_a_released_file_gives_the_same_answers(kind, version, tmp_path):
    check_answers(FOLDER / f"format_{version}_{kind}.nc", tmp_path)


@pytest.mark.parametrize("kind", ["terms", "survivors", "words"])
def test_so_does_one_whose_input_is_now_refused_or_read_another_way(kind, tmp_path):
    with pytest.warns(sc.DataWarning, match="fit it again") as caught:
        check_answers(FOLDER / f"format_1_misread_{kind}.nc", tmp_path)
    assert len(caught) == 3


def check_answers(path, tmp_path):
    sc.load(path).save(tmp_path / "again.nc")
    for fit in map(sc.load, (path, tmp_path / "again.nc")):
        found = answers(fit)
        for name, then in json.loads(path.with_suffix(".json").read_text()).items():
            np.testing.assert_allclose(found[name], then, rtol=1e-7, atol=1e-9, err_msg=name)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for kind, build in MODELS.items():
        if not (path := FOLDER / f"format_{fit_file.FORMAT_VERSION}_{kind}.nc").exists():
            fit = build().fit(seed=1, chains=2, draws=12)
            fit.save(path)
            path.with_suffix(".json").write_text(json.dumps(answers(fit)) + "\n")
