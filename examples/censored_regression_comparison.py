"""Three ways to predict a censored outcome, on one split and with the same predictor.

Tobit regression with a sigma for each row, censored median regression, and accelerated failure time
models with normal and Gumbel errors on log time. A last row shows what it costs to ignore the censoring.

The diabetes data are from Efron, Hastie, Johnstone and Tibshirani (2004), Least angle regression, Annals
of Statistics 32(2), as shipped with scikit-learn. They have no censoring: this script's is artificial.
"""

import argparse
import csv
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd

import stancens as sc
from stancens.censoring import numbers

OUTCOME = "censored(y, code, lower=lb, upper=ub)"
NOT_FEATURES = ["truth", "code", "y", "lb", "ub", "split"]
EXACT, LEFT, RIGHT, INTERVAL = 0, -1, 1, 3


def recorded(features, truth, left, right, training_rows, interval_share, half_width, rng):
    """A table of what is seen. The right limit wins, and a share of the exact rows become intervals."""
    code = np.select([truth > right, truth < left], [RIGHT, LEFT], EXACT)
    blurred = (code == EXACT) & (rng.random(len(truth)) < interval_share)
    return (
        pd.DataFrame(features)
        .add_prefix("x")
        .assign(
            truth=truth,
            code=np.where(blurred, INTERVAL, code),
            y=np.select([code == RIGHT, code == LEFT, blurred], [right, left, np.nan], truth),
            lb=np.where(blurred, truth * (1 - half_width), np.nan),
            ub=np.where(blurred, truth * (1 + half_width), np.nan),
            split=np.where(np.arange(len(truth)) < training_rows, "train", "test"),
        )
    )


def synthetic(seed=260227, training_rows=768, test_rows=256):
    rng, rows = np.random.default_rng(seed), training_rows + test_rows
    x = rng.standard_normal((rows, 6))
    noise, for_right, for_left = rng.standard_normal((3, rows))
    truth = np.exp(x @ [0.9, -0.6, 0.35, 0.2, -0.25, 0.15] + 0.3 * x[:, 0] * x[:, 1] + 0.4 * noise)
    left, right = np.exp(0.6 * for_left - 0.8), np.exp(0.6 * for_right + 0.6)
    return recorded(x, truth, left, right, training_rows, 0.12, 0.15, rng)


def diabetes(seed=260305, training_rows=320, test_rows=120):
    from sklearn.datasets import load_diabetes

    rng, table = np.random.default_rng(seed), np.column_stack(load_diabetes(return_X_y=True))
    table = rng.permutation(table)[: training_rows + test_rows]
    table = (table - table[:training_rows].mean(axis=0)) / table[:training_rows].std(axis=0)
    x, truth = table[:, :-1], table[:, -1] + 3.5
    low, high = np.quantile(truth[:training_rows], [0.22, 0.78])
    left, right = low - 0.25 * np.abs(x[:, 1]), high + 0.35 * np.abs(x[:, 0])
    return recorded(x, truth, left, right, training_rows, 0.10, 0.10, rng)


DATASETS = {"synthetic": synthetic, "diabetes": diabetes}


def from_csv(path):
    """In such a file an interval has code 0 with `lb` and `ub`, and its `y` is not to be used."""
    table = pd.read_csv(path, sep=None, engine="python", encoding="utf-8-sig", skipinitialspace=True)
    table = table.rename(columns=lambda name: name.strip().lower()).dropna(how="all")
    if absent := [name for name in NOT_FEATURES if name not in table]:
        raise ValueError(f"The first line of {path} lacks the columns {', '.join(absent)}: {list(table)}.")
    if unnamed := [name for name in table if name.startswith("unnamed: ") and table[name].notna().any()]:
        raise ValueError(f"{path} has a column with no name ({unnamed[0]}). Name it, or remove it.")
    table = table.loc[:, ~table.columns.str.startswith("unnamed: ")]
    table = table.assign(split=table["split"].astype(str).str.strip())
    table = table.assign(**{name: numbers(table[name], name) for name in table.columns.drop("split")})
    if (found := set(table["split"])) != {"train", "test"}:
        raise ValueError(f"The split column of {path} must hold 'train' and 'test' alone, but has {found}.")
    interval = (table["code"] == EXACT) & table[["lb", "ub"]].notna().any(axis=1)
    return table.assign(code=table["code"].mask(interval, INTERVAL), y=table["y"].mask(interval))


