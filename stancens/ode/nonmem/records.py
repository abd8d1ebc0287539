"""A table's records, with its data items found by name and their codes checked."""

import csv
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats, Mask
from ...censoring import as_frame, describe_values, label_text, numbers, refuse_rows
from ...errors import DataError
from ..data.units import Units

DOSE_ITEMS = ("AMT", "RATE", "II", "ADDL", "SS")
_ITEMS = ("ID", "TIME", "DV", "EVID", "MDV", "CMT", "CENS", "LIMIT", "DVID", *DOSE_ITEMS)
# Columns that change what a table means to the programs that read them, with what to do instead.
_UNREAD = {
    name: remedy
    for names, remedy in {
        "DATE DAT1 DAT2 DAT3": "Give TIME as the time since each subject's start",
        "CONT": "Put each event on one record",
        "L2": "Errors on different records are always independent",
        "YTYPE": "Call it DVID",
        "ADM": "Call it CMT, and say with states= where each kind of dose goes",
        "DUR TINF": "Give these doses a RATE of AMT over the duration",
    }.items()
    for name in names.split()
}
_EVID = (
    "The codes are 0 (an observation), 1 (a dose), 2 (another event), 3 (a reset) and 4 (a reset and a "
    "dose). rxode2's 101 is a bolus, which is 1 here."
)


class Records:
    """Empty rows are left out, and a cell that holds `.` is empty.

    Attributes:
        names: The table's own name for each item that it has.
        subject: Each record's, counted from 0 in the table's order.
        evid: As given, or else as NM-TRAN would fill it in.
    """

    def __init__(self, table: Any) -> None:
        frame = _read_file(Path(table)) if isinstance(table, str | os.PathLike) else table
        frame = as_frame(as_frame(frame).rename(columns=str.strip))
        self.frame = frame = as_frame(frame.apply(_without_dots).dropna(how="all"))
        keys = pd.Series([name.lstrip("#@").strip().upper() for name in frame], frame.columns)
        self.names = _find_items(keys)
        self._refuse_comments(keys)
        self.subject = self._subjects()
        self.time = self.numbers("TIME", empty=np.nan)
        self.refuse(~np.isfinite(self.time), "TIME is missing or infinite", "Fill it in.")
        mdv = self.codes("MDV", (0, 1), "It is 1 where DV is not a measurement, and otherwise 0.")
        dosed = (self.numbers("AMT") != 0) | (self.numbers("RATE") != 0)
        self.evid = np.where(dosed, 1, 2 * mdv)
        if "EVID" in self.names:
            self.evid = self.codes("EVID", range(5), _EVID)
        self.is_dose, self.is_reset = np.isin(self.evid, (1, 4)), self.evid >= 3
        self.is_measured = (self.evid == 0) & (mdv == 0)
        self._refuse_unread(keys)

    @property
    def covariates(self) -> list[str]:
        return [name for name in self.frame if name not in self.names.values()]

    def numbers(self, item: str, empty: float = 0.0) -> Floats:
        """An item's values, with `empty` where a cell or the whole column is missing."""
        if item not in self.names:
            return np.full(len(self.frame), empty)
        values = numbers(self.frame[self.names[item]], self.names[item])
        return np.where(np.isnan(values), empty, values)

    def labels(self, item: str) -> np.ndarray:
        """An item's values as text, which is empty for a missing value."""
        if item not in self.names:
            return np.full(len(self.frame), "", dtype=object)
        codes, found = pd.factorize(self.frame[self.names[item]])
        return np.array([*map(label_text, found.tolist()), ""], dtype=object)[codes]

    def codes(self, item: str, known: Collection[int], remedy: str) -> Floats:
        values = self.numbers(item)
        if (unknown := ~np.isin(values, list(known))).any():
            self.refuse(
                unknown, f"{item} is {describe_values(values[unknown])}, which is not supported,", remedy
            )
        return values

    def refuse(self, mask: Mask, problem: str, remedy: str) -> None:
        refuse_rows(self.frame.index, mask, problem, remedy)

    def _subjects(self) -> np.ndarray:
        units = Units.read(self.frame[self.names["ID"]])
        starts = np.diff(units.of_row, prepend=-1) != 0
        if (again := starts & pd.Series(units.of_row).duplicated().to_numpy()).any():
            self.refuse(
                again,
                f"The ID {describe_values([units.labels[u] for u in units.of_row[again]])} comes back later,",
                "NONMEM would start a new subject there. If it is one, give it an ID of its own. If not, "
                "sort the table with sort_values([ID, TIME], kind='stable').",
            )
        return np.cumsum(starts) - 1

    def _refuse_comments(self, keys: pd.Series) -> None:
        first = self.frame.iloc[:, 0].astype(str).str.strip()
        marked = first.str.startswith("#") | ((first.str.upper() == "C") & (keys.iloc[0] in ("C", "COMMENT")))
        remedy = "Only a control stream says whether to ignore them. Drop them, or take off the mark."
        self.refuse(marked.to_numpy(dtype=bool, na_value=False), "Records are marked as comments", remedy)

    def _refuse_unread(self, keys: pd.Series) -> None:
        for name, key in keys[keys.isin(list(_UNREAD))].items():
            cells = self.frame[name]
            if key in ("DUR", "TINF"):  # beside a RATE, it is a covariate
                matters = (self.is_dose & (self.numbers("RATE") == 0) & (numbers(cells, name) > 0)).any()
            elif key in ("ADM", "YTYPE"):
                matters = cells[self.is_dose if key == "ADM" else self.is_measured].nunique() > 1
            else:
                matters = cells.nunique() > 1
            if matters:
                raise DataError(f"The column {name!r} is not supported. {_UNREAD[key]}; or else drop it.")


def _read_file(path: Path) -> pd.DataFrame:
    try:
        return pd.read_csv(
            path, sep=None, engine="python", skipinitialspace=True, index_col=False, encoding="utf-8-sig"
        )
    except (ValueError, csv.Error) as error:
        raise DataError(
            f"{str(path)!r} cannot be read as a table in UTF-8: {error}. Read it with pandas, and pass the "
            "data frame."
        ) from None


def _without_dots(cells: pd.Series) -> pd.Series:
    """With `.` as missing. If only numbers are left, they are held as numbers."""
    if cells.dtype.kind != "O" or not (dots := cells.astype(str).str.strip().isin([".", ""])).any():
        return cells
    kept = cells.astype(object).mask(dots)
    as_numbers = pd.to_numeric(kept, errors="coerce")
    return as_numbers if as_numbers.count() == kept.count() else kept


def _find_items(keys: pd.Series) -> dict[str, str]:
    # pandas reads a file's second DV as DV.1.
    stems = keys.str.replace(r"\.\d$", "", regex=True)
    if (twice := stems.isin(_ITEMS) & stems.duplicated(keep=False)).any():
        raise DataError(f"The columns {describe_values(keys.index[twice])} name the same item. Keep one.")
    names = {key: str(name) for name, key in keys.items() if key in _ITEMS}
    if absent := [item for item in ("ID", "TIME", "DV") if item not in names]:
        raise DataError(
            f"The table has no column {absent[0]}; its columns are {describe_values(keys.index)}. Its first "
            "line must name them as $INPUT does. Read it with pandas to skip lines or to rename columns."
        )
    return names
