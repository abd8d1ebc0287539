"""The Stan functions that turn a row's code into its log-likelihood, and the data that they read."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..censoring import Censored
from ..families import Family
from ..families.distribution import NARROW
from .program import Fragment, library


def row_functions(family: Family) -> list[Fragment]:
    """Everything that `<family>_log_lik` and the error's weighted sums need."""
    error = family.error
    shape = family.shape.name if family.shape else None
    return [
        *map(library, (*error.needs, error.name)),
        *(_shared("normal", None) for name in error.needs if name == "normal"),
        *(_shared("gen_gamma", "q") for name in error.needs if name == "gen_gamma"),
        _shared(error.name, shape),
        _log_lik(family),
    ]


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


def _shared(e: str, shape: str | None) -> Fragment:
    """What every error distribution derives from its density and tails in the same way."""
    declared, passed = (f", real {shape}", f", {shape}") if shape else ("", "")
    text = f"""
        // log P(z_lower < e <= z_upper), as a difference within the nearer tail.
        real {e}_log_interval(real z_lower, real z_upper{declared}) {{
          real outer = {e}_log_cdf(z_upper{passed});
          real inner;
          real result;
          if (outer < -log2()) {{
            inner = {e}_log_cdf(z_lower{passed});
          }} else {{
            outer = {e}_log_sf(z_lower{passed});
            inner = {e}_log_sf(z_upper{passed});
          }}
          if (outer - inner < {NARROW}) {{
            // The difference would lose digits: integrate the density by Gauss's three-point rule.
            real width = z_upper - z_lower;
            vector[3] terms = log([5, 8, 5]' / 18);
            for (k in 1:3) {{
              terms[k] += {e}_log_pdf(z_lower + (0.5 + (k - 2) * sqrt(0.15)) * width{passed});
            }}
            result = log(width) + log_sum_exp(terms);
          }} else {{
            result = log_diff_exp(outer, inner);
          }}
          return result;
        }}
        """
    for kind, ends in (("cdf", ["z"]), ("sf", ["z"]), ("interval", ["z_lower", "z_upper"])):
        text += f"""
        real {e}_loop_log_{kind}({", ".join(f"vector {end}" for end in ends)}, data vector weight{declared}) {{
          real total = 0;
          for (n in 1:rows(weight)) {{
            if (weight[n] > 0) {{
              total += weight[n] * {e}_log_{kind}({", ".join(f"{end}[n]" for end in ends)}{passed});
            }}
          }}
          return total;
        }}
        """
    return Fragment(functions=text)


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
            result = {e}_log_cdf(z{passed});
          }} else if (code == 1) {{  // right-censored
            result = {e}_log_sf(z{passed});
          }} else if (code == 3) {{  // in (y, y_upper]
            result = {e}_log_interval(z, {standardised("y_upper")}{passed});
          }}
          return result;
        }}
        """
    )
