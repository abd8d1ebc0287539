"""examples/censored_regression_comparison.py, and its scores beside those of PyTorch networks."""

import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import reference

SCRIPT = str(Path(__file__).resolve().parents[2] / "examples" / "censored_regression_comparison.py")
METHODS = ["CensoredGaussian", "CensoredQuantile", "AFT", "AFTWeibull", "AFTIgnoringCensoring"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    def script(*arguments):
        path = tmp_path / "new folder" / "summary.json"
        monkeypatch.setattr(sys, "argv", [SCRIPT, *map(str, arguments), "--summary-json-path", str(path)])
        runpy.run_path(SCRIPT, run_name="__main__")
        summary = json.loads(path.read_text())
        return summary["config"], {row["Method"]: row for row in summary["rows"]}

    return script


def test_a_row_for_each_method(run, capsys):
    config, rows = run("--predictor", "linear", "--chains", 2)
    assert (config["dataset"], config["n_train"], config["n_test"]) == ("synthetic", 768, 256)
    assert list(rows) == METHODS and "MAE_true" in capsys.readouterr().out
    for row in rows.values():
        assert all(
            row[key] > 0 for key in ("MAE_true", "ObsMAE", "CIndex", "CensorRate", "train_s", "eval_s")
        )
    assert rows["CensoredQuantile"]["LogScore"] is None
    assert rows["AFT"]["MAE_true"] < 0.9 * rows["AFTIgnoringCensoring"]["MAE_true"]
    assert rows["AFTIgnoringCensoring"]["Coverage90"] < 0.75 < rows["AFT"]["Coverage90"]


@pytest.mark.parametrize(("name", "rows", "half_width"), [("synthetic", 1024, 0.15), ("diabetes", 440, 0.1)])
def test_recorded_sets_hold_the_truth_and_survive_a_file(name, rows, half_width, tmp_path):
    example = runpy.run_path(SCRIPT)
    table = example[name]()
    side = np.sign(table["truth"] - table["y"])
    assert len(table) == rows and (side.fillna(3) == table["code"]).all()
    np.testing.assert_allclose((table["ub"] / table["truth"]).dropna(), 1 + half_width)
    table.assign(code=table["code"].replace(3, 0), y=table["y"].fillna(-1)).to_csv(
        tmp_path / "a.csv", index=False
    )
    np.testing.assert_allclose(example["from_csv"](tmp_path / "a.csv")[["code", "y"]], table[["code", "y"]])


def test_a_file_of_another_layout_is_explained(run, tmp_path):
    (tmp_path / "a.csv").write_text("x0,y\n1,2\n")
    with pytest.raises(SystemExit, match="lacks the columns truth, code"):
        run("--csv", tmp_path / "a.csv")


@pytest.mark.long
@pytest.mark.parametrize("name", ["synthetic", "diabetes"])
def test_networks_match_pytorchs(run, name):
    theirs = reference.answers("comparison.json")[name]
    rows = run("--csv", reference.FOLDER / f"comparison_{name}.csv")[1]
    assert rows["CensoredGaussian"]["MAE_true"] <= theirs["gaussian"]["MAE_true"] + 0.02
    assert rows["CensoredQuantile"]["MAE_true"] <= theirs["quantile"]["MAE_true"] + 0.02
    assert max(rows["AFT"]["MAE_true"], rows["AFTWeibull"]["MAE_true"]) < theirs["aft"]["MAE_true"]


@pytest.mark.long
def test_shrunken_interactions_come_near_the_true_model(run):
    reference.table("comparison_synthetic.csv")
    rows = run("--csv", reference.FOLDER / "comparison_synthetic.csv", "--predictor", "interactions")[1]
    assert rows["AFT"]["MAE_true"] < 0.80
