"""Fragments of Stan keyed by block, and the one place that assembles and indents them."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path

from .pruning import only_called

_PACKAGE = Path(__file__).resolve().parents[1]
# The wheel carries the folder inside the package; a checkout has it alongside.
_STAN_FOLDER = _PACKAGE / "stan" if (_PACKAGE / "stan").is_dir() else _PACKAGE.parent / "stan"


@dataclass(frozen=True)
class Fragment:
    """What one feature adds to each block of a program. Indentation does not matter."""

    functions: str = ""
    data: str = ""
    transformed_data: str = ""
    parameters: str = ""
    transformed_parameters: str = ""
    model: str = ""
    generated_quantities: str = ""


@cache
def library(name: str) -> Fragment:
    """The hand-written functions in `stan/<name>.stan`."""
    return Fragment(functions=(_STAN_FOLDER / f"{name}.stan").read_text(encoding="utf-8"))


def fast_vector(name: str, size: str, value: str) -> str:
    """Declare a vector that `stanc --O1` keeps in its faster layout, whatever `value` is made of.

    One slow vector, such as a parameter read in a loop, would otherwise slow all that is computed from it.
    """
    return f"""vector[{size}] {name} = rep_vector(0, {size});  // begun at zero for Stan's faster layout
        {name} += {value};"""


def assemble(title: str, fragments: Iterable[Fragment]) -> str:
    """Join fragments, in order, into a program.

    A fragment that several features need is written once, and a function that none calls is left out.
    """
    distinct = list(dict.fromkeys(fragments))
    blocks = {
        block.name: "\n".join(
            text for fragment in distinct if (text := getattr(fragment, block.name).strip())
        )
        for block in fields(Fragment)
    }
    functions = blocks.pop("functions")
    blocks = {"functions": only_called(functions, "\n".join(blocks.values())), **blocks}
    lines = [f"// {title}"]
    for name, text in blocks.items():
        if text:
            lines += [f"{name.replace('_', ' ')} {{", *text.splitlines(), "}"]
    return _indent(lines)


def _indent(lines: Iterable[str]) -> str:
    depth, indented = 0, []
    for line in map(str.strip, lines):
        code = line.partition("//")[0]
        level = depth - code.startswith(("}", ")")) + code.startswith(("+ ", "- ", "* ", "? ", ": "))
        indented.append("  " * level + line if line else "")
        depth += code.count("{") + code.count("(") - code.count("}") - code.count(")")
    return "\n".join(indented) + "\n"
