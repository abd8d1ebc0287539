"""One model fitted to each subset of a table: each analyte, say, or each site."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from ..censoring import as_frame, column, label_text, refuse_rows
from ..checks.refits import attempt_fits
from ..engine.options import FitOptions
from ..errors import DataError, ModelError, StancensWarning, warn
from ..fit import Fit
from ..formulas.columns import clean_predictor
from ..multistate.model import MultiState
from ..ode import OdeModel
from ..regression.model import Regression

Builder = Callable[[pd.DataFrame], Regression | MultiState | OdeModel]
_MOST_SUBSETS = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class Fits(Mapping[Hashable, Fit]):
    """The result of `fit_each`: each subset's fit, by its label.

    Attributes:
        failures: The error of each subset that has no fit.
        warnings: What was warned of, for each subset that had warnings.
    """

    _fits: Mapping[Hashable, Fit]
    _by: list[str]
    _spellings: Mapping[Hashable, Hashable]
    failures: Mapping[Hashable, str]
    warnings: Mapping[Hashable, list[str]]

    def __getitem__(self, label: Hashable) -> Fit:
        label = self._spellings.get(label, label)
        if label in self.failures:
            raise KeyError(f"{label!r} has no fit: {self.failures[label]}")
        return self._fits[label]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    def summary(self, prob: float = 0.95, *, population: bool = False) -> pd.DataFrame:
        """Every fit's summary, by subset and parameter."""
        tables = [fit.summary(prob, population=population) for fit in self.values()]
        rows = [
            (*label, name) if len(self._by) > 1 else (label, name)  # type: ignore[misc]
            for label, table in zip(self, tables, strict=True)
            for name in table.index
        ]
        last = "parameter"
        while last in self._by:  # laboratories call an analyte that
            last += "_"
        return pd.concat(tables).set_axis(pd.MultiIndex.from_tuples(rows, names=[*self._by, last]))

    def __repr__(self) -> str:
        return "\n".join(
            [
                f"{len(self)} of {len(self) + len(self.failures)} subsets were fitted.",
                *(f"- {label!r} failed: {error}" for label, error in self.failures.items()),
                *(f"- {label!r}: {' '.join(messages)}" for label, messages in self.warnings.items()),
            ]
        )


def fit_each(
    build: Builder,
    data: pd.DataFrame,
    by: str | list[str],
    *,
    executor: Executor | None = None,
    **options: Any,
) -> Fits:
    """Fit a model to each subset. Failures are warned of and listed in `failures`; the rest are kept.

    Args:
        build: Makes a model from a subset's rows, such as `partial(Regression, "reported(result) ~ depth")`.
        data: The whole table.
        by: The column, or columns, whose values define the subsets: at most 100,000 of them. Labels are
            read as a formula reads levels, so `"lead"` and `"lead "` are one subset.
        executor: Any `concurrent.futures.Executor`. By default, fits take turns on this machine.
        **options: Those of `fit`.

    Raises:
        ModelError: If no subset could be fitted.
    """
    if not callable(build):
        raise ModelError(
            f"build must make a model from rows, as partial(sc.Regression, formula) does, not {build!r}."
        )
    fitting, frame = FitOptions.read(**options), as_frame(data)
    names = _column_names(by, frame)
    subsets, spellings = _split(frame, names)
    results = attempt_fits(partial(_fit_one, build), list(subsets.values()), fitting, executor, "Fitting")
    attempts = dict(zip(subsets, results, strict=True))
    fits = Fits(
        {label: one.result for label, one in attempts.items() if one.result is not None},
        names,
        spellings,
        {label: one.error for label, one in attempts.items() if one.result is None},
        {label: one.warnings for label, one in attempts.items() if one.warnings},
    )
    if not fits:
        raise ModelError(repr(fits))
    if fits.failures or fits.warnings:
        warn(repr(fits), StancensWarning)
    return fits


def _column_names(by: Any, frame: pd.DataFrame) -> list[str]:
    """As text, which is how `as_frame` names a column called 0."""
    one = not pd.api.types.is_list_like(by) or (isinstance(by, tuple) and str(by) in frame)
    names = [str(name) for name in ([by] if one else by)]
    if not names or len(set(names)) < len(names):
        raise DataError("by= takes the name of a column of labels, or a list of different names.")
    return names


def _split(frame: pd.DataFrame, names: list[str]) -> tuple[dict[Hashable, pd.DataFrame], dict[Any, Any]]:
    """Each subset's rows by its label, and its label by each way in which the data write it."""
    written = pd.DataFrame({name: column(frame, name).array for name in names}, frame.index)
    first = ~written.duplicated().to_numpy()
    if first.sum() > _MOST_SUBSETS:
        raise DataError(
            f"by={names!r} makes {first.sum():,} subsets, over the limit of {_MOST_SUBSETS:,}. "
            "Give a column of labels, not of measurements, or call fit_each on parts of the table."
        )
    for name, values in written.items():
        blanks = [label for label in values[first].tolist() if not label_text(label)]
        unlabelled = values.astype(object).isna() | values.isin(blanks)
        refuse_rows(frame.index, unlabelled, f"{name!r} is missing", "Fill it in, or drop the rows yourself.")
    levels = [clean_predictor(written[name], name, categorical=True) for name in names]
    number = frame.groupby([one.cat.codes.to_numpy() for one in levels]).ngroup().to_numpy()
    labels, spellings = (
        _labels([one[first] for one in part]) for part in (levels, [written[n] for n in names])
    )
    by_number = dict(zip(number[first], labels, strict=True))
    subsets = {by_number[key]: rows for key, rows in frame.groupby(number)}
    return subsets, dict(zip(spellings, labels, strict=True))


def _labels(columns: list[pd.Series]) -> list[Any]:
    return list(zip(*columns, strict=True)) if len(columns) > 1 else list(columns[0])


def _fit_one(build: Builder, rows: pd.DataFrame, options: FitOptions) -> Fit:
    model = build(rows)
    if not isinstance(model, Regression | MultiState | OdeModel):
        raise ModelError(f"build must return a model that is not yet fitted, not a {type(model).__name__}.")
    return model.fit(**vars(options))
