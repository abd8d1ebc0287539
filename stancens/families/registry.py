"""Each family, declared once."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import replace
from math import inf
from numbers import Real
from typing import Any

from .. import priors
from ..errors import DataError, ModelError
from .base import Family, Shape
from .gen_gamma import GenGammaError
from .gumbel import GumbelError
from .log_gamma import LogGammaError
from .logistic import LogisticError
from .normal import NormalError
from .quantile import Quantile
from .student_t import StudentTError

_NU = Shape("nu", positive=True, start=10.0, prior=priors.Gamma(2, 0.1))
_SHAPE = Shape("shape", positive=True, start=1.0, prior=priors.LogNormal(0, 2.5))
_Q = Shape("q", positive=False, start=0.5, prior=priors.Normal(0, 2))

FAMILIES: dict[str, Family] = {
    declared.name: declared
    for declared in (
        Family("normal", NormalError()),
        Family("logistic", LogisticError()),
        Family("student_t", StudentTError(), shape=_NU),
        Family("lognormal", NormalError(), positive=True),
        Family("weibull", GumbelError(), positive=True),
        Family("loglogistic", LogisticError(), positive=True),
        Family("exponential", GumbelError(), positive=True, has_sigma=False),
        Family("gamma", LogGammaError(), positive=True, has_sigma=False, shape=_SHAPE),
        Family("gengamma", GenGammaError(), positive=True, shape=_Q),
    )
}
# Other packages' names, which spelling alone would match to the wrong family or to none.
_KNOWN_AS = {
    "normal": "gaussian tobit norm",
    "logistic": "logis",
    "student_t": "t student",
    "lognormal": "lnorm lognorm lnormal loggaussian lognormalaft",
    "weibull": "weib weibullaft weibullmin",
    "loglogistic": "llogis llogistic loglogis fisk loglogisticaft",
    "exponential": "exp expon",
    "gengamma": "generalizedgamma generalisedgamma ggamma",
}


def family(name: str | Family) -> Family:
    """The family of that name. A `Family` is returned as it is.

    Raises:
        DataError: No family has that name.
    """
    if isinstance(name, Family):
        return name
    if isinstance(name, str) and name in FAMILIES:
        return FAMILIES[name]
    raise DataError(f"There is no family {name!r}. {_hint(re.sub('[^a-z0-9]', '', str(name).lower()))}")


def _hint(word: str) -> str:
    """Only another package's name or a slip of one key, since a name that is near may be another model."""
    known = [name for name, others in _KNOWN_AS.items() if word in others.split()]
    alike = [name for name in FAMILIES if name[0] == word[:1] and abs(len(name) - len(word)) < 2]
    if meant := known or difflib.get_close_matches(word, alike, n=1, cutoff=0.8):
        return f"Did you mean {meant[0]!r}?"
    return f"Choose from {', '.join(map(repr, FAMILIES))}, or Quantile(tau)."


def StudentT(nu: float | None = None) -> Family:
    """The Student t family, with its degrees of freedom fixed at `nu`, or estimated if that is None."""
    return _with_fixed_shape(FAMILIES["student_t"], nu)


def family_from_dict(stored: Mapping[str, Any]) -> Family:
    """The family that `Family.to_dict` described."""
    if stored["name"] == "quantile":
        return Quantile(stored["tau"], stored["log"])
    named = family(stored["name"])
    return _with_fixed_shape(named, stored.get(named.shape.name) if named.shape else None)


def _with_fixed_shape(free: Family, value: Any) -> Family:
    if value is None or free.shape is None:
        return free
    least = 0 if free.shape.positive else -inf
    if isinstance(value, bool) or not isinstance(value, Real) or not least < float(value) < inf:
        kind = "a finite number above 0" if free.shape.positive else "a finite number"
        raise ModelError(f"{free.shape.name} must be {kind}, or None to estimate it; got {value!r}.")
    return replace(free, shape=replace(free.shape, fixed=float(value)))
