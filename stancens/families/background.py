"""Relative survival: a death is from the model's hazard or from the population's, whose rate is known.

The population's cumulative hazard does not depend on the parameters, so the likelihood leaves it out.
"""

from collections.abc import Mapping

import numpy as np

from ..arrays import Floats
from ..codegen.program import Fragment
from ..codegen.rows import StanRows, joined
from .base import Distribution, Family, Values
from .elementwise import quiet

STAN_DATA = "vector<lower=0>[N] background;  // the population's hazard at an exact y, and otherwise 0"


@quiet
def log_lik(
    family: Distribution,
    lower: Floats,
    upper: Floats,
    window: tuple[Floats, Floats] | None,
    rates: Floats | None,
    params: Values,
) -> Floats:
    """`family.log_lik`, with the population's hazard added on the rows that have `rates` above 0."""
    own = family.log_lik(lower, upper, window, **params)
    if rates is None or not rates.any():
        return own
    return np.logaddexp(own, np.log(rates) + family.log_lik(lower, None, window, **params))


def stan_sum(family: Family, rows: StanRows) -> Fragment:
    """In place of the family's own sum over the exact rows."""
    prepared, log_pdf, log_sf = family.stan_by_row(rows)
    either = f"log_sum_exp({log_pdf},\nlog(background[exact[n]]) + {log_sf})"
    loop = f"for (n in 1:size(exact)) {{\n{rows.add(f'exact_weight[n] * {either}')}\n}}"
    return joined(prepared, Fragment(model=loop))


def stan_log_lik(family: Family, own: str, values: Mapping[str, str]) -> str:
    """Row n's log-likelihood, from the family's `own`."""
    alive = family.stan_log_lik("1", "y[n]", "y_upper[n]", values)
    return f"log_sum_exp({own},\nlog(background[n]) + {alive})"
