"""Percentiles and censored shares of the data in bins, beside those of simulated studies."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Integers, Mask
from ..censoring import LEFT, RIGHT, Censored
from ..results.model import Response

SHARES = {LEFT: "below limit", RIGHT: "above limit"}
_NOTHING = 1e-99  # a prediction this small, as before the first dose, is in no proportion to another


@dataclass(frozen=True, eq=False)
class VpcPanel:
    """One outcome in one stratum.

    Attributes:
        table: A row for each bin and statistic.
        x: With `outcome`, the data's rows as they were compared: after any prediction correction.
    """

    response: Response
    stratum: str
    x_name: str
    table: pd.DataFrame
    x: Floats
    outcome: Censored


@dataclass(frozen=True, eq=False)
class VpcRows:
    """One outcome's rows.

    Attributes:
        simulated: Values before censoring: (replicate, row).
        past_limit: By the code of each side that has a limit, which of those would have been censored.
        predictions: The population's.
    """

    x: Floats
    outcome: Censored
    simulated: Floats
    past_limit: Mapping[int, Mask]
    predictions: Floats

    def compare(
        self, bins: Sequence[Integers], correction: str | None, levels: Floats, tails: tuple[float, float]
    ) -> tuple[pd.DataFrame, Floats, Censored]:
        """The last three fields of a `VpcPanel`."""
        records, corrected = [], []
        for rows in bins:
            x, sets = self.x[rows], self.outcome[rows]
            scale, shift = _correction(self.predictions[rows], correction)
            corrected.append(np.stack([sets.lower, sets.upper]) * scale + shift)
            found = list(_percentiles(corrected[-1], self.simulated[:, rows] * scale + shift, levels))
            for code, marks in self.past_limit.items():
                found.append((SHARES[code], [np.mean(sets.code == code)] * 2, marks[:, rows].mean(axis=1)))
            where = {"time": np.median(x), "start": x.min(), "end": x.max(), "rows": len(rows)}
            records += [where | _compared(*statistic, tails) for statistic in found]
        rows = np.concatenate(bins)
        outcome = Censored(*np.hstack(corrected)) if correction else self.outcome[rows]
        return pd.DataFrame(records), self.x[rows], outcome


def _correction(predictions: Floats, correction: str | None) -> tuple[Any, Any]:
    """The scale and shift that take each row to its bin's median prediction (Bergstrand and others 2011)."""
    if correction is None:
        return 1.0, 0.0
    middle = np.median(predictions)
    if correction == "additive":
        return 1.0, middle - predictions
    scaled = (predictions > _NOTHING) & (middle > _NOTHING)
    return np.divide(middle, predictions, out=np.ones(len(predictions)), where=scaled), 0.0


def _percentiles(ends: Floats, simulated: Floats, levels: Floats) -> Iterator[tuple[str, Any, Floats]]:
    """A percentile rises with every value, so those of the rows' lower and upper ends bound the true one."""
    ends, simulated = np.sort(ends), np.sort(simulated)
    for level in levels:
        below, part = divmod(level * (ends.shape[1] - 1) / 100, 1)
        # NumPy's own interpolation turns an open end into NaN.
        at, weights = ([int(below), int(below) + 1], [1 - part, part]) if part else ([int(below)], [1])
        yield f"{level:g}%", (ends[:, at] * weights).sum(axis=1), (simulated[:, at] * weights).sum(axis=1)


def _compared(statistic: str, bounds: Any, simulated: Floats, tails: tuple[float, float]) -> dict[str, Any]:
    least, most = bounds
    middle, lower, upper = np.quantile(simulated, [0.5, *tails], method="inverted_cdf")
    return {
        "statistic": statistic,
        "observed": least if least == most else np.nan,
        "observed_lower": least,
        "observed_upper": most,
        "simulated": middle,
        "lower": lower,
        "upper": upper,
        "outside": bool(most < lower or least > upper),
    }
