"""A predictor with effects, in Stan. A pilot fit tunes its parameterisation, through data alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Floats
from ..codegen.program import Fragment
from ..engine.posterior import Draws
from .predictor import Predictor
from .random_effects import GroupEffect, RandomEffect


@dataclass(frozen=True, eq=False)
class EffectTuning:
    """Given the coefficients before it, an effect's log-likelihood is near `(h - C before)' u - u' H u / 2`.

    Attributes:
        covariance: The prior covariance that the pilot settled on.
        shares: For a group effect: each fixed coordinate's share of variance, per unit of each sd squared.
    """

    H: Floats
    h: Floats
    C: sparse.csr_array
    covariance: Floats
    shares: Floats


@dataclass(frozen=True, eq=False)
class Tuning:
    """The fixed coordinates are about `centre + root @ (raw * sqrt(own_share + the effects' shares))`."""

    centre: Floats
    root: Floats
    own_share: Floats
    effects: tuple[EffectTuning, ...]

    @classmethod
    def neutral(cls, predictor: Predictor) -> "Tuning":
        """No pilot: raw coordinates are the fixed ones, and effects are non-centred."""
        fixed = before = len(predictor.names)
        effects = []
        for effect in predictor.effects:
            identity = np.tile(np.eye(effect.width), (effect.units, 1, 1))
            # Stan's sparse product needs at least one entry.
            nothing = sparse.csr_array(([0.0], ([0], [0])), (effect.size, before))
            shares = np.zeros((fixed, effect.width))
            effects.append(EffectTuning(0 * identity, np.zeros(effect.size), nothing, identity, shares))
            before += effect.size
        return cls(np.zeros(fixed), np.eye(fixed), np.ones(fixed), tuple(effects))


def fragments(predictor: Predictor) -> list[Fragment]:
    """The parameters from which the predictor's coefficients and effects are made."""
    p = predictor.stan_name
    groups = [effect.setting.key for effect in predictor.effects if isinstance(effect, GroupEffect)]
    variance = "".join(f"\n+ {k}_shares * square({k}_sd)" for k in groups)
    parts = [
        Fragment(
            data=f"""
                // From a pilot fit.
                vector[{p}_K] {p}_centre;
                matrix[{p}_K, {p}_K] {p}_root;
                vector[{p}_K] {p}_own_share;""",
            parameters=f"vector[{p}_K] {p}_raw;",
            transformed_parameters=f"""
                // The more that groups differ, the less is known of the coefficients that they share.
                vector[{p}_K] {p}_spread = sqrt({p}_own_share{variance});
                vector[{p}_K] {p}_b = {p}_centre + {p}_root * ({p}_raw .* {p}_spread);""",
            model=f"target += sum(log({p}_spread));",
        )
    ]
    before = f"{p}_b"
    for effect in predictor.effects:
        k = effect.setting.key
        size = f"{k}_J" if effect.width == 1 else f"{k}_Q * {k}_J"
        h = f"{k}_h - csr_matrix_times_vector({size}, {k}_before, {k}_C, {k}_C_column, {k}_C_start, {before})"
        coupling = f"""
            // The pilot's linear term is h, less a sparse matrix C times the coefficients before this effect.
            vector[{size}] {k}_h;
            int {k}_before;
            int {k}_C_size;
            vector[{k}_C_size] {k}_C;
            array[{k}_C_size] int {k}_C_column;
            array[{size} + 1] int {k}_C_start;"""
        if k in groups:
            coupling += f"\nmatrix[{p}_K, size({k}_x)] {k}_shares;"
        parts += [*effect.fragments(h), Fragment(data=coupling)]
        before = f"append_row({before}, {k})"
    return parts


def stan_data(predictor: Predictor, tuning: Tuning) -> dict[str, Any]:
    p = predictor.stan_name
    data = {f"{p}_centre": tuning.centre, f"{p}_root": tuning.root, f"{p}_own_share": tuning.own_share}
    for effect, tuned in zip(predictor.effects, tuning.effects, strict=True):
        coupling = tuned.C
        values = effect.stan_data(tuned.H) | {
            "h": tuned.h,
            "before": coupling.shape[1],
            "C_size": coupling.nnz,
            "C": coupling.data,
            "C_column": coupling.indices + 1,
            "C_start": coupling.indptr + 1,
        }
        data |= _keyed(effect, values | ({"shares": tuned.shares} if isinstance(effect, GroupEffect) else {}))
    return data


def stan_parameters(
    predictor: Predictor, raw: Floats, covariances: list[Floats], z: Sequence[Floats]
) -> dict[str, Floats]:
    """In Stan's order. The scales are repeated along any leading axes that `raw` has."""
    values = {f"{predictor.stan_name}_raw": raw}
    for effect, covariance, standard in zip(predictor.effects, covariances, z, strict=True):
        scales = effect.stan_scales(covariance)
        repeated = {
            name: np.broadcast_to(value, raw.shape[:-1] + value.shape) for name, value in scales.items()
        }
        values |= _keyed(effect, repeated | {"z": standard})
    return values


def untuned_parameters(predictor: Predictor, coordinates: Floats, draws: Draws) -> dict[str, Floats]:
    """Parameters at which, under `Tuning.neutral`, each effect has the draws' coefficients."""
    covariances = [effect.starting_covariance() for effect in predictor.effects]
    z = [
        (effect.coefficients(draws) / np.sqrt(np.einsum("jcc->cj", covariance)).ravel()).reshape(
            *draws.shape, -1
        )
        for effect, covariance in zip(predictor.effects, covariances, strict=True)
    ]
    return stan_parameters(predictor, coordinates, covariances, z)


def _keyed(effect: RandomEffect, by_suffix: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{effect.setting.key}_{suffix}": value for suffix, value in by_suffix.items()}
