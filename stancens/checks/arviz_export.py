"""A fit as ArviZ's groups, built so that ArviZ's LOO and predictive plots are right for censored rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..arrays import Floats, Integers, running_total
from ..censoring import EXACT, RIGHT, Observed, recorded_value
from ..engine.posterior import Posterior
from ..errors import ModelError, StancensWarning, warn
from ..memory import require_memory
from ..results.labelled import (
    SAMPLE_DIMS,
    by_sample_and_row,
    draw_groups,
    draws_group_name,
    row_coords,
    sample_coords,
    variable_name,
)
from ..results.log_lik import Pointwise, describe_observations, log_lik_table
from ..results.model import Model
from ..results.subjects import BySubject, scored
from .recorders import observed_values, recorder

_MOST_EXTRA_COPIES = 20_000
_ROUNDING = 1e-12


def to_arviz(
    model: Model, posterior: Posterior, seed: int, pointwise: bool, latent: bool, source: str
) -> xr.DataTree:
    draws = posterior.draws
    groups: dict[str, Any] = draw_groups(posterior)
    attrs = {"inference_library": "stancens"}
    if source != "python" and not pointwise:
        raise ModelError(
            "source= says where the log-likelihood comes from, which pointwise=False leaves out."
        )
    if pointwise:
        parts = scored(model, draws, source=source)
        if latent and not all(map(_suits_kaplan_meier, parts)):
            raise ModelError(
                "latent=True is for ArviZ's plot_ppc_censored, which is right only for right-censored rows "
                "without truncation. Use fit.plot_ppc()."
            )
        rows: list[Integers] = [np.flatnonzero(part.observed.counted) for part in parts]
        try:
            rows = [_copies(part.observed, chosen) for part, chosen in zip(parts, rows, strict=True)]
            require_memory(
                17 * draws.size * sum(map(len, rows)),
                "The log-likelihood and replicates of every row",
                "Thin them, as with to_arviz(draws=100), or leave them out with pointwise=False.",
            )
            if posterior.diagnostics.method not in ("map", "prior"):
                groups["log_likelihood"] = _log_likelihood(parts, rows, posterior)
            if isinstance(parts[0], BySubject) or parts[0].observed.background is not None:
                attrs["left_out"] = "Replicates are left out: they would not be comparable with the data."
            else:
                replicates = _replicates(parts, rows, seed, latent, posterior).assign_coords(
                    sample_coords(draws)
                )
                groups[f"{draws_group_name(posterior.diagnostics)}_predictive"] = replicates
        except ModelError as error:
            attrs["left_out"] = f"The log-likelihood and replicates are left out. {error}"
            warn(attrs["left_out"], StancensWarning)
        groups |= _data_groups([part.observed for part in parts], rows, latent)
    return xr.DataTree.from_dict({name: group.assign_attrs(attrs) for name, group in groups.items()})


def _suits_kaplan_meier(part: Pointwise) -> bool:
    rows = part.observed[part.observed.counted]
    truncated = np.isfinite(np.stack([rows.window.lower, rows.window.upper])).any()
    return not truncated and bool(np.isin(rows.outcome.code, (EXACT, RIGHT)).all())


def _copies(observed: Observed, rows: Integers) -> Integers:
    """ArviZ knows no weights, so a row appears as many times as it counts."""
    observed.require_unsampled("What ArviZ computes from them", "Use fit.kfold() and fit.plot_survival().")
    weights = observed.weights[rows]
    if (weights % 1).any() or weights.sum() > len(rows) + _MOST_EXTRA_COPIES:
        raise ModelError(
            "ArviZ knows no weights, and these are fractional or too large to write out as repeated rows. "
            "fit.loo(), fit.ppc() and fit.pit() take them into account."
        )
    return np.repeat(rows, weights.astype(int))


def _coords(observed: Sequence[Observed], rows: Sequence[Integers], dim: str = "row") -> dict[str, Any]:
    """ArviZ aligns by label and netCDF stores few types, so other labels become text beside a plain count."""
    coords = {name: values for name, (_, values) in row_coords(observed, rows).items()}
    labels: pd.Index = coords.pop("row")
    storable = labels.inferred_type in ("integer", "floating", "string") and not labels.hasnans
    if storable and labels.is_unique:
        coords[dim] = np.array(labels.tolist())
    else:
        coords |= {
            dim: np.arange(len(labels)),
            dim.removesuffix("row") + "label": np.array([*map(str, labels)]),
        }
    return {name: (dim, values) for name, values in coords.items()}


def _names(observed: Sequence[Observed]) -> list[tuple[str, str]]:
    """Each response's variable and dimension."""
    names: list[str] = []
    for part in observed:
        names.append(variable_name(part.name, names))
    return [(name, f"{name}_row" if len(names) > 1 else "row") for name in names]


