"""The values that a column must hold for an expression of it to give a wanted result."""

import ast
from typing import Any

import numpy as np
import pandas as pd

from ..errors import ModelError
from .coercion import flags, numbers
from .expressions import evaluate, evaluate_numbers
from .frames import column
from .syntax import columns_in, function_name

_INVERSES: dict[str, Any] = {
    "log": np.exp,
    "log2": np.exp2,
    "log10": lambda result: 10.0**result,
    "log1p": np.expm1,
    "exp": np.log,
    "sqrt": np.square,
}
# For each operator: its left operand from the result and the right one, and the other way round.
_OPERANDS: dict[type, Any] = {
    ast.Add: (np.subtract, np.subtract),
    ast.Sub: (np.add, lambda result, left: left - result),
    ast.Mult: (np.divide, np.divide),
    ast.Div: (np.multiply, lambda result, left: left / result),
    ast.Pow: (
        lambda result, right: result ** (1 / right),
        lambda result, left: np.log(result) / np.log(left),
    ),
}


@np.errstate(all="ignore")
def solve(node: ast.expr, target: Any, frame: pd.DataFrame) -> Any:
    """The column, read once by arithmetic and calls, for which `node` is `target`."""
    match node:
        case ast.Name():
            return target
        case _ if isinstance(target, list):
            pass  # text cannot come out of arithmetic
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as op):
            return solve(node.operand, -target if isinstance(op, ast.USub) else target, frame)
        case ast.Call(args=[argument]):
            return solve(argument, _INVERSES[function_name(node)](target), frame)
        case ast.BinOp(op=op) if type(op) in _OPERANDS:
            sides = ((node.left, node.right), (node.right, node.left))
            for (unknown, known), operand in zip(sides, _OPERANDS[type(op)], strict=True):
                if not columns_in(known):
                    return solve(unknown, operand(target, evaluate_numbers(known, frame)), frame)
    raise ModelError(f"{ast.unparse(node)!r} cannot be inverted. Compute it as a column first.")


def solve_flag(node: ast.expr, target: Any, frame: pd.DataFrame) -> Any:
    """The column for which a condition on it is `target`, in the data's own values where they serve."""
    (name,) = columns_in(node)
    candidates = _candidates(node, column(frame, name))
    results = flags(evaluate(node, candidates.to_frame(name)), name, "true")
    choices = [int(np.argmax(results == wanted)) for wanted in (0, 1)]
    return candidates.array.take(np.where(target, choices[1], choices[0]))


def _candidates(node: ast.expr, series: pd.Series) -> pd.Series:
    """The column's values, commonest first, then values on each side of the condition's constants."""
    if series.dtype.kind == "b":
        return pd.Series([False, True])
    seen = series.value_counts().index.tolist()
    constants = [part.value for part in ast.walk(node) if isinstance(part, ast.Constant)]
    words = [constant for constant in constants if isinstance(constant, str)]
    if words and series.dtype.kind in "OSU":
        return pd.Series([*seen, *words, f"not {words[0]}"])
    if not any(isinstance(part, ast.Compare) for part in ast.walk(node)):
        return pd.Series([0, 1])
    nearby = [sign * c + step for c in numbers(constants, "") for sign in (1, -1) for step in (0, -1, 1)]
    values = numbers([*seen, *nearby, 0, 1], str(series.name))
    return pd.Series(values.astype(int) if series.dtype.kind in "iu" and not (values % 1).any() else values)
