"""What needs a submodel's own terms: information criteria, and the test of proportional hazards."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ..checks.schoenfeld import Schoenfeld, chi_squared
from ..engine.newton import NO_MAXIMUM, Mode
from ..engine.options import FitOptions
from ..errors import ConvergenceWarning, ModelError, warn
from ..families import Family
from ..parallel import single_threaded_blas
from ..results.answers.predictive import Predictive
from ..submodels.from_mode import ModeFitter
from ..submodels.hazard import HazardSubmodel
from ..submodels.submodel import Submodel


def criteria(submodels: Iterable[Submodel], size: float) -> pd.Series:
    log_lik = count = 0.0
    for submodel in submodels:
        submodel.observed.require_unsampled("An information criterion", "Use fit.kfold().")
        if submodel.parameters.effects or not isinstance(submodel.family, Family):
            raise ModelError(
                "AIC and BIC need a likelihood with a fixed number of parameters, which a model with random "
                "effects, smooths or a quantile family lacks. Compare fits with loo() or kfold()."
            )
        mode, parameters = _mode(submodel), submodel.parameters
        log_lik, count = log_lik + mode.log_density, count + len(mode.point)
        for (part, own), span in zip(parameters.split(mode.point), parameters.spans, strict=True):
            log_lik -= float(part.log_prior(own, False))
            if part.smoothing_names:  # the share of each that the prior settles is no parameter
                count += np.sum(mode.covariance[span, span] * part.prior_derivatives(own, False)[1])
    values = {"aic": 2 * count - 2 * log_lik, "bic": np.log(size) * count - 2 * log_lik}
    return pd.Series({"log_lik": log_lik, "parameters": count, **values})


def schoenfeld_residuals(submodel: Submodel, predictive: Predictive) -> pd.DataFrame:
    found, observed = _schoenfeld(submodel, predictive), submodel.observed
    names = [submodel.parameters.predictors[0].names[k] for k in _columns(submodel)]
    index = pd.MultiIndex.from_arrays(
        [observed.index[found.rows].to_flat_index(), found.times], names=["row", "t"]
    )
    return pd.DataFrame(found.residuals, index, names)


def check_ph(submodel: Submodel, predictive: Predictive) -> pd.DataFrame:
    observed, terms, columns = submodel.observed, submodel.parameters.predictors[0].terms, _columns(submodel)
    observed.require_unsampled("The test of proportional hazards", "Add tve(x), and look at its interval.")
    tested = {
        ":".join(factors): [columns.index(k) for k in own]
        for factors, own in terms.fixed.terms.items()
        if own[0] in columns and own[0] not in terms.time_varying
    }
    if not tested:
        raise ModelError("The model has no term whose effect is taken to be constant, so nothing to test.")
    if observed.is_follow_up and observed.background is None:
        return _schoenfeld(submodel, predictive).test(tested, [columns.index(k) for k in terms.time_varying])
    if not isinstance(submodel, HazardSubmodel) or submodel.parameters.effects:
        raise ModelError(
            "With left or interval censoring, or a background, check_ph needs a hazard family and no random "
            "effects or smooths. Or fit again with tve(x), and compare the two with sc.compare."
        )
    trended = submodel.with_trends()
    mode, names = _mode(trended), trended.parameters.names
    at = {
        name: [names.index(f"tve({terms.fixed.names[columns[k]]})") for k in own]
        for name, own in tested.items()
    }
    return chi_squared(mode.point, mode.covariance, at).assign(changes_at=np.nan)


def _columns(submodel: Submodel) -> list[int]:
    names = submodel.parameters.predictors[0].names
    return [k for k, name in enumerate(names) if name != "Intercept" and not name.startswith("strata(")]


def _schoenfeld(submodel: Submodel, predictive: Predictive) -> Schoenfeld:
    observed, terms = submodel.observed, submodel.parameters.predictors[0].terms
    observed.require_all_causes("A Schoenfeld residual")
    if not (observed.is_follow_up and np.isfinite(observed.outcome.upper[observed.counted]).any()):
        raise ModelError(
            "Schoenfeld residuals need exact event times, with right censoring and delayed entry only."
        )
    strata = np.zeros(len(observed), int) if terms.strata is None else terms.strata.fitted
    return Schoenfeld.of(predictive, terms.fixed.fitted[:, _columns(submodel)], strata)


@single_threaded_blas
def _mode(submodel: Submodel) -> Mode:
    if not (mode := ModeFitter(submodel, FitOptions(method="map", seed=0)).best).found:
        warn(f"This result is not reliable: {NO_MAXIMUM}.", ConvergenceWarning)
    return mode
