"""The right side of one formula, frozen on the fitted rows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..errors import ModelError
from ..formulas import Design, column_name, expand_dot, read_offset, split_terms
from .random_effects import KINDS, GroupEffect, RandomEffect
from .random_effects.grouping import Grouping
from .time_terms import TimeTerms


@dataclass(frozen=True, eq=False)
class Terms:
    """Columns that get coefficients, offsets that do not, and effects whose coefficients are pooled.

    Attributes:
        strata: The groups that have a baseline each. Their levels are columns of `fixed`.
        time_varying: The columns of `fixed` whose effects change with time, and any df that was asked for.
    """

    fixed: Design
    offsets: tuple[Design, ...]
    effects: tuple[RandomEffect, ...]
    strata: Grouping | None = None
    time_varying: Mapping[int, int | None] = field(default_factory=dict)

    @classmethod
    def build(
        cls, text: str, frame: pd.DataFrame, other_columns: Collection[str], scope: Mapping[str, Any] | None
    ) -> "Terms":
        """Read a sum of terms, in which `.` stands for `other_columns`."""
        fixed_text, offsets, pooled, in_time = "", [], [], TimeTerms()
        of_outcome = set(frame.columns) - set(other_columns)
        for sign, term in split_terms(expand_dot(text.strip().removeprefix("~"), other_columns)):
            if offset := read_offset(sign, term, frame, scope):
                offsets.append(offset)
            elif (own := in_time.take(sign, term)) is not None:
                fixed_text += own
            elif kind := next((kind for kind in KINDS if kind.fixed_part(term) is not None), None):
                if sign == "-":
                    raise ModelError(f"The term {term!r} can only be added.")
                pooled.append((kind, term))
                fixed_text += f" + {kind.fixed_part(term)}" if kind.fixed_part(term) else ""
            elif not (sign == "-" and column_name(term) in of_outcome):  # `.` never held those
                fixed_text += f" {sign} {term}"
        fixed_text += in_time.strata_text
        fixed = in_time.named(Design.build(fixed_text.strip() or "1", frame, scope).without_empty_cells())
        if not fixed.names:
            raise ModelError(
                f"The formula {text!r} has no ordinary coefficient. Keep at least the intercept."
            )
        effects = [effect for kind, term in pooled for effect in kind.build(term, frame, fixed, scope)]
        # One order for all formulas shares compiled programs. The pilot needs the largest grouping last.
        effects.sort(key=lambda e: (KINDS.index(type(e)), e.size if isinstance(e, GroupEffect) else 0))
        return cls(
            fixed, tuple(offsets), tuple(effects), in_time.strata(frame), in_time.columns(fixed, frame, scope)
        )

    def check_storable(self) -> None:
        for design in (self.fixed, *self.offsets, *(effect.design for effect in self.effects)):
            design.check_storable()

    @property
    def columns(self) -> tuple[str, ...]:
        parts: list[Design | RandomEffect] = [self.fixed, *self.offsets, *self.effects]
        return tuple(name for part in parts for name in part.columns)

    @cached_property
    def fitted_offset(self) -> Floats:
        return sum((design.fitted[:, 0] for design in self.offsets), np.zeros(len(self.fixed.fitted)))

    def offset(self, frame: pd.DataFrame | None) -> Floats:
        """The offset of new rows, or of the fitted ones."""
        if frame is None:
            return self.fitted_offset
        return sum((design.matrix(frame)[:, 0] for design in self.offsets), np.zeros(len(frame)))
