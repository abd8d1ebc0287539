"""Where Stan's arithmetic is not what an equation means, the tokens are rewritten so that it is."""

import math
from collections.abc import Collection, Sequence
from itertools import groupby

from .tokens import Token, bracketed

_LOGARITHMS = ("log", "log2", "log10")
_LARGEST_INTEGER = 2**31 - 1


def floor_logarithms(code: Sequence[Token], varying: Collection[str]) -> list[Token]:
    """Floor the logarithm of what involves `varying`: a solver can return -1e-20 for a state near 0."""
    result = list(code)
    for i, token in enumerate(code[1:], 1):
        if token.text == "(" and code[i - 1].text in _LOGARITHMS:
            inside = bracketed(code, i)
            if any(other.text in varying for other in inside):
                result[i] = token._replace(text="(fmax(")
                result[i + len(inside) + 1] = code[i + len(inside) + 1]._replace(text=", 1e-300))")
    return result


def divide_as_reals(code: Sequence[Token], reals: Collection[str], everywhere: bool) -> list[Token]:
    """Stan rounds a quotient of integers, such as comparisons. `reals` are variables known not to be.

    Unless `everywhere`, only a whole number that is written straight before `/` is made real.
    """
    texts = ["", "", *(token.text for token in code), "", ""]
    result, dividing = list(code), False

    def is_real(at: int) -> bool:
        if texts[at] in reals:
            return texts[at + 1] != "("
        return texts[at].lstrip(".")[:1].isdigit() and not texts[at].isdigit()

    for i, token in enumerate(code):
        at = i + 2
        if token.text in ("/", "./") and not (is_real(at + 1) or is_real(at - 1)):
            if texts[at - 1].isdigit() and texts[at - 2] not in ("%", "%/%", "!"):
                result[i - 1] = code[i - 1]._replace(text=f"{texts[at - 1]}.0")
            elif everywhere:
                result[i] = token._replace(text=f"* 1.0 {token.text}")
        elif token.text == "/=" and everywhere:
            result[i], dividing = token._replace(text="/= 1.0 * ("), True
        elif token.text == ";" and dividing:
            result[i], dividing = token._replace(text=");"), False
    return result


def widen_integers(code: Sequence[Token]) -> list[Token]:
    """Write as reals the whole numbers of a statement in which Stan's 32 bits could overflow."""
    result: list[Token] = []
    for _, group in groupby(code, lambda token: token.text in ";{}"):
        statement = list(group)
        texts = ["", *(token.text for token in statement), ""]
        if math.prod(max(1.0, float(text)) for text in texts if text.isdigit()) > _LARGEST_INTEGER:
            indexing = 0
            for i, token in enumerate(statement):
                indexing += (token.text == "[") - (token.text == "]")
                multiplied = "*" in (texts[i], texts[i + 2]) and not indexing
                if token.text.isdigit() and (multiplied or len(token.text) > 6):
                    statement[i] = token._replace(text=f"{token.text}.0")
        result += statement
    return result
