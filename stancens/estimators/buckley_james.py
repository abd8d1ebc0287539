"""Buckley and James's least squares for a censored outcome: a baseline that needs no Stan."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from ..arrays import Floats, Mask
from ..censoring import EXACT, INTERVAL, LEFT, MISSING, RIGHT, Observed, as_frame, read_observed, refuse_rows
from ..codegen.rows import encode
from ..errors import ConvergenceWarning, DataError, ModelError, warn, whole_number
from ..formulas import callers_names, split_formula
from ..parallel import single_threaded_blas
from ..results.summary import tail_probabilities
from ..submodels.basis import Basis
from ..submodels.terms import Terms

_MOST_STEPS = 300
_SAME = 1e-3  # standard errors of least squares
_OTHER_MODELS = "Use sc.Regression, with a family or with sc.Quantile."


@dataclass(frozen=True, eq=False, repr=False)
class BuckleyJames:
    """What `buckley_james` returns.

    Attributes:
        coefficients: The estimates, by name.
        replicates: A row of estimates for each bootstrap replicate.
        cycled: Whether the iteration ended in a cycle, so that the estimates are its average.
        converged: Whether it ended at all, at a point or in a cycle.
    """

    coefficients: pd.Series
    replicates: pd.DataFrame
    cycled: bool
    converged: bool

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """The columns of `Fit.summary`: the estimate, its bootstrap sd and a normal interval."""
        mean, sd = self.coefficients, self.replicates.std()
        lower, upper = (mean + z * sd for z in special.ndtri(tail_probabilities(prob)))
        table = pd.DataFrame({"mean": mean, "sd": sd, "lower": lower, "upper": upper})
        return table.assign(ess_bulk=np.nan, ess_tail=np.nan, r_hat=np.nan)

    def __repr__(self) -> str:
        ending = (
            "averaged over a cycle" if self.cycled else "converged" if self.converged else "NOT converged"
        )
        title = f"Buckley-James, {ending}, with {len(self.replicates)} bootstrap replicates"
        return f"{title}\n{self.summary().iloc[:, :4]}"


def buckley_james(
    formula: str,
    data: pd.DataFrame,
    log: bool = True,
    *,
    weights: str | None = None,
    weight_kind: str | None = None,
    replicates: int = 200,
    seed: int | None = 0,
) -> BuckleyJames:
    """Least squares in which each censored value is replaced by its mean under the residuals' Kaplan-Meier.

    The errors may have any distribution, but it must be the same on every row.

    Args:
        formula: As for `Regression`, with ordinary terms and offsets. Censoring must all be on one side.
        data: A data frame.
        log: Whether to model the outcome's logarithm.
        weights: A column of weights.
        weight_kind: `"frequency"` or `"sampling"`, as for `Regression`. Weights that are not whole need it.
        replicates: How many times to refit with random row weights, for the standard errors.
        seed: For those weights.

    Raises:
        DataError: The data cannot be used as given. The message names the rows and the remedy.
        ModelError: The formula or an option does not make sense.
    """
    if not isinstance(log, bool | np.bool_):
        raise ModelError(f"log must be True or False, not {log!r}.")
    replicates = whole_number(replicates, "replicates", 2)
    (left_side, right_side), frame = split_formula(formula), as_frame(data)
    observed = read_observed(left_side, frame, positive=log, weights=weights, weight_kind=weight_kind)
    others = [name for name in frame.columns if name not in (*left_side.columns, weights)]
    terms = Terms.build(right_side, frame, others, callers_names())
    if terms.effects:
        raise ModelError(f"Buckley-James takes only ordinary terms and offsets. {_OTHER_MODELS}")
    rows, sign, values, censored = _one_sided(observed, log)
    names, counts = list(terms.fixed.names), observed.weights[rows]
    basis = Basis.of(terms.fixed.fitted[rows], names, counts, 0.0, 1.0)
    if np.linalg.matrix_rank(basis.matrix[~censored], 1e-7) < len(names):
        raise DataError(
            f"The exact values of {observed.name!r} do not settle every coefficient: there are too few, or "
            "some level or term has none. Merge or remove the term, or use sc.Regression with a prior."
        )
    problem = _Problem(basis.matrix, sign * (values - terms.fitted_offset[rows]), censored)
    with single_threaded_blas:
        point, period = problem.solve(counts, np.zeros(len(names)))
        # Random weights, unlike resampled rows, never lose a rare level.
        # A frequency is so many observations. Under sampling weights a row is one, and keeps its weight.
        copies = np.ones(len(counts)) if observed.sampled else counts
        rng = np.random.default_rng(seed)
        refits = [
            problem.solve(rng.gamma(copies) * (counts / copies) + 1e-12, point)[0] for _ in range(replicates)
        ]
    if not period:
        warn(
            f"Buckley-James found neither a fixed point nor a cycle in {_MOST_STEPS} steps, so the estimates "
            f"are an average of the later steps. Censoring may be too heavy for it. {_OTHER_MODELS}",
            ConvergenceWarning,
        )
    to_user = sign * (basis.uncentre @ basis.root).T
    table = pd.DataFrame(refits @ to_user, columns=names)
    return BuckleyJames(pd.Series(point @ to_user, names), table, period > 1, period > 0)


def _one_sided(observed: Observed, log: bool) -> tuple[Mask, int, Floats, Mask]:
    """The rows that count, the sign that makes them right-censored, their values, and which are censored."""
    encoded = encode(observed.outcome, log)
    code = np.where(observed.weights > 0, encoded["code"], MISSING)
    sign = LEFT if (code == LEFT).sum() > (code == RIGHT).sum() else RIGHT
    refuse_rows(
        observed.index,
        (code == INTERVAL) | (code == -sign),
        f"Buckley-James needs all censoring on one side, but {observed.name!r} is censored in another way",
        _OTHER_MODELS,
    )
    if not (code == EXACT).any():
        raise DataError(f"Buckley-James needs exact values, and {observed.name!r} has none. {_OTHER_MODELS}")
    rows = code != MISSING
    values = encoded["y"][rows]
    return rows, sign, np.log(values) if log else values, code[rows] == sign


@dataclass(frozen=True, eq=False)
class _Problem:
    """Right-censored values, and a design with orthogonal columns whose mean square is 1."""

    design: Floats
    values: Floats
    censored: Mask

    def solve(self, weights: Floats, start: Floats) -> tuple[Floats, int]:
        """The estimate, and the period of the cycle that it averages: 1 for a fixed point, 0 for none."""
        weighted = self.design.T * weights
        projection = np.linalg.solve(weighted @ self.design, weighted)
        residuals = self.values - self.design @ (projection @ self.values)
        spread = max(np.sqrt(np.average(residuals**2, weights=weights)), 1e-9 * np.abs(self.values).max())
        path = np.tile(start, (_MOST_STEPS, 1))
        for step in range(1, _MOST_STEPS):
            before = path[step - 1]
            path[step] = before + projection @ self._completed(self.values - self.design @ before, weights)
            distances = np.linalg.norm(path[step - 1 :: -1] - path[step], axis=1)
            if (same := distances <= _SAME * spread / np.sqrt(weights.sum())).any():
                period = int(same.argmax()) + 1
                return path[step + 1 - period : step + 1].mean(axis=0), period
        return path[_MOST_STEPS // 2 :].mean(axis=0), 0

    def _completed(self, residuals: Floats, weights: Floats) -> Floats:
        """Each censored residual becomes the mean of those above it. The largest counts as exact."""
        order = np.lexsort((self.censored, residuals))
        ordered, weights, exact = residuals[order], weights[order], ~self.censored[order]
        surviving = np.cumprod(1 - (weights * exact / np.cumsum(weights[::-1])[::-1])[:-1])
        area_above = np.cumsum((surviving * np.diff(ordered))[::-1])[::-1]
        completed = residuals.copy()
        completed[order[:-1]] += np.where(exact[:-1], 0, area_above / np.maximum(surviving, 1e-300))
        return completed
