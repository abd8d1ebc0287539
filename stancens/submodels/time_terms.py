"""`strata(g)` and `tve(x)`: the terms that change the shape of a baseline, and not only its level."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from ..errors import DataError, ModelError
from ..families.hazards.knots import read_df
from ..formulas import Design, column_name, read_call, split_outside_brackets
from .random_effects.grouping import Grouping

_MOST_STRATA = 50


class TimeTerms:
    """Collects them from a formula. Each also adds ordinary terms: a stratum's level, or x itself."""

    def __init__(self) -> None:
        self._strata: list[str] = []
        self._varying: list[tuple[str, int | None]] = []

    def take(self, sign: str, term: str) -> str | None:
        """None if the term is of another kind; otherwise what stands in its place."""
        strata, tve = read_call(term, "strata"), read_call(term, "tve", df=None)
        if not (call := strata or tve):
            if any(re.match(r"(strata|tve)\s*\(", part) for _, part in split_outside_brackets(term, ":*/")):
                raise ModelError(
                    f"In {term!r}, strata() and tve() must stand alone. For an effect that differs between "
                    "strata write x:g + strata(g), and for an interaction that changes in time tve(x:z)."
                )
            return None
        if sign == "-" or not call[0]:
            raise ModelError(f"Cannot read {sign}{term}: add strata(g), tve(x) or tve(x, df=2).")
        if strata:
            self._strata += [name for name in call[0] if name not in self._strata]
            return ""
        df = call[1]["df"]
        self._varying += [(text, None if df is None else read_df(df)) for text in call[0]]
        return "".join(f" + {text}" for text in call[0])

    @property
    def strata_text(self) -> str:
        return f" + {' * '.join(f'C({name})' for name in self._strata)}" if self._strata else ""

    def named(self, fixed: Design) -> Design:
        """With the strata's levels under names that no reader takes for hazard ratios."""
        names, own = list(fixed.names), {column_name(name) for name in self._strata}
        for factors, columns in fixed.terms.items():
            if all((call := read_call(f, "C")) and column_name(call[0][0]) in own for f in factors):
                for k in columns:
                    names[k] = re.sub(r"(^|\]:)C\(", r"\1strata(", names[k])
        return replace(fixed, names=tuple(names))

    def strata(self, frame: pd.DataFrame) -> Grouping | None:
        if not self._strata:
            return None
        strata = Grouping.of([column_name(name) for name in self._strata], frame)
        if len(strata.known) > _MOST_STRATA:
            raise DataError(
                f"strata({strata.name}) has {len(strata.known):,} strata, and the limit is {_MOST_STRATA}, "
                f"since each needs events for its own baseline. Merge some, or use (1 | {strata.name})."
            )
        return strata

    def columns(
        self, fixed: Design, frame: pd.DataFrame, scope: Mapping[str, Any] | None
    ) -> dict[int, int | None]:
        """The columns of `fixed` that `tve` names, each with its df."""
        found: dict[int, int | None] = {}
        by_factors = {frozenset(factors): columns for factors, columns in fixed.terms.items()}
        for text, df in self._varying:
            terms = Design.build(text, frame, scope).terms
            columns = [k for factors in terms for k in by_factors.get(frozenset(factors), [])]
            if not columns or found.keys() & columns:
                raise ModelError(
                    f"tve({text}) must name a predictor that varies, and that no other tve() does."
                )
            found |= dict.fromkeys(columns, df)
        return dict(sorted(found.items()))
