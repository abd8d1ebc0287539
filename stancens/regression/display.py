"""A regression as text."""

from .assembly import Assembly


def as_text(parts: Assembly) -> str:
    spec, priors = parts.spec, parts.program.parameters.priors
    facts = {**parts.response.facts(), "log sigma": spec.further_formulas.get("sigma"), "cure": spec.cure}
    width = max(map(len, priors))
    return "\n".join(
        [
            f"Regression: {spec.formula}",
            *(f"  {name}: {value}" for name, value in facts.items() if value is not None),
            "  priors:",
            *(f"    {name:<{width}} ~ {prior!r}" for name, prior in priors.items()),
        ]
    )
