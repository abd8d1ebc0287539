"""Real data, against R's maximum-likelihood fits."""

import numpy as np
import pandas as pd
import pytest
import reference

import stancens as sc

CASES = reference.cases("cases.json")


def build(case, **options):
    return sc.Regression(
        f"interval(lower, upper) ~ {case['rhs']}",
        reference.table(case["file"]),
        family=sc.StudentT(nu=case["df"]) if case["df"] else case["family"],
        sigma=case["sigma_rhs"] or "1",
        truncation=(case["entry"], None) if case["entry"] else None,
        weights=case["weights"],
        **options,
    )


def answers(case):
    """R's estimates by our names. It gives sigma and shape as logarithms."""
    rows = dict(case["coef"]) | {f"log_sigma:{k}": v for k, v in (case["sigma_coef"] or {}).items()}
    rows |= {
        name: case[key]
        for name, key in [("sigma", "log_sigma"), ("shape", "log_shape"), ("q", "Q")]
        if case[key]
    }
    return pd.DataFrame(rows).T


def logged(table):
    return table.apply(lambda column: np.log(column) if column.name in ("sigma", "shape") else column)


@pytest.mark.parametrize("case", CASES)
def test_maximum_likelihood_matches_r(case):
    model = build(case, priors="flat")
    fit, r = model.fit(method="map"), answers(case)
    summary = fit.summary()
    assert fit.diagnostics.ok
    assert set(summary.index) == set(r.index)
    estimate = logged(summary[["mean"]].T).iloc[0]
    error = summary["sd"] / summary["mean"].where(summary.index.isin(["sigma", "shape"]), 1)
    assert ((estimate - r["est"]).abs() / r["se"]).max() < 0.02
    assert (error / r["se"] - 1).abs().max() < 0.02
    assert fit.log_lik().values[0, 0] @ model.stan_data["weight"] == pytest.approx(case["loglik"], abs=0.01)


@pytest.mark.parametrize("case", CASES)
def test_default_nuts_converges_near_r(case):
    fit, r = build(case).fit(seed=1, progress=False), answers(case)
    assert fit.diagnostics.ok
    assert fit.diagnostics.divergences == 0
    assert fit.summary()["r_hat"].max() < 1.01
    if case["counts"]["exact"] >= 100:
        gap = (logged(fit.draws()[r.index]).mean() - r["est"]).abs() / r["se"]
        assert gap[list(case["coef"])].max() < 0.5
        assert gap.max() < 1.5
