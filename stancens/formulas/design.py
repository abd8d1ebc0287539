"""A frozen recipe for the design matrix, shared by fitting and prediction."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor, Term

from ..arrays import Floats
from ..censoring import column, describe_rows, too_deep
from ..errors import DataError, ModelError
from ..format_1 import in_format_1, shared_states
from ..memory import require_memory
from .algebra import expand
from .columns import clean_like, read_predictor
from .empty_cells import EmptyCells
from .expressions import Expression
from .stand_ins import StandIns
from .transform import Columns, Transform, as_table, is_categorical

_MOST_COLUMNS = 2000
_MOST_CELLS = 50_000  # columns, before those of empty cells are left out
_COPIES_WHILE_FITTING = 5


@dataclass(frozen=True, eq=False)
class Design:
    """formulaic's terms and encodings, with checks where it would drop rows or accept an unseen level.

    Attributes:
        text: The right side of a formula.
        names: The matrix's columns.
        fitted: The matrix of the rows that it was built on.
    """

    text: str
    names: tuple[str, ...]
    fitted: Floats
    _data: Columns
    _spec: formulaic.ModelSpec
    _transforms: list[Transform]
    _in_cells: list[int]  # the columns of interactions with a category
    _empty: EmptyCells | None = None

    @classmethod
    def build(cls, text: str, frame: pd.DataFrame, scope: Mapping[str, Any] | None = None) -> "Design":
        """Learn levels and transforms from `frame`.

        The user's own formula may take functions and constants from `scope` (see `callers_names`). With no
        scope the text is taken to come from a file, and may hold only syntax that is safe to run.
        """
        terms, parents, expressions = _parse(text, frame)
        for expression in expressions if scope is None else ():
            expression.check_storable()
        marked = {e.columns[node] for e in expressions for node in e.categories if node in e.columns}
        data: dict[tuple[str, bool], pd.Series] = {}
        transforms = []
        for expression in expressions:
            borrowed = expression.borrowed(scope or {}, len(frame), list(frame.columns))
            readings = {
                node: (name, name in marked if in_format_1() else node in expression.categories)
                for node, name in expression.columns.items()
            }
            for name, categorical in dict.fromkeys(key for key in readings.values() if key not in data):
                values = read_predictor(column(frame, name), name, categorical)
                data[name, categorical] = values.reset_index(drop=True)
            transforms.append(Transform.learn(expression, readings, data, len(frame), borrowed))
        for leader, follower in shared_states([transform.text for transform in transforms]):
            transforms[follower].adopt_state(transforms[leader])
        factors = {transform.text: transform.fitted(frame.index) for transform in transforms}
        _refuse_nesting_in_a_number(parents, factors)
        _refuse_too_wide(terms, factors, len(frame))
        spec = formulaic.ModelSpec(formula=formulaic.SimpleFormula(terms), na_action="ignore", output="numpy")
        matrix, spec = _encode(spec, factors, frame.index)
        in_cells = [
            position
            for term, positions in spec.term_indices.items()
            if term.degree > 1 and any(_has_levels(factors[f.expr]) for f in _variables(term))
            for position in positions
        ]
        return cls(text, tuple(spec.column_names), matrix, data, spec, transforms, in_cells)

    def without_empty_cells(self, shrunk: bool = False) -> "Design":
        """Without the columns of interactions that no row can tell apart from the others.

        Coefficients that are `shrunk` need not be told apart, so only columns of zeros are then left out.
        """
        if not self._in_cells or not (empty := EmptyCells.of(self.fitted, self._in_cells, shrunk)):
            return self
        names = tuple(self.names[k] for k in empty.kept)
        return replace(self, names=names, fitted=self.fitted[:, empty.kept], _empty=empty)

    @property
    def columns(self) -> tuple[str, ...]:
        """The data columns that it reads."""
        return tuple(dict.fromkeys(name for name, _ in self._data))

    @property
    def terms(self) -> dict[tuple[str, ...], list[int]]:
        """The columns of each term but the intercept, by its factors."""
        kept = np.arange(len(self.names)) if self._empty is None else self._empty.kept
        found = {
            tuple(factor.expr for factor in _variables(term)): np.flatnonzero(np.isin(kept, columns)).tolist()
            for term, columns in self._spec.term_indices.items()
        }
        return {factors: columns for factors, columns in found.items() if factors and columns}

    def matrix(self, frame: pd.DataFrame | None = None) -> Floats:
        """The matrix of new rows, or of the fitted ones."""
        if frame is None:
            return self.fitted
        data = {
            key: clean_like(column(frame, key[0]), key[0], fitted).reset_index(drop=True)
            for key, fitted in self._data.items()
        }
        factors = {transform.text: transform.new(data, frame.index) for transform in self._transforms}
        matrix = _encode(self._spec, factors, frame.index)[0]
        if self._empty is None:
            return matrix
        self._empty.refuse(matrix, self._spec, frame.index)
        return matrix[:, self._empty.kept]

    def check_storable(self) -> None:
        """Raise unless `build` could make this again with no scope, as it must for a saved fit."""
        for transform in self._transforms:
            transform.expression.check_storable()
            for name in transform.borrowed:
                raise ModelError(
                    f"{self.text!r} cannot be saved: {name!r} comes from your code. Use a column."
                )


def _parse(text: str, frame: pd.DataFrame) -> tuple[list[Term], list[Term], list[Expression]]:
    """The terms, those that others are nested in, and their factors, all named in the user's words."""
    stand_ins = StandIns()
    try:
        hidden = stand_ins.hide(text, frame.columns)
        terms, parents = expand(text, hidden, stand_ins)
        factors = dict.fromkeys(factor.expr for term in terms for factor in _variables(term))
        expressions = [Expression.parse(factor, stand_ins) for factor in factors]
    except RecursionError, MemoryError:
        raise too_deep() from None
    except SyntaxError as error:
        raise ModelError(f"Cannot read the formula {text!r}: {error.msg}.") from None
    names = pd.Index(["Intercept", *(expression.text for expression in expressions)])
    for name in names[names.duplicated()]:
        raise DataError(
            f"The column {name!r} has the name of a parameter or of another term. Rename it, or leave it out."
        )

    def named(term: Term) -> Term:
        return Term(
            Factor(stand_ins.show(factor.expr), eval_method="lookup") if factor.expr in factors else factor
            for factor in term.factors
        )

    return list(map(named, terms)), list(map(named, parents)), expressions


