"""Stan text as tokens, and the little parsing that is done without Stan."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<comment>//[^\n]*|/\*.*?\*/) | (?P<space>[ \t\r\n]+) | (?P<name>[A-Za-z]\w*)
    | (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
    | (?P<symbol>%/%|\.?[-+*/=!<>]=|\.[*/^]|(?!/\*|\*\*)[-+*/^%=!<>?:;,.'|&()\[\]{}])
    | (?P<other>\*\*|/\*.*|.)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
CLOSERS = {"(": ")", "[": "]", "{": "}"}
ASSIGNMENTS = ("=", "+=", "-=", "*=", "/=", ".*=", "./=")
ORDERINGS, EQUALITIES = ("<", "<=", ">", ">="), ("==", "!=")
LOOSER_THAN_ARITHMETIC = frozenset({*ASSIGNMENTS, *ORDERINGS, *EQUALITIES, *",;?:&|"})


class Token(NamedTuple):
    """`spaced` is whether a space or a comment comes before it."""

    kind: str
    text: str
    line: int
    spaced: bool


def tokens(text: str) -> Iterator[Token]:
    """Those that are code. Lines count from 0, at the first that is not blank."""
    line, spaced = 0, False
    for match in _TOKEN.finditer(text.strip()):
        kind = str(match.lastgroup)
        if is_code := kind not in ("space", "comment"):
            yield Token(kind, match[0][:2] if kind == "other" else match[0], line, spaced)
        line, spaced = line + match[0].count("\n"), not is_code


def nesting(token: Token) -> int:
    """1 for an opening bracket, -1 for a closing one, and otherwise 0."""
    return (token.text in CLOSERS) - (token.text in CLOSERS.values())


def bracketed(code: Sequence[Token], at: int) -> Sequence[Token]:
    """The tokens between the opening bracket `code[at]` and the one that closes it."""
    end, depth = at, 1
    while depth:
        end += 1
        depth += nesting(code[end])
    return code[at + 1 : end]


def operands(code: Sequence[Token], at: int) -> tuple[Sequence[Token], Sequence[Token]]:
    """The two sides of the comparison `code[at]`."""

    def edge(step: int) -> int:
        i, depth = at + step, 0
        while 0 <= i < len(code):
            depth += step * nesting(code[i])
            if depth < 0 or (depth == 0 and code[i].text in LOOSER_THAN_ARITHMETIC):
                break
            i += step
        return i

    return code[edge(-1) + 1 : at], code[at + 1 : edge(1)]


def as_text(code: Sequence[Token]) -> str:
    return "".join(" " * token.spaced + token.text for token in code).strip()
