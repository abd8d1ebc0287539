"""`LeftSide`: the part of a formula that says how the outcome was recorded."""

import ast
import difflib
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..errors import DataError, ModelError, suggest
from . import expressions, recording, syntax
from .forms import censored, exact, interval, limits, nondetect, survival
from .laboratory import reported
from .outcome import Censored

FORMS: dict[str, Callable[..., Censored]] = {
    form.__name__: form for form in (censored, limits, survival, nondetect, interval, reported)
}
_OPTIONS = ("decimal", "thousands")


@dataclass(frozen=True)
class LeftSide:
    """A parsed left side. It holds only listed syntax, so reading one from a file runs no code.

    Attributes:
        text: The left side as it was written.
        form: The name of the form, or "exact" for a bare expression.
        arguments: The expression given for each of the form's arguments, the outcome first.
        options: The arguments that are settings, not values per row.
    """

    text: str
    form: str = field(repr=False, compare=False)
    arguments: dict[str, ast.expr] = field(repr=False, compare=False)
    options: dict[str, str] = field(repr=False, compare=False)

    @property
    def is_time(self) -> bool:
        return self.form in ("survival", "competing", "transition")

    @classmethod
    def parse(cls, text: str) -> "LeftSide":
        """Read text such as `survival(time, status == 2)`, or raise a `ModelError`."""
        tree = syntax.parse(text)
        form, arguments = "exact", {"y": tree}
        if isinstance(tree, ast.Call) and syntax.function_name(tree) not in syntax.FUNCTIONS:
            form, arguments = syntax.function_name(tree), _bind(tree)
        options = {key: _option(key, arguments.pop(key)) for key in _OPTIONS if key in arguments}
        left_side = cls(text.strip(), form, arguments, options)
        if not left_side.columns:
            raise ModelError(f"The left side {text!r} names no column. Write columns without quotes.")
        return left_side

    @property
    def name(self) -> str:
        """The outcome's name, for labels."""
        if self.form == "interval":
            return f"({ast.unparse(self.arguments['lower'])}, {ast.unparse(self.arguments['upper'])}]"
        return ast.unparse(next(iter(self.arguments.values())))

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads, in order."""
        names = (name for node in self.arguments.values() for name in syntax.columns_in(node))
        return tuple(dict.fromkeys(names))

    def other_events(self, frame: pd.DataFrame) -> str | None:
        """The column of a status such as `cause == "death"`, if it holds other kinds of event too."""
        match self.arguments.get("event"):
            case ast.Compare(left=ast.Name(id=name), ops=[ast.Eq()]) if frame[name].nunique() > 2:
                return name
        return None

    def evaluate(self, frame: pd.DataFrame) -> Censored:
        """The outcome of each row."""
        values = {key: expressions.evaluate(node, frame) for key, node in self.arguments.items()}
        return FORMS.get(self.form, exact)(**values, **self.options)

    def record(
        self, frame: pd.DataFrame, truth: Floats, censoring: recording.Censoring, rng: np.random.Generator
    ) -> pd.DataFrame:
        """A copy of `frame` from which this left side reads `truth`, censored.

        Args:
            frame: The rows, with the columns of this left side.
            truth: Each row's true value. Rows that are missing in `frame` get one too.
            censoring: None for the data's own limits; a `(left, right)` pair, or a dict with those keys,
                of numbers, column names, arrays or None; a `Censored`, for its limits; or a function
                `(truth, rng) -> Censored`. A side that a dict leaves out keeps the formula's limit.
            rng: Passed to that function.

        Raises:
            ModelError: If the limits are needed and unknown, or this left side cannot express the result.
        """
        if censoring is None:
            censoring = self.evaluate(frame)
        outcome = recording.censor(np.asarray(truth, dtype=float), censoring, self.arguments, frame, rng)
        refusal = f"The left side {self.text!r} cannot express the simulated outcome"
        try:
            result = recording.write(self.form, self.arguments, self.options, frame, outcome)
            recording.check_same(self.evaluate(result), outcome, frame.index)
        except (DataError, ModelError) as error:
            raise ModelError(f"{refusal} ({outcome.describe()}). {error}") from None
        return result


def _bind(call: ast.Call) -> dict[str, ast.expr]:
    name = syntax.function_name(call)
    if name in ("competing", "transition"):
        raise ModelError(
            f"{name}(...) has several kinds of event, each with its own hazard. Fit it with sc.MultiState, "
            "whose incidence(t) is the risk of each."
        )
    if name not in FORMS:
        listed = (
            f"Use one of {', '.join(FORMS)}, or a column, which {', '.join(syntax.FUNCTIONS)} can transform."
        )
        # A transform that is spelt nearly the same, as log is to logit, would be another model.
        is_form = name == "Surv" or difflib.get_close_matches(name.lower(), FORMS, cutoff=0.8)
        hint = suggest("survival" if name == "Surv" else name, FORMS) if is_form else listed
        raise ModelError(f"{name!r} is not a way of recording an outcome. {hint}")
    return bind(call, inspect.signature(FORMS[name]))


def bind(call: ast.Call, signature: inspect.Signature) -> dict[str, ast.expr]:
    """The call's arguments by name, without any that are written out as their defaults."""
    name, keywords = (
        syntax.function_name(call),
        {str(keyword.arg): keyword.value for keyword in call.keywords},
    )
    try:
        if len(keywords) < len(call.keywords):
            raise TypeError("an argument is repeated")
        bound = signature.bind(*call.args, **keywords).arguments
        given = {
            key: node
            for key, node in bound.items()
            if not (isinstance(node, ast.Constant) and node.value is signature.parameters[key].default)
        }
    except TypeError as error:
        raise ModelError(
            f"Cannot read {ast.unparse(call)!r}: {error}. {name} takes {', '.join(signature.parameters)}."
        ) from None
    return given


def _option(key: str, node: ast.expr) -> str:
    if not (isinstance(node, ast.Constant) and isinstance(node.value, str)):
        raise ModelError(f"{key}= must be a mark in quotes, such as {key}=','.")
    return node.value
