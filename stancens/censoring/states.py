"""`competing(...)` and `transition(...)`: left sides that say which of several events ended each row."""

import ast
import inspect
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Integers
from ..errors import DataError, DataWarning, ModelError, suggest, warn
from . import expressions, syntax
from .coercion import distinct_cells
from .forms import survival
from .frames import canonical, describe_values, label_text, refuse_rows
from .left_side import LeftSide, bind
from .outcome import Censored
from .subjects import Subjects

EVENT_FREE = "event-free"
CENSORED, BLANK = -1, -2
_MOST_MOVES = 50
_SIGNATURES = {
    "competing": inspect.signature(lambda time, cause, censored: None),
    "transition": inspect.signature(lambda start, stop, origin, to, censored: None),
}


@dataclass(frozen=True)
class States:
    """The states, with the commonest first one at the head; and the moves that occur, by their positions."""

    names: tuple[str, ...]
    moves: tuple[tuple[int, int], ...]
    absorbing: tuple[int, ...]

    @property
    def move_names(self) -> list[str]:
        """A competing cause goes by its own name."""
        pairs = ((self.names[a], self.names[b]) for a, b in self.moves)
        return [b if a == EVENT_FREE else f"{a}>{b}" for a, b in pairs]

    def position(self, name: object) -> int:
        if (text := canonical(label_text(name))) not in self.names:
            raise DataError(f"There is no state {name!r}. {suggest(name, self.names)}")
        return self.names.index(text)


