"""From DV, MDV, DVID, CENS and LIMIT to a column for each outcome, with the package's censoring codes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...arrays import Floats, Mask
from ...censoring import EXACT, INTERVAL, LEFT, MISSING, RIGHT, describe_rows, describe_values, label_text
from ...errors import DataWarning, ModelError, warn
from .records import Records


def outcome_columns(records: Records, outcomes: Mapping[Any, str] | None) -> dict[str, Any]:
    """DV, empty where it is not a measurement; and the columns to add. Each has a value for every record."""
    dv = records.names["DV"]
    values = _values(records)
    censoring = _censoring(records, values)
    columns: dict[str, Any] = {dv: values}
    for name, own in _outcomes(records, ~np.isnan(values), outcomes).items():
        columns[name] = np.where(own, values, np.nan)
        for part, cells in censoring.items():
            columns[f"{name}_{part}"] = np.where(own, cells, MISSING if part == "code" else np.nan)
    if "CENS" in records.names:
        columns[records.names["CENS"]] = np.where(np.isnan(values), 0, records.numbers("CENS")).astype(int)
    return columns


def _values(records: Records) -> Floats:
    values, flagged = records.numbers("DV", np.nan), records.numbers("CENS") != 0
    given = np.nan_to_num(values) != 0
    marked = records.numbers("MDV") == 1
    # With EVID and no MDV, it is EVID that says what is missing.
    plain = "EVID" in records.names and "MDV" not in records.names
    records.refuse(
        given & (records.evid != 0) & ~marked & (not plain),
        "DV is given on a record that is not an observation",
        "Give a measurement a record of its own, with EVID 0. If it is not one, set MDV to 1.",
    )
    remedy = "Put the limit of quantification in DV."
    records.refuse(records.is_measured & flagged & np.isnan(values), "CENS is set, but DV is empty,", remedy)
    if (unused := (given | flagged) & ~records.is_measured & ~(records.is_dose & marked)).any():
        warn(
            f"DV is not used in {describe_rows(records.frame.index, unused)}, where MDV is 1 or EVID is not "
            "0. Leaving out values below a limit biases a fit. To keep them, set MDV to 0, CENS to 1 and DV "
            "to the limit.",
            DataWarning,
        )
    if "MDV" in records.names and (empty := records.is_measured & np.isnan(values)).any():
        warn(
            f"DV is empty, though MDV is 0, in {describe_rows(records.frame.index, empty)}. It counts as "
            "missing, where NONMEM would read 0.",
            DataWarning,
        )
    return np.where(records.is_measured, values, np.nan)


def _censoring(records: Records, values: Floats) -> dict[str, Any]:
    """The arguments of `censored`, if the table has any censoring."""
    if not records.names.keys() & {"CENS", "LIMIT"}:
        return {}
    side = records.codes("CENS", (-1, 0, 1), "It is 1 below the limit in DV, -1 above it, and otherwise 0.")
    limit = records.numbers("LIMIT", np.nan)
    bounded = np.isfinite(limit) & ~np.isnan(values)
    records.refuse(
        bounded & (side != 0) & (side * (values - limit) <= 0),
        "LIMIT is on the wrong side of DV",
        "It is the interval's other end: below DV where CENS is 1, and above it where CENS is -1.",
    )
    if (unused := bounded & (side == 0)).any():
        warn(
            f"LIMIT is not used where CENS is 0, as in {describe_rows(records.frame.index, unused)}. Monolix "
            "reads it so too, but nlmixr2 would truncate the distribution there. Empty it in those rows.",
            DataWarning,
        )
    between = bounded & (side != 0)
    return {
        "code": np.select([between, side == 1, side == -1], [INTERVAL, LEFT, RIGHT], EXACT),
        "lower": np.where(between, np.minimum(values, limit), np.nan),
        "upper": np.where(between, np.maximum(values, limit), np.nan),
    }


def _outcomes(records: Records, measured: Mask, given: Mapping[Any, str] | None) -> dict[str, Mask]:
    """The records of each outcome, by its column's name. Without DVID, it is CMT that tells them apart."""
    item, dv = "DVID" if "DVID" in records.names else "CMT", records.names["DV"]
    labels = records.labels(item)
    found = list(dict.fromkeys(labels[measured]))
    if given is None and len(set(found) - {""}) < 2:
        return {dv: measured}
    records.refuse(measured & (labels == ""), f"{item} does not say which outcome is measured", "Fill it in.")
    if given is None:
        given = {label: f"{dv}_{label}" for label in found}
        warn(
            f"{dv!r} holds several outcomes, by {item}. Give an Observation for each of the new columns "
            f"{describe_values(list(given.values()))}, or name them with outcomes=.",
            DataWarning,
        )
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given.values()):
        raise ModelError(f"outcomes must name a column for each {item}, as in {{1: 'conc'}}, not {given!r}.")
    names = {label_text(label): name for label, name in given.items()}
    if (unknown := measured & ~np.isin(labels, list(names))).any():
        problem = f"{item} is {describe_values(labels[unknown])}, which outcomes= does not name,"
        records.refuse(unknown, problem, "Add it, or drop these records.")
    of_record = np.array([names.get(label) for label in labels], dtype=object)
    return {name: measured & (of_record == name) for name in names.values()}
