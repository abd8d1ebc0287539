"""An ODE model as text."""

from .data.doses import count_doses
from .equations.events import STATE
from .integrator import Integrator


def as_text(integrator: Integrator) -> str:
    target = integrator.target
    system, study = target.program.system, target.hierarchy.study
    by_kind: dict[str, list[str]] = {"states": list(system.states), "derived": list(system.derived)}
    for name, parameter in system.parameters.items():
        by_kind.setdefault(type(parameter).__name__.lower(), []).append(name)
    lines = [f"{kind}: {', '.join(names)}" for kind, names in by_kind.items() if names]
    if doses := sum(count_doses(table)[table[:, STATE] > 0].sum() for table in study.schedule.doses):
        lines.append(f"doses: {doses:,.0f}")
    if system.initial:
        lines.append(f"solver: {'matrix exponential' if target.program.exact else integrator.choice}")
    for observation, outcome in zip(system.observations, target.outcomes, strict=True):
        lines += [repr(observation), f"  rows: {outcome.describe()}"]
    lines += ["priors:", *(f"  {line}" for line in target.priors.describe())]
    return "\n  ".join([f"OdeModel of {len(study.units):,} unit{'s' * (len(study.units) > 1)}", *lines])
