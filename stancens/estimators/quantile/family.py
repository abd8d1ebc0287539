"""A model of one quantile, which says nothing of the rest of the distribution."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from ...arrays import Floats
from ...errors import ModelError
from ...families import FAMILIES, BaseFamily, Family
from ...families.base import EffectMeasure
from ...families.elementwise import quiet
from ...families.parameters import MU

# What each method of a distribution would give.
_LACKS = {
    "log_lik": "likelihood, and so no LOO or log score",
    "log_pdf": "density",
    "log_cdf": "distribution function",
    "log_sf": "survival function",
    **dict.fromkeys(["mean", "mean_between", "clipped_mean"], "mean"),
    "sample": "outcomes to draw",
}


@dataclass(frozen=True, repr=False)
class QuantileFamily(BaseFamily):
    """mu is the `tau` quantile of y, or of log y. Get one from `Quantile`."""

    tau: float

    def __repr__(self) -> str:
        return f"Quantile({self.tau:g}{', log=True' * self.positive})"

    def __getattr__(self, method: str) -> NoReturn:
        if method not in _LACKS:
            raise AttributeError(method)
        raise ModelError(
            f"A quantile model assumes no distribution for the outcome, so it has no {_LACKS[method]}. "
            f"Use predict().quantile({self.tau:g}), or fit a family such as {self.parametric.name!r}."
        )

    def describe(self) -> str:
        return repr(self)

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "tau": self.tau, "log": self.positive}

    @property
    def parametric(self) -> Family:
        """A family with a distribution and the same scale, for default priors and first guesses."""
        return FAMILIES["loglogistic" if self.positive else "logistic"]

    @property
    def residual_family(self) -> Family | None:
        return self.parametric.residual_family

    @property
    def central_quantile(self) -> float:
        return self.tau

    @property
    def effect_measures(self) -> dict[str, EffectMeasure]:
        own = {"quantile": EffectMeasure(lambda _, p: self.quantile(self.tau, **p))}
        return own | ({"time_ratio": EffectMeasure(lambda _, p: p["mu"])} if self.positive else {})

    @quiet
    def quantile(self, p: Any, **params: Any) -> Floats:
        """The fitted quantile, on the outcome's own scale. `p` must be `tau`."""
        levels = np.asarray(p, float)
        for other in levels[~np.isclose(levels, self.tau, rtol=0, atol=1e-9)][:1]:
            raise ModelError(
                f"This model describes the {self.tau:g} quantile alone, so it cannot give the {other:g} "
                f"quantile. Ask for quantile({self.tau:g}), or fit again with Quantile({other:g})."
            )
        mu = self._values(params)[0] + np.zeros(levels.shape)
        return np.exp(mu) if self.positive else mu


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
    return QuantileFamily("quantile", (MU,), float(tau), positive=bool(log))
