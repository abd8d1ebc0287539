"""The two priors that act on several of a baseline's coefficients at once, in NumPy and in Stan."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from ..arrays import Floats
from ..errors import ModelError
from ..priors import Cauchy, Normal, Prior, StudentT

_NU_OF_A_NORMAL = 1e8
# The barrier counts as this many events in all, which moves no estimate by a hundredth of its error.
_BARRIER_EVENTS = 0.01


@dataclass(frozen=True)
class Smoothing:
    """A random walk whose steps are normal with an unknown variance, one for each stratum.

    That variance has an inverse gamma prior and is integrated out, which leaves a multivariate Student t.
    The sampler then meets no funnel, and the posterior has a mode.
    """

    nu: float
    scale: float
    strata: int

    @classmethod
    def of(cls, prior: Prior, name: str, strata: int) -> "Smoothing":
        if not isinstance(prior, Normal | StudentT | Cauchy) or prior.mu != 0:
            raise ModelError(
                f"{name!r} takes a Normal or StudentT prior that is centred on 0, not {prior!r}."
            )
        return cls(prior.form(False)[3] or _NU_OF_A_NORMAL, prior.sigma, strata)

    def _by_stratum(self, steps: Floats) -> Floats:
        return steps.reshape(*steps.shape[:-1], -1, self.strata)

    def log_density(self, steps: Floats) -> Floats:
        steps = self._by_stratum(steps)
        squares = np.square(steps).sum(axis=-2) / (self.nu * self.scale**2)
        return -(self.nu + steps.shape[-2]) / 2 * np.log1p(squares).sum(axis=-1)

    def derivatives(self, steps: Floats) -> tuple[Floats, Floats]:
        table, stratum = self._by_stratum(steps), np.arange(len(steps)) % self.strata
        total = (self.nu * self.scale**2 + np.square(table).sum(axis=0))[stratum]
        precision = (self.nu + len(table)) / total
        easing = 2 * np.outer(precision * steps, steps / total) * (stratum == stratum[:, None])
        return -precision * steps, easing - np.diag(precision)

    def quantile(self, p: Floats) -> Floats:
        """Each step given those before it, which is again a Student t."""
        table, total = self._by_stratum(p).copy(), np.array(self.nu * self.scale**2)
        for k in range(table.shape[-2]):
            table[..., k, :] = special.stdtrit(self.nu + k, table[..., k, :]) * np.sqrt(total / (self.nu + k))
            total = total + table[..., k, :] ** 2
        return table.reshape(p.shape)

    def stan(self, stratified: bool) -> tuple[str, str]:
        """Its data and its statement."""
        count, squares = "baseline_K", "dot_self(baseline)"
        if stratified:
            count = "baseline_K %/% strata"
            squares = f"rows_dot_self(to_matrix(baseline, strata, {count}))"
        density = f"-0.5 * (step_nu + {count}) * log1p({squares} / (step_nu * step_scale^2))"
        return (
            "real<lower=0> step_nu, step_scale;",
            f"// A random walk with an unknown variance: a multivariate Student t.\ntarget += {density};",
        )

    def stan_data(self) -> dict[str, Any]:
        return {"step_nu": self.nu, "step_scale": self.scale}


@dataclass(frozen=True, eq=False)
class Barrier:
    """Rules out coefficients at which any of `slopes @ coefficients` is negative, as a hazard then would be.

    It falls to zero as a tiny power of each slope, so that Newton's method can find a mode close to it.
    """

    slopes: Floats

    @property
    def _power(self) -> float:
        return _BARRIER_EVENTS / len(self.slopes)

    def log_density(self, coefficients: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return self._power * np.log(np.maximum(coefficients @ self.slopes.T, 0)).sum(axis=-1)

    def derivatives(self, coefficients: Floats) -> tuple[Floats, Floats]:
        scaled = self.slopes / (self.slopes @ coefficients)[:, None]
        return self._power * scaled.sum(axis=0), -self._power * scaled.T @ scaled

    def stan(self, coefficients: str) -> tuple[str, str]:
        """Its data and its statement."""
        return (
            """// The spline's slope at times throughout follow-up, which must be positive as the hazard is.
            int<lower=1> barrier_N, barrier_K;
            matrix[barrier_N, barrier_K] barrier;
            real barrier_power;""",
            f"target += barrier_power * sum(log(barrier * {coefficients}));",
        )

    def stan_data(self) -> dict[str, Any]:
        rows, columns = self.slopes.shape
        return {"barrier_N": rows, "barrier_K": columns, "barrier": self.slopes, "barrier_power": self._power}
