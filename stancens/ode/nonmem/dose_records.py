"""From dose and reset records to a model's table of doses."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats
from ...censoring import describe_values, label_text
from ...errors import ModelError
from .records import DOSE_ITEMS, Records


def dose_table(records: Records, time: Floats, states: Mapping[Any, str]) -> pd.DataFrame:
    """In the table's order, and with its index. A subject with no dose has a row with amount 0."""
    amount, rate, every, repeats, steady = _items(records)
    state, repeated = _states(records, states), (repeats > 0) | (steady > 0)
    optional = {
        "rate": np.where(rate != 0, rate, np.nan),
        "every": np.where(repeated, every, np.nan),
        "repeats": np.where(repeated, repeats, np.nan),
        "steady_state": steady.astype(int),
        "reset": records.is_reset,
    }
    columns = {records.names["TIME"]: time, "state": state, "amount": amount}
    columns |= {name: values for name, values in optional.items() if np.nan_to_num(values).any()}
    table = records.frame[[records.names["ID"]]].assign(**columns)
    kept = records.is_dose | records.is_reset
    if records.is_dose.any():
        first = np.diff(records.subject, prepend=-1) != 0
        undosed = first & ~np.isin(records.subject, records.subject[kept])
        table.loc[undosed, "state"] = state[records.is_dose][0]
        kept |= undosed
    return table[kept]


def _items(records: Records) -> list[Floats]:
    refuse, is_dose = records.refuse, records.is_dose
    records.codes("SS", (0, 1, 2), "The codes are 0, 1 (steady state) and 2 (added to earlier doses).")
    amount, rate, every, repeats, steady = items = [records.numbers(item) for item in DOSE_ITEMS]
    for item, values in zip(DOSE_ITEMS, items, strict=True):
        remedy = "Give a dose EVID 1 and a record of its own, or else empty the cell."
        refuse(~is_dose & (values != 0), f"{item} is given on a record that is not a dose", remedy)
        if item != "RATE":
            refuse((values < 0) | np.isinf(values), f"{item} is negative or infinite", "Correct it.")
    remedy = (
        "It is 0 for a bolus, above 0 for an infusion, and -1 or -2 if the model gives the rate or duration."
    )
    refuse(((rate < 0) & ~np.isin(rate, (-1, -2))) | np.isinf(rate), "RATE is not supported", remedy)
    constant = (amount == 0) & (steady > 0) & (every == 0) & ((rate > 0) | (rate == -1))
    refuse(
        is_dose & ~constant & (np.isnan(records.numbers("AMT", np.nan)) | ((amount == 0) & (rate != 0))),
        "A dose has no AMT",
        "Fill it in. Only a constant infusion at steady state has none: it has a RATE and SS, and no II.",
    )
    refuse(repeats % 1 != 0, "ADDL is not a whole number", "It counts the doses after the first.")
    refuse(
        ((repeats > 0) | ((steady > 0) & ~constant)) & (every == 0),
        "ADDL or SS has no II",
        "Give the interval.",
    )
    if not records.names.keys() & {"ADDL", "SS"}:
        refuse(every > 0, "The table has neither ADDL nor SS, but II is given", "Add one, or drop II.")
    return items


def _states(records: Records, states: Mapping[Any, str]) -> np.ndarray:
    """Each dose's. One with no CMT goes to the first compartment, as in NONMEM."""
    if not isinstance(states, Mapping) or not all(isinstance(name, str) for name in states.values()):
        raise ModelError(f"states must name the state of each CMT, as in {{1: 'gut'}}, not {states!r}.")
    known, given = {label_text(key): name for key, name in states.items()}, records.labels("CMT")
    records.refuse(
        np.char.startswith(given.astype(str), "-"),
        "A negative CMT, which turns a compartment off, is not supported",
        "To empty every compartment, use EVID 3. For urine, model the amount excreted so far.",
    )
    default = next(iter(known)) if len(known) == 1 else "1"
    given = np.where(np.isin(given, ["", "0"]), default, given)
    if (unknown := records.is_dose & ~np.isin(given, list(known))).any():
        problem = f"A dose goes to CMT {describe_values(given[unknown])}, which states= does not name,"
        records.refuse(unknown, problem, f"Add it, as in states={{{given[unknown][0]}: 'gut'}}.")
    return np.array([known.get(one) for one in np.where(records.is_dose, given, "")], dtype=object)
