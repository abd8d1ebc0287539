"""Censored rows in Stan: their data, and the rows of one kind that the model block sums in one call."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..censoring import EXACT, INTERVAL, LEFT, RIGHT, Censored
from .program import Fragment

# For each censor code: the name of its rows, and which function of the error they take.
KINDS = {
    EXACT: ("exact", "pdf"),
    LEFT: ("left", "cdf"),
    RIGHT: ("right", "sf"),
    INTERVAL: ("interval", "interval"),
}


@dataclass(frozen=True, eq=False)
class StanRows:
    """The rows with one censor code, or with one kind of truncation window.

    Attributes:
        prefix: That of the data which hold their sets: none, or `window_`.
        vectors: The parameters that differ by row, and the name of each one's linear predictor.
        linear: Whether the location is the only one, and is `mu_offset + mu_X * mu_b`.
    """

    code: int
    prefix: str
    vectors: Mapping[str, str]
    linear: bool

    @property
    def name(self) -> str:
        """That of the array of their positions."""
        return self.prefix + KINDS[self.code][0]

    @property
    def ends(self) -> dict[str, str]:
        """Their values, or the two ends of their intervals, by the suffix that goes with each."""
        suffixes = ("", "_upper") if self.code == INTERVAL else ("",)
        return {end: f"{self.prefix}y{end}[{self.name}]" for end in suffixes}

    def add(self, log_probability: str) -> str:
        """The statement that counts a term. The mass of a truncation window divides the likelihood."""
        return f"target += {'-' * bool(self.prefix)}{log_probability};"


def joined(*parts: Fragment) -> Fragment:
    """One fragment with the parts' transformed data and model statements."""
    return Fragment(
        transformed_data="\n".join(part.transformed_data for part in parts if part.transformed_data),
        model="\n".join(part.model for part in parts if part.model),
    )


def call(function: str, arguments: str) -> str:
    """A call whose first argument is a name. Stan wants a bar after it in any function named `*_cdf`."""
    return f"{function}({arguments.replace(', ', ' | ', 1) if function.endswith('_cdf') else arguments})"


def encode(sets: Censored, positive: bool) -> dict[str, NDArray[Any]]:
    """The arguments `code`, `y` and `y_upper` of `<family>_log_lik`, all finite: unused cells hold 1.

    For a `positive` outcome a lower bound at or below 0 is open, so (0, 2] is left-censored.
    """
    lower, upper = sets.lower, sets.upper
    has_lower, has_upper = lower > (0 if positive else -np.inf), upper < np.inf
    code = np.select([lower == upper, has_lower & has_upper, has_lower, has_upper], [0, 3, 1, -1], 2)
    return {
        "code": code,
        "y": np.select([code == 2, code == -1], [1.0, upper], lower),
        "y_upper": np.where(code == 3, upper, 1.0),
    }
