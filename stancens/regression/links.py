"""How a family's parameter is put on the whole line."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from ..arrays import Floats


class Link(NamedTuple):
    """`prefix` names the linked parameter, and `bounds` constrains the parameter itself in Stan."""

    prefix: str
    bounds: str
    forward: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    log_jacobian: Callable[[Floats], Floats]


def _same(x: Floats) -> Floats:
    return x


def _logit_jacobian(x: Floats) -> Floats:
    return special.log_expit(x) + special.log_expit(-x)


IDENTITY = Link("", "", _same, _same, np.zeros_like)
LOG = Link("log_", "<lower=0>", np.log, np.exp, _same)
LOGIT = Link("logit_", "<lower=0, upper=1>", special.logit, special.expit, _logit_jacobian)
