"""The value of an expression of columns, worked out node by node and never by `eval`."""

import ast
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..errors import DataWarning, ModelError, suggest, warn
from .coercion import distinct_cells, flags, numbers
from .frames import canonical, column, describe_rows, refuse_rows
from .syntax import ARITHMETIC, COMPARISONS, FUNCTIONS, function_name


def evaluate(node: ast.expr, frame: pd.DataFrame) -> pd.Series:
    """A checked expression's value in each row, named by its text. A missing input stays missing."""
    if isinstance(node, ast.Name):
        return column(frame, node.id)
    return pd.Series(_compute(node, frame), index=frame.index, name=ast.unparse(node))


def evaluate_numbers(node: ast.expr, frame: pd.DataFrame) -> Floats:
    """The same, as floats."""
    return numbers(evaluate(node, frame), ast.unparse(node))


def _compute(node: ast.expr, frame: pd.DataFrame) -> Any:
    match node:
        case ast.Constant(value=str() as text):
            raise ModelError(f"{text!r} is text. Name a column without quotes, or in backticks: `{text}`.")
        case ast.Constant(value=value):
            return value
        case ast.UnaryOp(op=ast.Invert()):
            return ~_truth(node.operand, frame)
        case ast.UnaryOp(op=op):
            return (-1 if isinstance(op, ast.USub) else 1) * evaluate_numbers(node.operand, frame)
        case ast.BinOp(op=ast.BitAnd() | ast.BitOr() as op):
            combine = operator.and_ if isinstance(op, ast.BitAnd) else operator.or_
            return combine(_truth(node.left, frame), _truth(node.right, frame))
        case ast.BinOp(op=op):
            left, right = evaluate(node.left, frame), evaluate(node.right, frame)
            if isinstance(op, ast.Sub) and _holds_dates(left) and _holds_dates(right):
                return (pd.to_datetime(left, utc=True) - pd.to_datetime(right, utc=True)).array
            return _apply(ARITHMETIC[type(op)], node, left, right)
        case ast.Compare(ops=[op], comparators=[right]):
            return _compare(node.left, op, right, frame)
    assert isinstance(node, ast.Call)
    return _apply(FUNCTIONS[function_name(node)], node, evaluate(node.args[0], frame))


def _holds_dates(series: pd.Series) -> bool:
    return series.dtype.kind == "M" or pd.api.types.infer_dtype(series) in ("date", "datetime")


def _apply(function: Callable[..., Floats], node: ast.expr, *operands: pd.Series) -> Floats:
    inputs = [numbers(operand, str(operand.name)) for operand in operands]
    with np.errstate(all="ignore"):
        result = function(*inputs)
    missing = np.isnan(np.array(inputs)).any(axis=0)
    refuse_rows(
        operands[0].index,
        np.isnan(result) & ~missing,
        f"{ast.unparse(node)!r} is undefined",
        "Correct these rows, or use a transformation that suits their values.",
    )
    return np.where(missing, np.nan, result)


def _truth(node: ast.expr, frame: pd.DataFrame) -> pd.arrays.BooleanArray:
    values = flags(evaluate(node, frame), ast.unparse(node), "true")
    return pd.arrays.BooleanArray(values == 1, np.isnan(values))


def _compare(left: ast.expr, op: ast.cmpop, right: ast.expr, frame: pd.DataFrame) -> pd.arrays.BooleanArray:
    for subject, other in ((left, right), (right, left)):
        match other:
            case ast.Constant(value=str() as text) if isinstance(op, ast.Eq | ast.NotEq):
                equal = _equals_text(evaluate(subject, frame), text)
                return equal if isinstance(op, ast.Eq) else ~equal
            case ast.Constant(value=str() as text):
                raise ModelError(f"Text such as {text!r} can be compared only with == and !=.")
    first, second = evaluate_numbers(left, frame), evaluate_numbers(right, frame)
    return pd.arrays.BooleanArray(COMPARISONS[type(op)](first, second), np.isnan(first) | np.isnan(second))


def _equals_text(series: pd.Series, text: str) -> pd.arrays.BooleanArray:
    if series.dtype.kind in "iuf":
        values = numbers(series, str(series.name))
        return pd.arrays.BooleanArray(values == numbers(text, f"{series.name} == {text!r}"), np.isnan(values))
    positions, cells = distinct_cells(series)
    words, wanted = [canonical(str(cell).strip()) for cell in cells], canonical(text.strip())
    alike = [word for word in words if word != wanted and word.casefold() == wanted.casefold()]
    if alike:
        warn(f"{series.name!r} holds {alike[0]!r}, which does not count as {text!r}.", DataWarning)
    elif "" in words and wanted and set(words) - {"", wanted}:
        blank = describe_rows(series.index, np.array([not word for word in words] + [False])[positions])
        warn(
            f"{series.name!r} is blank in {blank}, which counts as not {text!r}. "
            "Write a value there, or make these rows missing.",
            DataWarning,
        )
    elif wanted not in words and len(words) > 1:
        warn(f"{series.name!r} is never {text!r}. {suggest(text, words)}", DataWarning)
    equal = np.array([word == wanted for word in words] + [False])
    return pd.arrays.BooleanArray(equal[positions], positions < 0)
