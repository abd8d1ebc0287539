"""Outcomes as sets that hold the true value, and the converters from each way of recording one."""

from .coercion import numbers
from .forms import censored, interval, limits, nondetect, survival
from .frames import as_frame, column, describe_rows, describe_values, refuse_rows
from .laboratory import reported
from .left_side import LeftSide
from .observed import Observed, check_weights, read_observed, read_window
from .outcome import EXACT, INTERVAL, LEFT, MISSING, RIGHT, Censored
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
    "describe_values",
    "interval",
    "limits",
    "nondetect",
    "numbers",
    "read_observed",
    "read_window",
    "refuse_rows",
    "reported",
    "survival",
]
