"""Terms whose coefficient is 1."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from ..errors import DataError
from .design import Design
from .syntax import read_call, split_terms


def read_offset(sign: str, term: str, frame: pd.DataFrame, scope: Mapping[str, Any] | None) -> Design | None:
    """The one column of a term that is an `offset()`, with its sign. None for any other term."""
    if not (call := read_call(term, "offset")):
        return None
    expression = f"{sign}({', '.join(call[0])})".removeprefix("+")
    design = Design.build(f"0 + I({expression})", frame, scope)
    if len(design.names) != 1:
        raise DataError(f"An offset must be one number on each row, but {expression} is not.")
    return design


def split_offsets(
    text: str, frame: pd.DataFrame, scope: Mapping[str, Any] | None
) -> tuple[str, list[Design]]:
    """A sum of terms without its offsets, and those."""
    read = [(sign, term, read_offset(sign, term, frame, scope)) for sign, term in split_terms(text)]
    offsets = [offset for *_, offset in read if offset is not None]
    rest = " ".join(f"{sign} {term}" for sign, term, offset in read if offset is None)
    return (rest.strip() or "1") if offsets else text, offsets
