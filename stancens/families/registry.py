"""The families that have a name."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import replace
from math import inf
from numbers import Real
from typing import Any, cast

from ..errors import DataError, ModelError
from .base import BaseFamily, Family
from .gen_gamma import GENGAMMA
from .gumbel import EXPONENTIAL, WEIBULL
from .log_gamma import GAMMA
from .logistic import LOGISTIC, LOGLOGISTIC
from .normal import LOGNORMAL, NORMAL
from .student_t import STUDENT_T

FAMILIES: dict[str, Family] = {
    known.name: known
    for known in (NORMAL, LOGISTIC, STUDENT_T, LOGNORMAL, WEIBULL, LOGLOGISTIC, EXPONENTIAL, GAMMA, GENGAMMA)
}


def family(name: str | BaseFamily) -> Family:
    """The family of that name. A `Family` is returned as it is.

    Raises:
        DataError: No family has that name.
    """
    if isinstance(name, BaseFamily):  # one with no distribution raises an error when it is asked for one
        return cast(Family, name)
    if isinstance(name, str) and name in FAMILIES:
        return FAMILIES[name]
    raise DataError(f"There is no family {name!r}. {_hint(re.sub('[^a-z0-9]', '', str(name).lower()))}")


def _hint(word: str) -> str:
    """Only another package's name or a slip of one key, since a name that is near may be another model."""
    known = [name for name, one in FAMILIES.items() if word in one.aliases.split()]
    alike = [name for name in FAMILIES if name[0] == word[:1] and abs(len(name) - len(word)) < 2]
    if meant := known or difflib.get_close_matches(word, alike, n=1, cutoff=0.8):
        return f"Did you mean {meant[0]!r}?"
    return f"Choose from {', '.join(map(repr, FAMILIES))}, or Quantile(tau)."


def StudentT(nu: float | None = None) -> Family:
    """The Student t family, with its degrees of freedom fixed at `nu`, or estimated if that is None."""
    return _with_fixed(STUDENT_T, {"nu": nu})


def family_from_dict(stored: Mapping[str, Any]) -> Family:
    """The family that `Family.to_dict` described."""
    return _with_fixed(family(stored["name"]), stored)


def _with_fixed(free: Family, values: Mapping[str, Any]) -> Family:
    declared = []
    for parameter in free.declared:
        if (value := values.get(parameter.name)) is not None:
            least = 0 if parameter.positive else -inf
            if isinstance(value, bool) or not isinstance(value, Real) or not least < float(value) < inf:
                kind = "a finite number" + " above 0" * parameter.positive
                raise ModelError(f"{parameter.name} must be {kind}, or None to estimate it; got {value!r}.")
            parameter = replace(parameter, fixed=float(value))
        declared.append(parameter)
    return replace(free, declared=tuple(declared))
