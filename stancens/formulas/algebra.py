"""From a sum of terms to the list of terms. formulaic expands it, and each step is checked on the way."""

from collections.abc import Callable
from functools import partial
from typing import Any

import formulaic
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver
from formulaic.parser.types import Factor, Operator, OrderedSet, Term

from ..errors import ModelError
from ..format_1 import in_format_1
from .stand_ins import StandIns

_MOST_TERMS = 2000
_MOST_SUMS, _MOST_PRODUCTS = 2500, 100_000
_ONE = Term([Factor("1", eval_method="literal")])
_CHECKED = ("-", "*", "/", "in", ":", "**", "^")

type TermSet = "OrderedSet[Term]"


def expand(text: str, hidden: str, stand_ins: StandIns) -> tuple[list[Term], list[Term]]:
    """The terms of `hidden`, which is `text` with stand-ins; and those that others are nested in by `/`."""
    if hidden.count("+") > _MOST_SUMS:
        raise _too_many_terms()  # before a parse whose time grows with their square
    operators = _CheckedOperators(stand_ins.show)
    try:
        terms = DefaultFormulaParser(operator_resolver=operators).get_terms(hidden)._simplify()
    except (FormulaicError, SyntaxError) as error:
        reason = stand_ins.show(str(error).partition("\n")[0])
        raise ModelError(
            f"Cannot read the formula {text!r}: {reason} Put a name with spaces or symbols in `backticks`."
        ) from None
    if not isinstance(terms, OrderedSet):
        raise ModelError(f"{text!r} must be a sum of terms, with no ~ or bare |.")
    return list(formulaic.SimpleFormula(list(terms))), operators.parents


def _too_many_terms() -> ModelError:
    return ModelError(
        f"The formula makes more than {_MOST_TERMS:,} terms, which is the limit. "
        "Use fewer columns, or interactions of a lower order."
    )


class _CheckedOperators(DefaultOperatorResolver):
    """Between terms, arithmetic signs mean something else. Where that would ignore a part, it is refused."""

    def __init__(self, show: Callable[[str], str]) -> None:
        super().__init__()
        self._show, self._products = show, 0
        self.parents: list[Term] = []

    @property
    def operators(self) -> list[Operator]:
        return [self._checked(op) if op.symbol in _CHECKED else op for op in super().operators]

    def _checked(self, op: Operator) -> Operator:
        return Operator(
            op.symbol,
            arity=op.arity,
            precedence=op.precedence,
            associativity=op.associativity,
            fixity=op.fixity,
            to_terms=partial(self._apply, op),
        )

    def _apply(self, op: Operator, *sides: TermSet) -> Any:
        if op.symbol == "-":
            self._check_removal(sides[-1], sides[0] if len(sides) == 2 else OrderedSet())
            return op.to_terms(*sides)
        left, right = sides
        if not left or not right:
            raise ModelError(f"One side of a {op.symbol} in the formula holds no term.")
        if op.symbol in ("**", "^"):
            return self._power(left, right)
        one_sided = op.symbol != ":" and [_ONE] in (list(left), list(right))
        if one_sided or (len(left) == 1 and left == right):
            self._refuse_arithmetic(f"{self._text(left)} {op.symbol.replace(':', '*')} {self._text(right)}")
        if op.symbol == "/":
            self.parents += left
        self._count(len(right) * (1 if op.symbol == "/" else len(left)))
        return _limited(op.to_terms(left, right))

    def _power(self, terms: TermSet, exponent: TermSet) -> TermSet:
        """formulaic's own would multiply out every repeat, which for `(a + b + c + d)**10` is a million."""
        order = self._text(exponent)
        if not order.isdecimal() or len(order) > 9 or len(terms) == 1 or _ONE in terms:
            self._refuse_arithmetic(f"{self._text(terms)}**{order}")
        result = terms
        for _ in range(min(int(order), len(terms)) - 1):
            self._count(len(result) * len(terms))
            result = _limited(OrderedSet(first * second for first in result for second in terms))
        return result

    def _check_removal(self, removed: TermSet, present: TermSet) -> None:
        absent = [term for term in removed if term != _ONE and term not in present]
        if absent and len(absent) == len(removed) and not in_format_1():
            term = self._text(removed)
            raise ModelError(
                f"A minus sign removes a term, but {term!r} is not among the ordinary terms before it. "
                f"Leave it out or, for a difference, write I(... - {term})."
            )

    def _refuse_arithmetic(self, text: str) -> None:
        if not in_format_1():
            raise ModelError(
                f"Between terms, * : / and ** make interactions, so {text} would not be worked out. "
                f"For arithmetic, write I({text})."
            )

    def _count(self, products: int) -> None:
        self._products += products
        if self._products > _MOST_PRODUCTS or products > 25 * _MOST_TERMS:
            raise _too_many_terms()

    def _text(self, terms: TermSet) -> str:
        text = " + ".join(":".join(self._show(factor.expr) for factor in term.factors) for term in terms)
        return f"({text})" if len(terms) > 1 else text


def _limited(terms: TermSet) -> TermSet:
    if len(terms) > _MOST_TERMS:
        raise _too_many_terms()
    return terms
