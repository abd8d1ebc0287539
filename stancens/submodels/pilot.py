"""A quick approximate fit of a model with effects. It tunes the sampler, and has no say in the posterior."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from ..arrays import Floats, Integers
from ..censoring import Observed
from ..engine.differences import row_derivatives
from ..families import Family
from .component import Component
from .mixed_model import MixedSystem
from .parameters import Parameters
from .predictor import Predictor
from .random_effects import RandomEffect

_MOST_ROUNDS = 40
_SETTLED = 0.01


@dataclass(eq=False)
class Estimate:
    """One component's coefficients, fixed and then pooled, with the normal approximation around them."""

    component: Component
    effects: tuple[RandomEffect, ...]
    design: sparse.csr_array
    base: Floats
    point: Floats
    covariances: list[Floats]
    system: MixedSystem = field(init=False)

    @property
    def linear(self) -> Floats:
        """On the rows that count."""
        return self.base + self.design @ self.point

    def on_every_row(self) -> Floats:
        matrix, base = self.component.design(slice(None))
        return base + matrix @ self.point[: matrix.shape[1]] + sum(self.by_effect())

    def by_effect(self) -> list[Floats]:
        """What each effect adds to every row."""
        pairs = zip(self.effects, self.system.spans, strict=True)
        return [effect.sparse_matrix() @ self.point[span] for effect, span in pairs]


def run_pilot(family: Family, parameters: Parameters, observed: Observed, start: Floats) -> list[Estimate]:
    """A Newton step for each component in turn, and an EM step for its effects' scales, until they settle."""
    counted = np.flatnonzero(observed.counted)
    pilot = _Pilot(
        family, observed[counted], [_first_estimate(*pair, counted) for pair in parameters.split(start)]
    )
    with np.errstate(all="ignore"):
        for _ in range(_MOST_ROUNDS):
            if max([pilot.improve(estimate) for estimate in pilot.estimates]) < _SETTLED:
                break
    return pilot.estimates


def along(
    part: Component, linears: Mapping[Component, Floats], family: Family, observed: Observed
) -> tuple[Callable[[Floats], Floats], Floats | float]:
    """The rows' log-likelihood as one linear predictor moves; and the scale over which it is smooth."""
    values = {other.parameter.name: other.parameter.link.inverse(linear) for other, linear in linears.items()}
    outcome, window = observed.outcome, (observed.window.lower, observed.window.upper)

    def log_lik(linear: Floats) -> Floats:
        own = {part.parameter.name: part.parameter.link.inverse(linear)}
        return family.log_lik(outcome.lower, outcome.upper, window, **values | own)

    return log_lik, family.smooth_over(part.parameter.name, values)


def _first_estimate(component: Component, start: Floats, rows: Integers) -> Estimate:
    effects = component.effects if isinstance(component, Predictor) else ()
    matrix, base = component.design(rows)
    fixed = sparse.csr_array(np.broadcast_to(matrix, (len(rows), len(start))))
    design = sparse.hstack([fixed, *(effect.sparse_matrix()[rows] for effect in effects)], format="csr")
    point = np.concatenate([start, np.zeros(design.shape[1] - len(start))])
    return Estimate(
        component, effects, design, base, point, [effect.starting_covariance() for effect in effects]
    )


@dataclass(frozen=True, eq=False)
class _Pilot:
    family: Family
    observed: Observed
    estimates: list[Estimate]

    def improve(self, estimate: Estimate) -> float:
        """Returns how much changed, as a share."""
        part, weights = estimate.component, self.observed.weights
        fixed, linears = len(part.names), {other.component: other.linear for other in self.estimates}
        unweighted, scale = along(part, linears, self.family, self.observed)
        # A joint mode overfits. Integrating mu out gives sigma back a degree of freedom for each coefficient.
        freedom = 0.0
        if part.parameter.role == "scale":
            freedom = min(self.estimates[0].system.effective_parameters() / weights.sum(), 0.9)

        def log_lik(linear: Floats) -> Floats:
            return weights * (unweighted(linear) + freedom * linear)

        _, slopes, bends = map(np.nan_to_num, row_derivatives(log_lik, [estimate.linear], [scale]))
        curvature = np.maximum(-bends[0, 0], 0)
        information = estimate.design.T @ (estimate.design * curvature[:, None])
        prior_slope, prior_bend = part.prior_derivatives(estimate.point[:fixed], True)
        sizes, directions = np.linalg.eigh(-prior_bend)
        fixed_prior = directions * np.maximum(np.abs(sizes), 1e-4) @ directions.T
        system = estimate.system = MixedSystem(
            information, fixed_prior, estimate.effects, estimate.covariances
        )
        pooled_prior = system.prior[fixed:, fixed:]

        def objective(point: Floats) -> float:
            prior = part.log_prior(point[:fixed], True) - point[fixed:] @ pooled_prior @ point[fixed:] / 2
            return float(log_lik(estimate.base + estimate.design @ point).sum() + prior)

        gradient = slopes[0] @ estimate.design + np.concatenate(
            [prior_slope, -pooled_prior @ estimate.point[fixed:]]
        )
        step, before = system.solve(gradient), objective(estimate.point)
        for share in 0.5 ** np.arange(20):
            if objective(estimate.point + share * step) >= before:
                estimate.point = estimate.point + share * step
                break
        return max([float(gradient @ step) / len(step) / 10, *_update_scales(estimate)])


def _update_scales(estimate: Estimate) -> list[float]:
    changes, updated, system = [], [], estimate.system
    for effect, span, old, unsure in zip(
        estimate.effects, system.spans, estimate.covariances, system.unit_covariances, strict=True
    ):
        means = estimate.point[span].reshape(effect.width, effect.units).T
        updated.append(effect.pilot_covariance(means[:, :, None] * means[:, None, :] + unsure))
        changes.append(
            float(np.abs(np.log(np.einsum("jcc->jc", updated[-1]) / np.einsum("jcc->jc", old))).max())
        )
    estimate.covariances = updated
    return changes
