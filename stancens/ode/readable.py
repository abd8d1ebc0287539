"""What the program gains when it is for a reader: a header that states the model, and outputs by name.

The program that is compiled lacks both, and has code for correlated and unpooled parameters even if there
are none, so that it can serve models whose parameters vary in other ways.
"""

from ..codegen.program import Fragment, variables
from .equations.generator import TITLE
from .target import Target


def header(target: Target) -> list[str]:
    system, h = target.program.system, target.hierarchy
    lines = [TITLE, f"  theta_ holds a unit's {', '.join(h.parameter_names)}."]
    for level, positions in (("units", h.random), ("groups of units", h.grouped)):
        if links := [h.parameters[k].bounds.describe_link(h.parameter_names[k]) for k in positions]:
            lines.append(f"  Normal between {level}: {', '.join(links)}.")
    for i, one in enumerate(system.observations, 1):
        lines.append(f"  Outcome {i}: {one.family.equation}.")
    return lines


def fragments(target: Target) -> list[Fragment]:
    outputs = "\n".join(f"real {name} = {value};" for name, value in _outputs(target).values())
    return [*_own_fragments(target), Fragment(generated_quantities=outputs)]


def priors(target: Target) -> list[str]:
    """Under Stan's names, since those of covariates and groups stay out of a program."""
    lines = target.priors.describe()
    for i, (name, (in_stan, _)) in enumerate(list(_outputs(target).items())[: len(target.hierarchy.bounds)]):
        lines[i] = (
            lines[i].replace(name, in_stan, 1) if name not in target.hierarchy.parameter_names else lines[i]
        )
    return lines


def _own_fragments(target: Target) -> list[Fragment]:
    return target.program.fragments(bool(target.hierarchy.pairs), bool(target.hierarchy.unpooled))


def _outputs(target: Target) -> dict[str, tuple[str, str]]:
    """The name in Stan of each of the population's parameters, and its value in the user's units."""
    h = target.hierarchy
    names, outputs = h.parameter_names, []
    for i, k in enumerate(h.owner):
        if term := i - h.owner.index(k):
            outputs.append((f"{names[k]}_coefficient_{term}", f"population[{i + 1}]"))
        else:
            outputs.append((names[k], f"natural_value(population[{i + 1}], bounds[{k + 1}])"))
    sds = [f"sd_{names[k]}" for k in h.random] + [f"group_sd_{names[k]}" for k in h.grouped]
    outputs += [(name, f"exp(population[{i}])") for i, name in enumerate(sds, h.sds.start + 1)]
    for r, c in h.pairs:
        rows = f"unit_root[{c + 1}]", f"unit_root[{r + 1}]"
        value = f"dot_product({', '.join(rows)}) / (norm2({rows[0]}) * norm2({rows[1]}))"
        outputs.append((f"cor_{names[h.random[c]]}_{names[h.random[r]]}", value))
    taken, named = variables(_own_fragments(target)), {}
    for reported, (name, value) in zip(h.population_names, outputs, strict=True):
        while name in taken:
            name += "_value"
        taken.add(name)
        named[reported] = name, value
    return named