def _log_likelihood(parts: Sequence[Pointwise], rows: Sequence[Integers], posterior: Posterior) -> xr.Dataset:
    observed, table = [part.observed for part in parts], log_lik_table(parts, rows)
    with np.errstate(invalid="ignore"):
        spread = np.ptp(table, axis=0)
    if not np.isfinite(spread).all():
        starts = running_total([len(one) for one in observed])
        places = np.concatenate([start + chosen for start, chosen in zip(starts, rows, strict=False)])
        faulty = np.isin(np.arange(starts[-1]), places[~np.isfinite(spread)])
        raise ModelError(f"The log-likelihood is not finite in {describe_observations(observed, faulty)}.")
    # ArviZ's LOO raises on a constant column, such as that of a row censored at 0.
    table[:, spread < _ROUNDING] -= np.linspace(0, _ROUNDING, len(table))[:, None]
    name = _names(observed)[0][0] if len(parts) == 1 else "log_lik"
    return by_sample_and_row(table, posterior.draws, _coords(observed, rows), name).to_dataset()


def _replicates(
    parts: Sequence[Pointwise], rows: Sequence[Integers], seed: int, latent: bool, posterior: Posterior
) -> xr.Dataset:
    def of_response(number: int, part: Pointwise, chosen: Integers) -> Floats:
        table = np.empty((part.samples, len(chosen)))
        record = recorder(replace(part.observed[chosen], weights=np.ones(len(chosen))), part.location(chosen))

        def fill(block: slice) -> None:
            rng = np.random.default_rng([seed, number, block.start])
            truth = part.sample(chosen[block], rng)
            positions = np.arange(block.start, block.stop)
            table[:, block] = truth if latent else recorded_value(*record(truth, positions, rng))

        part.in_blocks(fill, len(chosen))
        return table.reshape(*posterior.draws.shape, len(chosen))

    variables = {}
    for number, (name, dim) in enumerate(_names([part.observed for part in parts])):
        part, chosen = parts[number], rows[number]
        coords = _coords([part.observed], [chosen], dim)
        variables[name] = xr.DataArray(of_response(number, part, chosen), coords, (*SAMPLE_DIMS, dim))
    return xr.Dataset(variables)


def _data_groups(
    observed: Sequence[Observed], rows: Sequence[Integers], latent: bool
) -> dict[str, xr.Dataset]:
    values, facts = {}, {}
    coords: dict[str, Any] = {}
    for (name, dim), part, chosen in zip(_names(observed), observed, rows, strict=True):
        outcome = part.outcome[chosen]
        coords |= _coords([part], [chosen], dim)
        values[name] = (dim, observed_values(outcome))
        if latent:  # where plot_ppc_censored looks for the events
            facts[name] = (dim, 1 * (outcome.code == EXACT))
        for fact in ("code", "lower", "upper"):
            facts[f"{name}_{fact}"] = (dim, getattr(outcome, fact))
    return {"observed_data": xr.Dataset(values, coords), "constant_data": xr.Dataset(facts, coords)}
