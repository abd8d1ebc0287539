"""Ranking fits by how well they predict the same outcome."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special

from ..arrays import Floats
from ..censoring import Observed
from ..errors import DataError, ModelError
from ..results.log_lik import describe_observations
from ..results.subjects import scored_outcomes
from .score import Score, standard_error


def compare(fits: Mapping[str, Any]) -> pd.DataFrame:
    """Rank fits to the same outcome, best first.

    Args:
        fits: By name, either fits, which are scored by `loo()`, or what their `loo`, `kfold` or
            `log_score` returned. Families may differ, as every score is on the outcome's own scale.

    Returns:
        ArviZ's columns, unrounded and with frequency weights counted: `rank`, `elpd`, `se`, `p`,
        `elpd_diff` (0 for the best, negative for the rest), its standard error `dse`, the stacking
        `weight`, and `warning` where a score is in doubt.

    Raises:
        DataError: If the fits differ in their rows, values, censoring, truncation or weights.
    """
    scores = _scores(fits)
    names = sorted(scores, key=lambda name: -scores[name].elpd)
    ranked = [scores[name] for name in names]
    best, pointwise = ranked[0], np.array([score.elpd_i.values for score in ranked])
    columns = {
        "rank": range(len(names)),
        **{name: [score[name] for score in ranked] for name in ("elpd", "se", "p")},
        "elpd_diff": [score.elpd - best.elpd for score in ranked],
        "dse": [standard_error(values - pointwise[0], best.weights, best.clusters) for values in pointwise],
        "weight": _stacking_weights(pointwise, best.weights),
        "warning": [score.warning for score in ranked],
    }
    return pd.DataFrame(columns, index=names)


def _scores(fits: Mapping[str, Any]) -> dict[str, Score]:
    usable = isinstance(fits, Mapping) and all(
        isinstance(f, Score) or hasattr(f, "loo") for f in fits.values()
    )
    if not usable or not fits:
        raise ModelError(
            "compare takes a dict of fits or their scores, such as {'small': fit, 'large': other}."
        )
    outcomes = {
        name: fit.outcomes if isinstance(fit, Score) else scored_outcomes(fit.model)
        for name, fit in fits.items()
    }
    first, *others = fits
    for name in others:
        if why := difference(outcomes[first], outcomes[name]):
            raise DataError(
                f"{first!r} and {name!r} cannot be compared: {why}. Fit both to the same rows "
                "in the same order, and change the family rather than transform the outcome."
            )
    scores = {name: fit if isinstance(fit, Score) else fit.loo() for name, fit in fits.items()}
    for name in others:
        one, other = scores[first], scores[name]
        if one.kind != other.kind or not np.array_equal(np.array(one.clusters), np.array(other.clusters)):
            raise ModelError(
                f"{first!r} and {name!r} were scored in different ways ({one.title}; {other.title}). "
                "Use the same method and groups for both."
            )
    return scores


def difference(first: Sequence[Observed], second: Sequence[Observed]) -> str | None:
    """How the counted rows of two outcomes differ, if they do."""
    sizes = [" + ".join(f"{part.counted.sum():,}" for part in side) for side in (first, second)]
    if sizes[0] != sizes[1]:
        return f"one has {sizes[0]} observations and the other {sizes[1]}"
    for one, other in zip(first, second, strict=True):
        if one.sampled != other.sampled:
            return "only one has sampling weights"
        if one.moves != other.moves:
            return "they tell different kinds of event apart"
        one, other = one[one.counted], other[other.counted]
        facts = {
            "outcomes": _bounds(one, other, "outcome"),
            "truncation windows": _bounds(one, other, "window"),
            "weights": (one.weights[None], other.weights[None]),
            "background rates": (_rates(one), _rates(other)),
        }
        for what, (a, b) in facts.items():
            if (differs := ~np.isclose(a, b, rtol=1e-9, atol=0).all(axis=0)).any():
                return f"their {what} differ in {describe_observations([one], differs)}"
    return None


def _rates(observed: Observed) -> Floats:
    return np.full((1, len(observed)), -1.0) if observed.background is None else observed.background[None]


def _bounds(one: Observed, other: Observed, field: str) -> tuple[Floats, Floats]:
    """Each side's lower and upper ends. A lower end of 0 is taken to be an open one, as for times."""
    a, b = (
        np.array([np.where((s.lower == 0) & (s.upper > 0), -np.inf, s.lower), s.upper])
        for s in (getattr(one, field), getattr(other, field))
    )
    return a, b


def _stacking_weights(pointwise: Floats, counts: Floats) -> Floats:
    """The mixture of the fits that has the highest score. ArviZ's cannot count weights."""
    densities, shares = special.softmax(pointwise, axis=0), counts / counts.sum()

    def loss(weights: Floats) -> tuple[float, Floats]:
        # With this penalty the minimum sums to 1, so bounds are the only constraint.
        mixture = weights @ densities
        return weights.sum() - shares @ np.log(mixture), 1 - densities @ (shares / mixture)

    start = np.full(len(pointwise), 1 / len(pointwise))
    tolerances = {"ftol": 1e-15, "gtol": 1e-10}
    found = optimize.minimize(loss, start, jac=True, bounds=optimize.Bounds(1e-12, 1), options=tolerances).x
    return np.round(found / found.sum(), 10)
