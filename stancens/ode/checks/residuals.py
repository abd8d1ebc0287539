"""Population and individual predictions, and NPDE."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from ...arrays import Floats
from ...censoring.outcome import EXACT, KINDS, MISSING
from ...checks.npde import npde
from ...engine.posterior import Draws
from ...errors import ModelError, whole_number
from ..integrator import Integrator
from ..solving import family_values
from .simulated import population_predictions, replicates

_SAMPLES, _SAMPLES_PER_ROW = 500, 4
_DRAWS_FOR_IPRED = 500
# Around a mode, units are tried at these shares of the population's spread.
_SPREADS, _TRIES = np.array([1, 0.5, 0.25, 0.125, 0.0625]), 300


def residuals(
    integrator: Integrator, draws: Draws, asked: Sequence[int], samples: int | None, seed: int
) -> pd.DataFrame:
    responses, study = integrator.target.responses, integrator.target.hierarchy.study
    schedule, rng = study.schedule, np.random.default_rng([whole_number(seed, "seed", 0), 4])
    # The outcomes lie end to end. A unit's observations of them all are decorrelated together, by time.
    counted, starts = np.concatenate([one.observed.counted for one in responses]), len(schedule.time)
    units = [(rows[:, None] + starts * np.arange(len(responses))).ravel() for rows in schedule.rows_by_unit]
    units = [rows[counted[rows]] for rows in units]
    simulated = replicates(integrator, draws, _sample_count(samples, max(map(len, units))), rng)
    errors = npde(_completed(integrator, draws, rng), np.hstack(list(simulated)), units, rng)

    predictions, some = population_predictions(integrator, draws), draws.thinned(_DRAWS_FOR_IPRED)
    tables = []
    for o in asked:
        observed = responses[o].observed
        medians = responses[o].family.quantile(0.5, **integrator.kept_parameters(some, o))
        columns = {
            "unit": pd.Index(study.units.values)[schedule.unit],
            "time": schedule.time,
            "outcome": observed.name,
            "observed": observed.outcome.value,
            "kind": pd.Series(observed.outcome.code).map({code: kind for kind, code in KINDS.items()}),
            "PRED": predictions[o],
            "IPRED": np.nanmedian(np.broadcast_to(medians, (some.size, len(observed))), axis=0),
            "NPDE": errors.reshape(len(responses), -1)[o],
        }
        tables.append(pd.DataFrame(columns).set_axis(observed.index))
    return pd.concat(tables)


def _sample_count(given: int | None, rows: int) -> int:
    least = max(20, _SAMPLES_PER_ROW * rows)
    if given is not None and whole_number(given, "samples", 1) < least:
        raise ModelError(
            f"One unit has {rows:,} observations. To decorrelate them, samples must be {least:,} or more."
        )
    return max(_SAMPLES, least) if given is None else given


def _completed(integrator: Integrator, draws: Draws, rng: np.random.Generator) -> Floats:
    """Every observation's value, with the censored ones drawn given all of their unit's rows.

    Under a right model, data that are completed in this way are distributed as uncensored data are.
    """
    target, schedule = integrator.target, integrator.target.hierarchy.study.schedule
    censored = any(not np.isin(one.code, (EXACT, MISSING)).all() for one in target.outcomes)
    if draws.size == 1 and censored and target.hierarchy.random:
        parameters, log_weights = _around_modes(integrator, draws, rng)
    else:
        parameters = [integrator.kept_parameters(draws, o) for o in range(len(target.responses))]
        log_weights = np.zeros((draws.size, len(schedule.rows_by_unit)))
        log_weights[np.isnan(next(iter(parameters[0].values()))).all(axis=1)] = -np.inf
    sample = np.argmax(log_weights + rng.gumbel(size=log_weights.shape), axis=0)[schedule.unit]
    shape, values = (len(log_weights), len(sample)), []
    for response, sets, own in zip(target.responses, target.outcomes, parameters, strict=True):
        chosen = {name: np.broadcast_to(v, shape)[sample, np.arange(len(sample))] for name, v in own.items()}
        values.append(response.family.sample(rng, sets.lower, sets.upper, **chosen))
    return np.concatenate(values)


def _around_modes(
    integrator: Integrator, mode: Draws, rng: np.random.Generator
) -> tuple[list[dict[str, Floats]], Floats]:
    """An importance sample of each unit's effects: each outcome's parameters, and log weights (try, unit)."""
    target, hierarchy = integrator.target, integrator.target.hierarchy
    schedule, random = hierarchy.study.schedule, hierarchy.random
    population, group_effects, own = hierarchy.parts(mode)
    means, root = hierarchy.unit_means(population, group_effects), hierarchy.effect_scales(population)[0][0]
    eta = means.repeat(_TRIES, axis=0)
    eta[..., hierarchy.varying] = own
    steps = np.resize(_SPREADS, _TRIES)[:, None, None] * rng.standard_normal(eta[..., random].shape)
    eta[..., random] += steps @ root.T
    spreads = _SPREADS[:, None, None]
    proposal = special.logsumexp(
        -(steps**2).sum(axis=2) / (2 * spreads**2) - len(random) * np.log(spreads), 0
    )
    log_weights = -(((eta - means)[..., random] @ np.linalg.inv(root).T) ** 2).sum(axis=2) / 2 - proposal

    family = integrator.solve(schedule, hierarchy.natural(eta), "family", allow_failures=True)["family"]
    parameters = [family_values(target.program.system, family, o) for o in range(len(target.responses))]
    for response, values in zip(target.responses, parameters, strict=True):
        sets = response.observed.outcome
        log_lik = response.family.log_lik(sets.lower, sets.upper, None, **values)
        np.add.at(log_weights.T, schedule.unit, np.where(response.observed.counted, log_lik, 0).T)
    return parameters, np.where(np.isnan(log_weights), -np.inf, log_weights)
