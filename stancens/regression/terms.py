"""The right side of one formula, frozen on the fitted rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..errors import DataError, ModelError
from ..formulas import Design
from .formula import RightSide


@dataclass(frozen=True, eq=False)
class Terms:
    """Columns that get coefficients, and offsets that do not."""

    fixed: Design
    offsets: tuple[Design, ...]

    @classmethod
    def build(cls, right_side: RightSide, frame: pd.DataFrame, scope: Mapping[str, Any] | None) -> "Terms":
        fixed = Design.build(right_side.fixed, frame, scope)
        if not fixed.names:
            raise ModelError(
                f"The formula {right_side.fixed!r} has no coefficient. Keep at least the intercept."
            )
        offsets = tuple(Design.build(f"0 + {text}", frame, scope) for text in right_side.offsets)
        for offset in offsets:
            if (offset.data.dtypes == "category").all() and len(offset.names) != 1:
                raise DataError(
                    f"An offset must be a number on each row, but {offset.columns[0]!r} holds categories."
                )
        return cls(fixed, offsets)

    @property
    def designs(self) -> tuple[Design, ...]:
        return (self.fixed, *self.offsets)

    @cached_property
    def fitted_offset(self) -> Floats:
        return sum((design.fitted[:, 0] for design in self.offsets), np.zeros(len(self.fixed.fitted)))

    def offset(self, frame: pd.DataFrame | None) -> Floats:
        """The offset of new rows, or of the fitted ones."""
        if frame is None:
            return self.fitted_offset
        return sum((design.matrix(frame)[:, 0] for design in self.offsets), np.zeros(len(frame)))
