"""The Python expressions inside a formula: the names they use, and whether they are safe to store."""

import ast
import builtins
import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..censoring import check_depth
from ..errors import DataError, ModelError, suggest
from ..format_1 import in_format_1
from .functions import FUNCTIONS, LISTED, no_such_function
from .stand_ins import StandIns

_LISTED_SYNTAX = (
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.Constant, ast.List, ast.Tuple, ast.keyword),
    *(ast.operator, ast.unaryop, ast.cmpop, ast.Load),
)


@dataclass(frozen=True, eq=False)
class Expression:
    """One factor of a formula, parsed but not yet run.

    Attributes:
        text: As it is written in the names of coefficients.
        hidden: With stand-ins for its columns and strings.
        tree: The tree of that.
    """

    text: str
    hidden: str
    tree: ast.expr
    stand_ins: StandIns

    @classmethod
    def parse(cls, hidden: str, stand_ins: StandIns) -> "Expression":
        tree = ast.parse(hidden, mode="eval").body
        check_depth(tree)
        expression = cls(stand_ins.show(hidden), hidden, tree, stand_ins)
        expression._refuse_caret()
        return expression

    @cached_property
    def columns(self) -> dict[ast.Name, str]:
        """Each place where a column is read."""
        known = self.stand_ins.columns
        return {node: known[node.id] for node in self._nodes(ast.Name) if node.id in known}

    @cached_property
    def categories(self) -> set[ast.expr]:
        """The places that `C(...)` marks as categorical."""
        return {call.args[0] for call in self._nodes(ast.Call) if _name(call.func) == "C" and call.args}

    def borrowed(self, scope: Mapping[str, Any], rows: int, columns: list[str]) -> dict[str, Any]:
        """The functions and constants that it takes from the caller. Any other unknown name is an error."""
        called = {call.func for call in self._nodes(ast.Call)}
        own = {node.arg for node in self._nodes(ast.arg)}
        own |= {node.id for node in self._nodes(ast.Name) if isinstance(node.ctx, ast.Store)}
        found: dict[str, Any] = {}
        for node in self._nodes(ast.Name):
            name: str = node.id
            value: Any = scope.get(name)
            if node in self.columns or name in self.stand_ins.strings or name in own:
                continue
            if name in FUNCTIONS:
                # An imported `log` may be `math`'s, but a function that the caller wrote is meant.
                if inspect.isfunction(value) and value.__module__ == scope.get("__name__"):
                    found[name] = value
            elif node in called and not callable(value):
                if not hasattr(builtins, name):
                    raise no_such_function(name, self.text)
            # Never one value per row, which would stand in for a misspelt column.
            elif name in scope and (callable(value) or np.size(value) != rows):
                found[name] = value
            elif name not in ("bool", "float", "int", "str"):
                raise DataError(f"The data have no column {name!r}. {suggest(name, columns)}")
        return found

    @cached_property
    def unlisted(self) -> ast.AST | None:
        """A part that is more than columns, literals, arithmetic and listed calls, if there is one."""
        pending: list[ast.AST] = [self.tree]
        while pending:
            node = pending.pop()
            if node in self.columns or _name(node) in LISTED or _name(node) in self.stand_ins.strings:
                continue
            is_listed_call = isinstance(node, ast.Call) and _name(node.func) in LISTED
            if not (is_listed_call or isinstance(node, _LISTED_SYNTAX)):
                return node
            pending += ast.iter_child_nodes(node)
        return None

    def check_storable(self) -> None:
        """Raise unless it is safe to run when it comes from a file."""
        if self.unlisted is not None:
            raise ModelError(
                f"The term {self.text!r} cannot be in a saved fit, because loading "
                f"{self.stand_ins.show(ast.unparse(self.unlisted))!r} would run code. "
                "Compute it as a column, and fit again."
            )

    def _refuse_caret(self) -> None:
        for node in self._nodes(ast.BinOp):
            if isinstance(node.op, ast.BitXor) and isinstance(node.right, ast.Constant) and not in_format_1():
                raise ModelError(f"In {self.text!r}, ^ is not a power. Write {self.text.replace('^', '**')}.")

    def _nodes(self, kind: Any) -> Iterator[Any]:
        return (node for node in ast.walk(self.tree) if isinstance(node, kind))


def _name(node: ast.AST) -> str:
    """Such as `log` or `np.log`; empty for anything else."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=ast.Name(id=module), attr=name):
            return f"{module}.{name}"
    return ""


def callers_names() -> dict[str, Any]:
    """What the user's own code can see where it builds a model, so that a formula can call its functions."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith("stancens."):
        frame = frame.f_back
    return {**frame.f_globals, **frame.f_locals} if frame else {}
