"""Parsing the left side of a formula into a tree that holds only listed syntax. Nothing here runs it."""

import ast
import re

import numpy as np

from ..errors import ModelError

FUNCTIONS = {"log": np.log, "log2": np.log2, "log10": np.log10, "log1p": np.log1p}
FUNCTIONS |= {"exp": np.exp, "sqrt": np.sqrt}
ARITHMETIC = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide}
ARITHMETIC |= {ast.Pow: np.power}
COMPARISONS: dict[type, np.ufunc] = {ast.Eq: np.equal, ast.NotEq: np.not_equal, ast.Lt: np.less}
COMPARISONS |= {ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal}

_LITERALS = {"True": True, "False": False, "None": None, "inf": np.inf, "np.inf": np.inf}
_DEEPEST, _LONGEST = 200, 200_000
_TOKEN = re.compile(
    r"""(?P<text>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`(?P<quoted>[^`]+)`"""
    r"|(?<![\w.])(?P<word>[^\W\d][\w.\u0300-\u036f]*)"
)


def parse(text: str) -> ast.expr:
    """The tree of `text`, in which each `Name` is a column, a function or nothing known."""
    # Python never sees a name, so that `yield`, ph.ecog and µg stay the columns that they are.
    names: dict[str, tuple[str, bool]] = {}
    check_length(text)

    def hide(token: re.Match[str]) -> str:
        if token["text"]:
            return token[0]
        key = f"_{len(names)}"
        names[key] = token["quoted"] or token["word"], bool(token["quoted"])
        return f" {key} "

    class Restore(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            name, quoted = names[node.id]
            return ast.Constant(_LITERALS[name]) if name in _LITERALS and not quoted else ast.Name(name)

        def visit_keyword(self, node: ast.keyword) -> ast.keyword:
            return ast.keyword(node.arg and names[node.arg][0], self.visit(node.value))

    try:
        tree = ast.parse(f"({_TOKEN.sub(hide, text)})", mode="eval").body
        check_depth(tree)
        return Restore().visit(tree)
    except RecursionError, MemoryError:
        raise too_deep() from None
    except SyntaxError, UnicodeError, KeyError:
        raise ModelError(
            f"Cannot read the left side {text!r}. Put a column's name in backticks if it has spaces or "
            "symbols, and combine comparisons with &, | and ~."
        ) from None


def check_length(text: str) -> None:
    if len(text) > _LONGEST:
        raise ModelError(f"The formula has {len(text):,} characters, and the limit is {_LONGEST:,}.")


def check_depth(tree: ast.AST) -> None:
    level = [tree]
    for _ in range(_DEEPEST):
        if not (level := [child for node in level for child in ast.iter_child_nodes(node)]):
            return
    raise too_deep()


def too_deep() -> ModelError:
    return ModelError(
        f"A part of the formula is nested too deeply: the limit is {_DEEPEST} operations, one within "
        "another. Compute it as a column first."
    )


def function_name(call: ast.Call) -> str:
    """The name that is called, without a module's prefix."""
    return re.sub(r"^(np|numpy|sc|stancens)\.", "", ast.unparse(call.func))


def columns_in(node: ast.expr) -> list[str]:
    """The columns that an expression reads, in order. Raises `ModelError` on syntax that is not listed."""
    if isinstance(node, ast.Name):
        return [node.id]
    return list(dict.fromkeys(name for part in _parts(node) for name in columns_in(part)))


def _parts(node: ast.expr) -> list[ast.expr]:
    match node:
        case ast.Constant(value=int() | float() | str()):
            return []
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() | ast.Invert()):
            return [node.operand]
        case ast.BinOp(op=op) if type(op) in (*ARITHMETIC, ast.BitAnd, ast.BitOr):
            return [node.left, node.right]
        case ast.Compare(ops=[op]) if type(op) in COMPARISONS:
            return [node.left, *node.comparators]
        case ast.Compare():
            hint = "Put each comparison in parentheses, as in (status == 1) | (status == 2)."
        case ast.Call(args=[argument], keywords=[]) if function_name(node) in FUNCTIONS:
            return [argument]
        case ast.Call(func=ast.Name()) if function_name(node) not in FUNCTIONS:
            hint = f"Compute it as a column, or use one of {', '.join(FUNCTIONS)}."
        case _:
            hint = f"Use columns, numbers, arithmetic, comparisons, &, |, ~ and {', '.join(FUNCTIONS)}."
    raise ModelError(f"The left side of a formula cannot hold {ast.unparse(node)!r}. {hint}")
