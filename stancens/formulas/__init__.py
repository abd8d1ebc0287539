"""The right side of a formula: from its text and a data frame to a checked matrix."""

from .design import Design
from .expressions import callers_names
from .syntax import expand_dot, read_call, split_formula, split_outside_brackets

__all__ = ["Design", "callers_names", "expand_dot", "read_call", "split_formula", "split_outside_brackets"]
