"""Outcomes as sets that hold the true value, and the converters from each way of recording one."""

from .coercion import numbers, per_row
from .forms import censored, interval, limits, nondetect, survival
from .frames import as_frame, column, describe_rows, describe_values, label_text, refuse_rows
from .laboratory import reported
from .left_side import LeftSide
from .observed import Observed, check_weights, describe_truncation, read_observed
from .outcome import EXACT, INTERVAL, LEFT, MISSING, RIGHT, Censored, recorded_value
from .recording import Censoring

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
    "as_frame",
    "censored",
    "check_weights",
    "column",
    "describe_rows",
    "describe_truncation",
    "describe_values",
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
    "survival",
]
