"""Cutting a formula at its top-level operators."""

import re

from ..errors import ModelError

_TOKEN = re.compile(r"""`[^`]*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|.""", re.DOTALL)


def split_outside_brackets(text: str, separators: str) -> list[tuple[str, str]]:
    """The pieces between separators that are in no bracket or quote, each with the separator before it."""
    pieces, depth = [("", "")], 0
    for token in _TOKEN.findall(text):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if depth < 0:
            break
        if depth == 0 and token in tuple(separators):
            pieces.append((token, ""))
        else:
            pieces[-1] = (pieces[-1][0], pieces[-1][1] + token)
    if depth:
        raise ModelError(f"The brackets in {text!r} do not match.")
    return [(separator, piece.strip()) for separator, piece in pieces]
