"""Outcomes that contradict the MDV or CENS column which their rows still have."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...censoring import EXACT, MISSING, RIGHT, describe_rows
from ...errors import DataWarning, warn
from ...results.model import Response


def warn_of_unread_flags(frame: pd.DataFrame, responses: Sequence[Response]) -> None:
    """A limit, or the 0 on a dose record, is easily fitted as a measurement."""
    names = {name.strip().upper(): name for name in frame}
    if not names.keys() & {"AMT", "EVID", "MDV"}:
        return
    evid, mdv, cens = (
        pd.to_numeric(frame[names[item]], errors="coerce").to_numpy(float, na_value=0)
        if item in names
        else np.zeros(len(frame))
        for item in ("EVID", "MDV", "CENS")
    )
    codes = np.array([response.observed.outcome.code for response in responses])
    measured = (codes != MISSING).any(axis=0)
    exact = measured & np.isin(codes, (EXACT, MISSING)).all(axis=0)
    for rows, problem, remedy in (
        (
            measured & ((evid != 0) | (mdv == 1)),
            "EVID or MDV says that nothing was measured, but the outcome has a value,",
            "Empty it there, as sc.read_nonmem does with DV; or drop those two columns.",
        ),
        (
            (exact & (cens != 0)) | ((codes == RIGHT).any(axis=0) & (cens == 1)),
            "The outcome is not censored as CENS says",
            "After sc.read_nonmem, write it as censored(DV, DV_code, DV_lower, DV_upper); or drop CENS.",
        ),
    ):
        if rows.any():
            warn(f"{problem} in {describe_rows(frame.index, rows)}. {remedy}", DataWarning)
