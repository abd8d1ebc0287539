"""Prior distributions, given by parameter name and in the user's units.

A prior on the whole line is cut at zero when its parameter is positive.
"""

from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, fields
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from scipy import special

from .arrays import Floats
from .errors import DataError, ModelError, suggest

# The forms that every prior reduces to. stan/priors.stan branches on the same numbers.
_FLAT, _NORMAL, _STUDENT_T, _LOGNORMAL, _GAMMA, _BETA = range(6)
_Form = tuple[int, float, float, float]
FLAT_ON_LOGIT = np.array([_BETA, 0.0, 0.0, 0.0])


@dataclass(frozen=True, repr=False)
class Prior:
    """Base of all priors."""

    positive: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            signed = field.name == "mu"
            if (
                not isinstance(value, Real)
                or not np.isfinite(float(value))
                or not (signed or float(value) > 0)
            ):
                expected = "a finite number" if signed else "a finite number above 0"
                raise ModelError(f"{type(self).__name__}: {field.name} must be {expected}, not {value!r}.")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{value:.4g}' for value in astuple(self))})"

    def form(self, positive: bool) -> _Form:
        """The kind of density and its three numbers, for a parameter that is or is not positive."""
        raise NotImplementedError

    def log_density(self, x: Floats, positive: bool = False) -> Floats:
        """The log density, up to a constant."""
        kind, a, b, nu = self.form(positive)
        if kind == _NORMAL:
            return -0.5 * ((x - a) / b) ** 2
        if kind == _STUDENT_T:
            return -0.5 * (nu + 1) * np.log1p(((x - a) / b) ** 2 / nu)
        if kind == _LOGNORMAL:
            return -0.5 * ((np.log(x) - a) / b) ** 2 - np.log(x)
        if kind == _GAMMA:
            return (a - 1) * np.log(x) - b * x
        if kind == _BETA:
            return (a - 1) * np.log(x) + (b - 1) * np.log1p(-x)
        return np.zeros_like(x)

    def quantile(self, p: Floats | float, positive: bool = False) -> Floats:
        """The value below which the prior has mass `p`; uniform `p` gives draws."""
        kind, a, b, nu = self.form(positive)
        above = 1 - np.asarray(p)
        if kind == _NORMAL:
            log_kept = special.log_ndtr(a / b) if positive else 0.0
            return a - b * special.ndtri_exp(np.log(above) + log_kept)
        if kind == _STUDENT_T:
            return a - b * special.stdtrit(nu, above * (special.stdtr(nu, a / b) if positive else 1.0))
        if kind == _LOGNORMAL:
            return np.exp(a + b * special.ndtri(p))
        if kind == _BETA:
            return special.betaincinv(a, b, p)
        return special.gammaincinv(a, p) / b

    def to_dict(self) -> dict[str, Any]:
        """A form for JSON, which `prior_from_dict` reads."""
        return {"name": type(self).__name__, "arguments": [float(value) for value in astuple(self)]}


@dataclass(frozen=True, repr=False)
class Flat(Prior):
    """No prior: uniform, and for a positive parameter uniform on its logarithm. Also written `"flat"`."""

    def form(self, positive: bool) -> _Form:
        return (_GAMMA if positive else _FLAT), 0.0, 0.0, 0.0

    def quantile(self, p: Floats | float, positive: bool = False) -> Floats:
        raise ModelError("A flat prior cannot be drawn from. Give every parameter a proper prior.")


@dataclass(frozen=True, repr=False)
class Normal(Prior):
    """Normal with mean `mu` and standard deviation `sigma`."""

    mu: float
    sigma: float

    def form(self, positive: bool) -> _Form:
        return _NORMAL, self.mu, self.sigma, 0.0


@dataclass(frozen=True, repr=False)
class StudentT(Prior):
    """Student's t with `nu` degrees of freedom, location `mu` and scale `sigma`."""

    nu: float
    mu: float
    sigma: float

    def form(self, positive: bool) -> _Form:
        return _STUDENT_T, self.mu, self.sigma, self.nu


@dataclass(frozen=True, repr=False)
class Cauchy(Prior):
    """Cauchy with location `mu` and scale `sigma`."""

    mu: float
    sigma: float

    def form(self, positive: bool) -> _Form:
        return _STUDENT_T, self.mu, self.sigma, 1.0


