"""Stan text written by the user: checked to stay inside its function, and traced back to its own lines."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ...errors import ModelError, suggest

_TOKEN = re.compile(
    r"""(?P<comment>//[^\n]*|/\*.*?\*/) | (?P<space>[ \t\r\n]+) | (?P<name>[A-Za-z]\w*)
    | (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
    | (?P<symbol>%/%|[-+*/=!<>]=|(?!/\*|\*\*)[-+*/^%=!<>?:;,.'|&()\[\]{}]) | (?P<other>\*\*|/\*|.)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_TYPES = frozenset({"real", "int", "vector", "row_vector", "matrix"})
_STATEMENT_WORDS = _TYPES | {"array", "for", "in", "while", "if", "else", "break", "continue"}
_REFUSED = frozenset({"return", "target", "jacobian", "print", "reject", "fatal_error", "profile"})
STAN_WORDS = (
    _STATEMENT_WORDS
    | _REFUSED
    | frozenset(
        "functions data transformed parameters model generated quantities void complex complex_vector "  # noqa: SIM905
        "complex_row_vector complex_matrix tuple simplex unit_vector ordered positive_ordered corr_matrix "
        "cov_matrix cholesky_factor_corr cholesky_factor_cov sum_to_zero_vector sum_to_zero_matrix "
        "row_stochastic_matrix column_stochastic_matrix lower upper offset multiplier repeat until then "
        "true false var struct typedef export auto extern static".split()
    )
)
_HINTS = {
    "#": "Comments start with //.",
    "**": "Write a power with ^.",
    "/*": "The comment is never closed.",
}
_ASSIGNMENTS = ("=", "+=", "-=", "*=", "/=")
_LOGARITHMS = ("log", "log2", "log10")
# Each of the user's lines ends in this and its origin, so that stanc's errors can be traced.
ORIGIN_MARK = "  // from "


class Token(NamedTuple):
    kind: str
    text: str
    line: int


@dataclass(frozen=True)
class Source:
    """An expression, or statements.

    Attributes:
        origin: What to call it in messages and in the program. It never holds the user's free text.
        text: What the user wrote.
        statements: Whether it is a block of statements.
    """

    origin: str
    text: str
    statements: bool = False

    def __post_init__(self) -> None:
        opened: list[Token] = []
        for token in self._code:
            leaves_expression = token.text in (";", "{", "}", *_ASSIGNMENTS) or (
                token.text == "," and not opened
            )
            if token.kind == "other" or token.text in _REFUSED or (leaves_expression and not self.statements):
                hint = _HINTS.get(token.text, "" if self.statements else "Write a single expression.")
                raise self.error(token.line, f"{token.text!r} is not allowed here. {hint}")
            if token.text in _CLOSERS:
                opened.append(token)
            elif token.text in _CLOSERS.values() and (
                not opened or _CLOSERS[opened.pop().text] != token.text
            ):
                raise self.error(token.line, f"{token.text!r} closes nothing.")
        if opened:
            raise self.error(opened[-1].line, f"{opened[-1].text!r} is never closed.")
        if not self._code and not self.statements:
            raise self.error(0, "the expression is empty.")
        if self.statements and self._code and self._code[-1].text not in ";}":
            raise self.error(self._code[-1].line, "the statement must end with ';'.")

    def place(self, line: int) -> str:
        """Where a line is. Lines count from the first that is not blank."""
        return f"{self.origin}, line {line + 1}" if self.statements else self.origin

    def error(self, line: int, problem: str) -> ModelError:
        shown = self.text.strip().split("\n")[line] if self.statements else " ".join(self.text.split())
        return ModelError(f"In {self.place(line)}: {problem.strip()}\n    {shown.strip()}")

    @property
    def declared(self) -> dict[str, int]:
        """The local variables that it declares, with their lines."""
        found, depth, expecting, declaring = {}, 0, False, None
        for token in self._code:
            depth += (token.text in "([") - (token.text in ")]")
            if token.text in _TYPES or token.text == "for":
                expecting, declaring = True, depth + (token.text == "for")
            elif token.text in ";{":
                expecting, declaring = False, None
            elif depth == declaring and token.text == ",":
                expecting = True
            elif depth == declaring and expecting and token.kind == "name":
                found[token.text], expecting = token.line, False
        return found

    @property
    def assigned(self) -> dict[str, int]:
        """The variables that it assigns to, with their lines."""
        return {token.text: token.line for token, after in self._names() if after in _ASSIGNMENTS}

    @property
    def variables(self) -> dict[str, int]:
        """The variables that it takes from outside, each with the line of its first use."""
        local, found = self.declared.keys() | _STATEMENT_WORDS, dict[str, int]()
        for token, after in self._names():
            if after != "(" and token.text not in local:
                found.setdefault(token.text, token.line)
        return found

    def check_names(self, known: Collection[str], remedy: str) -> None:
        for name, line in self.variables.items():
            if name not in known:
                raise self.error(line, f"{name!r} is not defined. {suggest(name, known)} {remedy}")

    def stan(self, varying: Collection[str], before: str = "", after: str = "") -> str:
        """Its lines as they go into the program, with two traps removed.

        `1/2` is a half, where Stan would make it 0. And the logarithm of anything that involves one of
        `varying` has a floor, since a solver can return a tiny negative number for a state near 0.
        """
        code, lines, floored = self._code, dict[int, str](), list[bool]()
        position, varying = -1, {*varying, *self.declared}
        for token in self._tokens():
            text = " " if token.kind in ("space", "comment") else token.text
            position += text != " "
            following = code[position + 1].text if position + 1 < len(code) else ""
            if text.isdigit() and following == "/":
                text += ".0"
            elif text == "(":
                is_log = position > 0 and code[position - 1].text in _LOGARITHMS
                floored.append(is_log and any(t.text in varying for t in _bracketed(code[position:])))
                text += "fmax(" * floored[-1]
            elif text == ")" and floored.pop():
                text = ", 1e-300))"
            line = token.line if self.statements else 0
            lines[line] = lines.get(line, "") + text
        return "\n".join(
            f"{before}{text.strip()}{after}{ORIGIN_MARK}{self.place(line)}"
            for line, text in lines.items()
            if text.strip()
        )

    @property
    def _code(self) -> list[Token]:
        return [token for token in self._tokens() if token.kind not in ("space", "comment")]

    def _tokens(self) -> Iterator[Token]:
        line = 0
        for match in _TOKEN.finditer(self.text.strip()):
            yield Token(str(match.lastgroup), match[0], line)
            line += match[0].count("\n")

    def _names(self) -> Iterator[tuple[Token, str]]:
        code = self._code
        following = [*(token.text for token in code[1:]), ""]
        return ((token, after) for token, after in zip(code, following, strict=False) if token.kind == "name")


def _bracketed(code: list[Token]) -> Iterator[Token]:
    """The tokens from an opening parenthesis to the one that closes it."""
    depth = 0
    for token in code:
        depth += (token.text == "(") - (token.text == ")")
        if not depth:
            return
        yield token
