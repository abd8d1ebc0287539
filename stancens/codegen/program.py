"""Fragments of Stan keyed by block, and the one place that assembles them into a program."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, lru_cache
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
# The wheel carries the folder inside the package; a checkout has it alongside.
_STAN_FOLDER = _PACKAGE / "stan" if (_PACKAGE / "stan").is_dir() else _PACKAGE.parent / "stan"
_COMMENT = re.compile(r"//.*")
_FUNCTION = re.compile(r"\b(?!tuple\()(\w+)\(")
_VARIABLE = re.compile(
    r"^ *(?:int|real|array|\w*vector|matrix|cholesky\w+)\b.*? (\w+(?:, \w+)*)(?:;|\s+=)", re.MULTILINE
)


@dataclass(frozen=True)
class Fragment:
    """What one feature adds to each block of a program. Indentation does not matter.

    Functions that a reader of the model need not see name the `library_file` in which they are written out.
    """

    functions: str = ""
    data: str = ""
    transformed_data: str = ""
    parameters: str = ""
    transformed_parameters: str = ""
    model: str = ""
    generated_quantities: str = ""
    library_file: str = ""


BLOCKS = [block.name for block in fields(Fragment)[1:-1]]


@cache
def library(name: str) -> Fragment:
    """The hand-written functions in `stan/<name>.stan`."""
    return Fragment((_STAN_FOLDER / f"{name}.stan").read_text(encoding="utf-8"), library_file=name)


def fast_vector(name: str, size: str, value: str) -> str:
    """Declare a vector that `stanc --O1` keeps in its faster layout, whatever `value` is made of.

    One slow vector, such as a parameter read in a loop, would otherwise slow all that is computed from it.
    """
    return f"""vector[{size}] {name} = rep_vector(0, {size});  // begun at zero for Stan's faster layout
        {name} += {value};"""


def variables(fragments: Iterable[Fragment]) -> set[str]:
    """The names that are declared outside functions."""
    found = (
        names for part in fragments for block in BLOCKS for names in _VARIABLE.findall(getattr(part, block))
    )
    return {name for names in found for name in names.split(", ")}


def with_prefix(prefix: str, fragments: Sequence[Fragment]) -> list[Fragment]:
    """The fragments with their variables renamed, so that they can share a program with others like them."""
    if not prefix:
        return list(fragments)
    names = re.compile(rf"(//.*)|\b({'|'.join(variables(fragments))})\b(?!\()")

    def renamed(code: str) -> str:
        return names.sub(lambda found: found[1] or prefix + found[2], code)

    return [replace(part, **{block: renamed(getattr(part, block)) for block in BLOCKS}) for part in fragments]


def assemble(header: Sequence[str], fragments: Iterable[Fragment]) -> str:
    """Join fragments, in order, into a program that begins with the lines of `header` as comments."""
    return assemble_files(header, fragments, includes=False)["model.stan"]


def assemble_files(
    header: Sequence[str], fragments: Iterable[Fragment], includes: bool = True
) -> dict[str, str]:
    """The text of `model.stan`, and of each file that it includes.

    A fragment that several features need is written once, and a function that none calls is left out.
    """
    distinct = list(dict.fromkeys(fragments))
    blocks = {name: "\n".join(filter(None, (getattr(f, name).strip() for f in distinct))) for name in BLOCKS}
    files, functions = {}, []
    by_file: dict[str | int, list[str]] = {}
    for i, part in enumerate(_called(distinct, "\n".join(blocks.values()))):
        by_file.setdefault(part.library_file or i, []).append(part.functions)
    for name, texts in by_file.items():
        text, included = "\n\n".join(texts), includes and isinstance(name, str)
        if included:
            files[f"include/{name}.stan"] = _indent(text.splitlines())
        functions.append(f"#include include/{name}.stan" if included else f"\n{text}\n")
    lines = [f"// {line}" for line in header]
    for name, text in {"functions": "\n".join(functions).replace("\n\n\n", "\n\n").strip(), **blocks}.items():
        if text:
            lines += [f"{name.replace('_', ' ')} {{", *text.splitlines(), "}"]
    return {"model.stan": _indent(lines), **files}


def _called(fragments: Iterable[Fragment], callers: str) -> list[Fragment]:
    """A fragment for each function that `callers` reach, directly or not, in order and with its comments."""
    defined = [(part, *definition) for part in fragments for definition in _definitions(part.functions)]
    reached, new = set[str](), _words(callers)
    while new:
        reached |= new
        new = {word for _, name, _, words in defined if name in new for word in words} - reached
    return [
        Fragment(text, library_file=part.library_file) for part, name, text, _ in defined if name in reached
    ]


def _indent(lines: Iterable[str]) -> str:
    depth, indented = 0, []
    for line in map(str.strip, lines):
        code = line.partition("//")[0]
        level = depth - code.startswith(("}", ")")) + code.startswith(("+ ", "- ", "* ", "? ", ": ", "= "))
        indented.append("  " * level + line if line else "")
        depth += code.count("{") + code.count("(") - code.count("}") - code.count(")")
    return "\n".join(indented) + "\n"


@lru_cache(256)
def _definitions(functions: str) -> list[tuple[str, str, set[str]]]:
    """Each function's name, its text with the comments above it, and the words in its code."""
    found, lines, depth = [], [], 0
    for line in functions.splitlines():
        lines.append(line)
        code = _COMMENT.sub("", line)
        depth += code.count("{") - code.count("}")
        if "}" in code and not depth:
            text = "\n".join(lines).strip()
            found.append((_FUNCTION.findall(_COMMENT.sub("", text))[0], text, _words(text)))
            lines = []
    return found


def _words(code: str) -> set[str]:
    # Not only calls: a solver and reduce_sum take a function by its name, and `~` without its suffix.
    return set(re.findall(r"\w+", re.sub(r"~ (\w+)", r"\1_lpdf", _COMMENT.sub("", code))))
