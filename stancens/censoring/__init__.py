"""Outcomes as sets that hold the true value, and the converters from each way of recording one."""

from .coercion import as_cells, flags, numbers, per_row
from .forms import censored, interval, limits, nondetect, survival
from .frames import (
    as_frame,
    canonical,
    column,
    describe_rows,
    describe_values,
    label_text,
    refuse_rows,
    spelt_as,
)
from .laboratory import reported
from .left_side import LeftSide
from .observed import Observed, describe_truncation, read_observed
from .outcome import EXACT, INTERVAL, LEFT, MISSING, RIGHT, Censored, recorded_value
from .recording import Censoring
from .states import States, StateSide
from .subjects import Subjects
from .syntax import check_depth, check_length, too_deep
from .weights import check_weights

__all__ = [
    "EXACT",
    "INTERVAL",
    "LEFT",
    "MISSING",
    "RIGHT",
    "Censored",
    "Censoring",
    "LeftSide",
    "Observed",
    "StateSide",
    "States",
    "Subjects",
    "as_cells",
    "as_frame",
    "canonical",
    "censored",
    "check_depth",
    "check_length",
    "check_weights",
    "column",
    "describe_rows",
    "describe_truncation",
    "describe_values",
    "flags",
    "interval",
    "label_text",
    "limits",
    "nondetect",
    "numbers",
    "per_row",
    "read_observed",
    "recorded_value",
    "refuse_rows",
    "reported",
    "spelt_as",
    "survival",
    "too_deep",
]
