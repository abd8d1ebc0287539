"""The right side of a formula: from its text and a data frame to a checked matrix."""

from .design import Design
from .empty_cells import EmptyCellError
from .expressions import callers_names
from .offsets import read_offset, split_offsets
from .syntax import (
    column_name,
    expand_dot,
    read_call,
    split_formula,
    split_outside_brackets,
    split_sides,
    split_terms,
)

__all__ = [
    "Design",
    "EmptyCellError",
    "callers_names",
    "column_name",
    "expand_dot",
    "read_call",
    "read_offset",
    "split_formula",
    "split_offsets",
    "split_outside_brackets",
    "split_sides",
    "split_terms",
]
