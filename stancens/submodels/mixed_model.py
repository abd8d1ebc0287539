"""The linear algebra of one predictor's normal approximation: its fixed coordinates, then each effect's."""

from functools import cached_property

import numpy as np
from scipy import sparse

from ..arrays import Floats, Integers, spans
from .random_effects import GroupEffect, RandomEffect
from .whitening import EffectTuning, Tuning


class MixedSystem:
    """The posterior precision: `information` from the rows, plus the priors'.

    A group effect in last place (the *tail*) is eliminated unit by unit, so its size costs linear time.
    The rest (the *head*) is dense.
    """

    def __init__(
        self,
        information: sparse.csr_array,
        fixed_prior: Floats,
        effects: tuple[RandomEffect, ...],
        covariances: list[Floats],
    ) -> None:
        self._effects, self._covariances, self._fixed = effects, covariances, len(fixed_prior)
        self.spans = spans((effect.size for effect in effects), start=self._fixed)
        self._priors = [np.linalg.inv(covariance) for covariance in covariances]
        self.prior = sparse.block_diag(
            [sparse.csr_array(fixed_prior), *map(_spread, self._priors)], format="csr"
        )
        self._precision = (information + self.prior).tocsr()
        has_tail = bool(effects) and isinstance(effects[-1], GroupEffect)
        self._head = head = self.spans[-1].start if has_tail else information.shape[0]
        self._tail_inverse = sparse.csr_array((0, 0))
        if has_tail:
            self._tail_inverse = _spread(
                np.linalg.inv(_unit_blocks(self._precision[head:, head:], effects[-1]))
            )
        self._gain = self._tail_inverse @ self._precision[head:, :head]
        self._head_covariance = np.linalg.inv(
            (self._precision[:head, :head] - self._precision[:head, head:] @ self._gain).toarray()
        )

    @property
    def fixed_covariance(self) -> Floats:
        return self._head_covariance[: self._fixed, : self._fixed]

    def solve(self, vector: Floats) -> Floats:
        head, tail = vector[: self._head], vector[self._head :]
        solved = self._head_covariance @ (head - self._gain.T @ tail)
        return np.concatenate([solved, self._tail_inverse @ tail - self._gain @ solved])

    @cached_property
    def unit_covariances(self) -> list[Floats]:
        """Each effect's posterior covariance within each unit."""
        found = []
        for effect, span in zip(self._effects, self.spans, strict=True):
            if span.start < self._head:
                found.append(_unit_blocks(self._head_covariance[span, span], effect))
                continue
            shape = (effect.width, effect.units, self._head)
            gain, carried = (
                self._gain.toarray().reshape(shape),
                (self._gain @ self._head_covariance).reshape(shape),
            )
            found.append(_unit_blocks(self._tail_inverse, effect) + np.einsum("ajm,bjm->jab", carried, gain))
        return found

    def effective_parameters(self) -> float:
        pairs = zip(self.unit_covariances, self._priors, strict=True)
        return float(self._precision.shape[0] - sum((posterior * prior).sum() for posterior, prior in pairs))

    def tuning(self, mode: Floats) -> Tuning:
        """The parameterisation under which this approximation is standard normal."""
        with_fixed = np.vstack(
            [self._head_covariance[:, : self._fixed], -self._gain @ self._head_covariance[:, : self._fixed]]
        )
        # Of the fixed coordinates' covariance, the part that each effect's prior explains is V P V'.
        pulls = [
            _spread(prior) @ with_fixed[span] for prior, span in zip(self._priors, self.spans, strict=True)
        ]
        grouped = [isinstance(effect, GroupEffect) for effect in self._effects]
        explained = sum(
            (with_fixed[s].T @ pull for s, pull, g in zip(self.spans, pulls, grouped, strict=True) if g),
            0 * self.fixed_covariance,
        )
        whiten = np.linalg.inv(np.linalg.cholesky(self.fixed_covariance))
        axes = np.linalg.eigh(whiten @ explained @ whiten.T)[1].T @ whiten
        effects, own_share = [], np.ones(self._fixed)
        for i, (effect, pull) in enumerate(zip(self._effects, pulls, strict=True)):
            shares = (
                np.square(pull @ axes.T).reshape(effect.width, effect.units, -1).sum(axis=1).T * grouped[i]
            )
            # Correlated effects can cancel, so the shares are scaled to what they explain together.
            together = np.einsum("uk,uk->k", with_fixed[self.spans[i]] @ axes.T, pull @ axes.T) * grouped[i]
            shares *= (together / np.maximum(shares @ np.diag(self._covariances[i][0]), 1e-300))[:, None]
            own_share -= together
            effects.append(self._effect_tuning(i, mode, shares))
        return Tuning(mode[: self._fixed], np.linalg.inv(axes), np.maximum(own_share, 1e-9), tuple(effects))

    def _effect_tuning(self, i: int, mode: Floats, shares: Floats) -> EffectTuning:
        """Conditional on the coefficients before this effect, with those after it integrated out."""
        span = self.spans[i]
        if span.start < self._head:
            rows = np.linalg.inv(self._head_covariance[: span.stop, : span.stop])[span]
            own = _unit_blocks(rows[:, span], self._effects[i])
            # Only each unit's own block is kept, so the coupling is scaled to give the same conditional mean.
            coupling = sparse.csr_array(_spread(own) @ np.linalg.solve(rows[:, span], rows[:, : span.start]))
        else:
            own = _unit_blocks(self._precision[span, span], self._effects[i])
            coupling = self._precision[span, : span.start]
        h = _spread(own) @ mode[span] + coupling @ mode[: span.start]
        sizes, directions = np.linalg.eigh(own - self._priors[i])
        precision = (directions * np.maximum(sizes, 0)[:, None, :]) @ directions.swapaxes(1, 2)
        return EffectTuning(precision, h, coupling, self._covariances[i], shares)


def _cells(units: int, width: int) -> tuple[Integers, Integers]:
    """Where each entry of an array by (unit, width, width) lies in a matrix over coefficients."""
    unit, row, column = np.indices((units, width, width)).reshape(3, -1)
    return row * units + unit, column * units + unit


def _spread(blocks: Floats) -> sparse.csr_array:
    return sparse.csr_array((blocks.ravel(), _cells(*blocks.shape[:2])))


def _unit_blocks(matrix: Floats | sparse.csr_array, effect: RandomEffect) -> Floats:
    return np.asarray(matrix[_cells(effect.units, effect.width)]).reshape(
        effect.units, effect.width, effect.width
    )
