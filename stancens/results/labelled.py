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
from ..engine.posterior import Diagnostics, Draws, Posterior

SAMPLE_DIMS: tuple[str, ...] = ("chain", "draw")
_RESERVED = (*SAMPLE_DIMS, "sample", "row", "label", "response")
_LABELLED = re.compile(r"([^\[]+)\[([^\]]*)\]")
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


def draw_groups(posterior: Posterior) -> dict[str, xr.Dataset]:
    """ArviZ's groups for the parameters and the sampler's statistics."""
    draws = posterior.draws
    groups = {draws_group_name(posterior.diagnostics): _parameter_dataset(draws)}
    # ArviZ indexes by `diverging`, so that one must be boolean.
    stats = {
        k: (SAMPLE_DIMS, v.astype(bool if k == "diverging" else v.dtype)) for k, v in draws.stats.items()
    }
    return groups | ({"sample_stats": xr.Dataset(stats, sample_coords(draws))} if stats else {})


def draws_group_name(diagnostics: Diagnostics) -> str:
    return "prior" if diagnostics.method == "prior" else "posterior"


def parameter_positions(names: Sequence[str]) -> dict[str, list[int]]:
    """Each variable's places in `names`. Only a long run of `name[label]` shares a variable."""
    runs: dict[str, list[int]] = defaultdict(list)
    for position, name in enumerate(names):
        if match := _LABELLED.fullmatch(name):
            runs[match[1]].append(position)
    stems = {position: stem for stem, run in runs.items() if len(run) > _MOST_SEPARATE for position in run}
    variables: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        if position not in stems:
            variables[variable_name(name, variables)] = [position]
        elif position == (run := runs[stems[position]])[0]:
            variables[variable_name(stems[position], {*names, *variables})] = run
    return variables


def _parameter_dataset(draws: Draws) -> xr.Dataset:
    positions, variables, coords = parameter_positions(draws.names), {}, sample_coords(draws)
    for name, run in positions.items():
        values, dims = draws.values[:, :, run], SAMPLE_DIMS
        if len(run) > 1:
            dims += (dim := variable_name(f"{name}_level", positions),)
            coords[dim] = [_LABELLED.sub(r"\2", draws.names[position]) for position in run]
        variables[name] = (dims, values if len(run) > 1 else values[:, :, 0])
    return xr.Dataset(variables, coords)


def row_coords(observed: Sequence[Observed], rows: Sequence[Integers]) -> dict[str, Any]:
    """The user's labels along `row`, and each row's `response` if there are several."""
    first, *others = (part.index[own].to_flat_index() for part, own in zip(observed, rows, strict=True))
    labels = first.append(others)
    coords: dict[str, Any] = {"row": ("row", pd.Index(labels.to_numpy(), tupleize_cols=False))}
    if len(observed) > 1:
        coords["response"] = ("row", np.repeat([part.name for part in observed], list(map(len, rows))))
    return coords


def by_sample_and_row(table: Floats, draws: Draws, coords: Mapping[str, Any], name: str) -> xr.DataArray:
    """A table of shape (sample, row) as (chain, draw, row)."""
    values = table.reshape(*draws.shape, table.shape[1])
    return xr.DataArray(values, {**sample_coords(draws), **coords}, (*SAMPLE_DIMS, "row"), name)
