"""The Stan functions that turn a row's code into its log-likelihood, and the data that they read."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..censoring import Censored
from ..families import Family
from .derived import call, derived_functions
from .program import Fragment, library


def row_functions(family: Family) -> list[Fragment]:
    """Everything that `<family>_log_lik` and the error's weighted sums need."""
    # stanc inlines only what is defined above the caller. This order has it inline the vector arithmetic,
    # which makes that faster, but not the long scalar functions, which would only slow the compile.
    error = family.error
    return [_log_lik(family), *map(library, error.needs), derived_functions(family), library(error.name)]


def encode(family: Family, sets: Censored) -> dict[str, NDArray[Any]]:
    """The arguments `code`, `y` and `y_upper` of `<family>_log_lik`, all finite: unused cells hold 1.

    Under a positive family a lower bound at or below 0 is open, so (0, 2] is left-censored.
    """
    lower, upper = sets.lower, sets.upper
    has_lower, has_upper = lower > (0 if family.positive else -np.inf), upper < np.inf
    code = np.select([lower == upper, has_lower & has_upper, has_lower, has_upper], [0, 3, 1, -1], 2)
    return {
        "code": code,
        "y": np.select([code == 2, code == -1], [1.0, upper], lower),
        "y_upper": np.where(code == 3, upper, 1.0),
    }


def _log_lik(family: Family) -> Fragment:
    e = family.error.name
    shape = [family.shape.name] if family.shape else []
    declared = "".join(f", real {name}" for name in ["mu", *["sigma"] * family.has_sigma, *shape])
    passed = "".join(f", {name}" for name in shape)
    jacobian = " - log(sigma)" * family.has_sigma + " - log(y)" * family.positive

    def standardised(y: str) -> str:
        residual = f"log({y}) - mu" if family.positive else f"{y} - mu"
        return f"({residual}) / sigma" if family.has_sigma else residual

    return Fragment(
        functions=f"""
        // One row's log-likelihood. y is the value, the limit, or the lower end of an interval.
        real {family.name}_log_lik(int code, data real y, data real y_upper{declared}) {{
          real z = {standardised("y")};
          real result = 0;  // code 2: missing
          if (code == 0) {{  // exact
            result = {e}_log_pdf(z{passed}){jacobian};
          }} else if (code == -1) {{  // left-censored
            result = {call(f"{e}_log_cdf", "z" + passed)};
          }} else if (code == 1) {{  // right-censored
            result = {e}_log_sf(z{passed});
          }} else if (code == 3) {{  // in (y, y_upper]
            result = {e}_log_interval(z, {standardised("y_upper")}{passed});
          }}
          return result;
        }}
        """
    )
