"""A regression's likelihood: summed by kind of row in the model block, and row by row in `log_lik`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..censoring import EXACT, INTERVAL, LEFT, MISSING, RIGHT, Observed
from ..families import Family
from .derived import call
from .program import Fragment, fast_vector, library
from .rows import encode, row_functions

_KINDS = {
    EXACT: ("exact", "pdf"),
    LEFT: ("left", "cdf"),
    RIGHT: ("right", "sf"),
    INTERVAL: ("interval", "interval"),
}


@dataclass(frozen=True)
class Likelihood:
    """The structure of a likelihood. It reads `mu_X`, `mu_offset`, `mu_b` and the family's other parameters.

    Attributes:
        family: The outcome's distribution.
        truncated: Whether rows have truncation windows.
        linear: Whether mu is `mu_offset + mu_X * mu_b` and no other parameter is a vector.
        by_row: The parameters that are vectors: `mu`, and `log_sigma` and `logit_cure` in place of numbers.
    """

    family: Family
    truncated: bool
    linear: bool
    by_row: frozenset[str]

    def declarations(self) -> list[Fragment]:
        """The functions and the outcome's data. These come before the parameters' fragments."""
        shape = self.family.shape
        data = """
            int<lower=1> N;
            // 0 exact, -1 left-censored, 1 right-censored, 2 missing, 3 in (y, y_upper]
            array[N] int<lower=-1, upper=3> code;
            vector[N] y;
            vector[N] y_upper;
            vector<lower=0>[N] weight;"""
        if self.truncated:
            data += """
            // Each row's truncation window, coded in the same way. The outcome is already cut to it.
            array[N] int<lower=-1, upper=3> window_code;
            vector[N] window_y;
            vector[N] window_y_upper;"""
        if shape and shape.fixed is not None:
            data += f"\nreal {shape.name};"
        data += "\nint<lower=0, upper=1> with_log_lik;"
        files = ["rows", *["cure"] * self._cured, *["triangle"] * self._collapses]
        return [
            *row_functions(self.family),
            *map(library, files),
            Fragment(data=data),
        ]

    def statements(self, predictors: str) -> list[Fragment]:
        """The sums and `log_lik`, given the statements that declare the vectors in `by_row`."""
        sums = [self._sum(code, "") for code in _KINDS]
        if self.truncated:
            sums += [self._sum(code, "window_") for code in _KINDS if code != EXACT]
        residuals = f"""
            // With A = [X, {self._linear("y")} - offset], the standardised residuals are A * w.
            {fast_vector("w", "mu_K + 1", "append_row(-mu_b, 1)" + " / sigma" * self.family.has_sigma)}"""
        opening = Fragment(
            transformed_data="// Rows are sorted by kind once, so that each kind is one vectorised call.",
            model=residuals if self.linear else predictors,
        )
        return [opening, *sums, self._log_lik(predictors)]

    def data(self, observed: Observed) -> dict[str, Any]:
        """The values of what `declarations` declares."""
        window, shape = observed.window, self.family.shape
        missing = observed.outcome.code == MISSING
        values: dict[str, Any] = {"N": len(observed), "weight": observed.weights, "with_log_lik": 1}
        sets = {"": observed.outcome.within(window.lower, window.upper), "window_": window}
        for prefix in list(sets)[: 1 + self.truncated]:
            values |= {prefix + key: array for key, array in encode(self.family, sets[prefix]).items()}
            values[f"{prefix}code"] = np.where(missing, MISSING, values[f"{prefix}code"])
        if shape and shape.fixed is not None:
            values[shape.name] = shape.fixed
        return values

    @property
    def _collapses(self) -> bool:
        return self.linear and self.family.error.name == "normal"

    @property
    def _cured(self) -> bool:
        return "cure" in self.family.parameters

    def _logit_cure(self, row: str) -> str:
        return f"sum(logit_cure[{row}:{row}])" if "cure" in self.by_row else "logit(cure)"

    @property
    def _shape(self) -> str:
        return f", {self.family.shape.name}" if self.family.shape else ""

    def _linear(self, y: str) -> str:
        return f"log({y})" if self.family.positive else y

    def _sum(self, code: int, prefix: str) -> Fragment:
        kind, function = _KINDS[code]
        rows, error = prefix + kind, self.family.error.name
        selection = f"rows_with({prefix}code, {code}, weight)"
        data = [
            f"array[size({selection})] int {rows} = {selection};",
            f"vector[size({rows})] {rows}_weight = weight[{rows}];",
        ]
        model, residuals, sign = [], [], "-" if prefix else ""
        for end in ("", "_upper") if code == INTERVAL else ("",):
            declaration, residual = self._residuals(rows, end, self._linear(f"{prefix}y{end}[{rows}]"))
            data.append(declaration)
            model.append(f"vector[size({rows})] z{end} = {residual};")
            residuals.append(f"z{end}")

        if code == EXACT and self._collapses:
            data += [
                "// Exact normal rows collapse to one small triangle, so they cost nothing per row.",
                "matrix[mu_K + 1, mu_K + 1] R = triangle_of(diag_pre_multiply(sqrt(exact_weight), exact_A));",
            ]
            model = ["target += -0.5 * dot_self(R * w);"]
        elif code == RIGHT and self._cured:
            model.append(self._cured_or_surviving(rows, sign))
        else:
            arguments = f"{', '.join(residuals)}, {rows}_weight{self._shape}"
            model.append(f"target += {sign}{call(f'{error}_sum_log_{function}', arguments)};")
        if code != RIGHT and self._cured:
            model.append(f"target += {sign}{self._uncured(rows)};")

        if code == EXACT and "sigma" in self.by_row:
            model.append("target += -dot_product(exact_weight, log_sigma[exact]);")
        elif code == EXACT and self.family.has_sigma:
            data.append("real exact_count = sum(exact_weight);")
            model.append("target += -exact_count * log(sigma);")
        guarded = "\n".join([f"if (size({rows}) > 0) {{", *model, "}"])
        return Fragment(transformed_data="\n".join(data), model=guarded)

    def _cured_or_surviving(self, rows: str, sign: str) -> str:
        log_sf = f"{self.family.error.name}_log_sf(sum(z[n:n]){self._shape})"
        survival = f"with_cure(1, {log_sf}, {self._logit_cure(f'{rows}[n]')})"
        return f"for (n in 1:size({rows})) {{\ntarget += {sign}{rows}_weight[n] * {survival};\n}}"

    def _uncured(self, rows: str) -> str:
        """The log chance that none of these rows is cured."""
        if "cure" in self.by_row:
            return f"dot_product({rows}_weight, -log1p_exp(logit_cure[{rows}]))"
        return f"sum({rows}_weight * log1m(cure))"

    def _residuals(self, rows: str, end: str, y: str) -> tuple[str, str]:
        """What to prepare once for these rows, and the expression of their standardised residuals."""
        if self.linear:
            matrix = f"append_col(mu_X[{rows}], {y} - mu_offset[{rows}])"
            return f"matrix[size({rows}), mu_K + 1] {rows}_A{end} = {matrix};", f"{rows}_A{end} * w"
        residual = f"{rows}_value{end} - mu[{rows}]"
        if "sigma" in self.by_row:
            residual = f"({residual}) .* exp(-log_sigma[{rows}])"
        elif self.family.has_sigma:
            residual = f"({residual}) * inv(sigma)"
        return f"vector[size({rows})] {rows}_value{end} = {y};", residual

    def _log_lik(self, predictors: str) -> Fragment:
        sigma = ", exp(log_sigma[n])" if "sigma" in self.by_row else ", sigma" * self.family.has_sigma
        row = (
            f"{self.family.name}_log_lik({{0}}code[n], {{0}}y[n], {{0}}y_upper[n], mu[n]{sigma}{self._shape})"
        )
        if self._cured:
            row = f"with_cure({{0}}code[n], {row}, {self._logit_cure('n')})"
        value = row.format("") + f"\n- {row.format('window_')}" * self.truncated
        return Fragment(
            generated_quantities=f"""
            // Unweighted, in the data's order and units. Sampling turns it off, and LOO asks for it later.
            vector[with_log_lik ? N : 0] log_lik;
            if (with_log_lik) {{
              {predictors}
              for (n in 1:N) {{
                log_lik[n] = {value};
              }}
            }}"""
        )
