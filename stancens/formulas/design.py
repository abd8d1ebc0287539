"""A frozen recipe for the design matrix, shared by fitting and prediction."""

import builtins
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.materializers import FactorValues
from formulaic.transforms import TRANSFORMS, C

from ..arrays import Floats
from ..censoring import column, describe_rows
from ..errors import DataError, ModelError, suggest
from ..memory import require_memory
from .columns import clean_like, clean_predictor, unseen_level
from .expressions import Expression
from .syntax import quote_columns

_MOST_COLUMNS = 2000
_COPIES_WHILE_FITTING = 5


@dataclass(frozen=True, eq=False)
class Design:
    """formulaic's terms, with checks where it would drop rows or accept an unseen level.

    Attributes:
        text: The right side of a formula.
        names: The matrix's columns.
        fitted: The matrix of the rows that it was built on.
        data: The data columns that it reads, cleaned: floats, booleans and categoricals.
    """

    text: str
    names: tuple[str, ...]
    fitted: Floats
    data: pd.DataFrame
    _spec: formulaic.ModelSpec
    _expressions: list[Expression]
    _borrowed: Mapping[str, Any]

    @classmethod
    def build(cls, text: str, frame: pd.DataFrame, scope: Mapping[str, Any] | None = None) -> "Design":
        """Learn levels and transforms from `frame`.

        The user's own formula may take functions and constants from `scope` (see `callers_names`). With no
        scope the text is taken to come from a file, and may hold only syntax that is safe to run.
        """
        formula = _parse(quote_columns(text, frame.columns))
        terms = [[Expression.of(factor) for factor in term.factors] for term in formula]
        expressions = [expression for term in terms for expression in term]
        for expression in expressions if scope is None else ():
            expression.check_storable(tuple(frame.columns))
        columns, borrowed = _resolve(expressions, frame, scope or {})
        if "Intercept" in columns:
            raise DataError("The column 'Intercept' has the name of a parameter. Rename it, or leave it out.")
        marked = {name for expression in expressions for name in expression.categories}
        cleaned = {name: clean_predictor(column(frame, name), name, name in marked) for name in columns}
        data = _frame(cleaned, frame.index)
        _refuse_too_wide(terms, data)
        spec = formulaic.ModelSpec(formula=formula, na_action="ignore", output="numpy")
        matrix, spec = _evaluate(spec, data, borrowed)
        return cls(text, tuple(spec.column_names), matrix, data, spec, expressions, borrowed)

    @property
    def columns(self) -> tuple[str, ...]:
        """The data columns that it reads."""
        return tuple(self.data.columns)

    def matrix(self, frame: pd.DataFrame | None = None) -> Floats:
        """The matrix of new rows, or of the fitted ones."""
        if frame is None:
            return self.fitted
        cleaned = {name: clean_like(column(frame, name), name, fitted) for name, fitted in self.data.items()}
        return _evaluate(self._spec, _frame(cleaned, frame.index), self._borrowed)[0]

    def check_storable(self) -> None:
        """Raise unless `build` could make this again with no scope, as it must for a saved fit."""
        for expression in self._expressions:
            expression.check_storable(self.columns)
        for name in self._borrowed:
            raise ModelError(f"{self.text!r} cannot be saved: {name!r} comes from your code. Use a column.")


def _parse(text: str) -> formulaic.SimpleFormula:
    try:
        formula = formulaic.Formula(text)
    except (FormulaicError, SyntaxError) as error:
        reason = str(error).partition("\n")[0]
        raise ModelError(
            f"Cannot read the formula {text!r}: {reason} Put a name with spaces or symbols in `backticks`."
        ) from None
    if not isinstance(formula, formulaic.SimpleFormula):
        raise ModelError(f"{text!r} must be a sum of terms, with no ~ or bare |.")
    return formula


