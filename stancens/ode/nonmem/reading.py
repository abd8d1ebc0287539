"""`read_nonmem`: one table of events to a model's rows and doses."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Mask
from ...errors import DataError
from .dose_records import dose_table
from .measurements import outcome_columns
from .records import Records
from .timing import in_order


def read_nonmem(
    table: Any, states: Mapping[Any, str] | None = None, *, outcomes: Mapping[Any, str] | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The `data` and `doses` of an `OdeModel`, from a table in NONMEM's format.

    It reads ID, TIME, DV, AMT, EVID, MDV, CMT, RATE, II, ADDL, SS, CENS, LIMIT and DVID, in any letter case,
    with `.` for an empty cell. Other columns are kept as covariates.

    Args:
        table: A data frame, or the path of a text file whose first line names the columns.
        states: The state that each dosed CMT stands for, such as `{1: "gut", 2: "blood"}`.
        outcomes: With several outcomes, a name for the column of each DVID; or, without DVID, of each CMT.

    Returns:
        The rows, with the table's columns and index; and the doses. DV is empty where it is not a
        measurement. `after_dose` marks the rows that follow a dose at the same time. With CENS, the outcome
        is `censored(DV, DV_code, DV_lower, DV_upper)`.

    Raises:
        DataError: A code is not supported, or records contradict each other. The message names them.
    """
    records = Records(table)
    time, after_dose = in_order(records)
    doses = dose_table(records, time, {} if states is None else states)
    added = outcome_columns(records, outcomes) | {"after_dose": after_dose}
    if not np.allclose(time, records.time, rtol=1e-8, atol=1e-8):
        added[f"{records.names['TIME']}_recorded"] = records.time
    replaced = [records.names.get(item) for item in ("DV", "CENS")]
    for name in added.keys() & set(records.frame) - set(replaced):
        raise DataError(f"The table already has a column {name!r}, which would be overwritten. Rename it.")
    rows = records.frame.assign(**{records.names["TIME"]: time}, **added)
    return rows[_are_rows(records)], doses


def _are_rows(records: Records) -> Mask:
    """Observations and other events; and a dose or reset without which a covariate or subject is lost."""
    kept = ~(records.is_dose | records.is_reset)
    needed = (np.diff(records.subject, prepend=-1) != 0) & ~np.isin(records.subject, records.subject[kept])
    for name in records.covariates:
        value = pd.factorize(records.frame[name])[0]
        given = np.flatnonzero(value >= 0)
        subject, value = records.subject[given], value[given]
        first = np.diff(subject, prepend=-1) != 0
        changed = ~first & (np.diff(value, prepend=-1) != 0)
        # The records on both sides of a change, and the first if no row has a value.
        needed[given] |= changed | np.roll(changed, -1) | (first & ~np.isin(subject, subject[kept[given]]))
    return kept | needed
