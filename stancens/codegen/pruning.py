"""Leaving out of a program the functions that it never calls."""

import re
from collections.abc import Iterator

_COMMENT = re.compile(r"//.*")
_NAME = re.compile(r"\b(?!tuple\()(\w+)\(")


def only_called(functions: str, callers: str) -> str:
    """The definitions that `callers` reach, directly or not, in their order and with their comments."""
    definitions = [(_NAME.findall(_COMMENT.sub("", text))[0], text) for text in _definitions(functions)]
    reached, new = set[str](), _words(callers)
    while new:
        reached |= new
        new = {word for name, text in definitions if name in new for word in _words(text)} - reached
    return "\n\n".join(text for name, text in definitions if name in reached)


def _definitions(functions: str) -> Iterator[str]:
    lines, depth = [], 0
    for line in functions.splitlines():
        lines.append(line)
        code = _COMMENT.sub("", line)
        depth += code.count("{") - code.count("}")
        if "}" in code and not depth:
            yield "\n".join(lines).strip()
            lines = []


def _words(code: str) -> set[str]:
    # Not only calls: a solver and reduce_sum take a function by its name.
    return set(re.findall(r"\w+", _COMMENT.sub("", code)))