def terms(predictor, table):
    features = [f"`{name}`" for name in table.columns.drop(NOT_FEATURES)]
    linear = " + ".join(features)
    return {
        "linear": linear,
        "interactions": f"{linear} + horseshoe(({linear})**2)",
        "mlp": f"mlp({', '.join(features)}, hidden=(32, 32))",
    }[predictor]


def prefers_log_scale(train):
    """Whether a straight line suits the training rows' logarithms better than their values."""
    formula, options = f"{OUTCOME} ~ {terms('linear', train)}", {"seed": 1, "progress": False}
    plain, logged = (
        sc.Regression(formula, train, family).fit("map", **options).log_lik().sum()
        for family in ("normal", "lognormal")
    )
    return bool(logged > plain)


def methods(train, predictor):
    """Each method's arguments to `sc.Regression`, after the formula."""
    as_if_exact = train.assign(
        y=train["y"].fillna((train["lb"] + train["ub"]) / 2), code=EXACT, lb=np.nan, ub=np.nan
    )
    return {
        "CensoredGaussian": {"data": train, "family": "normal", "sigma": terms(predictor, train)},
        "CensoredQuantile": {"data": train, "family": sc.Quantile(0.5, log=prefers_log_scale(train))},
        "AFT": {"data": train, "family": "lognormal"},
        "AFTWeibull": {"data": train, "family": "weibull"},
        "AFTIgnoringCensoring": {"data": as_if_exact, "family": "lognormal"},
    }


def scores(fit, test, has_distribution):
    outcome = sc.censored(test["y"], test["code"], lower=test["lb"], upper=test["ub"])
    prediction = fit.predict(test)
    median = prediction.quantile(0.5)["estimate"].to_numpy()
    row = {
        "MAE_true": np.abs(median - test["truth"]).mean(),
        "ObsMAE": sc.metrics.observed_mae(median, outcome),
        "CIndex": sc.metrics.concordance_index(median, outcome),
        "CensorRate": sc.metrics.censoring_rate(outcome),
    }
    if has_distribution:
        interval = prediction.sample(prob=0.9)
        row["Coverage90"] = test["truth"].between(interval["lower"], interval["upper"]).mean()
        row["LogScore"] = fit.log_score(test).elpd / len(test)
    return row


def compare(table, predictor, **options):
    """A row of test scores for each method. `options` go to `fit`."""
    train, test = table[table["split"] == "train"], table[table["split"] == "test"]
    rows = []
    for method, arguments in methods(train, predictor).items():
        start = time.perf_counter()
        fit = sc.Regression(f"{OUTCOME} ~ {terms(predictor, table)}", **arguments).fit(**options)
        fitted = time.perf_counter()
        row = scores(fit, test, has_distribution=method != "CensoredQuantile")
        rows.append(
            {"Method": method, **row, "train_s": fitted - start, "eval_s": time.perf_counter() - fitted}
        )
    return pd.DataFrame(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--dataset", choices=DATASETS, default="synthetic")
    source.add_argument("--csv", metavar="PATH", help=f"your own features, and {', '.join(NOT_FEATURES)}")
    parser.add_argument("--predictor", choices=["mlp", "linear", "interactions"], default="mlp")
    parser.add_argument("--summary-json-path", metavar="PATH", help="where to write the scores too")
    parser.add_argument("--chains", type=int, default=4)
    parser.add_argument("--draws", type=int, default=1000, help="for each chain")
    parser.add_argument("--seed", type=int, default=1, help="for the sampler; the data's is fixed")
    args = parser.parse_args()

    try:
        table = from_csv(args.csv) if args.csv else DATASETS[args.dataset]()
        results = compare(table, args.predictor, chains=args.chains, draws=args.draws, seed=args.seed)
    except (OSError, ValueError, csv.Error, sc.StancensError) as error:
        raise SystemExit(str(error)) from None
    counts = table["split"].value_counts()
    config = vars(args) | {"n_train": int(counts["train"]), "n_test": int(counts["test"])}
    if args.csv:
        config["dataset"] = "csv"

    print(f"{args.csv or args.dataset}: {counts['train']} training and {counts['test']} test rows")
    if config["dataset"] == "diabetes":
        print("The censoring is artificial: the study measured every patient's outcome.")
    print(f"Predictor: {terms(args.predictor, table).replace('`', '')}\n")
    print(results.to_string(index=False, float_format="{:.3f}".format, na_rep="-"))
    print("\nThe first train_s of each kind of model on a machine includes compiling it.")
    if args.summary_json_path:
        path, rows = Path(args.summary_json_path), json.loads(results.to_json(orient="records"))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"config": config, "rows": rows}, indent=2) + "\n")


if __name__ == "__main__":
    main()
