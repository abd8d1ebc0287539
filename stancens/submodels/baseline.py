"""The coefficients of a hazard family's baseline curve: a set for each stratum, and those of `tve` terms."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Integers, Rows, spans
from ..censoring import Observed
from ..codegen.program import Fragment, fast_vector
from ..engine.differences import row_derivatives
from ..engine.posterior import Draws
from ..errors import ModelError
from ..families import HazardFamily, Parameter
from ..families.hazards.knots import Events
from ..priors import Flat, Normal, Prior, stan_rows
from ..results.model import RowParameters
from .baseline_priors import Barrier, Smoothing
from .component import Component
from .terms import Terms

_STEPS = "baseline"
_MOST_TRIES = 2000


class _Effect(NamedTuple):
    """One coefficient of a `tve` term: which of the family's curves it weighs, and for which column."""

    name: str
    curve: int
    column: int


@dataclass(frozen=True, eq=False)
class Baseline(Component):
    """Its coordinates are each baseline parameter in every stratum, and then the `tve` coefficients.

    Attributes:
        means: Those of the columns that `tve` names. At them, the baseline is the stratum's own.
        sds: Their sds.
        time_spread: That of the event times, as `tve` measures time.
        at_reference: Each of the family's `tve` curves at its reference time.
        exits: When each row's follow-up ends; 0 for one that does not count.
    """

    family: HazardFamily
    terms: Terms
    effects: tuple[_Effect, ...]
    means: Floats
    sds: Floats
    time_spread: float
    at_reference: Floats
    intercept_spread: float
    exits: Floats
    given: Mapping[str, Prior] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        family: HazardFamily,
        terms: Terms,
        dfs: Mapping[int, int],
        observed: Observed,
        events: Events,
        weights: Floats,
    ) -> "Baseline":
        """`dfs` has that of each column of the design that `tve` names."""
        curves = [(df, j) for df in sorted(set(dfs.values())) for j in range(1, df + 1)]
        effects = tuple(
            _Effect(f"tve({terms.fixed.names[k]})" + f"[{j}]" * (df > 1), curve, column)
            for curve, (df, j) in enumerate(curves)
            for column, k in enumerate(dfs)
            if dfs[k] == df
        )
        columns, shares = terms.fixed.fitted[:, list(dfs)], (weights + 1e-9) / (weights + 1e-9).sum()
        means, outcome = shares @ columns, observed.outcome
        exits = np.where(np.isinf(outcome.upper), outcome.lower, outcome.upper)
        scales = np.sqrt(shares @ (columns - means) ** 2), *family.tve_scales(events)
        exits = np.where(observed.counted, exits, 0)
        return cls(family, terms, effects, means, *scales, family.intercept_spread(events), exits)

    @property
    def parameter(self) -> Parameter:  # type: ignore[override]
        return self.parameters[0]

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.family.free[1:]

    @property
    def by_row(self) -> bool:
        """Whether rows differ in the shape of their baseline."""
        return self.terms.strata is not None or bool(self.effects)

    @cached_property
    def _own(self) -> list[Parameter]:
        return [p for p in self.parameters if p.role == "baseline"]

    @property
    def _strata(self) -> int:
        return 1 if self.terms.strata is None else len(self.terms.strata.known)

    @property
    def _size(self) -> int:
        """The number of coordinates before those of `tve`."""
        return len(self._own) * self._strata

    @cached_property
    def names(self) -> tuple[str, ...]:
        labels = [""] if self.terms.strata is None else [f"[{label}]" for label in self.terms.strata.labels]
        return (*(p.name + label for p in self._own for label in labels), *(e.name for e in self.effects))

    @property
    def smoothing_names(self) -> tuple[str, ...]:
        return (_STEPS,) * self.family.smoothed

    @cached_property
    def prior_names(self) -> dict[str, bool]:
        positive = {name: k < self._size and self.parameter.positive for k, name in enumerate(self.names)}
        return dict(list(positive.items())[self._size * self.family.smoothed :])

    @cached_property
    def _tve_sds(self) -> Floats:
        """An sd of x and an sd of time together may change the log hazard ratio by about 1."""
        return 1 / self.sds[[effect.column for effect in self.effects]] / self.time_spread

    @cached_property
    def priors(self) -> dict[str, Prior]:
        own = [p.prior for p in self._own for _ in range(1 if self.family.smoothed else self._strata)]
        own = own[:1] if self.family.smoothed else own
        defaults = [*own, *(Normal(0, sd) for sd in self._tve_sds.tolist())]
        pairs = zip([*self.smoothing_names, *self.prior_names], defaults, strict=True)
        return {name: self.given.get(name, prior) for name, prior in pairs if prior is not None}

    @property
    def widening(self) -> Floats:
        """For mu's coefficients. They hold far from the data's times, which their priors must allow for."""
        variances, columns = np.zeros(len(self.terms.fixed.names)), list(self.terms.time_varying)
        variances[0] = self.intercept_spread**2
        for effect, sd in zip(self.effects, self._tve_sds, strict=True):
            variances[columns[effect.column]] += (sd * self.at_reference[effect.curve]) ** 2
        return np.sqrt(variances)

    def with_priors(self, given: Mapping[str, Prior]) -> "Baseline":
        chosen = replace(self, given=given)
        chosen._smoothing  # noqa: B018 - an unsuitable prior is refused here
        return chosen

    @cached_property
    def _units(self) -> Floats:
        """What each coordinate is multiplied by, so that the data's units do not matter."""
        own = np.full(self._size, self.family.smooth_over(self.parameter.name, {}))
        return np.append(own, self._tve_sds)

    def _rows(self, frame: pd.DataFrame | None) -> tuple[Integers, Floats]:
        """Each row's stratum, and its centred columns."""
        terms, count = self.terms, len(self.exits if frame is None else frame)
        stratum, columns = np.zeros(count, int), np.zeros((count, 0))
        if terms.strata is not None:
            stratum = terms.strata.fitted if frame is None else terms.strata.locate(frame, False)[0]
        if self.effects:
            columns = terms.fixed.matrix(frame)[:, list(terms.time_varying)] - self.means
        return stratum, columns

    @cached_property
    def _fitted(self) -> tuple[Integers, Floats]:
        return self._rows(None)

    @cached_property
    def _curves(self) -> list[list[int]]:
        """The columns that each of the family's `tve` curves is for."""
        count = len(self.parameters) - len(self._own)
        return [[effect.column for effect in self.effects if effect.curve == j] for j in range(count)]

    def designs(self, rows: Rows) -> list[tuple[Floats, Floats]]:
        stratum, columns = self._fitted[0][rows], self._fitted[1][rows]
        own = np.eye(self._strata)[stratum if self._strata > 1 else [0]] * self._units[0]
        matrices = [columns[:, chosen] / self.sds[chosen] / self.time_spread for chosen in self._curves]
        return [(matrix, np.zeros(1)) for matrix in [own] * len(self._own) + matrices]

    def start(self, residual_sd: float) -> Floats:
        own = np.repeat([p.start for p in self._own], self._strata)
        return self.from_user(np.append(own, np.zeros(len(self.effects))))

    def to_user(self, coordinates: Floats) -> Floats:
        values = coordinates * self._units
        values[..., : self._size] = self.family.link.inverse(values[..., : self._size])
        return values

    def from_user(self, values: Floats) -> Floats:
        own, effects = np.split(values, [self._size], axis=-1)
        return np.concatenate([self.family.link.forward(own), effects], axis=-1) / self._units

    @cached_property
    def _smoothing(self) -> Smoothing | None:
        return Smoothing.of(self.priors[_STEPS], _STEPS, self._strata) if self.family.smoothed else None

    @cached_property
    def _barrier(self) -> Barrier | None:
        """The slope at each time, for the rows still followed that are most extreme in each column."""
        if (slopes := self.family.slopes_to_keep_positive()) is None:
            return None
        (stratum, columns), found = self._fitted, []
        for before, slope in zip(np.append(0, slopes[0][:-1]), slopes[1], strict=True):
            for k in np.unique(stratum[self.exits > before]):
                followed = columns[(stratum == k) & (self.exits > before)]
                extremes = followed[[0, *followed.argmin(axis=0), *followed.argmax(axis=0)]]
                own = np.outer(slope[: len(self._own)], np.arange(self._strata) == k).ravel()
                weights = slope[len(self._own) :][[effect.curve for effect in self.effects]]
                effects = extremes[:, [effect.column for effect in self.effects]] * weights
                found += [np.append(own, row) for row in effects]
        return Barrier(np.unique(found, axis=0))

    def _independent(self, coordinates: Floats, jacobian: bool) -> Floats:
        """Each coordinate's log prior, but for any that are smoothed."""
        values, found = self.to_user(coordinates), np.zeros(coordinates.shape)
        for k, name in enumerate(self.names):
            if name in self.prior_names and not isinstance(prior := self.priors[name], Flat):
                positive = self.prior_names[name]
                found[..., k] = prior.log_density(values[..., k], positive)
                found[..., k] += jacobian * positive * coordinates[..., k]
        return found

    def log_prior(self, coordinates: Floats, jacobian: bool) -> Floats:
        total = self._independent(coordinates, jacobian).sum(axis=-1)
        if self._smoothing:
            total = total + self._smoothing.log_density(coordinates[..., : self._size])
        return total + self._barrier.log_density(self.to_user(coordinates)) if self._barrier else total

    def prior_derivatives(self, coordinates: Floats, jacobian: bool) -> tuple[Floats, Floats]:
        _, slopes, bends = row_derivatives(lambda x: self._independent(x, jacobian), [coordinates], [0.1])
        gradient, hessian, own = slopes[0], np.diag(bends[0, 0]), slice(self._size)
        if self._smoothing:
            gradient[own], hessian[own, own] = self._smoothing.derivatives(coordinates[own])
        if self._barrier:
            values, logged = self.to_user(coordinates), np.arange(len(coordinates)) < self._size
            (slope, bend), stretch = self._barrier.derivatives(values), np.where(logged, values, self._units)
            gradient += slope * stretch
            hessian += bend * np.outer(stretch, stretch) + np.diag(slope * stretch * logged)
        return gradient, hessian

    def prior_quantile(self, p: Floats) -> Floats:
        values, rng = self._quantiles(p), np.random.default_rng(int(p.flat[0] * 2**52))
        for _ in range(_MOST_TRIES):
            if not self._barrier or not (falls := np.isinf(self._barrier.log_density(values))).any():
                return self.from_user(values)
            values[falls] = self._quantiles(rng.random(values[falls].shape))
        raise ModelError(
            "Nearly every draw from the priors has a hazard that would be negative at some time. "
            "Give tighter priors for the baseline's slopes and the tve() coefficients."
        )

    def _quantiles(self, p: Floats) -> Floats:
        columns = [
            self.priors[name].quantile(p[..., [k]], self.prior_names[name])
            for k, name in enumerate(self.names)
            if name in self.prior_names
        ]
        steps = [self._smoothing.quantile(p[..., : self._size])] if self._smoothing else []
        return np.concatenate([*steps, *columns], axis=-1)

    def row_parameters(self, draws: Draws, frame: pd.DataFrame | None, groups: str) -> RowParameters:
        samples, (stratum, columns) = draws.samples(self.names), self._rows(frame)
        sizes = [self._strata] * len(self._own) + [len(chosen) for chosen in self._curves]
        parts = [samples[:, span] for span in spans(sizes)]

        def values(rows: Rows) -> dict[str, Floats]:
            own = [part[:, stratum[rows]] if self._strata > 1 else part for part in parts[: len(self._own)]]
            pairs = zip(parts[len(self._own) :], self._curves, strict=True)
            effects = [part @ columns[rows][:, chosen].T for part, chosen in pairs]
            return dict(zip((p.name for p in self.parameters), [*own, *effects], strict=True))

        return values

    def fragment(self) -> Fragment:
        bounds = self.family.link.bounds or "<multiplier=baseline_unit>"
        data = [
            "int<lower=1> baseline_K;  // the baseline's parameters"
            + ", stratum within parameter" * self.by_row
        ]
        data += ["real baseline_unit;"] * (not self.family.link.bounds)
        parameters = [f"vector{bounds}[baseline_K] baseline;"]
        if self._smoothing:
            own, model = self._smoothing.stan(self.by_row)
        else:
            own = "array[baseline_K] row_vector[4] baseline_prior;"
            model = "target += log_priors(baseline, baseline_prior);"
        data.append(own)
        if self.by_row:
            data.append(_STAN_PATTERNS)
        if self.effects:
            data.append(_STAN_EFFECTS)
            parameters.append("vector<multiplier=tve_unit>[tve_K] tve;")
            model += "\ntarget += log_priors(tve, tve_prior);"
        if self._barrier:
            own, barrier = self._barrier.stan(self._stan_parameters)
            data, model = [*data, own], f"{model}\n{barrier}"
        return Fragment(data="\n".join(data), parameters="\n".join(parameters), model=model)

    def stan_vector(self, for_gradients: bool = True) -> str:
        """Declares `curve`, the weights of the basis: a vector, or a row for each pattern."""
        family = self.family
        if not self.by_row:
            weights = family.stan_weights.format(family.stan_mixed("baseline", False))
            return (
                fast_vector("curve", "curve_K", weights)
                if for_gradients
                else f"vector[curve_K] curve = {weights};"
            )
        # The small table is made first, so that all the work by row is in Stan's faster layout.
        table = f"to_matrix(append_row(0, {self._stan_parameters})[cell], pattern_K, cell_K)"
        return f"""matrix[pattern_K, curve_K] shapes = rep_matrix(0, pattern_K, curve_K);
            shapes += {family.stan_mixed(table, True)};
            matrix[patterns, curve_K] curve = {family.stan_weights.format("pattern_X * shapes")};"""

    @property
    def _stan_parameters(self) -> str:
        return "append_row(baseline, tve)" if self.effects else "baseline"

    def stan_priors(self) -> list[str]:
        names = [f"baseline[{k + 1}]" for k in range(self._size)]
        names = ["baseline, with one scale in a stratum,"] if self._smoothing else names
        names += [f"tve[{k + 1}]" for k in range(len(self.effects))]
        return [f"{name} ~ {prior!r}" for name, prior in zip(names, self.priors.values(), strict=True)]

    def stan_data(self) -> dict[str, Any]:
        priors, (stratum, columns) = list(self.priors.values()), self._fitted
        data: dict[str, Any] = {"baseline_K": self._size}
        data |= {} if self.family.link.bounds else {"baseline_unit": self._units[0]}
        if self._smoothing:
            data |= self._smoothing.stan_data()
        else:
            data["baseline_prior"] = stan_rows(priors[: self._size], self.parameter.positive)
        if self.by_row:
            distinct, pattern = np.unique(np.column_stack([stratum, columns]), axis=0, return_inverse=True)
            data |= {"strata": self._strata, "patterns": len(distinct), "pattern": pattern.ravel() + 1}
            data["pattern_X"] = np.hstack([np.eye(self._strata)[distinct[:, 0].astype(int)], distinct[:, 1:]])
            cell, own = np.ones((len(self.parameters), data["pattern_X"].shape[1]), int), len(self._own)
            cell[:own, : self._strata] = 2 + np.arange(self._size).reshape(own, -1)
            for k, effect in enumerate(self.effects):
                cell[own + effect.curve, self._strata + effect.column] = 2 + self._size + k
            data |= {"cell": cell.ravel(), "cell_K": len(cell), "pattern_K": cell.shape[1]}
        if self.effects:
            data |= {"tve_K": len(self.effects), "tve_unit": self._tve_sds}
            data["tve_prior"] = stan_rows(priors[-len(self.effects) :], False)
        return data | (self._barrier.stan_data() if self._barrier else {})

    def to_stan(self, coordinates: Floats) -> dict[str, Floats]:
        own, effects = np.split(self.to_user(coordinates), [self._size], axis=-1)
        return {"baseline": own} | ({"tve": effects} if self.effects else {})

    def from_stan(self, variables: Mapping[str, Floats]) -> Floats:
        names = ["baseline", "tve"][: 1 + bool(self.effects)]
        return self.from_user(np.concatenate([variables[name] for name in names], axis=-1))


_STAN_PATTERNS = """// Rows of one pattern have a baseline of the same shape.
    int<lower=1> strata, patterns, pattern_K, cell_K;
    array[N] int<lower=1, upper=patterns> pattern;
    matrix[patterns, pattern_K] pattern_X;  // an indicator of each stratum, then any centred tve columns
    array[pattern_K * cell_K] int cell;  // the parameter by which each column moves each weight; 1 is none"""
_STAN_EFFECTS = """// Effects that change with time.
    int<lower=1> tve_K;
    vector[tve_K] tve_unit;
    array[tve_K] row_vector[4] tve_prior;"""