def _variables(term: Term) -> list[Factor]:
    return [factor for factor in term.factors if factor.eval_method is not Factor.EvalMethod.LITERAL]


def _has_levels(values: Any) -> bool:
    """Whether a factor is a category, or stands for one by taking two values."""
    if is_categorical(values):
        return True
    table = as_table(values)
    return table.shape[1] == 1 and bool(((table == table.min()) | (table == table.max())).all())


def _refuse_nesting_in_a_number(parents: list[Term], factors: Mapping[str, Any]) -> None:
    for name in (factor.expr for term in parents for factor in term.factors):
        if name in factors and not _has_levels(factors[name]) and not in_format_1():
            raise ModelError(
                f"Between terms, a / b means b within each level of a, but {name!r} is a number. For a ratio "
                f"write I({name} / ...), for levels C({name}) / ..., and for a product {name} + {name}:..."
            )


def _refuse_too_wide(terms: list[Term], factors: Mapping[str, Any], rows: int) -> None:
    codes = {name: pd.factorize(as_table(v)[:, 0])[0] for name, v in factors.items() if is_categorical(v)}
    levels = {name: int(values.max()) + 1 for name, values in codes.items()}
    widths = {name: levels.get(name) or as_table(values).shape[1] for name, values in factors.items()}
    cells = width = 0
    for term in terms:
        names = [factor.expr for factor in _variables(term)]
        crossed = [name for name in names if name in codes]
        numeric = math.prod(widths[name] for name in names if name not in codes)
        # formulaic tries every subset of a term's categories, even of those with one level.
        cells += numeric * math.prod(max(levels[name], 2) for name in crossed)
        if cells <= _MOST_CELLS and len(crossed) > 1:
            width += numeric * len(pd.MultiIndex.from_arrays([codes[name] for name in crossed]).unique())
        else:
            width += numeric * math.prod(levels[name] for name in crossed)
    remedy = "Use fewer terms or rows."
    if levels:
        widest = max(levels, key=levels.__getitem__)
        remedy = f"Column {widest!r} has {levels[widest]:,} levels: merge some, or write (1 | {widest})."
    if (width > _MOST_COLUMNS and not in_format_1()) or cells > _MOST_CELLS:
        raise DataError(
            f"The formula makes about {cells:,} coefficients and a matrix of "
            f"{8 * cells * rows / 1e9:.2g} GB; the limit is {_MOST_COLUMNS:,} coefficients. {remedy}"
        )
    size = 8 * rows * max(_COPIES_WHILE_FITTING * width, 3 * cells)
    require_memory(size, f"A design of {rows:,} rows by {cells:,} columns", remedy)


def _encode(
    spec: formulaic.ModelSpec, factors: Mapping[str, Any], index: pd.Index
) -> tuple[Floats, formulaic.ModelSpec]:
    try:
        with np.errstate(all="ignore"):
            result = spec.get_model_matrix(pd.DataFrame(index=pd.RangeIndex(len(index))), context=factors)
            matrix = np.asarray(result, dtype=float)
    except (FormulaicError, TypeError, ValueError) as error:
        raise DataError(
            f"The terms {str(spec.formula)!r} cannot be computed from these rows. {error}"
        ) from None
    if (bad := ~np.isfinite(matrix)).any():
        first = bad.any(axis=0).argmax()
        raise DataError(
            f"The term {result.model_spec.column_names[first]!r} is NaN or infinite in "
            f"{describe_rows(index, bad[:, first])}. Change the transform, or drop the rows yourself."
        )
    return matrix, result.model_spec
