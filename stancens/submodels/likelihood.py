"""A submodel's likelihood in Stan: summed by kind of row in the model block, and row by row in `log_lik`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..censoring import EXACT, MISSING
from ..codegen.program import Fragment, library
from ..codegen.rows import KINDS, StanRows, encode
from ..families import background
from ..results.model import Response
from .baseline import Baseline
from .predictor import Predictor


def declarations(response: Response) -> list[Fragment]:
    """The functions and the outcome's data. These come before the parameters' fragments."""
    family = response.family
    data = """
        int<lower=1> N;
        // 0 exact, -1 left-censored, 1 right-censored, 2 missing, 3 in (y, y_upper]
        array[N] int<lower=-1, upper=3> code;
        vector[N] y, y_upper;
        vector<lower=0>[N] weight;"""
    if response.truncated:
        data += """
        // Each row's truncation window, coded in the same way. The outcome is already cut to it.
        array[N] int<lower=-1, upper=3> window_code;
        vector[N] window_y, window_y_upper;"""
    if response.background:
        data += f"\n{background.STAN_DATA}"
    data += family.stan_declarations()
    data += (
        "\nint<lower=0, upper=1> with_outputs;  // 0 leaves the generated quantities empty, which is quicker"
    )
    return [*family.stan_functions(), library("rows"), Fragment(data=data)]


def statements(
    response: Response, predictors: Sequence[Predictor], baseline: Baseline | None
) -> list[Fragment]:
    """The sums and `log_lik`."""
    family = response.family
    vectors = {predictor.parameter.name: predictor.stan_name for predictor in predictors}
    if baseline and baseline.by_row:
        vectors["curve"] = "curve"
    linear = family.stan_linear_form if len(predictors) == 1 and not predictors[0].effects else None
    opening = Fragment(
        transformed_data="// Rows are sorted by their code once, so that each kind is one vectorised call.",
        model=linear or "\n".join(predictor.stan_vector() for predictor in predictors),
    )
    curve = [Fragment(model=baseline.stan_vector())] if baseline else []
    return [opening, *curve, *sums(response, vectors, bool(linear)), _log_lik(response, predictors, baseline)]


def sums(response: Response, vectors: Mapping[str, str], linear: bool = False) -> list[Fragment]:
    """One for each kind of row, and of truncation window. The arguments are those of `StanRows`."""
    windows = [(code, "window_") for code in KINDS if response.truncated and code != EXACT]
    kinds = [(code, "") for code in KINDS] + windows
    return [_sum(response, StanRows(code, prefix, vectors, linear)) for code, prefix in kinds]


def data(response: Response) -> dict[str, Any]:
    """The values of what `declarations` declares."""
    family, truncated, observed = response.family, response.truncated, response.observed
    window, missing = observed.window, observed.outcome.code == MISSING
    values: dict[str, Any] = {
        "N": len(observed),
        "weight": observed.weights,
        "with_outputs": 1,
        **family.stan_data(),
    }
    if response.background:
        values["background"] = observed.background
    sets = {"": observed.outcome.within(window.lower, window.upper), "window_": window}
    for prefix in list(sets)[: 1 + truncated]:
        values |= {prefix + key: array for key, array in encode(sets[prefix], family.positive).items()}
        values[f"{prefix}code"] = np.where(missing, MISSING, values[f"{prefix}code"])
    return values


def _sum(response: Response, rows: StanRows) -> Fragment:
    name, family = rows.name, response.family
    own = (
        background.stan_sum(family, rows)
        if response.background and rows.code == EXACT
        else family.stan_sum(rows)
    )
    selection = f"rows_with({rows.prefix}code, {rows.code}, weight)"
    return Fragment(
        transformed_data=f"""array[size({selection})] int {name} = {selection};
            vector[size({name})] {name}_weight = weight[{name}];
            {own.transformed_data}""",
        model=f"if (size({name}) > 0) {{\n{own.model}\n}}",
    )


def _log_lik(response: Response, predictors: Sequence[Predictor], baseline: Baseline | None) -> Fragment:
    family = response.family
    values = {p.linked_name: f"{p.link.name}({p.name})" for p in family.declared}
    values |= {p.name: p.name for p in family.declared}
    for p in (predictor.parameter for predictor in predictors):
        values |= {p.name: f"{p.link.inverse_name}({p.linked_name}[n])", p.linked_name: f"{p.linked_name}[n]"}
    vectors = "\n".join(predictor.stan_vector(for_gradients=False) for predictor in predictors)
    if baseline:
        vectors += f"\n{baseline.stan_vector(for_gradients=False)}"
        values["curve"] = "curve[pattern[n]]'" if baseline.by_row else "curve"
    own, *window = (
        family.stan_log_lik(f"{prefix}code[n]", f"{prefix}y[n]", f"{prefix}y_upper[n]", values)
        for prefix in ("", "window_")[: 1 + response.truncated]
    )
    row = "\n- ".join([background.stan_log_lik(family, own, values) if response.background else own, *window])
    return Fragment(
        generated_quantities=f"""
        vector[with_outputs * N] log_lik;  // unweighted, in the data's order and units
        if (with_outputs) {{
          {vectors}
          for (n in 1:N) log_lik[n] = {row};
        }}"""
    )
