"""One model fitted to each subset of a table: each analyte, say, or each site."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from ..censoring import as_frame, column, refuse_rows
from ..checks.refits import attempt_fits
from ..engine.options import FitOptions
from ..errors import ModelError, StancensWarning, warn
from ..fit import Fit
from ..ode import OdeModel
from ..regression.model import Regression

Builder = Callable[[pd.DataFrame], Regression | OdeModel]


@dataclass(frozen=True, eq=False, repr=False)
class Fits(Mapping[Hashable, Fit]):
    """The result of `fit_each`: each subset's fit, by its label.

    Attributes:
        failures: The error of each subset that has no fit.
        warnings: What was warned of, for each subset that had warnings.
    """

    _fits: Mapping[Hashable, Fit]
    _by: list[str]
    failures: Mapping[Hashable, str]
    warnings: Mapping[Hashable, list[str]]

    def __getitem__(self, label: Hashable) -> Fit:
        if label in self.failures:
            raise KeyError(f"{label!r} has no fit: {self.failures[label]}")
        return self._fits[label]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """Every fit's summary, by subset and parameter."""
        return pd.concat(
            {label: fit.summary(prob) for label, fit in self.items()}, names=[*self._by, "parameter"]
        )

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
        by: The column, or columns, whose values define the subsets.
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
    names = [by] if isinstance(by, str) else list(by)
    for name in names:
        unlabelled = column(frame, name).isna().to_numpy()
        refuse_rows(frame.index, unlabelled, f"{name!r} is missing", "Fill it in, or drop the rows yourself.")
    keys = [frame[name].array for name in names]
    subsets = dict(list(frame.groupby(keys if len(keys) > 1 else keys[0], observed=True)))
    results = attempt_fits(partial(_fit_one, build), list(subsets.values()), fitting, executor, "Fitting")
    attempts = dict(zip(subsets, results, strict=True))
    fits = Fits(
        {label: one.result for label, one in attempts.items() if one.result is not None},
        names,
        {label: one.error for label, one in attempts.items() if one.result is None},
        {label: one.warnings for label, one in attempts.items() if one.warnings},
    )
    if not fits:
        raise ModelError(repr(fits))
    if fits.failures or fits.warnings:
        warn(repr(fits), StancensWarning)
    return fits


def _fit_one(build: Builder, rows: pd.DataFrame, options: FitOptions) -> Fit:
    return build(rows).fit(**vars(options))
