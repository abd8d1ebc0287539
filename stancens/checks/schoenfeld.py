"""Schoenfeld's residuals, and the score test of proportional hazards (Grambsch and Therneau 1994).

Both come from Cox's partial likelihood with Efron's ties, at the relative risks that the fit gives.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import special

from ..arrays import Floats, Integers
from ..censoring import EXACT
from ..results.answers.predictive import Predictive
from .nonparametric import nonparametric_survival

_STRETCHES = 20


@dataclass(frozen=True, eq=False)
class Schoenfeld:
    """For each event, in order of time.

    Attributes:
        rows: Its row.
        residuals: Its predictors, less their mean over those at risk.
        score: The partial likelihood's gradient in each coefficient, and then in each one's trend.
        information: Likewise. A trend is in the share of all events that Kaplan-Meier puts earlier.
    """

    rows: Integers
    times: Floats
    weights: Floats
    residuals: Floats
    score: Floats
    information: Floats

    @classmethod
    def of(cls, predictive: Predictive, design: Floats, strata: Integers) -> "Schoenfeld":
        observed = predictive.response.observed
        rows = np.flatnonzero(observed.counted)
        observed, design, strata = observed[rows], design[rows] - design[rows].mean(axis=0), strata[rows]
        stop, weights, is_event = observed.outcome.lower, observed.weights, observed.outcome.code == EXACT
        start = np.minimum(observed.window.lower, np.nextafter(stop, -np.inf))
        trend = 1 - nonparametric_survival(observed)(np.nextafter(stop, -np.inf))
        powers = (trend - trend[is_event].mean()) ** np.arange(3)[:, None]
        residuals, moments = np.zeros(design.shape), np.zeros((3, design.shape[1], design.shape[1]))
        for low, high, risks in _relative_risks(predictive, rows, stop[is_event], strata):
            happens = is_event & (stop > low) & (stop <= high)
            for stratum in np.unique(strata[happens]):
                own = np.flatnonzero((strata == stratum) & (stop > low) & (start < high))
                found = _in_risk_sets(
                    design[own], start[own], stop[own], happens[own], weights[own], risks[own], powers[:, own]
                )
                residuals[own[happens[own]]] = found[0]
                moments += found[1]
        events = np.flatnonzero(is_event)[np.argsort(stop[is_event], kind="stable")]
        score = ((weights * powers[:2]) @ residuals).ravel()
        information = np.block([[moments[0], moments[1]], [moments[1], moments[2]]])
        return cls(rows[events], stop[events], weights[events], residuals[events], score, information)

    def test(self, terms: Mapping[str, Sequence[int]], varying: Collection[int]) -> pd.DataFrame:
        """Of a trend in each term's columns. Those that are `varying` have one already."""
        size, sds = self.residuals.shape[1], np.sqrt(np.maximum(np.diag(self.information), 1e-300))
        score, information = self.score / sds, self.information / sds / sds[:, None]
        fitted = [*range(size), *(size + k for k in varying)]
        gain = information[size:, fitted] @ np.linalg.pinv(information[np.ix_(fitted, fitted)], 1e-10, True)
        score, variance = (
            score[size:] - gain @ score[fitted],
            information[size:, size:] - gain @ information[fitted, size:],
        )
        table = chi_squared(score, variance, terms)
        drift = np.cumsum(
            self.weights[:, None] * (self.residuals - np.average(self.residuals, 0, self.weights)), 0
        )
        drift = np.square(drift / sds[:size])
        turns = {name: self.times[drift[:, list(own)].sum(axis=1).argmax()] for name, own in terms.items()}
        return table.assign(changes_at=pd.Series(turns))


def chi_squared(values: Floats, variance: Floats, terms: Mapping[str, Sequence[int]]) -> pd.DataFrame:
    """Whether each term's normal `values` could all have mean 0; and then all of them together."""
    found = {}
    for name, own in [*terms.items(), ("global", [k for columns in terms.values() for k in columns])]:
        sds = np.sqrt(np.maximum(np.diag(variance)[own], 1e-300))
        block, z = variance[np.ix_(own, own)] / sds / sds[:, None], values[own] / sds
        chisq, df = z @ np.linalg.pinv(block, 1e-9, True) @ z, np.linalg.matrix_rank(block, 1e-9, True)
        found[name] = {"chisq": chisq, "df": df, "p_value": special.chdtrc(df, chisq)}
    return pd.DataFrame.from_dict(found, orient="index").rename_axis("term")


def _relative_risks(
    predictive: Predictive, rows: Integers, times: Floats, strata: Integers
) -> Iterator[tuple[float, float, Floats]]:
    """Stretches of time, with each row's hazard in each. One serves if the hazards are proportional."""
    drawn = predictive.parameters
    blocks = [
        {n: np.broadcast_to(v.mean(axis=0), len(rows[b])) for n, v in drawn(rows[b]).items()}
        for b in predictive.blocks(len(rows))
    ]
    typical = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    first = np.unique(strata, return_index=True, return_inverse=True)

    def log_ratios(t: float) -> Floats:
        log_hazards = predictive.family.log_hazard(t, **typical)
        return log_hazards - log_hazards[first[1]][first[2]]

    edges = np.unique(np.quantile(times, np.linspace(0, 1, _STRETCHES + 1)[1:], method="lower"))
    if np.allclose(log_ratios(times.min()), log_ratios(times.max()), rtol=0, atol=1e-6):
        edges = edges[-1:]
    for low, high in pairwise([-np.inf, *edges]):
        own = log_ratios(float(np.median(times[(times > low) & (times <= high)])))
        yield low, high, np.exp(np.clip(own - np.median(own), -30, 30))


def _in_risk_sets(
    design: Floats,
    start: Floats,
    stop: Floats,
    happens: np.ndarray,
    weights: Floats,
    risks: Floats,
    powers: Floats,
) -> tuple[Floats, Floats]:
    """The events' residuals; and the sum of their risk sets' covariances, times each of the `powers`."""
    moments, moment = np.unique(stop[happens], return_inverse=True)
    first, past = (moments.searchsorted(ends, side="right") for ends in (start, stop))
    weighted = (weights * risks)[:, None] * np.column_stack([np.ones(len(design)), design])

    def totals(positions: Integers, values: Floats) -> Floats:
        return np.transpose([np.bincount(positions, own, len(moments) + 1) for own in values.T])

    # Summed from the last moment back, so that the small late risk sets keep their digits.
    at_risk = np.cumsum((totals(past, weighted) - totals(first, weighted))[:0:-1], axis=0)[::-1]
    ties, order = np.bincount(moment), np.argsort(np.argsort(moment, kind="stable"))
    gone = (order - (np.cumsum(ties) - ties)[moment]) / ties[moment]
    left = at_risk[moment] - gone[:, None] * totals(moment, weighted[happens])[moment]
    means = left[:, 1:] / left[:, :1]
    counts = (np.bincount(moment, weights[happens]) / ties)[moment] * powers[:, happens]
    covariances = []
    for count in counts:
        accrued = np.append(0, np.cumsum(np.bincount(moment, count / left[:, 0])))
        exposure = accrued[past] - accrued[first]
        exposure[happens] -= np.bincount(moment, gone * count / left[:, 0])[moment]
        covariances.append((design.T * (weighted[:, 0] * exposure)) @ design - (means.T * count) @ means)
    return design[happens] - totals(moment, means)[moment] / ties[moment, None], np.array(covariances)
