"""Compares a regression's Stan program with its NumPy twin."""

import numpy as np

from stancens.engine.options import FitOptions
from stancens.engine.runner import open_runner
from stancens.families import background
from stancens.submodels.density import LogPosterior

QUIET = FitOptions(progress=False)


def assert_stan_equals_twin(model, points):
    parameters, observed = model._parameters, model.responses[0].observed
    twin = LogPosterior(model.family, parameters, observed, cores=1)
    with open_runner(model.stan_code, model.stan_data, QUIET) as runner:
        density, gradients = runner.log_density(points)
    draws = parameters.draws(points[None])
    generated = model.stan_log_lik(draws)[0]
    window = (observed.window.lower, observed.window.upper)
    values, outcome = model.row_parameters(draws)(slice(None)), observed.outcome
    rows = background.log_lik(model.family, outcome.lower, outcome.upper, window, observed.background, values)
    np.testing.assert_allclose(generated, rows, rtol=1e-7, atol=1e-7)
    prior = sum(part.log_prior(own, True) for part, own in parameters.split(points))
    by_row = generated @ observed.weights + prior
    np.testing.assert_allclose(density - (density[0] - by_row[0]), by_row, rtol=1e-7, atol=1e-6)
    np.testing.assert_allclose(twin(points), by_row, rtol=1e-7)
    step = 1e-6 * np.eye(points.shape[1])
    for point, gradient in zip(points, gradients, strict=True):
        slope = (twin(point + step) - twin(point - step)) / 2e-6
        np.testing.assert_allclose(gradient, slope, rtol=1e-5, atol=1e-5 * np.abs(slope).max())
