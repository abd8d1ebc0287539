"""A quick approximate fit of a model with effects. It tunes the sampler, and has no say in the posterior."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from ..arrays import Floats, Integers
from ..censoring import Observed
from ..engine.differences import row_derivatives, row_gradients
from ..families import Family, background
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
    rows: int
    system: MixedSystem = field(init=False)

    @property
    def linear(self) -> Floats:
        """On the rows that count. Those of a component with several parameters lie end to end."""
        return self.base + self.design @ self.point

    def on_every_row(self) -> Floats:
        design, base = _fixed_design(self.component, np.arange(self.rows))
        return base + design @ self.point[: design.shape[1]] + sum(self.by_effect())

    def by_effect(self) -> list[Floats]:
        """What each effect adds to every row."""
        pairs = zip(self.effects, self.system.spans, strict=True)
        return [effect.sparse_matrix() @ self.point[span] for effect, span in pairs]


def run_pilot(family: Family, parameters: Parameters, observed: Observed, start: Floats) -> list[Estimate]:
    """A Newton step for each component in turn, and an EM step for its effects' scales, until they settle."""
    counted = np.flatnonzero(observed.counted)
    pilot = _Pilot(
        family,
        observed[counted],
        [_first_estimate(*pair, counted, len(observed)) for pair in parameters.split(start)],
    )
    with np.errstate(all="ignore"):
        for _ in range(_MOST_ROUNDS):
            if max([pilot.improve(estimate) for estimate in pilot.estimates]) < _SETTLED:
                break
    return pilot.estimates


def along(
    part: Component, linears: Mapping[Component, Floats], family: Family, observed: Observed
) -> tuple[Callable[..., Floats], list[Floats | float]]:
    """The rows' log-likelihood as a component's linear predictors move; and the scales of its bends."""
    values = {
        p.name: p.link.inverse(own)
        for other, linear in linears.items()
        for p, own in zip(other.parameters, linear.reshape(-1, len(observed)), strict=True)
    }
    outcome, window = observed.outcome, (observed.window.lower, observed.window.upper)

    def log_lik(*linear: Floats) -> Floats:
        own = {p.name: p.link.inverse(v) for p, v in zip(part.parameters, linear, strict=True)}
        return background.log_lik(
            family, outcome.lower, outcome.upper, window, observed.background, values | own
        )

    return log_lik, [family.smooth_over(p.name, values) for p in part.parameters]


def _fixed_design(component: Component, rows: Integers) -> tuple[sparse.csr_array, Floats]:
    matrices, bases = zip(*component.designs(rows), strict=True)
    blocks = [sparse.csr_array(np.broadcast_to(m, (len(rows), m.shape[1]))) for m in matrices]
    return sparse.block_diag(blocks, format="csr"), np.concatenate([b + np.zeros(len(rows)) for b in bases])


def _first_estimate(component: Component, start: Floats, rows: Integers, count: int) -> Estimate:
    effects = component.effects if isinstance(component, Predictor) else ()
    fixed, base = _fixed_design(component, rows)
    design = sparse.hstack([fixed, *(effect.sparse_matrix()[rows] for effect in effects)], format="csr")
    point = np.concatenate([start, np.zeros(design.shape[1] - len(start))])
    return Estimate(
        component, effects, design, base, point, [effect.starting_covariance() for effect in effects], count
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
        unweighted, scales = along(part, linears, self.family, self.observed)
        # A joint mode overfits. Integrating mu out gives sigma back a degree of freedom for each coefficient.
        freedom = 0.0
        if part.parameter.role == "scale":
            freedom = min(self.estimates[0].system.effective_parameters() / weights.sum(), 0.9)

        def log_lik(*linear: Floats) -> Floats:
            return weights * (unweighted(*linear) + freedom * linear[0])

        at = list(estimate.linear.reshape(len(scales), -1))
        if len(scales) == 1:
            _, slopes, bends = map(np.nan_to_num, row_derivatives(log_lik, at, scales))
            information = estimate.design.T @ (estimate.design * np.maximum(-bends[0, 0], 0)[:, None])
        else:  # the variance of the rows' gradients estimates it too, and needs no second differences
            slopes = np.nan_to_num(row_gradients(log_lik, at, scales))
            scores = (
                sparse.hstack([sparse.diags_array(s / np.sqrt(weights)) for s in slopes]) @ estimate.design
            )
            information = sparse.csr_array(scores.T @ scores)
        prior_slope, prior_bend = part.prior_derivatives(estimate.point[:fixed], True)
        sizes, directions = np.linalg.eigh(-prior_bend)
        fixed_prior = directions * np.maximum(np.abs(sizes), 1e-4) @ directions.T
        system = estimate.system = MixedSystem(
            information, fixed_prior, estimate.effects, estimate.covariances
        )
        pooled_prior = system.prior[fixed:, fixed:]

        def objective(point: Floats) -> float:
            prior = part.log_prior(point[:fixed], True) - point[fixed:] @ pooled_prior @ point[fixed:] / 2
            return float(
                log_lik(*(estimate.base + estimate.design @ point).reshape(len(scales), -1)).sum() + prior
            )

        gradient = slopes.ravel() @ estimate.design + np.concatenate(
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
