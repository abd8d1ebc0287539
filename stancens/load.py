"""A saved file to the right model and its fit."""

import os
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

from .engine.options import FitOptions
from .errors import DataError, DataWarning, StancensError, collect_warnings, true_or_false, warn
from .fit import Fit
from .format_1 import format_1_rules
from .results.model import Model
from .results.saving import contents, fit_file

# The only classes that a file may name.
_MODULES = {"MultiState": ".multistate.model", "Regression": ".regression.model", "OdeModel": ".ode.model"}
_FORMAT_1_VARIANTS = 24


def load(path: str | os.PathLike[str], *, trust: bool = False) -> Fit:
    """Read a fit that `fit.save` wrote. It runs no code from the file, and opens no file that the file names.

    Args:
        path: The file.
        trust: Allow an ODE model's stored equations to be compiled, which new solves and refits need.

    Raises:
        DataError: If the file is damaged, was not written by `fit.save`, or needs a newer stancens.
        ModelError: If a stored formula holds anything but columns, literals, arithmetic and listed calls.
    """
    trust = true_or_false(trust, "trust")
    path = Path(path).expanduser()
    description, groups = fit_file.read(path)
    try:
        model_class = getattr(
            import_module(_MODULES[description["class"]], __package__), description["class"]
        )
        data = contents.restore_data(description, groups)
        build = partial(model_class.from_dict, description["model"], data, trust)
        posterior = contents.restore_posterior(description, groups)
        options = FitOptions(**description["options"])
        matches = partial(contents.matches_probe, description, posterior.draws)
        variants = range(_FORMAT_1_VARIANTS) if description["rules"] == 1 else [None]
        model = next(filter(matches, (_rebuilt(build, variant) for variant in variants)), None)
        if model and description["rules"] == 1 and not _is_still_read_alike(model, build, matches):
            warn(
                f"{str(path)!r} gives the answers that it gave when it was saved, but its formula or data "
                "are now refused or read another way. Build the model and fit it again.",
                DataWarning,
            )
    except StancensError, Warning:
        raise
    except Exception as error:  # a description that `save` did not write can go wrong in any way
        raise fit_file.damaged(path, error) from error
    if model is None:
        raise DataError(
            f"The model in {str(path)!r} no longer predicts what it did when it was saved, perhaps because a "
            "library builds one of its terms differently. Fit it again; ArviZ can still read the draws."
        )
    fit: Fit = model_class.fit_class(model, posterior, options)
    return fit


def _rebuilt(build: Callable[[], Model], variant: int | None) -> Model:
    # The data got their warnings when the model was first built.
    with format_1_rules(variant), collect_warnings():
        return build()


def _is_still_read_alike(model: Model, build: Callable[[], Model], matches: Callable[[Model], bool]) -> bool:
    try:
        today = _rebuilt(build, None)
        return matches(today) and all(
            np.array_equal(then.observed.outcome.lower, now.observed.outcome.lower)
            and np.array_equal(then.observed.outcome.upper, now.observed.outcome.upper)
            for then, now in zip(model.responses, today.responses, strict=True)
        )
    except StancensError:
        return False
