"""The fitted population's draws, as the prior of new units."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...arrays import Floats, Integers, Mask
from ...engine.posterior import Posterior
from ...errors import ModelError
from ..hierarchy import Hierarchy
from .proposal import whitening

_FEWEST_DRAWS = 100
# The kernel's sd, as a share of the posterior's.
_BANDWIDTH = 0.9


@dataclass(frozen=True, eq=False)
class Population:
    """Arrays are by sample. A *root* maps standard normal effects to eta: (sample, unit, parameter, effect).

    Attributes:
        h: The layout of the new units.
        fitted: The posterior that the draws came from.
        group_effects: Those of all groups; 0 for the ones that `new_groups` marks.
    """

    h: Hierarchy
    fitted: Posterior
    vector: Floats
    group_effects: Floats
    new_groups: Mask

    @classmethod
    def of(cls, layout: Hierarchy, fitted: Posterior, new: Hierarchy) -> "Population":
        if fitted.diagnostics.method == "map":
            raise ModelError(
                "A forecast needs draws from the posterior, but method='map' gives a single point. Fit with "
                "the default method."
            )
        if fitted.draws.size < _FEWEST_DRAWS:
            raise ModelError(
                f"A forecast needs {_FEWEST_DRAWS} draws or more. Raise samples=, or fit with more."
            )
        vector, known, _ = layout.parts(fitted.draws)
        effects = np.zeros((len(vector), len(new.group_labels), len(new.grouped)))
        effects[:, [new.group_labels.index(label) for label in layout.group_labels]] = known
        return cls(new, fitted, vector, effects, ~np.isin(new.group_labels, layout.group_labels))

    def take(self, samples: Integers) -> "Population":
        return replace(self, vector=self.vector[samples], group_effects=self.group_effects[samples])

    @cached_property
    def means(self) -> Floats:
        """Each unit's eta before its own effects and those of a new group."""
        return self.h.unit_means(self.vector, self.group_effects)

    @cached_property
    def clusters(self) -> Integers:
        """Each unit's: its group if that is new, or else itself. Given a draw, clusters are independent."""
        own = np.arange(len(self.h.study.units))
        if groups := self.h.study.groups:
            own = np.where(self.new_groups[groups.of_row], len(own) + groups.of_row, own)
        return np.unique(own, return_inverse=True)[1]

    @cached_property
    def unit_root(self) -> Floats:
        root = np.eye(len(self.h.parameters))[:, self.h.random] @ self.h.effect_scales(self.vector)[0]
        return np.broadcast_to(root[:, None], (*self.means.shape, len(self.h.random)))

    @cached_property
    def group_root(self) -> Floats:
        """0 for the units of a fitted group."""
        sds, groups = self.h.effect_scales(self.vector)[1], self.h.study.groups
        is_new = self.new_groups[groups.of_row] if groups else np.zeros(len(self.clusters))
        return np.eye(len(self.h.parameters))[:, self.h.grouped] * sds[:, None, None] * is_new[:, None, None]

    @property
    def root(self) -> Floats:
        """As if no two units shared a new group."""
        return np.concatenate([self.unit_root, self.group_root], axis=-1)

    def smoothed(self, z: Floats | float) -> "Population":
        """Each draw moved by z within a normal kernel, along the parameters that are not random.

        The kernels are drawn in, so that means and covariances stay the same.
        """
        moves = (np.sqrt(1 - _BANDWIDTH**2) - 1) * self._shared + _BANDWIDTH * z
        vector, effects = (
            one + np.tensordot(moves, self._slopes(one), 1) for one in (self.vector, self.group_effects)
        )
        return replace(self, vector=vector, group_effects=effects)

    @property
    def kernel_root(self) -> Floats:
        """The root of `smoothed`'s z."""
        root = _BANDWIDTH * np.moveaxis(self._slopes(self.means), 0, -1)
        return np.broadcast_to(root, (len(self.vector), *root.shape))

    @cached_property
    def _shared(self) -> Floats:
        """The units' values of the parameters that are not random, in standard coordinates."""
        values = np.delete(self.means, self.h.random, axis=-1).reshape(len(self.vector), -1)
        return (values - values.mean(axis=0)) @ whitening(values).T

    def _slopes(self, values: Floats) -> Floats:
        return np.tensordot(self._shared.T, values, 1) / len(values)