def _resolve(
    expressions: list[Expression], frame: pd.DataFrame, scope: Mapping[str, Any]
) -> tuple[list[str], dict[str, Any]]:
    """The columns that are read, and the names that are borrowed from the caller."""
    columns, borrowed = [], {}
    for expression in expressions:
        for name in expression.functions - _FUNCTIONS.keys():
            if callable(scope.get(name)):
                borrowed[name] = scope[name]
            elif not hasattr(builtins, name):
                raise ModelError(
                    f"There is no function {name!r} for {expression.text!r}. {suggest(name, _FUNCTIONS)}"
                )
        for name in expression.values:
            if name in frame.columns or name == expression.text:
                columns.append(name)
            elif name in scope and name not in _FUNCTIONS and np.size(scope[name]) != len(frame):
                # Never one value per row, which would stand in for a misspelt column.
                borrowed[name] = scope[name]
            elif name not in _FUNCTIONS:
                columns.append(name)
    return list(dict.fromkeys(columns)), borrowed


def _refuse_too_wide(terms: list[list[Expression]], data: pd.DataFrame) -> None:
    levels = {name: len(values.cat.categories) for name, values in data.items() if values.dtype == "category"}
    width = sum(math.prod(levels.get(name, 1) for factor in term for name in factor.values) for term in terms)
    remedy = "Use fewer terms or rows."
    if levels:
        widest = max(levels, key=levels.__getitem__)
        remedy = f"Column {widest!r} has {levels[widest]:,} levels: merge some, or write (1 | {widest})."
    size = 8 * width * len(data)
    if width > _MOST_COLUMNS:
        raise DataError(
            f"The formula makes about {width:,} coefficients and a matrix of {size / 1e9:.2g} GB; "
            f"the limit is {_MOST_COLUMNS:,} coefficients. {remedy}"
        )
    require_memory(
        _COPIES_WHILE_FITTING * size, f"A design of {len(data):,} rows by {width:,} columns", remedy
    )


def _frame(columns: Mapping[Any, pd.Series], index: pd.Index) -> pd.DataFrame:
    return pd.DataFrame({name: values.array for name, values in columns.items()}, index, copy=False)


def _evaluate(
    spec: formulaic.ModelSpec, data: pd.DataFrame, borrowed: Mapping[str, Any]
) -> tuple[Floats, formulaic.ModelSpec]:
    try:
        with np.errstate(all="ignore"):
            result = spec.get_model_matrix(data.reset_index(drop=True), context={**_FUNCTIONS, **borrowed})
            matrix = np.asarray(result, dtype=float)
    except DataError:
        raise
    except (FormulaicError, TypeError, ValueError) as error:
        raise DataError(
            f"The terms {str(spec.formula)!r} cannot be computed from these rows. {error}"
        ) from None
    if (bad := ~np.isfinite(matrix)).any():
        first = bad.any(axis=0).argmax()
        raise DataError(
            f"The term {result.model_spec.column_names[first]!r} is NaN or infinite in "
            f"{describe_rows(data.index, bad[:, first])}. Change the transform, or drop the rows yourself."
        )
    return matrix, result.model_spec


def _strict_categories(data: Any, *args: Any, **kwargs: Any) -> Any:
    """formulaic's `C`, which by itself treats an unlisted level as the reference."""
    marked = C(data, *args, **kwargs)
    encode = marked.__formulaic_metadata__.encoder

    def encoder(values: Any, encoder_state: dict[str, Any], **settings: Any) -> Any:
        known = kwargs.get("levels", encoder_state.get("categories"))
        found = pd.Series(data)
        if known is not None and len(unseen := found[~found.isin(known)]):
            raise unseen_level(unseen.tolist()[0], str(found.name), pd.Index(known))
        return encode(values, encoder_state=encoder_state, **settings)

    return FactorValues(marked, encoder=encoder)


_FUNCTIONS = {**TRANSFORMS, "C": _strict_categories, "abs": np.abs, "log1p": np.log1p, "sqrt": np.sqrt}
