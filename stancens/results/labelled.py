"""Draws and observations as xarray objects, under names that xarray, netCDF and ArviZ's plots accept."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..arrays import Floats, Integers
from ..censoring import Observed
from ..engine.posterior import Draws

SAMPLE_DIMS = ("chain", "draw")
_RESERVED = (*SAMPLE_DIMS, "sample", "row", "label", "response")
_MOST_SEPARATE = 20


def variable_name(name: str, taken: Collection[str] = ()) -> str:
    """The name itself, unless it is taken, or would be read as a path or as matplotlib's mathematics."""
    name = name.replace("/", "\N{DIVISION SLASH}")
    if name.count("$") > 1:
        name = name.replace("$", r"\$")
    while name in taken or name in _RESERVED:
        name += "_"
    return name


def sample_coords(draws: Draws) -> dict[str, Any]:
    return {dim: np.arange(size) for dim, size in zip(SAMPLE_DIMS, draws.shape, strict=True)}


def parameter_dataset(draws: Draws) -> xr.Dataset:
    """A variable for each parameter. A long run of `name[label]`, such as one for each unit, shares one.

    Each variable's `position` attribute gives its places in `draws.names`.
    """
    runs: dict[str, dict[int, str]] = defaultdict(dict)
    for position, name in enumerate(draws.names):
        if match := re.fullmatch(r"([^\[]+)\[(.*)\]", name):
            runs[match[1]][position] = match[2]
    long_runs = {min(run): (stem, run) for stem, run in runs.items() if len(run) > _MOST_SEPARATE}
    in_runs = {position for _, run in long_runs.values() for position in run}
    names = set(draws.names)
    variables: dict[str, Any] = {}
    for position, name in enumerate(draws.names):
        if position in long_runs:
            stem, run = long_runs[position]
            name = variable_name(stem, names | variables.keys())
            dim = variable_name(f"{name}_level", names | variables.keys())
            variables[dim] = (dim, list(run.values()))
            variables[name] = ((*SAMPLE_DIMS, dim), draws.values[:, :, list(run)], {"position": list(run)})
        elif position not in in_runs:
            values = draws.values[:, :, position].copy()
            variables[variable_name(name, variables)] = (SAMPLE_DIMS, values, {"position": position})
    return xr.Dataset(variables, sample_coords(draws))


def stats_dataset(draws: Draws) -> xr.Dataset:
    """The sampler's statistics. ArviZ indexes by `diverging`, so that one must be boolean."""
    stats = {
        name: (SAMPLE_DIMS, values.astype(bool if name == "diverging" else values.dtype))
        for name, values in draws.stats.items()
    }
    return xr.Dataset(stats, sample_coords(draws))


def row_coords(observed: Sequence[Observed], rows: Sequence[Integers]) -> dict[str, Any]:
    """The user's labels along `row`, and each row's `response` if there are several."""
    labels = observed[0].index[np.concatenate(rows)].to_flat_index()
    coords: dict[str, Any] = {"row": ("row", pd.Index(labels.to_numpy(), tupleize_cols=False))}
    if len(observed) > 1:
        coords["response"] = ("row", np.repeat([part.name for part in observed], list(map(len, rows))))
    return coords


def by_sample_and_row(table: Floats, draws: Draws, coords: Mapping[str, Any], name: str) -> xr.DataArray:
    """A table of shape (sample, row) as (chain, draw, row)."""
    values = table.reshape(*draws.shape, table.shape[1])
    return xr.DataArray(values, {**sample_coords(draws), **coords}, (*SAMPLE_DIMS, "row"), name)
