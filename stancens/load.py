"""A saved file to the right model and its fit."""

import os
from importlib import import_module
from pathlib import Path

import numpy as np

from .engine.options import FitOptions
from .errors import DataError, ModelError, StancensError
from .fit import Fit
from .results.saving import contents, fit_file

# The only classes that a file may name.
_MODULES = {"Regression": ".regression.model", "OdeModel": ".ode.model"}


def load(path: str | os.PathLike[str], *, trust: bool = False) -> Fit:
    """Read a fit that `fit.save` wrote. It runs no code from the file, and opens no file that the file names.

    Args:
        path: The file.
        trust: Allow an ODE model's stored equations to be compiled, which new solves and refits need.

    Raises:
        DataError: If the file is damaged, was not written by `fit.save`, or needs a newer stancens.
        ModelError: If a stored formula holds anything but columns, literals, arithmetic and listed calls.
    """
    if trust not in (True, False):
        raise ModelError(f"trust must be True or False, not {trust!r}.")
    path = Path(path).expanduser()
    description, groups = fit_file.read(path)
    try:
        model_class = getattr(
            import_module(_MODULES[description["class"]], __package__), description["class"]
        )
        model = model_class.from_dict(description["model"], contents.restore_data(description, groups), trust)
        posterior = contents.restore_posterior(description, groups)
        options = FitOptions(**description["options"])
        rebuilt = contents.probe(model, posterior.draws)
        unchanged = np.allclose(rebuilt, description["probe"], rtol=1e-6, atol=1e-9, equal_nan=True)
    except StancensError:
        raise
    except Exception as error:  # a description that `save` did not write can go wrong in any way
        raise fit_file.damaged(path, error) from error
    if not unchanged:
        raise DataError(
            f"The model in {str(path)!r} no longer predicts what it did when it was saved, perhaps because a "
            "library builds one of its terms differently. Fit it again; ArviZ can still read the draws."
        )
    fit: Fit = model_class.fit_class(model, posterior, options)
    return fit
