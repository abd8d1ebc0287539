"""Estimate a trend from laboratory results such as `<0.5`, and see what substituting half the limit does.

With no argument the table is simulated: the concentration never changes, but the detection limit falls.
Or pass a CSV file with the columns `year` and `result`.
"""

import argparse
import csv
import sys

import numpy as np
import pandas as pd

import stancens as sc

TRUE_MEDIAN, TRUE_SIGMA = 0.4, 1.0


def simulated_table(seed=0):
    year = np.repeat(np.arange(2010, 2025), 20)
    limit = np.select([year < 2015, year < 2020], [2.0, 0.5], 0.1)
    value = np.random.default_rng(seed).lognormal(np.log(TRUE_MEDIAN), TRUE_SIGMA, len(year))
    result = [f"<{low:g}" if v < low else f"{v:.3g}" for v, low in zip(value, limit, strict=True)]
    return pd.DataFrame({"year": year, "result": result})


def read_table(path, encoding):
    # As text, so that stancens reads each result itself and refuses what is ambiguous.
    table = pd.read_csv(
        path, sep=None, engine="python", encoding=encoding, dtype=str, keep_default_na=False, index_col=False
    )
    table = table.rename(columns=lambda name: name.strip().lower())
    if not {"year", "result"} <= set(table):
        sys.exit(f"The first line of {path} must name the columns year and result, but has {list(table)}.")
    filled = table.fillna("").map(str.strip) != ""
    if not filled["result"].any():
        sys.exit(f"The column result of {path} is empty.")
    return table[filled.any(axis=1)]


def answers(fit):
    population = fit.predict(average=True)
    ratio = fit.effects("year").loc["time_ratio"]
    parts = {
        "change per year, %": 100 * (ratio - 1),
        "median": population.median(),
        "mean": population.mean(),
    }
    return pd.concat(parts).droplevel(1)


def fits(table, decimal="."):
    """A lognormal trend that respects the censoring, and one fitted after substituting half the limit."""
    censored = sc.Regression(f"reported(result, decimal={decimal!r}) ~ year", table, family="lognormal")
    outcome = sc.reported(table["result"], decimal=decimal)
    halved = table.assign(value=np.where(outcome.code == -1, outcome.value / 2, outcome.value))
    substituted = sc.Regression("value ~ year", halved, family="lognormal")
    return [model.fit(method="laplace", seed=1) for model in (censored, substituted)]


def analyse(table, decimal):
    fit, substituted = fits(table, decimal)
    outcome = sc.reported(table["result"], decimal=decimal)
    limits = np.unique(outcome.value[outcome.code == -1]).tolist()
    print(f"Results: {outcome.describe()}. Detection limits: {limits}")
    comparison = pd.concat({"censored": answers(fit), "half the limit": answers(substituted)}, axis=1)
    print(f"\n{comparison.round(2).to_string()}")
    print(f"\nWhat the first results that were not measured may have been:\n{fit.impute().head(3).round(2)}")

    figure = fit.plot_effect("year")
    axes = figure.axes[0]
    years = np.linspace(*axes.dataLim.intervalx, 50)
    wrong = substituted.predict({"year": years}).median()["estimate"]
    (line,) = axes.plot(years, wrong, "--", color="#D55E00", zorder=5)
    axes.legend([line], ["median if half the limit is substituted"], loc="lower left", fontsize="small")
    figure.savefig("laboratory_trend.png", dpi=120)
    fit.plot_survival().savefig("laboratory_distribution.png", dpi=120)
    print("\nSaved laboratory_trend.png and laboratory_distribution.png")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", nargs="?", help="a table with the columns year and result")
    parser.add_argument("--decimal", default=".", choices=[".", ","], help="the decimal mark")
    parser.add_argument("--encoding", default="utf-8-sig", help="such as cp1252 or utf-16")
    arguments = parser.parse_args()
    if arguments.csv is None:
        mean = TRUE_MEDIAN * np.exp(TRUE_SIGMA**2 / 2)
        print(f"Simulated truth: no change per year, median {TRUE_MEDIAN}, mean {mean:.2f}")
    try:
        table = read_table(arguments.csv, arguments.encoding) if arguments.csv else simulated_table()
        analyse(table, arguments.decimal)
    except UnicodeError:
        sys.exit(f"{arguments.csv} is not {arguments.encoding} text. Name its encoding with --encoding.")
    except (OSError, csv.Error, pd.errors.ParserError, sc.StancensError) as error:
        sys.exit(f"Cannot analyse {arguments.csv}: {error}")


if __name__ == "__main__":
    main()
