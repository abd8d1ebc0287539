"""A factor's values on any rows. What it learns from the fitted rows, such as a mean, it learns once."""

import ast
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from formulaic.materializers import FactorValues
from formulaic.parser.types import Factor

from ..arrays import Rows
from ..censoring import describe_rows, refuse_rows
from ..errors import DataError, ModelError, StancensError
from ..format_1 import in_format_1
from .columns import unseen_level
from .expressions import Expression
from .functions import FUNCTIONS

# A column's name, and whether it is read as categories whatever it holds.
Reading = tuple[str, bool]
Columns = Mapping[Reading, pd.Series]

_SUMMARIES = (Number, str, np.generic, np.ndarray, list, tuple, pd.Series, pd.Index)


@dataclass(frozen=True, eq=False)
class Transform:
    """An expression, rewritten to hold what it learnt.

    Attributes:
        expression: The factor as it was written.
        borrowed: The names that it takes from the caller.
        tree: The rewritten expression.
        constants: What its other names stand for: the caller's, summaries of columns, and bases' knots.
        readings: The column that each of the remaining names stands for.
        data: Those columns in the fitted rows.
        rows: Their number.
    """

    expression: Expression
    borrowed: tuple[str, ...]
    tree: ast.Expression
    constants: dict[str, Any]
    readings: dict[str, Reading]
    data: Columns
    rows: int

    @classmethod
    def learn(
        cls,
        expression: Expression,
        readings: Mapping[ast.Name, Reading],
        data: Columns,
        rows: int,
        borrowed: Mapping[str, Any],
    ) -> "Transform":
        names = {node.col_offset: f"{node.id}_{int(key[1])}" for node, key in readings.items()}
        transform = cls(
            expression,
            tuple(borrowed),
            ast.parse(expression.hidden, mode="eval"),
            {**expression.stand_ins.strings, **borrowed},
            {names[node.col_offset]: reading for node, reading in readings.items()},
            {reading: data[reading] for reading in readings.values()},
            rows,
        )
        _Learner(transform, names).visit(transform.tree)
        return transform

    @property
    def text(self) -> str:
        return self.expression.text

    @property
    def is_listed(self) -> bool:
        """Whether it is made of parts that are known to work row by row."""
        return self.expression.unlisted is None and not self.borrowed

    def adopt_state(self, other: "Transform") -> None:
        """Use the means and knots that a term of the same form learns."""
        other.run(other.tree.body, other.data)
        self.constants.update({k: v for k, v in other.constants.items() if isinstance(v, dict)})

    def fitted(self, index: pd.Index) -> Any:
        """On the fitted rows, whose labels these are."""
        return self._complete(self.run(self.tree.body, self.data), index)

    def new(self, data: Columns, index: pd.Index) -> Any:
        """On other rows."""
        if not self.is_listed and not (self._is_row_by_row and self._ignores_fitted_rows(data, len(index))):
            raise ModelError(
                f"The term {self.text!r} gives a row a value that depends on the other rows, or that has "
                "changed since the fit, so it cannot be worked out for new or changed rows. Compute it as a "
                "column of the data and fit again. center(x), scale(x) and x - x.mean() do work."
            )
        values = self._complete(self.run(self.tree.body, data), index)
        # A column's own levels were checked as it was read.
        if is_categorical(values) and not isinstance(self.tree.body, ast.Name):
            found = pd.Series(as_table(values)[:, 0])
            if (unseen := ~found.isin(self._levels).to_numpy()).any():
                rows = describe_rows(index, unseen)
                raise unseen_level(found[unseen].tolist()[0], self.text, self._levels, rows)
        return values

    def run(self, tree: ast.expr, data: Columns) -> Any:
        """The value of the tree or of a part of it."""
        if isinstance(tree, ast.Name) and tree.id in self.readings:
            return data[self.readings[tree.id]]
        # Copies, so that a function which works in place cannot change the model's columns.
        columns = {name: data[key].copy(deep=not self.is_listed) for name, key in self.readings.items()}
        names = {**FUNCTIONS, **_ARITHMETIC, **self.constants, **columns}
        try:
            code = compile(ast.fix_missing_locations(ast.Expression(tree)), "<formula>", "eval")
            with np.errstate(all="ignore"):
                return eval(code, names)
        except StancensError:
            raise
        except Exception as error:
            raise DataError(
                f"The term {self.text!r} cannot be computed from these rows. {type(error).__name__}: {error}"
            ) from error

    def _table(self, data: Columns) -> Any:
        return as_table(self.run(self.tree.body, data))

    @cached_property
    def _fitted_table(self) -> Any:
        return self._table(self.data)

    @cached_property
    def _levels(self) -> pd.Index:
        return pd.Index(pd.unique(self._fitted_table[:, 0]))

    def _complete(self, values: Any, index: pd.Index) -> Any:
        """One value on each row, in a form that formulaic encodes without a guess."""
        if np.isscalar(values):
            values = np.full(len(index), values)
        if not isinstance(values, FactorValues | dict | pd.DataFrame) and np.ndim(values) == 1:
            series = pd.Series(values)
            values = series if series.dtype.kind in "biuf" else series.astype("category")
        if (length := len(next(iter(values.values())) if isinstance(values, dict) else values)) != len(index):
            raise DataError(f"The term {self.text!r} gives {length:,} values for {len(index):,} rows.")
        if is_categorical(values) and not self.is_listed and not in_format_1():
            missing = pd.isna(as_table(values)[:, 0])
            refuse_rows(index, missing, f"The term {self.text!r} is missing", "Give every row a category.")
        return values

    @cached_property
    def _is_row_by_row(self) -> bool:
        """Whether some fitted rows get the same values when they stand alone, or in another order."""
        table, everyone = self._fitted_table, np.arange(self.rows)
        picked = {0, self.rows - 1, self.rows // 2}
        for values in (values for values in self.data.values() if values.dtype.kind == "f"):
            picked |= {int(values.argmin()), int(values.argmax())}
        trials = [everyone[::-1], everyone[::2], *(np.array([row, row]) for row in picked)]
        return all(self._gives(_take(self.data, rows), table[rows]) for rows in trials)

    def _ignores_fitted_rows(self, data: Columns, rows: int) -> bool:
        """Whether these rows and the fitted ones leave each other's values alone."""
        alone = self._table(data)
        if alone.shape[1:] != self._fitted_table.shape[1:] or (self.data and len(alone) != rows):
            return False
        joined = {key: pd.concat([fitted, data[key]], ignore_index=True) for key, fitted in self.data.items()}
        return not self.data or self._gives(joined, np.concatenate([self._fitted_table, alone]))

    def _gives(self, data: Columns, expected: Any) -> bool:
        with suppress(DataError):
            found = self._table(data)
            if found.shape != expected.shape:
                return False
            if found.dtype.kind == expected.dtype.kind == "f":
                slack = 1e-10 * np.abs(self._fitted_table).max(axis=0)
                return bool(np.isclose(found, expected, rtol=1e-10, atol=slack, equal_nan=True).all())
            return bool(((found == expected) | (pd.isna(found) & pd.isna(expected))).all())
        return False


def is_categorical(values: Any) -> bool:
    if isinstance(values, FactorValues):
        return values.__formulaic_metadata__.kind is Factor.Kind.CATEGORICAL
    return isinstance(getattr(values, "dtype", None), pd.CategoricalDtype)


def as_table(values: Any) -> Any:
    """A factor's values by (row, column), before they are encoded."""
    values = values.__wrapped__ if isinstance(values, FactorValues) else values
    table = np.column_stack(list(values.values())) if isinstance(values, dict) else np.asarray(values)
    return table.reshape(len(table), -1) if table.ndim else table.reshape(1, 1)


def _take(data: Columns, rows: Rows) -> Columns:
    return {key: values.iloc[rows].reset_index(drop=True) for key, values in data.items()}


class _Learner(ast.NodeTransformer):
    """Rewrites a transform's tree from the leaves up. `names` are those of its columns, by position."""

    def __init__(self, transform: Transform, names: Mapping[int, str]) -> None:
        self._transform, self._names, self._enclosed = transform, names, 0

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Name):
            return ast.Name(self._names.get(node.col_offset, node.id), node.ctx)
        # Inside these, a part has names of its own and cannot be run alone.
        encloses = isinstance(node, ast.Lambda | ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp)
        self._enclosed += encloses
        self.generic_visit(node)
        self._enclosed -= encloses
        match node:
            case ast.BinOp(op=ast.Add() | ast.Sub()) if not in_format_1():
                node.left, node.right = _call("_number", node.left), _call("_number", node.right)
            case ast.UnaryOp(op=ast.USub()) if not in_format_1():
                node.operand = _call("_number", node.operand)
            case ast.BinOp(op=ast.Pow()):
                return _call("_power", node.left, node.right)
            case ast.Call() if not self._enclosed:
                self._prepare(node)
                return self._frozen(node)
            case ast.Subscript() | ast.Attribute() if not self._enclosed:
                return self._frozen(node)
        return node

    def _prepare(self, call: ast.Call) -> None:
        function = self._transform.run(call.func, self._transform.data)
        if isinstance(function, np.ufunc) and len(call.args) > function.nin and not in_format_1():
            raise ModelError(  # NumPy would take the next one as the place for its result
                f"In {self._transform.text!r}, {function.__name__} takes {function.nin} "
                f"argument{'s' * (function.nin > 1)}, not {len(call.args)}."
            )
        if getattr(function, "__is_stateful_transform__", False):
            call.keywords.append(ast.keyword("_state", self._constant({})))

    def _frozen(self, node: ast.expr) -> ast.expr:
        """A part that sums up the rows, such as `age.mean()`, keeps the value that it has now."""
        transform = self._transform
        if transform.is_listed:
            return node
        value = transform.run(node, transform.data)
        is_summary = isinstance(value, _SUMMARIES) and not isinstance(value, FactorValues)
        if is_summary and (not hasattr(value, "__len__") or np.shape(value)[:1] != (transform.rows,)):
            return self._constant(value)
        return node

    def _constant(self, value: Any) -> ast.Name:
        name = f"_learnt{len(self._transform.constants)}"
        self._transform.constants[name] = value
        return ast.Name(name, ast.Load())


def _call(function: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(function, ast.Load()), list(arguments), [])


def _number(values: Any) -> Any:
    """In NumPy, the sum of two booleans is their "or"."""
    return values.astype(float) if getattr(values, "dtype", None) == np.dtype(bool) else values


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int):
        float(base) ** exponent  # overflows at once where whole numbers would fill the memory
    return base**exponent


_ARITHMETIC = {"_number": _number, "_power": _power}
