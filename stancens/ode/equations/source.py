"""Stan text written by the user: checked to stay inside its function, and traced back to its own lines."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from ...errors import ModelError, suggest
from .tokens import ASSIGNMENTS, CLOSERS, Token, as_text, tokens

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
# Each of the user's lines ends in this and its origin, so that stanc's errors can be traced.
ORIGIN_MARK = "  // from "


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
        for token in self.code:
            leaves_expression = token.text in (";", "{", "}", *ASSIGNMENTS) or (
                token.text == "," and not opened
            )
            if token.kind == "other" or token.text in _REFUSED or (leaves_expression and not self.statements):
                hint = _HINTS.get(token.text, "" if self.statements else "Write a single expression.")
                raise self.error(token.line, f"{token.text!r} is not allowed here. {hint}")
            if token.text in CLOSERS:
                opened.append(token)
            elif token.text in CLOSERS.values() and (not opened or CLOSERS[opened.pop().text] != token.text):
                raise self.error(token.line, f"{token.text!r} closes nothing.")
        if opened:
            raise self.error(opened[-1].line, f"{opened[-1].text!r} is never closed.")
        if not self.code and not self.statements:
            raise self.error(0, "the expression is empty.")
        if self.statements and self.code and self.code[-1].text not in ";}":
            raise self.error(self.code[-1].line, "the statement must end with ';'.")

    def place(self, line: int) -> str:
        """Where a line is. Lines count from the first that is not blank."""
        return f"{self.origin}, line {line + 1}" if self.statements else self.origin

    def error(self, line: int, problem: str) -> ModelError:
        shown = self.text.strip().split("\n")[line] if self.statements else " ".join(self.text.split())
        return ModelError(f"In {self.place(line)}: {problem.strip()}\n    {shown.strip()}")

    @cached_property
    def declared(self) -> dict[str, int]:
        """The local variables that it declares, with their lines."""
        found, depth, expecting, declaring = {}, 0, False, None
        for token in self.code:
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

    @cached_property
    def assigned(self) -> dict[str, int]:
        """The variables that it assigns to, with their lines."""
        return {token.text: token.line for token, after in self._names() if after in ASSIGNMENTS}

    @cached_property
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

    def stan(self, code: Sequence[Token], before: str = "", after: str = "") -> str:
        """The lines of `code`, which is its own rewritten, as they go into the program."""
        return "\n".join(
            f"{before}{as_text(list(on_line))}{after}{ORIGIN_MARK}{self.place(line)}"
            for line, on_line in groupby(code, lambda token: token.line * self.statements)
        )

    @cached_property
    def code(self) -> list[Token]:
        return list(tokens(self.text))

    def _names(self) -> Iterator[tuple[Token, str]]:
        code = self.code
        following = [*(token.text for token in code[1:]), ""]
        return ((token, after) for token, after in zip(code, following, strict=False) if token.kind == "name")
