"""A distribution of times that is known only through its survival curve and its hazard."""

from abc import abstractmethod
from typing import Any

import numpy as np

from ..arrays import Floats
from .base import Distribution
from .elementwise import filled, log1m_exp, log_diff_exp, open_ended, quiet
from .integration import mean_between, time_at


class Numerical(Distribution):
    """Quantiles are found by search, and means by quadrature."""

    @abstractmethod
    def log_hazard(self, y: Any, **params: Any) -> Floats: ...

    @quiet
    def log_lik(
        self, lower: Any, upper: Any, truncation: tuple[Any, Any] | None = None, **params: Any
    ) -> Floats:
        def log_mass(lower: Floats, upper: Floats) -> Floats:
            beyond = np.where(np.isposinf(upper), -np.inf, self.log_sf(upper, **params))
            return log_diff_exp(self.log_sf(lower, **params), beyond)

        (lower, upper), (start, end) = open_ended(lower, upper), open_ended(*(truncation or (None, None)))
        mass = log_mass(np.maximum(lower, start), np.minimum(upper, end))
        return np.where(lower == upper, self.log_pdf(lower, **params), mass) - log_mass(start, end)

    @quiet
    def log_pdf(self, y: Any, **params: Any) -> Floats:
        return self.log_hazard(y, **params) + self.log_sf(y, **params)

    @quiet
    def log_cdf(self, y: Any, **params: Any) -> Floats:
        return log1m_exp(self.log_sf(y, **params))

    def quantile(self, p: Any, **params: Any) -> Floats:
        return self.inverse_log_sf(np.log1p(np.negative(p)), **params)

    def inverse_log_sf(self, log_p: Any, **params: Any) -> Floats:
        return time_at(
            lambda t, *values: self.log_sf(t, **dict(zip(params, values, strict=True))),
            log_p,
            *params.values(),
        )

    def mean_between(self, lower: Any, upper: Any, **params: Any) -> Floats:
        return mean_between(self.survival_curve(**params), *open_ended(lower, upper), self.breaks)

    @quiet
    def clipped_mean(self, left: Any, right: Any, **params: Any) -> Floats:
        left, right = open_ended(left, right)
        left = np.maximum(left, 0)
        return left + np.exp(self.log_sf(left, **params)) * self.time_alive(left, right, **params)

    @quiet
    def sample(
        self, rng: np.random.Generator, lower: Any = -np.inf, upper: Any = np.inf, **params: Any
    ) -> Floats:
        lower, upper = open_ended(lower, upper)
        beyond = np.where(np.isposinf(upper), -np.inf, self.log_sf(upper, **params))
        share = rng.uniform(2.0**-54, 1, filled(0.0, lower, upper, *params.values()).shape)
        log_p = np.logaddexp(beyond, np.log(share) + log_diff_exp(self.log_sf(lower, **params), beyond))
        return np.clip(self.inverse_log_sf(log_p, **params), lower, upper)