@dataclass(frozen=True, repr=False)
class HalfNormal(Prior):
    """The positive half of a normal with mean 0 and standard deviation `sigma`."""

    positive = True
    sigma: float

    def form(self, positive: bool) -> _Form:
        return _NORMAL, 0.0, self.sigma, 0.0


@dataclass(frozen=True, repr=False)
class HalfStudentT(Prior):
    """The positive half of Student's t with `nu` degrees of freedom and scale `sigma`."""

    positive = True
    nu: float
    sigma: float

    def form(self, positive: bool) -> _Form:
        return _STUDENT_T, 0.0, self.sigma, self.nu


@dataclass(frozen=True, repr=False)
class HalfCauchy(Prior):
    """The positive half of a Cauchy with scale `sigma`."""

    positive = True
    sigma: float

    def form(self, positive: bool) -> _Form:
        return _STUDENT_T, 0.0, self.sigma, 1.0


@dataclass(frozen=True, repr=False)
class LogNormal(Prior):
    """A value whose logarithm is normal with mean `mu` and standard deviation `sigma`."""

    positive = True
    mu: float
    sigma: float

    def form(self, positive: bool) -> _Form:
        return _LOGNORMAL, self.mu, self.sigma, 0.0


@dataclass(frozen=True, repr=False)
class Gamma(Prior):
    """Gamma with mean `shape / rate`."""

    positive = True
    shape: float
    rate: float

    def form(self, positive: bool) -> _Form:
        return _GAMMA, self.shape, self.rate, 0.0


@dataclass(frozen=True, repr=False)
class Exponential(Prior):
    """Exponential with mean `1 / rate`."""

    positive = True
    rate: float

    def form(self, positive: bool) -> _Form:
        return _GAMMA, 1.0, self.rate, 0.0


@dataclass(frozen=True, repr=False)
class Beta(Prior):
    """For a cure fraction: beta with mean `a / (a + b)`."""

    a: float
    b: float

    def form(self, positive: bool) -> _Form:
        return _BETA, self.a, self.b, 0.0


@dataclass(frozen=True, repr=False)
class LKJ(Prior):
    """For the correlations within a group: uniform at `eta=1`, and nearer zero for larger `eta`."""

    eta: float


PriorChoice = Mapping[str, Prior | str] | str | None


def prior_from_dict(stored: Mapping[str, Any]) -> Prior:
    """The inverse of `Prior.to_dict`."""
    return {kind.__name__: kind for kind in Prior.__subclasses__()}[stored["name"]](*stored["arguments"])


def read_priors(
    given: PriorChoice, positive: Mapping[str, bool], special: Mapping[str, type[Prior]] | None = None
) -> dict[str, Prior]:
    """Check a `priors=` argument against a model's parameter names, each marked positive or not.

    `special` lists the parameters that take a `Beta` or an `LKJ`, which suit no others.
    """
    if given is None:
        return {}
    if isinstance(given, str) and given == "flat":
        return dict.fromkeys(positive, Flat())
    if not isinstance(given, Mapping):
        raise ModelError(f'priors must be "flat" or a dict from parameter names to priors, not {given!r}.')
    return {name: _read_prior(name, prior, positive, special or {}) for name, prior in given.items()}


def stan_rows(priors: Iterable[Prior], positive: bool) -> Floats:
    """One row of four numbers for each prior, as `log_prior` in stan/priors.stan takes them."""
    return np.array([prior.form(positive) for prior in priors], dtype=float).reshape(-1, 4)


def _read_prior(
    name: str, prior: Prior | str, positive: Mapping[str, bool], special: Mapping[str, type[Prior]]
) -> Prior:
    if name not in positive:
        raise DataError(f"priors: the model has no parameter {name!r}. {suggest(name, positive)}")
    if isinstance(prior, str) and prior == "flat":
        return Flat()
    if not isinstance(prior, Prior):
        raise ModelError(f'The prior of {name!r} must come from stancens.priors or be "flat", not {prior!r}.')
    if name in special and not isinstance(prior, special[name] | Flat):
        raise ModelError(f"{name!r} takes a {special[name].__name__} prior, not {prior!r}.")
    if name not in special and isinstance(prior, Beta | LKJ):
        raise ModelError(f"{prior!r} does not suit {name!r}: Beta is for cure, LKJ for correlations.")
    if prior.positive and not positive[name]:
        raise ModelError(f"{name!r} can be negative, so {prior!r} does not suit it. Use Normal or StudentT.")
    return prior
