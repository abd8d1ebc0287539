"""The data as the model sees them: units with their constants, covariates, groups and doses."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats, Integers
from ...censoring import column, label_text
from ...errors import DataError, ModelError, suggest
from ...formulas import Design, split_offsets
from ..declarations import Expression, finite_number
from ..equations.events import TIME
from ..equations.system import System
from .clock import Clock
from .dose_table import read_doses
from .doses import Doses
from .schedule import Schedule
from .units import Units, describe_units
from .varying import Course, pack, read_courses


@dataclass(frozen=True, eq=False)
class Cohort:
    """Some units, fitted or not. Every field has an entry for each.

    Attributes:
        labels: Their labels as text; None for a unit that stands for no one in particular.
        shown: What to call them in results.
        X: The design matrices of all parameters with a population value, side by side, and then the offsets.
        groups: Their groups' labels; None where there is none.
        constants: The values of the constants, and then those of the varying quantities as `pack` has them.
    """

    labels: tuple[str | None, ...]
    shown: tuple[Any, ...]
    X: Floats
    groups: tuple[str | None, ...]
    constants: Floats

    def take(self, at: list[int]) -> "Cohort":
        labels, shown, groups = (tuple(f[u] for u in at) for f in (self.labels, self.shown, self.groups))
        return Cohort(labels, shown, self.X[at], groups, self.constants[at])


class Study:
    """Reads the fitted rows, and then any others in the same way.

    Attributes:
        designs: The covariates of each parameter that has a population value.
        offsets: Each `offset()` in their formulas, with its parameter's name.
        cohort: The fitted units.
        schedule: The fitted rows.
        undosed: The fitted units that a table of doses by unit does not name.
    """

    def __init__(
        self,
        system: System,
        frame: pd.DataFrame,
        unit: str | None,
        time: str,
        t0: Expression,
        doses: Any,
        scope: Mapping[str, Any] | None,
    ) -> None:
        self.unit, self.time, self.clock, self._system = unit, time, Clock.of(frame, time, t0), system
        self.units = Units.read(column(frame, unit) if unit is not None else pd.Series(1, frame.index))
        self.index, self.group = frame.index, _group_column(system)
        self.groups = None if self.group is None else self._groups(frame, self.units, self.group)
        rows = self.units.first_rows(frame)
        self.designs, self.offsets = dict[str, Design](), list[tuple[str, Design]]()
        for name, parameter in system.pooled.items():
            text, offsets = split_offsets(parameter.formula or "1", rows, scope)
            self.designs[name] = Design.build(text, rows, scope)
            self.offsets += [(name, offset) for offset in offsets]
        self._courses: dict[str | None, list[Course]] = {}
        self._keep_courses(frame)
        if not isinstance(doses, Doses):
            doses = self._read_doses(doses, self.units.labels)
        self.doses, self.undosed = doses.completed(self.units.labels), doses.unnamed(self.units.labels)
        self.cohort, of_row = self.read(frame, fitted=True)
        self.schedule = self.rows_in(frame, self.cohort, of_row)

    @property
    def unit_level_columns(self) -> tuple[str, ...]:
        """The columns of constants and covariates."""
        constants = [p.value for p in self._system.constants.values() if isinstance(p.value, str)]
        return tuple(dict.fromkeys([*constants, *(c for d in self.formulas for c in d.columns)]))

    @property
    def varying_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(p.column for p in self._system.varying.values()))

    @property
    def formulas(self) -> list[Design]:
        """The designs and then the offsets, as their columns stand in `Cohort.X`."""
        return [*self.designs.values(), *(design for _, design in self.offsets)]

    def read(
        self, frame: pd.DataFrame, labelled: bool = True, fitted: bool = False
    ) -> tuple[Cohort, Integers]:
        """The units in some rows, and each row's unit. Unless `labelled`, the unit column may be absent."""
        named = self.unit is not None and (labelled or self.unit in frame)
        table = pd.DataFrame({name: column(frame, name) for name in self.unit_level_columns}, frame.index)
        if self.unit is not None and named:
            units = Units.read(column(frame, self.unit))
        elif len(table.columns):
            alike = table.reset_index(drop=True).groupby(list(table), dropna=False, sort=False, observed=True)
            units = Units.read(alike.ngroup())
        else:
            units = Units.read(pd.Series(1, frame.index))
        for name in (name for design in self.formulas for name in design.columns):
            units.check_constant(table[name], name)
        rows = units.first_rows(table)
        matrices = [design.matrix(None if fitted else rows) for design in self.formulas]
        constants = [
            units.numbers(table, p.value) if isinstance(p.value, str) else np.full(len(units), p.value)
            for p in self._system.constants.values()
        ]
        groups: tuple[str | None, ...] = (None,) * len(units)
        if self.group is not None and self.group in frame:
            found = self._groups(frame, units, self.group)
            groups = tuple(found.labels[g] for g in found.of_row)
        unnamed = self.units.labels[0] if self.unit is None else None
        labels = units.labels if named else (unnamed,) * len(units)
        nothing = np.empty((len(units), 0))
        X, values = np.hstack([nothing, *matrices]), np.column_stack([nothing, *constants])
        if self._system.varying:
            values = np.hstack([values, pack(self._read_courses(frame, units, labels))])
        return Cohort(labels, units.values, X, groups, values), units.of_row

    def typical(self, shown: str) -> Cohort:
        """One unit with the fitted units' mean covariates and median constants. Nothing varies within it."""
        X = self.cohort.X.mean(axis=0)
        constants = np.median(self.cohort.constants[:, : len(self._system.constants)], axis=0)
        if self._courses:
            medians = [[np.median(course.values) for course in own] for own in self._courses.values()]
            constants = np.r_[constants, pack([list(map(Course.level, np.median(medians, axis=0)))])[0]]
        return Cohort((None,), (shown,), X[None], (None,), constants[None])

    def with_constants(self, cohort: Cohort, given: Mapping[str, Any]) -> Cohort:
        """The units under other constants: for each, a number or a dict by unit. It holds a Varying still."""
        count, width = len(self._system.constants), len(self._system.varying) + 1
        places = {name: slice(i, i + 1) for i, name in enumerate(self._system.constants)}
        places |= {name: slice(count + i, None, width) for i, name in enumerate(self._system.varying, 1)}
        names, constants = list(places), cohort.constants.copy()
        shown = [label_text(label) for label in cohort.shown]
        for name, value in given.items():
            if name not in names:
                raise ModelError(f"constants: the model has no Constant {name!r}. {suggest(name, names)}")
            for label, number in (
                value.items() if hasattr(value, "items") else dict.fromkeys(shown, value).items()
            ):
                if label_text(label) not in shown:
                    raise DataError(f"constants: there is no unit {label!r} here. {suggest(label, shown)}")
                constants[np.equal(shown, label_text(label)), places[name]] = finite_number(number, name)
        return replace(cohort, constants=constants)

    def times(self, frame: pd.DataFrame) -> Floats:
        return self.clock.times(column(frame, self.time))

    def rows(self, cohort: Cohort, unit: Integers, times: Floats, doses: Any = None) -> Schedule:
        """Rows of a cohort's units, under the fitted doses or under others."""
        if doses is None:
            tables = [self.doses.of(label) for label in cohort.labels]
        else:
            shown = tuple(map(label_text, cohort.shown))
            others = self._read_doses(doses, shown + self.units.labels)
            if unnamed := others.unnamed(shown):
                raise DataError(
                    f"The doses replace the fitted ones, but have none for {describe_units(unnamed)}. Add "
                    "each unit's doses, or a row with amount 0 for none; or drop the unit column, to give "
                    "every unit the same."
                )
            tables = list(map(others.of, shown))
        t0 = self.clock.t0
        if self._system.start is not None:
            t0 = float(np.concatenate([times, *(table[:, TIME] for table in tables)]).min())
        return Schedule(unit, times, t0, cohort.constants, tables)

    def rows_in(self, frame: pd.DataFrame, cohort: Cohort, unit: Integers, doses: Any = None) -> Schedule:
        """The same for the rows of a table, which may say that some come after the doses at their times."""
        schedule = self.rows(cohort, unit, self.times(frame), doses)
        stepping = np.array([bool(len(table) or self._system.varying) for table in schedule.doses])
        return replace(schedule, after_dose=self.clock.after_dose(frame) & stepping[unit])

    def _keep_courses(self, frame: pd.DataFrame) -> None:
        """Those of the units in the study's own rows. With no Varying, there are none."""
        courses = self._read_courses(frame, self.units, self.units.labels)
        self._courses = self._courses | dict(zip(self.units.labels, courses, strict=False))

    def _read_courses(
        self, frame: pd.DataFrame, units: Units, labels: tuple[str | None, ...]
    ) -> list[list[Course]]:
        """By unit and quantity. A fitted unit keeps its fitted values until the rows say otherwise."""
        by_quantity = []
        for q, declared in enumerate(self._system.varying.values()):
            name = declared.column
            if name not in frame and all(label in self._courses for label in labels):
                frame = frame.assign(**{name: np.nan})
            courses = [
                self._courses[label][q].updated(course) if label in self._courses else course
                for label, course in zip(
                    labels, read_courses(declared, frame, units, self.clock), strict=True
                )
            ]
            if empty := [units.labels[u] for u, course in enumerate(courses) if not len(course.times)]:
                raise DataError(f"The column {name!r} has no value for {describe_units(empty)}. Fill one in.")
            if None in labels and any(np.ptp(course.values) for course in courses):
                raise DataError(
                    f"The column {name!r} differs between rows that name no unit, so they could be one "
                    f"unit's course or several units. Add the column {self.unit!r}."
                )
            by_quantity.append(courses)
        return [list(own) for own in zip(*by_quantity, strict=True)]

    def _read_doses(self, given: Any, labels: tuple[str, ...]) -> Doses:
        return read_doses(given, self.unit, self.clock, self._system, dict.fromkeys(labels))

    @staticmethod
    def _groups(frame: pd.DataFrame, units: Units, name: str) -> Units:
        units.check_constant(column(frame, name), name)
        return Units.read(units.first_rows(frame[[name]])[name])


def _group_column(system: System) -> str | None:
    columns = list(dict.fromkeys(p.group for p in system.pooled.values() if p.group is not None))
    if len(columns) > 1:
        raise ModelError(f"A model has one grouping level above its units, but these name {columns}.")
    return columns[0] if columns else None
