"""A family's parameters: the link, the default prior and the starting value of each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
from scipy import special

from ..arrays import Floats
from ..priors import HalfStudentT, LogNormal, Normal, Prior

if TYPE_CHECKING:
    from ..submodels.scale import OutcomeScale

# The spread that log sigma or logit cure is taken to have between rows, which sets their default priors.
_LINKED_SPREAD = 0.5


class Link(NamedTuple):
    """A map to the whole line. In Stan, `name` and `inverse_name` are its functions, `bounds` its domain."""

    name: str
    inverse_name: str
    bounds: str
    forward: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    log_jacobian: Callable[[Floats], Floats]


def _same(x: Floats) -> Floats:
    return x


def _logit_jacobian(x: Floats) -> Floats:
    return special.log_expit(x) + special.log_expit(-x)


IDENTITY = Link("", "", "", _same, _same, np.zeros_like)
LOG = Link("log", "exp", "<lower=0>", np.log, np.exp, _same)
LOGIT = Link("logit", "inv_logit", "<lower=0, upper=1>", special.logit, special.expit, _logit_jacobian)


class PredictorPrior(NamedTuple):
    """What the default priors of a parameter's terms are built from, on the scale of its link."""

    centre: float
    spread: float
    intercept: Prior | None = None  # in place of the usual default


@dataclass(frozen=True)
class Parameter:
    """One parameter of a family. Other code asks it for its facts, and never tests its name.

    Attributes:
        name: Its name in summaries and priors.
        link: The scale on which it is estimated and predicted.
        start: A starting value for fitting.
        prior: Its default prior, if that does not depend on the data.
        fixed: Its value, if it is not estimated.
    """

    role: ClassVar[str] = "shape"

    name: str
    link: Link = IDENTITY
    start: float = 0.0
    prior: Prior | None = None
    fixed: float | None = None

    @property
    def positive(self) -> bool:
        return bool(self.link.name)

    @property
    def linked_name(self) -> str:
        """Such as `log_sigma`."""
        return f"{self.link.name}_{self.name}".lstrip("_")

    def default_prior(self, scale: "OutcomeScale", coefficients: int) -> Prior:
        """When it is one number, and the location has so many `coefficients`."""
        assert self.prior is not None
        return self.prior

    def predictor_prior(self, scale: "OutcomeScale", coefficients: int) -> PredictorPrior:
        """When a formula predicts it."""
        return PredictorPrior(0.0, _LINKED_SPREAD)

    def starting_value(self, residual_sd: float) -> float:
        return self.start


class Location(Parameter):
    """The parameter that a regression's main formula predicts."""

    role = "location"

    def predictor_prior(self, scale: "OutcomeScale", coefficients: int) -> PredictorPrior:
        return PredictorPrior(scale.centre, scale.spread)


@dataclass(frozen=True)
class Scale(Parameter):
    """The spread of the outcome about its location.

    Under heavy truncation each coefficient has room that grows as the scale's `tail_power`, which would pull
    the posterior to the far end of their priors. So the tail of the scale's prior falls as fast.
    """

    role = "scale"

    tail_power: int = 1
    beside_shape: bool = False  # a far tail cannot tell the two apart, so its own spread is no guide

    def default_prior(self, scale: "OutcomeScale", coefficients: int) -> Prior:
        if scale.heavily_truncated:
            nu = self.tail_power * coefficients + 1
            return HalfStudentT(nu, 2 * (scale.spread if self.beside_shape else scale.sigma) / nu**0.5)
        if scale.mostly_censored:
            # A prior that is flat in sigma, not in its logarithm, overstates it when events are few.
            return LogNormal(float(np.log(scale.sigma / 2)), 1.25)
        return HalfStudentT(3, 2.5 * scale.sigma)

    def predictor_prior(self, scale: "OutcomeScale", coefficients: int) -> PredictorPrior:
        held = Normal(float(np.log(scale.sigma)), 0.85 / (coefficients + 1) ** 0.5)
        return PredictorPrior(np.log(scale.sigma), _LINKED_SPREAD, held if scale.heavily_truncated else None)

    def starting_value(self, residual_sd: float) -> float:
        return residual_sd


MU, SIGMA = Location("mu"), Scale("sigma", LOG)
SIGMA_BESIDE_SHAPE = Scale("sigma", LOG, beside_shape=True)
