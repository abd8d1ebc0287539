"""New units' rows, read as the fitted ones were."""

from dataclasses import replace
from typing import Any

import pandas as pd

from ...censoring import as_frame, column, spelt_as
from ...errors import DataError, ModelError
from ..data.clock import AFTER_DOSE
from ..data.study import Study
from ..data.units import Units, describe_units
from ..hierarchy import Hierarchy
from ..nonmem.mistakes import warn_of_unread_flags
from ..target import Target


def new_target(target: Target, rows: Any, doses: Any) -> Target:
    """The same model of other units. Its covariates keep their fitted levels and transforms."""
    h, fitted = target.hierarchy, target.hierarchy.study
    if fitted.unit is None:
        raise ModelError("The model has no unit=, so it has no population from which a new unit could come.")
    if h.unpooled:
        raise ModelError(
            f"{h.parameter_names[h.unpooled[0]]!r} is Individual, so the fit says nothing of its value in a "
            "new unit. Make it Random."
        )
    frame = spelt_as(as_frame(rows), set(target.responses[0].data))
    if seen := [one for one in Units.read(column(frame, fitted.unit)).labels if one in fitted.units.labels]:
        raise DataError(
            f"The fit already holds {describe_units(seen)}, whose rows would count twice. If these are other "
            "units, give them new labels. If they are the same, add the rows to the data and fit again."
        )
    hierarchy = Hierarchy(target.program.system, _NewStudy(fitted, frame, doses), h.correlated)
    others = [*target.responses[0].data, AFTER_DOSE]
    responses = tuple(one.of_rows(frame).predicted_by(one.predictors, *others) for one in target.responses)
    warn_of_unread_flags(frame, responses)
    return replace(target, hierarchy=hierarchy, responses=responses)


class _NewStudy(Study):
    """Its typical unit is still that of the fitted study, and it knows that study's groups too."""

    def __init__(self, fitted: Study, frame: pd.DataFrame, doses: Any) -> None:
        vars(self).update(vars(fitted))
        self.typical = fitted.typical  # type: ignore[method-assign]
        self.units, self.index = Units.read(column(frame, str(self.unit))), frame.index
        if self.group is not None and fitted.groups is not None:
            own = self._groups(frame, self.units, self.group)
            every = Units.read(pd.Series([*own.values, *fitted.groups.values], dtype=object))
            self.groups = replace(every, of_row=every.of_row[own.of_row])
        if doses is not None:
            self.doses = self._read_doses(doses, self.units.labels + fitted.units.labels)
        if unknown := self.doses.unnamed(self.units.labels):
            raise DataError(
                f"The doses of {describe_units(unknown)} are not known. Give each new unit's in doses=, with "
                "an amount of 0 for none. It can be left out only if all the fitted units had the same."
            )
        self.doses = self.doses.completed(self.units.labels)
        self._keep_courses(frame)
        self.cohort, of_row = self.read(frame)
        self.schedule = self.rows_in(frame, self.cohort, of_row)
