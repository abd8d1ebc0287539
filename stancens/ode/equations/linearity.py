"""Whether the equations are linear in the states. What cannot be shown to be is taken not to be."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from .source import Source
from .tokens import ASSIGNMENTS, LOOSER_THAN_ARITHMETIC, Token, bracketed, nesting

# The degrees of an expression's terms in the states, where 2 stands for anything that is not 0 or 1.
Degrees = frozenset[int]
_FREE, _LINEAR, _OTHER = frozenset({0}), frozenset({1}), frozenset({2})


def degrees(equations: Source, definitions: Mapping[str, Source], states: Collection[str]) -> Degrees:
    """Those of all the rates of change together. Only plain assignments are followed."""
    known = dict.fromkeys(states, _LINEAR)
    for name, source in definitions.items():
        known[name] = _of_sum(source.code, known)
    for _, statement in _split(equations.code, lambda before, token: token == ";"):
        code = statement[statement[0].text == "real" :]
        assignments = [(i, token.text) for i, token in enumerate(code) if token.text in ASSIGNMENTS]
        if assignments not in ([(1, "=")], [(1, "+=")], [(1, "-=")]):
            return _OTHER
        name, found = code[0].text, _of_sum(code[2:], known)
        known[name] = found if code[1].text == "=" else found | known.get(name, _OTHER)
    return _union(known.get(f"ddt_{name}", _OTHER) for name in states)


def _of_sum(code: Sequence[Token], known: Mapping[str, Degrees]) -> Degrees:
    if any(sign for sign, _ in _split(code, lambda before, token: token in LOOSER_THAN_ARITHMETIC)):
        return _OTHER if _has_states(code, known) else _FREE
    terms = _split(code, lambda before, token: token in ("+", "-") and before not in tuple("*/^+-!"))
    return _union(_of_product(term, known) for _, term in terms)


def _of_product(code: Sequence[Token], known: Mapping[str, Degrees]) -> Degrees:
    factors = _split(code, lambda before, token: token in ("*", "/"))
    found = [(sign, factor) for sign, factor in factors if _has_states(factor, known)]
    if not found:
        return _FREE
    sign, factor = found[0]
    while factor[0].text in ("+", "-"):
        factor = factor[1:]
    if len(found) > 1 or sign == "/":
        return _OTHER
    if len(factor) == 1:
        return known[factor[0].text]
    if factor[0].text == "(" and len(bracketed(factor, 0)) == len(factor) - 2:
        return _of_sum(factor[1:-1], known)
    return _OTHER


def _has_states(code: Sequence[Token], known: Mapping[str, Degrees]) -> bool:
    return any(known.get(token.text, _FREE) != _FREE for token in code)


def _split(
    code: Sequence[Token], separates: Callable[[str, str], bool]
) -> Iterator[tuple[str, Sequence[Token]]]:
    """The pieces between separators that are in no bracket, each with the separator before it."""
    start, depth, separator = 0, 0, ""
    for i, token in enumerate(code):
        depth += nesting(token)
        if depth == 0 and separates(code[i - 1].text if i else "", token.text):
            if i > start:
                yield separator, code[start:i]
            start, separator = i + 1, token.text
    if start < len(code):
        yield separator, code[start:]


def _union(parts: Iterable[Degrees]) -> Degrees:
    return frozenset[int]().union(*parts)
