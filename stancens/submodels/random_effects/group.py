"""`(1 + x | g)`: coefficients that vary between groups. `||` leaves out correlations, and `a/b` nests."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from ...arrays import Floats, Rows
from ...codegen.program import Fragment, library
from ...engine.posterior import Draws
from ...errors import DataError, ModelError
from ...formulas import Design, column_name, read_call, split_outside_brackets
from ...priors import LKJ, HalfNormal, Prior
from ...random_effects import (
    Pairs,
    correlation_root,
    correlations,
    draw_correlation_root,
    draw_effects,
    new_group_effects,
)
from ..basis import Basis
from ..component import RowValues
from .base import RandomEffect
from .grouping import Grouping


@dataclass(frozen=True, eq=False)
class GroupEffect(RandomEffect):
    """Its scales are an sd for each of the design's `kept` columns, and then each pair's correlation."""

    stan_label = "group"
    kept: tuple[int, ...]
    grouping: Grouping

    @classmethod
    def fixed_part(cls, term: str) -> str | None:
        return "" if _sides(term) else None

    @classmethod
    def build(
        cls, term: str, frame: pd.DataFrame, fixed: Design, scope: Mapping[str, Any] | None
    ) -> list[Self]:
        varying, *bars, by = _sides(term)
        design = Design.build(varying, frame, scope)
        if not design.names or bars not in ([], [""]):
            raise ModelError(f"Cannot read {term!r}: write (1 | g), (1 + x | g) or (1 + x || g).")
        columns = range(len(design.names))
        effects, names = [], []
        for _, factor in split_outside_brackets(by, "/"):
            names += [column_name(name) for _, name in split_outside_brackets(factor, ":")]
            grouping = Grouping.of(names, frame)
            if len(grouping.known) < 2:
                raise DataError(
                    f"{grouping.name!r} has one group, so nothing can vary between groups. Remove {term}."
                )
            effects += [
                cls(design, kept, grouping)
                for kept in ([(k,) for k in columns] if bars else [tuple(columns)])
            ]
        return effects

    @property
    def units(self) -> int:
        return len(self.grouping.known)

    @property
    def width(self) -> int:
        return len(self.kept)

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.design.columns, *self.grouping.levels)

    @property
    def _varying(self) -> list[str]:
        return [self.design.names[k] for k in self.kept]

    def _name(self, function: str, *varying: str) -> str:
        return f"{self.setting.prefix}{function}({', '.join(varying)} | {self.grouping.name})"

    @property
    def scale_names(self) -> tuple[str, ...]:
        sds = (self._name("sd", name) for name in self._varying)
        return (*sds, *(self._name("cor", *pair) for pair in combinations(self._varying, 2)))

    @property
    def coefficient_names(self) -> tuple[str, ...]:
        return tuple(
            f"{self._name('', name)}[{label}]" for name in self._varying for label in self.grouping.labels
        )

    def default_priors(self) -> dict[str, Prior]:
        basis = Basis.of(self._fitted, self._varying, self.setting.weights, 0.0, self.setting.spread)
        sds = 2 * np.linalg.norm(basis.uncentre @ basis.root, axis=1)
        priors: dict[str, Prior] = {
            self._name("sd", n): HalfNormal(sd) for n, sd in zip(self._varying, sds.tolist(), strict=True)
        }
        return priors | ({self._name("cor", *self._varying): LKJ(2)} if self.width > 1 else {})

    @property
    def _lkj(self) -> LKJ:
        prior = self.priors[self._name("cor", *self._varying)]
        assert isinstance(prior, LKJ)
        return prior

    def matrix(self, frame: pd.DataFrame | None) -> Floats:
        return self.design.matrix(frame)[:, self.kept]

    @property
    def _cells(self) -> Any:
        """The coefficient that each entry of `matrix` multiplies."""
        return self.grouping.fitted[:, None] + self.units * np.arange(self.width)

    def sparse_matrix(self) -> sparse.csr_array:
        starts = np.arange(0, self._fitted.size + 1, self.width)
        return sparse.csr_array(
            (self._fitted.ravel(), self._cells.ravel(), starts), (len(self._fitted), self.size)
        )

    def row_values(self, draws: Draws, frame: pd.DataFrame | None, groups: str) -> RowValues:
        if groups == "population":
            return lambda rows: np.zeros(1)
        group, new = (
            (self.grouping.fitted, []) if frame is None else self.grouping.locate(frame, groups == "new")
        )
        matrix = self.matrix(frame)
        known = self.coefficients(draws).reshape(draws.size, self.width, self.units)
        root = self._root(draws.samples(self.scale_names)) if new else np.zeros(0)

        def values(rows: Rows) -> Floats:
            distinct, position = np.unique(group[rows], return_inverse=True)
            effects = known[:, :, np.minimum(distinct, self.units - 1)]
            for i in np.flatnonzero(distinct >= self.units):
                label = f"{self.scale_names[0]}[{new[distinct[i] - self.units]}]"
                effects[:, :, i] = new_group_effects(root, label)
            return np.einsum("scn,nc->sn", effects[:, :, position], matrix[rows])

        return values

    def _root(self, scales: Floats) -> Floats:
        """A root of the covariance, for each sample of the scales."""
        return scales[:, : self.width, None] * correlation_root(
            self.width, self._pairs, scales[:, self.width :]
        )

    @property
    def _pairs(self) -> Pairs:
        return [(later, earlier) for earlier, later in combinations(range(self.width), 2)]

    def draw_scales(self, rng: np.random.Generator, count: int) -> Floats:
        sds = super().draw_scales(rng, count)
        if self.width == 1:
            return sds
        root = draw_correlation_root(rng, self._lkj.eta, count, self.width)
        return np.hstack([sds, correlations(root, self._pairs)])

    def draw_coefficients(self, rng: np.random.Generator, scales: Floats) -> Floats:
        return draw_effects(rng, self._root(scales), self.units).reshape(len(scales), self.size)

    def fragments(self, h: str) -> list[Fragment]:
        if self.width == 1:
            return super().fragments(h)
        k = self.setting.key
        correlated = Fragment(
            data=f"""
                int<lower=1> {k}_J;
                int<lower=2> {k}_Q;
                {self._stan_columns()}
                array[{k}_Q] row_vector[4] {k}_prior;
                real<lower=0> {k}_eta;
                array[{k}_Q, {k}_Q] vector[{k}_J] {k}_H;  // from the pilot fit""",
            parameters=f"""
                vector<lower=0>[{k}_Q] {k}_sd;
                cholesky_factor_corr[{k}_Q] {k}_L;
                vector[{k}_Q * {k}_J] {k}_z;""",
            transformed_parameters=f"""
                vector[{k}_Q * {k}_J] {k} = correlated_effects_jacobian(
                  {k}_z, diag_pre_multiply({k}_sd, {k}_L), {k}_H,
                  {h}
                );""",
            model=f"""
                target += log_priors({k}_sd, {k}_prior);
                {k}_L ~ lkj_corr_cholesky({k}_eta);
                {k} ~ correlated_normal(diag_pre_multiply({k}_sd, {k}_L), {k}_Q, {k}_J);""",
            generated_quantities=f"matrix[{k}_Q, {k}_Q] {k}_cor = multiply_lower_tri_self_transpose({k}_L);",
        )
        return [library("random_effects"), correlated]

    def _stan_product(self, linear: str) -> str:
        k = self.setting.key
        return f"for (c in 1:size({k}_x)) {{\n{linear} += {k}_x[c] .* {k}_w[{k}_cell[c]];\n}}"

    def stan_data(self, precision: Floats) -> dict[str, Any]:
        values = super().stan_data(precision)
        if self.width > 1:
            values |= {"Q": self.width, "eta": self._lkj.eta, "H": np.moveaxis(precision, 0, -1)}
        return values

    def stan_scales(self, covariance: Floats) -> dict[str, Floats]:
        values = super().stan_scales(covariance)
        if self.width > 1:
            values["L"] = np.linalg.cholesky(covariance[0]) / values["sd"][:, None]
        return values

    def scale_variances(self, log_sds: Floats) -> list[Floats]:
        return [log_sds, np.full(self.width * (self.width - 1) // 2, 2 * log_sds.max())]

    def scales_from_stan(self, variables: Mapping[str, Floats]) -> Floats:
        sds = super().scales_from_stan(variables)
        if self.width == 1:
            return sds
        return np.concatenate([sds, correlations(variables[f"{self.setting.key}_L"], self._pairs)], -1)

    def _stan_columns(self) -> str:
        k = self.setting.key
        count = f"{k}_Q" if self.width > 1 else "1"
        return f"""// For each varying coefficient: its column, and which effect applies on each row.
            array[{count}] vector[N] {k}_x;
            array[{count}, N] int<lower=1> {k}_cell;"""

    def _stan_column_values(self) -> dict[str, Any]:
        return {"x": self._fitted.T, "cell": self._cells.T + 1}


def _sides(term: str) -> list[str]:
    """What stands between the bars, if the term is in brackets and has any."""
    inside = read_call(term, "") if term.startswith("(") and "|" in term else None
    sides = [side for _, side in split_outside_brackets(term[1:-1], "|")] if inside else []
    return sides if len(sides) > 1 else []
