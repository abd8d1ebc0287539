"""The Python expressions inside a formula: the names they use, and whether they are safe to store."""

import ast
import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from formulaic.parser.types import Factor
from formulaic.utils.code import sanitize_variable_names

from ..errors import ModelError

_STATEFUL = {"bs", "cc", "center", "cr", "cs", "poly", "Q", "scale", "standardize"}
_NUMPY = "abs clip cos exp expm1 log log10 log1p log2 maximum minimum pi power sin sqrt square tan tanh where"
_STORABLE_NAMES = {
    *_STATEFUL,
    *("C", "I", "abs", "exp", "exp2", "log", "log10", "log1p", "log2", "sqrt"),
    *("Diff", "Helmert", "Poly", "Sum", "Treatment"),
    *(f"contr.{name}" for name in ("SAS", "diff", "helmert", "poly", "sum", "treatment")),
    *(f"np.{name}" for name in _NUMPY.split()),
}
_STORABLE_SYNTAX = (
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.Constant, ast.List, ast.Tuple, ast.keyword),
    *(ast.operator, ast.unaryop, ast.cmpop, ast.Load),
)


@dataclass(frozen=True)
class Expression:
    """One factor of a formula, parsed but never run."""

    text: str
    tree: ast.expr
    aliases: Mapping[str, str]  # stand-ins for names in backticks

    @classmethod
    def of(cls, factor: Factor) -> "Expression":
        if factor.eval_method is Factor.EvalMethod.LOOKUP:
            return cls(factor.expr, ast.Name(factor.expr), {})
        aliases: dict[str, str] = {}
        code = sanitize_variable_names(factor.expr, {}, aliases, template="_quoted_{}")
        return cls(factor.expr, ast.parse(code, mode="eval").body, aliases)

    @property
    def functions(self) -> set[str]:
        """The names that are called."""
        return {call.func.id for call in self._calls() if isinstance(call.func, ast.Name)}

    @property
    def values(self) -> list[str]:
        """The names that are read: columns, or else constants and modules."""
        called = [call.func for call in self._calls()]
        return [name for node in ast.walk(self.tree) if node not in called and (name := self._name(node))]

    @property
    def categories(self) -> set[str]:
        """The columns that `C(...)` marks as categorical."""
        marked = (call.args[0] for call in self._calls() if ast.unparse(call.func) == "C" and call.args)
        return {name for node in marked if (name := self._name(node))}

    def check_storable(self, columns: tuple[str, ...], node: ast.AST | None = None) -> None:
        """Raise unless this is columns, literals, arithmetic and listed calls: text from a file must be."""
        node = node or self.tree
        if isinstance(node, ast.Name) and self._name(node) in columns:
            return
        if isinstance(node, ast.Name | ast.Attribute) and ast.unparse(node) in _STORABLE_NAMES:
            return
        if not (self._is_listed_call(node) or isinstance(node, _STORABLE_SYNTAX)):
            raise ModelError(
                f"The term {self.text!r} cannot be in a saved fit, because loading "
                f"{ast.unparse(node)!r} would run code. Compute it as a column, and fit again."
            )
        for child in ast.iter_child_nodes(node):
            self.check_storable(columns, child)

    def _is_listed_call(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.Call) or ast.unparse(node.func) not in _STORABLE_NAMES:
            return False
        # formulaic pastes the text of a stateful call into code, between double quotes.
        return ast.unparse(node.func) not in _STATEFUL or not set(ast.unparse(node)) & set('"\\')

    def _calls(self) -> Iterator[ast.Call]:
        return (node for node in ast.walk(self.tree) if isinstance(node, ast.Call))

    def _name(self, node: ast.AST) -> str | None:
        match node:
            case ast.Name(id=name):
                return self.aliases.get(name, name)
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
                return name
        return None


def callers_names() -> dict[str, Any]:
    """What the user's own code can see where it builds a model, so that a formula can call its functions."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith("stancens."):
        frame = frame.f_back
    return {**frame.f_globals, **frame.f_locals} if frame else {}
