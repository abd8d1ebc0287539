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
from .hazards import COX, GOMPERTZ, PIECEWISE, ROYSTON_PARMAR, SCALES, WEIBULL_PH, HazardFamily
from .log_gamma import GAMMA
from .logistic import LOGISTIC, LOGLOGISTIC
from .normal import LOGNORMAL, NORMAL
from .student_t import STUDENT_T

FAMILIES: dict[str, Family] = {
    known.name: known
    for known in (NORMAL, LOGISTIC, STUDENT_T, LOGNORMAL, WEIBULL, LOGLOGISTIC, EXPONENTIAL, GAMMA, GENGAMMA)
}
# These are completed from the data, so they cannot serve where a family's parameters are written out.
HAZARD_FAMILIES: dict[str, HazardFamily] = {
    known.name: known for known in (COX, ROYSTON_PARMAR, WEIBULL_PH, GOMPERTZ, PIECEWISE)
}


def named() -> dict[str, Family]:
    """The families that `family=` takes by name."""
    return {name: one for name, one in (FAMILIES | HAZARD_FAMILIES).items() if one is not PIECEWISE}


def family(name: str | BaseFamily) -> Family:
    """The family of that name. A `Family` is returned as it is.

    Raises:
        DataError: No family has that name.
    """
    if isinstance(name, BaseFamily):  # one with no distribution raises an error when it is asked for one
        return cast(Family, name)
    if name == "piecewise":
        raise ModelError("A piecewise hazard needs its breaks. Write sc.Piecewise([30, 90]), say.")
    if isinstance(name, str) and name in named():
        return named()[name]
    raise DataError(f"There is no family {name!r}. {_hint(re.sub('[^a-z0-9]', '', str(name).lower()))}")


def _hint(word: str) -> str:
    """Only another package's name or a slip of one key, since a name that is near may be another model."""
    known = [name for name, one in named().items() if word in one.aliases.split()]
    alike = [name for name in named() if name[0] == word[:1] and abs(len(name) - len(word)) < 2]
    if meant := known or difflib.get_close_matches(word, alike, n=1, cutoff=0.8):
        return f"Did you mean {meant[0]!r}?"
    return f"Choose from {', '.join(map(repr, named()))}, Piecewise(breaks) or Quantile(tau)."


def StudentT(nu: float | None = None) -> Family:
    """The Student t family, with its degrees of freedom fixed at `nu`, or estimated if that is None."""
    return _with_fixed(STUDENT_T, {"nu": nu})


def family_from_dict(stored: Mapping[str, Any]) -> Family:
    """The family that `Family.to_dict` described."""
    if stored["name"] in HAZARD_FAMILIES:
        return replace(
            HAZARD_FAMILIES[stored["name"]],
            error={error.name: error for error in SCALES.values()}[stored["error"]],
            knots=tuple(map(float, stored["knots"])),
            reference=stored["reference"],
            tve_knots=tuple(tuple(map(float, knots)) for knots in stored["tve_knots"]),
            df=stored["df"],
        )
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
