"""What the diagnostics compare with the data: the study run again on new units, and typical predictions."""

import numpy as np

from ...arrays import Floats
from ...censoring import refuse_rows
from ...engine.posterior import Draws
from ...memory import require_memory
from ..integrator import Integrator
from ..solving import failures, family_values
from ..unit_values import draw_units, unit_values

_DRAWS_FOR_A_MEDIAN = 100
_BYTES_PER_VALUE = 48  # its family parameters, and a few copies


def replicates(integrator: Integrator, draws: Draws, count: int, rng: np.random.Generator) -> Floats:
    """Outcomes before censoring, (outcome, replicate, row). Each has its own draw, units and groups.

    The fit says nothing of an `Individual` parameter in a new unit, so that keeps its fitted values.
    """
    target, hierarchy = integrator.target, integrator.target.hierarchy
    cells = count * (len(hierarchy.names) + sum(map(len, target.outcomes)))
    require_memory(_BYTES_PER_VALUE * cells, f"Simulating {count:,} studies", "Ask for fewer samples.")
    some = draws.thinned(count)
    population, _, own = (part[np.arange(count) % some.size] for part in hierarchy.parts(some))
    _, eta = draw_units(hierarchy, population, rng)
    eta[..., hierarchy.unpooled] = own[..., len(hierarchy.random) :]
    family = _solved(integrator, hierarchy.natural(eta))
    outcomes = []
    for o, response in enumerate(target.responses):
        outcomes.append(response.family.sample(rng, **family_values(target.program.system, family, o)))
        refuse_rows(
            response.observed.index,
            np.isnan(outcomes[-1]).any(axis=0) & response.observed.counted,
            f"For some new units, {target.program.system.observations[o]!r} is not a distribution",
            "Check that each expression is defined, and that scales and shapes are above 0, for any effects.",
        )
    return np.stack(outcomes)


def population_predictions(integrator: Integrator, draws: Draws) -> Floats:
    """PRED, (outcome, row): the posterior median of the outcome's median, with no effects."""
    target, hierarchy = integrator.target, integrator.target.hierarchy
    theta = unit_values(hierarchy, draws.thinned(_DRAWS_FOR_A_MEDIAN), hierarchy.study.cohort, "population")
    family = _solved(integrator, theta)
    medians = [
        response.family.quantile(0.5, **family_values(target.program.system, family, o))
        for o, response in enumerate(target.responses)
    ]
    return np.median(medians, axis=1)


def _solved(integrator: Integrator, theta: Floats) -> Floats:
    """The fitted rows' family parameters. The integrator warns of the samples that are left out."""
    schedule = integrator.target.hierarchy.study.schedule
    family = integrator.solve(schedule, theta, "family", allow_failures=True)["family"]
    return family[~failures(family)]
