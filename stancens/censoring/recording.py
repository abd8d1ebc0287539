"""Censoring simulated values, and writing them as each left-side form would have recorded them."""

import ast
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..errors import ModelError
from .coercion import flags, numbers, per_row
from .expressions import evaluate, evaluate_numbers
from .forms import exact, limits
from .frames import column, refuse_rows
from .laboratory import write_results
from .outcome import EXACT, INTERVAL, LEFT, RIGHT, Censored
from .syntax import columns_in, function_name

Censoring = (
    Mapping[str, Any] | tuple[Any, Any] | Censored | Callable[[Floats, np.random.Generator], Censored] | None
)
_NO_LIMIT = {"left": -np.inf, "right": np.inf}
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


def censor(
    truth: Floats,
    censoring: Censoring,
    arguments: Mapping[str, ast.expr],
    frame: pd.DataFrame,
    rng: np.random.Generator,
) -> Censored:
    """What would be known of `truth` under this censoring."""
    if callable(censoring):
        outcome = censoring(truth, rng)
        if not isinstance(outcome, Censored) or len(outcome) != len(frame):
            raise ModelError(f"The censoring function must return a Censored with {len(frame)} rows.")
        return outcome
    given = {
        side: per_row(frame, limit, f"censoring {side}")
        for side, limit in _sides(censoring, arguments, frame).items()
        if limit is not None
    }
    values = pd.Series(truth, index=frame.index, name="truth")
    return limits(values, **given) if given else exact(values)


def _sides(censoring: Censoring, arguments: Mapping[str, ast.expr], frame: pd.DataFrame) -> dict[str, Any]:
    if isinstance(censoring, Censored):
        if not censoring.limits_known:
            raise ModelError(
                "The limits in force on each row are not known, so new values cannot be censored as the data "
                "were. Pass censoring=, such as {'right': 365} or a function (truth, rng) -> Censored, or "
                "give left= and right= in the formula."
            )
        return {"left": censoring.left, "right": censoring.right}
    if isinstance(censoring, tuple | list) and len(censoring) == 2:
        return dict(zip(_NO_LIMIT, censoring, strict=True))
    if isinstance(censoring, Mapping) and set(censoring) <= set(_NO_LIMIT):
        kept = [side for side in _NO_LIMIT if side in arguments and side not in censoring]
        return {side: _limit_in_formula(side, arguments, frame) for side in kept} | dict(censoring)
    raise ModelError(
        "censoring= must be a dict with the keys 'left' and 'right', a (left, right) pair, a Censored, or "
        f"a function (truth, rng) -> Censored, not {censoring!r}."
    )


def _limit_in_formula(side: str, arguments: Mapping[str, ast.expr], frame: pd.DataFrame) -> Floats:
    limit = evaluate_numbers(arguments[side], frame)
    return np.where(np.isnan(limit), _NO_LIMIT[side], limit)


def write(
    form: str,
    arguments: Mapping[str, ast.expr],
    options: Mapping[str, str],
    frame: pd.DataFrame,
    outcome: Censored,
) -> pd.DataFrame:
    """A copy of `frame` in which the form's arguments hold `outcome`, as far as they can."""
    result = frame.copy()
    targets = _targets(form, outcome, options)
    written: set[str] = set()
    for key, node in arguments.items():
        names = columns_in(node)
        if key in _NO_LIMIT:
            limit = _limit_to_write(key, outcome)
            if not names or np.array_equal(limit, evaluate_numbers(node, frame)):
                continue
            targets[key] = limit
        is_flag = key in ("event", "flag")
        # In survival(time, time < 365) the flag follows from what has been written.
        if key not in targets or not names or (is_flag and written.intersection(names)):
            continue
        if len(names) > 1:
            raise ModelError(f"{ast.unparse(node)!r} reads several columns. Compute it as one column first.")
        result[names[0]] = (solve_flag if is_flag else solve)(node, targets[key], frame)
        written.update(names)
    return result


def _targets(form: str, outcome: Censored, options: Mapping[str, str]) -> dict[str, Any]:
    """The value that each argument must take."""
    code, value = outcome.code, outcome.value
    if form == "reported":
        return {"text": write_results(outcome, options.get("decimal", "."))}
    if form == "interval":
        ends = {"lower": outcome.lower, "upper": outcome.upper}
        return {key: np.where(np.isinf(end), np.nan, end) for key, end in ends.items()}
    lower, upper = (np.where(code == INTERVAL, end, value) for end in (outcome.lower, outcome.upper))
    flags = {"event": code == EXACT, "flag": code == LEFT}
    return {"y": value, "time": value, "code": np.array(code), "lower": lower, "upper": upper, **flags}


def _limit_to_write(side: str, outcome: Censored) -> Floats:
    if (limit := getattr(outcome, side)) is not None:
        return np.array(limit)
    return np.where(outcome.code == (LEFT if side == "left" else RIGHT), outcome.value, _NO_LIMIT[side])


def check_same(read: Censored, outcome: Censored, index: pd.Index) -> None:
    """Refuse a table that does not read back as the outcome that was written to it."""
    same = read.code == outcome.code
    for first, second in ((read.lower, outcome.lower), (read.upper, outcome.upper)):
        size = np.abs(second[np.isfinite(second)])
        same &= np.isclose(first, second, rtol=1e-9, atol=1e-9 * np.median(size) if size.size else 0)
    refuse_rows(
        index,
        ~same,
        "It would read something else",
        "A limit that is to change must be a column; interval(lower, upper) can record every kind of row.",
    )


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
