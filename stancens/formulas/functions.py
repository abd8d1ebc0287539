"""The functions that a term can call: formulaic's, some of NumPy's, and limits on their sizes."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from ..errors import ModelError
from ..memory import require_memory
from .columns import unseen_level

LARGEST_BASIS, HIGHEST_DEGREE = 1000, 50
_SIZES = {"df": LARGEST_BASIS, "knots": LARGEST_BASIS, "levels": LARGEST_BASIS, "degree": HIGHEST_DEGREE}
_FROM_NUMPY = "abs ceil cos expm1 floor log1p sin sqrt tan tanh"
_WITH_PREFIX = "clip exp log log10 log2 maximum minimum pi power square where"


def _limited(name: str) -> Callable[..., Any]:
    """formulaic's basis of that name, refusing a size past the limit before anything is allocated."""
    basis: Any = TRANSFORMS[name]
    positions = list(inspect.signature(basis).parameters)[1:]

    @functools.wraps(basis)
    def limited(x: Any, *args: Any, **options: Any) -> Any:
        given = dict(zip(positions, args, strict=False)) | options
        for key in (key for key in _SIZES if given.get(key) is not None):
            size = len(given[key]) if key == "knots" else given[key]
            if size > _SIZES[key]:
                raise ModelError(
                    f"In {name}(...), {key} is {size:,}, and the limit is {_SIZES[key]:,}. "
                    "For a curve whose smoothness is learnt, use s(x)."
                )
            require_memory(32 * size * len(x), f"{name}(...) with {key} of {size}", "Use a smaller basis.")
        return basis(x, *args, **options)

    return limited


def _categories(data: Any, *args: Any, **options: Any) -> Any:
    """formulaic's `C`, which by itself treats a level that `levels=` leaves out as the reference."""
    found, listed = pd.Series(data), options.get("levels")
    if listed is not None and len(unlisted := found[~found.isin(listed)]):
        raise unseen_level(unlisted.tolist()[0], str(found.name), pd.Index(listed))
    return TRANSFORMS["C"](data, *args, **options)  # type: ignore[operator]


FUNCTIONS: dict[str, Any] = {
    **TRANSFORMS,
    **{name: getattr(np, name) for name in _FROM_NUMPY.split()},
    **{name: _limited(name) for name in ("bs", "cc", "cr", "cs", "hashed", "poly")},
    "C": _categories,
    "exp10": lambda x: 10.0**x,  # formulaic's is x to the tenth
}
del FUNCTIONS["Q"]  # read as a column's name, before anything is run

# These work row by row and can do no harm, so a saved fit may hold them.
LISTED = {
    *FUNCTIONS.keys() - {"contr", "hashed", "lag", "np"},
    *(f"contr.{name}" for name in ("SAS", "diff", "helmert", "poly", "sum", "treatment")),
    *(f"np.{name}" for name in f"{_FROM_NUMPY} {_WITH_PREFIX}".split()),
}

_ALONE = "It must be a term of its own, added to the others."
# R's names, and our own terms out of place. The nearest spelling would often be another model.
_ADVICE = {
    **dict.fromkeys(["s", "offset", "horseshoe", "mlp", "strata", "tve"], _ALONE),
    **dict.fromkeys(["factor", "as.factor", "ordered"], "Write C(x) for categories."),
    **dict.fromkeys(["ns", "rcs", "pspline"], "Write s(x), or cr(x, df=4, constraints='center')."),
    **dict.fromkeys(["mean", "median", "sd"], "Write x.mean(), x.median() or x.std(); or center(x)."),
    "tt": "Write tve(x), with a hazard family such as 'cox'.",
    "cluster": "Standard errors by cluster are not available. (1 | g) models the clusters instead.",
    "frailty": "Write (1 | g) for an effect of each group.",
    "relevel": "Write C(g, Treatment('level')) to choose the reference.",
    "ifelse": "Write np.where(condition, a, b).",
    "pmin": "Write np.minimum(a, b).",
    "pmax": "Write np.maximum(a, b).",
    "ln": "Write log(x) for the natural logarithm.",
}


def no_such_function(name: str, term: str) -> ModelError:
    listed = ", ".join(sorted(name for name in LISTED if name.islower() and "." not in name))
    advice = _ADVICE.get(name, f"Define it, or use C, I, {listed}, or NumPy's as np.{{name}}.")
    return ModelError(f"There is no function {name!r} for {term!r}. {advice}")
