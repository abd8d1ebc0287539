"""Least squares on as few monomials as will do, chosen a few at a time."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ...arrays import Floats

_GROWTH, _PATIENCE = 0.25, 2
_POINTS_PER_TERM = 4
_POWERS, _LARGEST_LOGARITHM = (-1, -0.5, 0.5, 1), 50
_CLEARLY_BETTER = 0.9


@dataclass(frozen=True, eq=False)
class Polynomial:
    """Several polynomials in `x = A @ box_cox(inputs) + shift`. Its Stan twin is in stan/ode_stand_in.stan.

    Attributes:
        powers: Those of the Box-Cox transformation. An input that is a logarithm is left so by a power of 0.
        factors: The terms are 1, then x, and then the products of these pairs of earlier terms.
        coefficients: Shape (term, output).
        reach: The largest `x @ x` among the points that it was fitted to.
    """

    powers: Floats
    A: Floats
    shift: Floats
    factors: list[tuple[int, int]]
    coefficients: Floats
    reach: float

    @classmethod
    def fit(
        cls, inputs: Floats, outputs: Floats, weights: Floats, sizes: Floats, error: float
    ) -> "Polynomial":
        """Add terms until the residuals at points left out are within `error`, or stop falling.

        Each residual is multiplied by its point's entry in `weights` and its output's in `sizes`.
        """
        powers = _powers(inputs, outputs * sizes, weights)
        inputs = _box_cox(inputs, powers)
        A = _axes(inputs, outputs * sizes, weights)
        shift = -A @ inputs.mean(axis=0)
        x = inputs @ A.T + shift
        weights = weights / (1 + (x**2).mean(axis=1))  # or a few far points would decide everything
        terms, y = _Terms(x), outputs * weights[:, None]
        errors, fits = [], []
        while True:
            Q, R = np.linalg.qr(terms.values * weights[:, None])
            residuals = (y - Q @ (Q.T @ y)) * sizes
            leverage = (Q**2).sum(axis=1, keepdims=True)
            errors.append(np.linalg.norm(residuals / (1 - leverage)) / np.linalg.norm(weights))
            fits.append((terms.factors.copy(), linalg.solve_triangular(R, Q.T @ y)))
            best, room = int(np.argmin(errors)), len(x) // _POINTS_PER_TERM - len(R)
            if not errors[-1] > error or room <= 0 or len(errors) - best > _PATIENCE + 1:
                return cls(powers, A, shift, *fits[best], float((x**2).sum(axis=1).max()))
            terms.extend(Q, residuals, weights, min(room, max(len(A), int(_GROWTH * len(R)))))

    def __call__(self, inputs: Floats) -> Floats:
        terms = [np.ones(len(inputs)), *self._standardised(inputs)]
        for first, second in self.factors:
            terms.append(terms[first] * terms[second])
        return np.transpose(terms) @ self.coefficients

    def wall(self, inputs: Floats) -> Floats:
        """A log density that is 0 within its reach, and keeps a sampler from going far beyond."""
        beyond = (self._standardised(inputs) ** 2).sum(axis=0) - self.reach
        return -(np.maximum(beyond, 0) ** 2) / (8 * self.reach)

    def _standardised(self, inputs: Floats) -> Floats:
        return self.A @ _box_cox(inputs, self.powers).T + self.shift[:, None]


class _Terms:
    """The monomials so far, each as the sorted variables that it multiplies, with their values by point."""

    def __init__(self, x: Floats) -> None:
        self.values, self._variables = np.column_stack([np.ones(len(x)), x]), range(1, x.shape[1] + 1)
        self._monomials: list[tuple[int, ...]] = [(), *((i,) for i in self._variables)]
        self.factors: list[tuple[int, int]] = []

    def extend(self, Q: Floats, residuals: Floats, weights: Floats, count: int) -> None:
        """By the products of a term and a variable that explain most of what the terms' span `Q` cannot."""
        products = {
            tuple(sorted((*monomial, i))): (t, i)
            for t, monomial in enumerate(self._monomials)
            for i in self._variables
        }
        monomials = sorted(products.keys() - set(self._monomials))
        first, second = np.transpose([products[monomial] for monomial in monomials])
        values = self.values[:, first] * self.values[:, second]
        novel = values * weights[:, None]
        novel -= Q @ (Q.T @ novel)
        chosen = np.argsort(-((novel.T @ residuals) ** 2).sum(axis=1) / (novel**2).sum(axis=0))[:count]
        self._monomials += [monomials[i] for i in chosen]
        self.factors += [products[monomials[i]] for i in chosen]
        self.values = np.hstack([self.values, values[:, chosen]])


def _box_cox(inputs: Floats, powers: Floats) -> Floats:
    return np.where(powers == 0, inputs, np.exp(powers * inputs))


def _powers(inputs: Floats, outputs: Floats, weights: Floats) -> Floats:
    """Those under which a quadratic fits best: a rate may act as itself, as its logarithm or as a time."""

    def error(powers: Floats) -> float:
        return _quadratic(_box_cox(inputs, powers), outputs, weights)[2]

    powers = np.zeros(inputs.shape[1])
    least = error(powers)
    for i in np.flatnonzero(np.abs(inputs).max(axis=0) < _LARGEST_LOGARITHM):
        tried = (powers + power * np.eye(len(powers))[i] for power in _POWERS)
        found, best = min(((error(one), one) for one in tried), key=lambda pair: pair[0])
        if found < _CLEARLY_BETTER * least:
            least, powers = found, best
    return powers


def _axes(inputs: Floats, outputs: Floats, weights: Floats) -> Floats:
    """A map that whitens the inputs, turned so that the outputs bend along as few of its axes as may be."""
    whiten, hessians, _ = _quadratic(inputs, outputs, weights)
    return np.linalg.eigh((hessians @ hessians).sum(axis=0))[1].T @ whiten


def _quadratic(inputs: Floats, outputs: Floats, weights: Floats) -> tuple[Floats, Floats, float]:
    """A map that whitens the inputs; and then each output's Hessian by least squares, and the error left."""
    away, (rows, columns) = inputs - inputs.mean(axis=0), np.triu_indices(inputs.shape[1])
    whiten = np.linalg.inv(np.linalg.qr(away, mode="r")).T * len(away) ** 0.5
    x = away @ whiten.T
    terms = np.column_stack([x[:, rows] * x[:, columns], x, np.ones(len(x))]) * weights[:, None]
    y = outputs * weights[:, None]
    coefficients = np.linalg.solve(terms.T @ terms, terms.T @ y)
    hessians = np.zeros((outputs.shape[1], *whiten.shape))
    hessians[:, rows, columns] = coefficients[: len(rows)].T
    return whiten, hessians + hessians.mT, float(np.linalg.norm(y - terms @ coefficients))