@dataclass(frozen=True)
class StateSide(LeftSide):
    """Its outcome is the time of one `move`, which is missing for rows in other states; or else of any."""

    states: States = field(default=States((), (), ()), repr=False, compare=False)
    move: int | None = None

    @staticmethod
    def suits(text: str) -> bool:
        tree = syntax.parse(text)
        return isinstance(tree, ast.Call) and syntax.function_name(tree) in _SIGNATURES

    @classmethod
    def parse(cls, text: str) -> "StateSide":
        if not cls.suits(text):
            raise ModelError(
                "The left side must be competing(time, cause, censored='censored') or transition(start, "
                f"stop, from, to, censored='censored'), not {text!r}. For one kind of event, use Regression."
            )
        call = syntax.parse(text)
        assert isinstance(call, ast.Call)
        for keyword in call.keywords:
            keyword.arg = "origin" if keyword.arg == "from" else keyword.arg
        form = syntax.function_name(call)
        arguments = bind(call, _SIGNATURES[form])
        try:
            censored = ast.literal_eval(arguments.pop("censored"))
        except ValueError:
            censored = ()
        if not isinstance(censored, str | int | float | None):
            raise ModelError(
                "censored= must be the label of a censored row, such as 'censored' or 0, or None."
            )
        if not isinstance(arguments.get("start", ast.Name("")), ast.Name):
            raise ModelError("In transition(...), the start must be a column. Compute it as one.")
        order = sorted(arguments, key=lambda key: key not in ("time", "stop"))
        options = {} if censored is None else {"censored": canonical(label_text(censored))}
        return cls(text.strip(), form, {key: arguments[key] for key in order}, options)

    def window(self, truncation: tuple[Any, Any] | None, id: str | None) -> tuple[Any, Any] | None:
        """A stay's start is its delayed entry."""
        if self.form == "competing":
            if isinstance(truncation, tuple | list) and len(truncation) == 2 and truncation[1] is not None:
                raise ModelError(
                    "Competing risks take delayed entry, but truncation= cannot have an upper end."
                )
            return truncation
        if id is None:
            raise ModelError("transition(...) needs id=, the column that says which stays are one subject's.")
        if truncation is not None:
            raise ModelError("transition(...) takes delayed entry from its start. Leave out truncation=.")
        return syntax.columns_in(self.arguments["start"])[0], None

    def with_states_of(self, frame: pd.DataFrame) -> "StateSide":
        """Knowing the states and moves that occur in these rows."""
        origins, ends = self._labels(frame)
        label, column = self.options.get("censored"), ast.unparse(self._destination)
        is_censored = ends.str.casefold() == (label or "").casefold()
        if label is not None and not is_censored.any():
            raise DataError(
                f"{column!r} is never {label!r}, the label given for censored rows. It holds "
                f"{describe_values(ends.dropna())}. Correct censored=, or make it None if no row is censored."
            )
        pairs = pd.DataFrame({"a": origins, "b": ends})[~is_censored].dropna()
        refuse_rows(
            frame.index,
            (origins == ends).to_numpy(),
            "A stay ends with a move to the state that it is in",
            f"Mark a stay that goes on in the next row as {label!r}.",
        )
        moves = sorted(set(pairs.itertuples(index=False, name=None)))
        if not 0 < len(moves) <= _MOST_MOVES:
            raise DataError(
                f"{column!r} gives {len(moves):,} kinds of move, and there must be 1 to {_MOST_MOVES}. "
                "Check that it is the right column."
            )
        starts = self._times(frame, "start") if self.form == "transition" else np.zeros(len(frame))
        earliest = (
            pd.Series(starts).groupby(origins).agg(["min", "size"]).sort_values("size", ascending=False)
        )
        names = list(dict.fromkeys([*earliest["min"].sort_values(kind="stable").index, *sorted(pairs["b"])]))
        _check_names(names, {a for a, _ in moves}, set(earliest.index), self.form == "competing")
        at = {name: k for k, name in enumerate(names)}
        absorbing = tuple(range(len(earliest), len(names)))
        return replace(
            self, states=States(tuple(names), tuple(sorted((at[a], at[b]) for a, b in moves)), absorbing)
        )

    def codes(self, frame: pd.DataFrame) -> tuple[Integers, Integers]:
        """Each row's state, and the one that it moves to, or `CENSORED` or `BLANK`."""
        origins, ends = self._labels(frame)
        origin, end = (pd.Index(self.states.names).get_indexer(labels) for labels in (origins, ends))
        is_censored = (ends.str.casefold() == self.options.get("censored", "").casefold()).to_numpy()
        known = pd.MultiIndex.from_arrays([origin, end]).isin(self.states.moves) | is_censored | ends.isna()
        refuse_rows(
            frame.index,
            (origin < 0) | ~known,
            "A state is missing or unknown, or a move is not one of the model's,",
            f"Those are {', '.join(self.states.move_names)}.",
        )
        return origin, np.select([is_censored, ends.isna()], [CENSORED, BLANK], end)

    def evaluate(self, frame: pd.DataFrame) -> Censored:
        origin, end = self.codes(frame)
        time = expressions.evaluate(next(iter(self.arguments.values())), frame)
        if self.form == "transition":
            refuse_rows(
                frame.index,
                self._times(frame, "stop") <= self._times(frame, "start"),
                f"A stay ends before it starts, or as it starts ({self.name!r} is not above its start),",
                "Correct the times. If two moves fall on one day, put the first half a day earlier.",
            )
        refuse_rows(
            frame.index,
            (end == BLANK) & np.asarray(pd.notna(time)),
            f"{ast.unparse(self._destination)!r} is missing, though {self.name!r} is not,",
            "If they are censored, fill it in with a label, and name that label as censored=.",
        )
        a, b = (origin, end) if self.move is None else self.states.moves[self.move]
        event = np.where(end == BLANK, np.nan, (end == b) & (end >= 0))
        outcome = survival(time, pd.Series(event, frame.index, name=ast.unparse(self._destination)))
        return Censored(*np.where(origin == a, [outcome.lower, outcome.upper], np.nan))

    def refuse_broken_paths(self, frame: pd.DataFrame, subjects: Subjects) -> None:
        """Each stay must be in the state where the one before it left its subject."""
        (origin, end), following = self.codes(frame), subjects.following
        stops = self._times(frame, "time" if self.form == "competing" else "stop")
        follows = (following >= 0) & ((end >= 0) | np.isclose(subjects.starts[following], stops, 1e-9, 0))
        broken = follows & (origin[following] != np.where(end >= 0, end, origin))
        refuse_rows(
            frame.index,
            np.isin(np.arange(len(frame)), following[broken]),
            "A stay is in another state than the one before it ended in,",
            "Check the spelling of the states, and that no stay is missing or follows a final event.",
        )

    @property
    def _destination(self) -> ast.expr:
        return self.arguments["cause" if self.form == "competing" else "to"]

    def _times(self, frame: pd.DataFrame, key: str) -> Floats:
        return expressions.evaluate_numbers(self.arguments[key], frame)

    def _labels(self, frame: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        def texts(node: ast.expr) -> pd.Series:
            positions, cells = distinct_cells(expressions.evaluate(node, frame))
            found = [canonical(label_text(cell)).removesuffix(".0") or None for cell in cells]
            return pd.Series(np.array([*found, None], object)[positions], dtype=object)

        if self.form == "competing":
            return pd.Series([EVENT_FREE] * len(frame), dtype=object), texts(self._destination)
        return texts(self.arguments["origin"]), texts(self._destination)


def _check_names(names: list[str], left: set[str], occupied: set[str], competing: bool) -> None:
    folded = pd.Index(names).str.casefold()
    if (alike := folded.duplicated(keep=False)).any():
        raise DataError(
            f"The states {describe_values(np.array(names)[alike])} differ only in their letter case. "
            "Spell each state one way."
        )
    for name in (name for name in names if ":" in name or ">" in name or (name == EVENT_FREE) > competing):
        raise DataError(f"The state {name!r} would be confused with a parameter's name. Rename it.")
    if stuck := sorted(occupied - left):
        warn(
            f"No stay in {describe_values(stuck)} ends with a move, so nobody is predicted to leave. "
            "If that is a final state, drop those stays.",
            DataWarning,
        )
