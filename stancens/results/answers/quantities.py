"""What can be asked of a row's distribution, and how each quantity averages over a population."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Floats, Rows
from ...families import Family

Parameters = Mapping[str, Any]
# A quantity's arguments. Each is one number, or one for each row.
Inputs = Mapping[str, Floats]


class Cells(NamedTuple):
    """A quantity by (sample, row).

    Attributes:
        values: Its values.
        log_share: For a quantity that is conditional on an event, the log chance of that event. A row counts
            towards the population's value in proportion to it: the frail leave the risk set first.
    """

    values: Floats
    log_share: Floats | None = None


Quantity = Callable[..., Cells]


def inputs_at(inputs: Inputs, rows: Rows) -> dict[str, Floats]:
    return {name: values[rows] if values.ndim else values for name, values in inputs.items()}


def mean(family: Family, p: Parameters) -> Cells:
    return Cells(family.mean(**p))


def quantile(family: Family, p: Parameters, q: Floats) -> Cells:
    return Cells(family.quantile(q, **p))


def cdf(family: Family, p: Parameters, t: Floats) -> Cells:
    return Cells(np.exp(family.log_cdf(t, **p)))


def survival(family: Family, p: Parameters, t: Floats, given: Floats | None = None) -> Cells:
    if given is None:
        return Cells(np.exp(family.log_sf(t, **p)))
    log_alive = family.log_sf(given, **p)
    values = np.exp(family.log_sf(np.maximum(t, given), **p) - log_alive)
    # With a time for each row, the rows are already those known to be alive.
    return Cells(values, None if given.ndim else log_alive)


def hazard(family: Family, p: Parameters, t: Floats) -> Cells:
    log_alive = family.log_sf(t, **p)
    values = np.exp(family.log_pdf(t, **p) - log_alive)
    if family.positive and (t == 0).any():
        # The limit from above, which is 0 or infinite unless the density is flat there.
        near, nearer = (family.log_pdf(y, **p) for y in (1e-200, 1e-300))
        limit = np.select([nearer > near + 1e-9, nearer > near - 1e-9], [np.inf, np.exp(nearer)], 0)
        values = np.where(t == 0, limit, values)
    return Cells(values, log_alive)


def rmst(family: Family, p: Parameters, t: Floats) -> Cells:
    return Cells(np.where(family.positive & (t <= 0), t, family.clipped_mean(None, t, **p)))


def recorded_mean(family: Family, p: Parameters, left: Floats, right: Floats) -> Cells:
    return Cells(family.clipped_mean(left, right, **p))


def uncensored_mean(family: Family, p: Parameters, left: Floats, right: Floats) -> Cells:
    return Cells(family.mean_between(left, right, **p), family.log_lik(left, right, **p))


def prob_censored(family: Family, p: Parameters, left: Floats, right: Floats) -> Cells:
    return Cells(-np.expm1(family.log_lik(left, right, **p)) + 0.0)
