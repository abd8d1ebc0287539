"""NONMEM takes records in the table's order. A model takes them by time, with rows before or after doses."""

import numpy as np
import pandas as pd

from ...arrays import Floats, Mask
from ...censoring import describe_rows
from ...errors import DataWarning, warn
from .records import Records

# As a share of the time: well past the solver's allowance for equal times, and far below any precision.
_MOMENT = 1e-10


def in_order(records: Records) -> tuple[Floats, Mask]:
    """Each record's time, and whether a dose or reset at that time comes before it."""
    time = _continued(records)
    acts = pd.Series(records.is_dose | records.is_reset)
    at_once = [records.subject, time]
    after = acts.groupby(at_once).cummax()
    # A row cannot lie between two doses at one time, so the second comes a moment later.
    again = acts & (after & ~acts).groupby(at_once).shift(fill_value=False)
    moments = again.groupby(at_once).cumsum().to_numpy()
    return time + moments * _MOMENT * np.maximum(abs(time), 1), after.to_numpy()


def _continued(records: Records) -> Floats:
    """Where time starts again at a reset, it goes on from the record before."""
    back = (np.diff(records.time, prepend=-np.inf) < 0) & (np.diff(records.subject, prepend=-1) == 0)
    records.refuse(
        back & ~records.is_reset,
        "TIME goes back without a reset",
        "Sort each subject's records with sort_values([ID, TIME], kind='stable'), or start a new occasion "
        "with EVID 4 on its first dose.",
    )
    time = records.time.copy()
    for start in np.flatnonzero(back):
        rest = slice(start, np.searchsorted(records.subject, records.subject[start], side="right"))
        time[rest] = time[start - 1] + (records.time[rest] - records.time[start])
    if back.any():
        warn(
            f"TIME starts again at the reset in {describe_rows(records.frame.index, back)}. It now goes "
            f"on from the record before, and t in the equations does too. '{records.names['TIME']}_recorded' "
            "has the times as given.",
            DataWarning,
        )
    return time
