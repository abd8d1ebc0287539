"""A fit as the contents of a saved file, and back."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...arrays import Floats
from ...engine.options import FitOptions
from ...engine.posterior import Diagnostics, Draws, Posterior
from ..labelled import draw_groups, draws_group_name, parameter_positions
from ..model import Model
from . import fit_file
from .fit_file import Groups
from .stored_frame import checked_dtype, decode_frame, encode_frame

_PROBED_ROWS = 16


def save(path: Path, model: Model, posterior: Posterior, options: FitOptions) -> None:
    stored, draws = model.to_dict(), posterior.draws
    frame, columns = encode_frame(model.data)
    groups = draw_groups(posterior)
    description = {
        "class": next(c.__name__ for c in type(model).__mro__ if c.__module__.startswith("stancens.")),
        "model": stored,
        "rules": 1 if model.responses[0].of_format_1 else 2,
        "data": frame,
        "names": draws.names,
        "positions": parameter_positions(draws.names),
        "hidden": list(draws.auxiliary),
        "stats": {name: values.dtype.name for name, values in draws.stats.items()},
        "diagnostics": asdict(posterior.diagnostics),
        # The number of cores belongs to the machine.
        "options": {name: value for name, value in asdict(options).items() if name != "cores"},
        "probe": probe(model, draws),
    }
    groups["stancens/data"] = _plain_group(columns)
    groups["stancens/hidden"] = _plain_group(
        {f"array_{i}": a for i, a in enumerate(draws.auxiliary.values())}
    )
    fit_file.write(path, description, groups)


def restore_data(description: Mapping[str, Any], groups: Groups) -> pd.DataFrame:
    return decode_frame(description["data"], {str(k): v.values for k, v in groups["stancens/data"].items()})


def restore_posterior(description: Mapping[str, Any], groups: Groups) -> Posterior:
    stored = description["diagnostics"]
    diagnostics = Diagnostics(**stored | {key: tuple(stored[key]) for key in ("problems", "notes")})
    names, parameters = tuple(description["names"]), groups[draws_group_name(diagnostics)]
    values = np.full((parameters.sizes["chain"], parameters.sizes["draw"], len(names)), np.nan)
    for variable, positions in description["positions"].items():
        values[:, :, positions] = np.atleast_3d(parameters[variable].values)
    hidden = {
        key: groups["stancens/hidden"][f"array_{i}"].values for i, key in enumerate(description["hidden"])
    }
    stats = {
        name: groups["sample_stats"][name].values.astype(checked_dtype(kind))
        for name, kind in description["stats"].items()
    }
    return Posterior(Draws(names, values, hidden, stats), diagnostics)


def matches_probe(description: Mapping[str, Any], draws: Draws, model: Model) -> bool:
    return np.allclose(probe(model, draws), description["probe"], rtol=1e-6, atol=1e-9, equal_nan=True)


def probe(model: Model, draws: Draws) -> Floats:
    """A few rows' family parameters under one draw. They show whether a model was rebuilt as it was."""
    rows = [np.linspace(0, len(one.observed) - 1, _PROBED_ROWS).astype(int) for one in model.responses]
    first = draws.take(np.array([0]))
    parameters = (model.row_parameters(first, None, number)(some) for number, some in enumerate(rows))
    return np.concatenate(
        [np.broadcast_to(p[name], (1, _PROBED_ROWS))[0] for p in parameters for name in sorted(p)]
    )


def _plain_group(arrays: Mapping[str, Any]) -> xr.Dataset:
    return xr.Dataset({key: ([f"{key}_{axis}" for axis in range(a.ndim)], a) for key, a in arrays.items()})
