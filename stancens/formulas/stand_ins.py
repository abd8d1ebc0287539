"""Plain words in place of a formula's columns and strings, so that no parser has to read a user's names."""

import ast
import keyword
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from ..censoring import canonical

_STRING = r"""(?:(?<!\w)[rR])?(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_TOKEN = re.compile(
    rf"`(?P<quoted>[^`]+)`|(?<![\w.])Q\(\s*(?P<called>{_STRING})\s*\)|(?P<string>{_STRING})"
    r"|%in%|(?<![\w.])(?P<word>\w[\w.\u0300-\u036f]*)(?P<after>(?=\s*(?:\(|=(?!=))))?"
    r"|(?P<call>(?<=[\w)\]])[(\[]|\{)|(?P<open>[(\[])|(?P<close>[)\]}])"
)
_STAND_IN = re.compile(r"\b_s\d+\b")
_MODULES = ("np", "contr")


@dataclass
class StandIns:
    """What each stand-in means, and how it is spelt in the names of coefficients."""

    columns: dict[str, str] = field(default_factory=dict)
    strings: dict[str, str] = field(default_factory=dict)
    _spellings: dict[str, str] = field(default_factory=dict)
    _words: dict[tuple[str, str], str] = field(default_factory=dict)

    def hide(self, text: str, columns: Collection[str]) -> str:
        """The formula with stand-ins."""
        calls: list[bool] = []  # for each open bracket, whether it holds Python rather than terms

        def replace(token: re.Match[str]) -> str:
            in_call = bool(calls) and calls[-1]
            if token["call"] or token["open"]:
                calls.append(in_call or bool(token["call"]))
            elif token["close"]:
                del calls[-1:]
            elif name := token["quoted"]:
                # Even in backticks, 0 and 1 would be taken for the intercept.
                spelling = f"Q({name!r})" if name in ("0", "1") else token[0] if in_call else name
                return self._word(self.columns, name, spelling)
            elif token["called"]:
                name = ast.literal_eval(token["called"])
                return self._word(self.columns, name, f"Q({name!r})")
            elif token["string"] and in_call:
                string = canonical(ast.literal_eval(token[0]))
                return self._word(self.strings, string, repr(string))
            elif token["word"] and (name := _column_in(token, columns, in_call)):
                is_plain = name.isidentifier() and not keyword.iskeyword(name)
                spelling = name if is_plain or not in_call else f"`{name}`"
                return self._word(self.columns, name, spelling) + token[0].removeprefix(name)
            return token[0]

        return _TOKEN.sub(replace, text)

    def show(self, text: str) -> str:
        """A part of that formula, in the user's own words."""
        return _STAND_IN.sub(lambda word: self._spellings.get(word[0], word[0]), text)

    def _word(self, meanings: dict[str, str], meaning: str, spelling: str) -> str:
        word = self._words.setdefault((meaning, spelling), f"_s{len(self._words)}")
        meanings[word], self._spellings[word] = meaning, spelling
        return word


def _column_in(token: re.Match[str], columns: Collection[str], in_call: bool) -> str | None:
    """The column that a word names, as in `ph.ecog`, or begins with, as in `ph.ecog.mean()`."""
    word, is_value = token["word"], token["after"] is None
    if re.fullmatch(r"[\d.]+", word) or (in_call and word in ("True", "False", "None")):
        return None
    if is_value and (word in columns or not in_call):
        return word
    while "." in word:
        word = word.rpartition(".")[0]
        if word in columns and word not in _MODULES:
            return word
    return None
