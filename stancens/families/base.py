"""A family: y, or log y, is mu + sigma * e for a standard error distribution e."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Floats
from ..errors import ModelError
from ..priors import Prior
from .cells import filled, open_ended, patch, quiet
from .distribution import ErrorDistribution

# With less log mass than this, a set's mean is its nearer end to 8 digits, and a ratio of masses is noise.
_LOG_MASS_AT_END = -1e8


@dataclass(frozen=True)
class Shape:
    """The one shape parameter of an error distribution.

    Attributes:
        name: Its name in summaries and priors.
        positive: Whether it must be above 0.
        start: A starting value for fitting.
        prior: Its default prior.
        fixed: Its value, if it is not estimated.
    """

    name: str
    positive: bool
    start: float
    prior: Prior
    fixed: float | None = None


@dataclass(frozen=True, repr=False)
class Family:
    """A distribution for the outcome. Get one from `stancens.family`.

    Methods take the family's `parameters` as keywords, and broadcast all their arguments.
    A bound that is None or infinite is open.

    Attributes:
        name: The name that `family=` takes.
        error: The distribution of e.
        positive: Whether `mu + sigma * e` is log y rather than y.
        has_sigma: Whether sigma is a parameter. Otherwise it is 1.
        shape: The error's shape parameter, if it has one.
    """

    name: str
    error: ErrorDistribution
    positive: bool = False
    has_sigma: bool = True
    shape: Shape | None = None

    def __repr__(self) -> str:
        return f"Family({', '.join([repr(self.name), *self._settings])})"

    def describe(self) -> str:
        """Its name, with any fixed shape."""
        return ", ".join([self.name, *self._settings])

    @property
    def _settings(self) -> list[str]:
        return [f"{key}={value:g}" for key, value in self.to_dict().items() if key != "name"]

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the parameters that a row needs. A fixed shape is not among them."""
        shape = (self.shape.name,) if self.shape and self.shape.fixed is None else ()
        return ("mu", "sigma", *shape) if self.has_sigma else ("mu", *shape)

    def shape_values(self, params: Mapping[str, Any]) -> tuple[Any, ...]:
        """The trailing arguments of the error's methods: the shape, fixed or taken from `params`."""
        if self.shape is None:
            return ()
        return (params[self.shape.name] if self.shape.fixed is None else self.shape.fixed,)

    def to_dict(self) -> dict[str, Any]:
        """Plain values from which `family_from_dict` rebuilds the family."""
        fixed = {self.shape.name: self.shape.fixed} if self.shape and self.shape.fixed is not None else {}
        return {"name": self.name, **fixed}

    @quiet
    def linear(self, y: Any) -> Floats:
        """y on the scale of mu. Under a positive family, anything up to 0 is -inf."""
        y = np.asarray(y, float)
        return np.log(np.maximum(y, 0)) if self.positive else y

    @quiet
    def log_lik(
        self, lower: Any, upper: Any, truncation: tuple[Any, Any] | None = None, **params: Any
    ) -> Floats:
        """Log probability that the outcome is in (lower, upper], or its log density where the two are equal.

        Args:
            lower: The lower bounds.
            upper: The upper bounds.
            truncation: The window outside which a row would not have been seen. The bounds are cut to
                it, and the result is divided by its mass. A missing row (both ends open) gives 0.
            **params: The family's parameters.
        """
        values = self._values(params)
        lower, upper = open_ended(lower, upper)
        start, end = open_ended(*(truncation or (None, None)))
        cut_lower, cut_upper = np.maximum(lower, start), np.minimum(upper, end)
        exact = (lower == upper) & (cut_lower == cut_upper)
        result = filled(-np.inf, cut_lower, cut_upper, *values)
        result = patch(result, exact, self._log_pdf, lower, *values)
        result = self._patch_log_mass(result, ~(cut_lower >= cut_upper), cut_lower, cut_upper, values)
        if np.isfinite(start).any() or np.isfinite(end).any():
            result -= self._patch_log_mass(filled(0.0, start, end, *values), True, start, end, values)
        return result[()]

    @quiet
    def log_pdf(self, y: Any, **params: Any) -> Floats:
        """Log density of y, on the outcome's own scale."""
        return self._log_pdf(np.asarray(y, float), *self._values(params))[()]

    @quiet
    def log_cdf(self, y: Any, **params: Any) -> Floats:
        """log P(Y <= y)."""
        mu, sigma, *shape = self._values(params)
        return self.error.log_cdf(self._z(y, mu, sigma), *shape)[()]

    @quiet
    def log_sf(self, y: Any, **params: Any) -> Floats:
        """log P(Y > y)."""
        mu, sigma, *shape = self._values(params)
        return self.error.log_sf(self._z(y, mu, sigma), *shape)[()]

    @quiet
    def quantile(self, p: Any, **params: Any) -> Floats:
        """The y at which P(Y <= y) is p."""
        mu, sigma, *shape = self._values(params)
        return self._y(self.error.inverse_log_cdf(np.log(np.asarray(p, float)), *shape), mu, sigma)

    def mean(self, **params: Any) -> Floats:
        """E[Y]: inf where it diverges, NaN where it is undefined."""
        return self.mean_between(None, None, **params)

    @quiet
    def mean_between(self, lower: Any, upper: Any, **params: Any) -> Floats:
        """E[Y | lower < Y <= upper]. Equal bounds give that value."""
        return self._mass_and_mean(*open_ended(lower, upper), *self._values(params))[1][()]

    @quiet
    def clipped_mean(self, left: Any, right: Any, **params: Any) -> Floats:
        """E[min(max(Y, left), right)]: the restricted mean, or the mean of what a Tobit outcome records."""
        left, right = open_ended(left, right)
        log_mass, mean = self._mass_and_mean(left, right, *self._values(params))
        total = np.where(np.isinf(mean), mean, np.exp(log_mass) * mean)
        for limit, log_beyond in ((left, self.log_cdf), (right, self.log_sf)):
            if np.isfinite(limit).any():
                total += np.where(np.isinf(limit), 0, limit) * np.exp(log_beyond(limit, **params))
        return total[()]

    @quiet
    def sample(
        self, rng: np.random.Generator, lower: Any = -np.inf, upper: Any = np.inf, **params: Any
    ) -> Floats:
        """One draw of Y given lower < Y <= upper for each cell. Equal bounds give that value."""
        mu, sigma, *shape = self._values(params)
        lower, upper = open_ended(lower, upper)

        def bounded(lower: Floats, upper: Floats, mu: Floats, sigma: Floats, *shape: Floats) -> Floats:
            p = rng.uniform(2.0**-54, 1, filled(0.0, lower, upper, mu, sigma, *shape).shape)
            z = self.error.quantile_between(p, self._z(lower, mu, sigma), self._z(upper, mu, sigma), *shape)
            return np.minimum(np.maximum(self._y(z, mu, sigma), np.nextafter(lower, np.inf)), upper)

        size = np.broadcast_shapes(*map(np.shape, (lower, upper, mu, sigma, *shape)))
        draws = self._y(self.error.sample(rng, size, *shape), mu, sigma)
        # A free draw that lands inside its bounds already has the right distribution.
        outside = (
            ((draws <= lower) | (draws > upper))
            if np.isfinite(lower).any() or np.isfinite(upper).any()
            else False
        )
        return patch(draws, outside, bounded, lower, upper, mu, sigma, *shape)[()]

    def _values(self, params: Mapping[str, Any]) -> tuple[Floats, ...]:
        """mu, sigma and any shape, as arrays."""
        if params.keys() != set(self.parameters):
            raise ModelError(
                f"The {self.name} family takes the parameters {', '.join(self.parameters)}; "
                f"got {', '.join(params) or 'none'}."
            )
        mu, sigma, *shape = (
            np.asarray(v, float) for v in (params["mu"], params.get("sigma", 1), *self.shape_values(params))
        )
        # A parameter outside its range gives NaN, as in SciPy.
        if self.shape and self.shape.positive:
            shape = [np.where(shape[0] > 0, shape[0], np.nan)]
        return mu, (np.where(sigma > 0, sigma, np.nan) if (sigma <= 0).any() else sigma), *shape

    def _z(self, y: Any, mu: Floats, sigma: Floats) -> Floats:
        return (self.linear(y) - mu) / sigma

    def _y(self, z: Floats, mu: Floats, sigma: Floats) -> Floats:
        return np.exp(mu + sigma * z) if self.positive else mu + sigma * z

    def _log_pdf(self, y: Floats, mu: Floats, sigma: Floats, *shape: Floats) -> Floats:
        linear = self.linear(y)
        log_pdf = self.error.log_pdf((linear - mu) / sigma, *shape) - np.log(sigma)
        return patch(log_pdf - linear if self.positive else log_pdf, np.isinf(linear), lambda: -np.inf)

    def _patch_log_mass(
        self, result: Floats, where: Any, lower: Floats, upper: Floats, values: tuple[Floats, ...]
    ) -> Floats:
        """Write log P(lower < Y <= upper) into `result`, splitting rows by kind before they meet draws."""

        def standardised(method: Any, count: int, *arguments: Floats) -> Floats:
            mu, sigma, *shape = arguments[count:]
            return method(*(self._z(end, mu, sigma) for end in arguments[:count]), *shape)

        no_lower, no_upper = np.isneginf(self.linear(lower)), np.isposinf(upper)
        for kind, method, ends in (
            (no_lower & ~no_upper, self.error.log_cdf, (upper,)),
            (~no_lower & no_upper, self.error.log_sf, (lower,)),
            (~no_lower & ~no_upper, self.error.log_interval, (lower, upper)),
        ):
            result = patch(result, where & kind, partial(standardised, method, len(ends)), *ends, *values)
        return patch(result, where & no_lower & no_upper, lambda: 0.0)

    def _mass_and_mean(
        self, lower: Floats, upper: Floats, mu: Floats, sigma: Floats, *shape: Floats
    ) -> tuple[Floats, Floats]:
        """The log mass of (lower, upper], and the mean of Y within it."""
        # An end that is open on every row is kept as one number, so that no table is computed for it.
        z_lower = -np.inf if np.isneginf(self.linear(lower)).all() else self._z(lower, mu, sigma)
        z_upper = np.inf if np.isposinf(upper).all() else self._z(upper, mu, sigma)
        log_mass = self.error.log_mass(z_lower, z_upper, *shape)
        if self.positive:
            mean = np.exp(mu + self.error.log_tilted_mass(sigma, z_lower, z_upper, *shape) - log_mass)
        else:
            mean = mu + sigma * self.error.mean_between(z_lower, z_upper, *shape)
        mean = patch(mean, log_mass < _LOG_MASS_AT_END, partial(self._y, np.zeros(())), mu, sigma)
        return log_mass, np.asarray(np.clip(mean, lower, upper))
