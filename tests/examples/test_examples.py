"""Each example, run as a script in an empty folder."""

import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

plt.switch_backend("agg")
EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    def script(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        return runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    monkeypatch.chdir(tmp_path)
    yield script
    plt.close("all")


def comparison(output):
    """The laboratory example's table: each row's estimate, lower and upper, censored and then substituted."""
    rows = [line for line in output.splitlines() if line.startswith(("change", "median", "mean"))]
    return np.array([row.split()[-6:] for row in rows], dtype=float)


def test_quickstart(run, capsys):
    fit = run("quickstart.py")["fit"]
    output = capsys.readouterr().out
    assert "45 exact, 24 right-censored" in output and "elpd" in output
    assert fit.diagnostics.ok
    assert Path("quickstart.png").stat().st_size > 10_000


def test_survival_analysis(run, capsys):
    fits = run("survival_analysis.py")["fits"]
    assert all(fit.diagnostics.ok for fit in fits.values())
    assert "hazard_ratio" in capsys.readouterr().out
    assert len(list(Path().glob("survival_*.png"))) == 3


def test_substitution_invents_a_trend_and_censoring_does_not(run, capsys):
    run("laboratory_table.py")
    table = comparison(capsys.readouterr().out)
    truth = np.array([0, 0.4, 0.4 * np.exp(0.5)])
    assert ((table[:, 1] < truth) & (truth < table[:, 2])).all()
    assert table[0, 5] < -5 and table[1, 4] > 0.4
    assert len(list(Path().glob("laboratory_*.png"))) == 2


@pytest.mark.long
def test_the_bias_of_substitution_over_many_tables(run):
    """The study whose figures are in docs/example-laboratory.md."""
    example, rows = run("laboratory_table.py"), []
    for seed in range(200):
        rows.append(
            [example["answers"](fit).iloc[0] for fit in example["fits"](example["simulated_table"](seed))]
        )
    estimate, lower, upper = np.transpose(rows, (2, 1, 0))
    bias, coverage = estimate.mean(axis=1), ((lower < 0) & (upper > 0)).mean(axis=1)
    print(bias, coverage)
    assert abs(bias[0]) < 0.5 and 0.91 < coverage[0] < 0.99
    assert bias[1] < -8 and coverage[1] == 0


def test_a_spreadsheets_file_gives_the_same_answers(run, capsys):
    table = run("laboratory_table.py")["simulated_table"]()
    expected = comparison(capsys.readouterr().out)
    text = table.rename(columns=str.title).to_csv(sep=";", index=False).replace(".", ",").replace("<", "< ")
    Path("my table.csv").write_text(text + ";\n", encoding="utf-8-sig")
    with pytest.raises(SystemExit, match="decimal"):
        run("laboratory_table.py", "my table.csv")
    run("laboratory_table.py", "my table.csv", "--decimal", ",")
    np.testing.assert_array_equal(comparison(capsys.readouterr().out), expected)
