"""A model of one quantile, which says nothing of the rest of the distribution."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from ..arrays import Floats
from ..errors import ModelError
from .base import Family
from .cells import quiet
from .logistic import LogisticError


@dataclass(frozen=True, repr=False)
class QuantileFamily(Family):
    """mu is the `tau` quantile of y, or of log y. Get one from `Quantile`.

    Its `error` serves only `stand_in`. Whatever needs a distribution raises `ModelError`.
    """

    tau: float = 0.5

    def __repr__(self) -> str:
        return f"Quantile({self.tau:g}{', log=True' * self.positive})"

    def describe(self) -> str:
        return repr(self)

    @property
    def stand_in(self) -> Family:
        """A family with a distribution and the same scale, for default priors and first guesses."""
        return Family("loglogistic" if self.positive else "logistic", self.error, self.positive)

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "tau": self.tau, "log": self.positive}

    @quiet
    def quantile(self, p: Any, **params: Any) -> Floats:
        """The fitted quantile, on the outcome's own scale. `p` must be `tau`."""
        levels = np.asarray(p, float)
        for other in levels[~np.isclose(levels, self.tau, rtol=0, atol=1e-9)][:1]:
            raise ModelError(
                f"This model describes the {self.tau:g} quantile alone, so it cannot give the {other:g} "
                f"quantile. Ask for quantile({self.tau:g}), or fit again with Quantile({other:g})."
            )
        mu, sigma = self._values(params)
        return self._y(np.zeros(levels.shape), mu, sigma)

    def refuse(self, what: str) -> NoReturn:
        """Raise the error for something that needs the outcome's distribution."""
        raise ModelError(
            f"A quantile model assumes no distribution for the outcome, so it has no {what}. "
            f"Use predict().quantile({self.tau:g}), or fit a family such as {self.stand_in.name!r}."
        )

    def log_lik(self, *bounds: Any, **params: Any) -> NoReturn:
        self.refuse("likelihood, and so no LOO or log score")

    def log_pdf(self, *y: Any, **params: Any) -> NoReturn:
        self.refuse("density")

    def log_cdf(self, *y: Any, **params: Any) -> NoReturn:
        self.refuse("distribution function")

    def log_sf(self, *y: Any, **params: Any) -> NoReturn:
        self.refuse("survival function")

    def mean_between(self, *bounds: Any, **params: Any) -> NoReturn:
        self.refuse("mean")

    def clipped_mean(self, *limits: Any, **params: Any) -> NoReturn:
        self.refuse("mean")

    def sample(self, *arguments: Any, **params: Any) -> NoReturn:
        self.refuse("outcomes to draw")


def Quantile(tau: float = 0.5, log: bool = False) -> QuantileFamily:
    """Censored quantile regression, which assumes no distribution for the errors.

    Args:
        tau: The quantile that the formula describes, between 0 and 1.
        log: Whether the formula describes the quantile's logarithm, as suits times and concentrations.
            Predictions are on the outcome's own scale either way.
    """
    if isinstance(tau, bool) or not isinstance(tau, Real) or not 0 < float(tau) < 1:
        raise ModelError(f"tau must be one number between 0 and 1, such as 0.5 for the median; got {tau!r}.")
    if not isinstance(log, bool | np.bool_):
        raise ModelError(f"log must be True or False, not {log!r}.")
    return QuantileFamily("quantile", LogisticError(), positive=bool(log), has_sigma=False, tau=float(tau))
