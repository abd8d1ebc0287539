"""A data frame for values of very different sizes."""

from typing import Any

import numpy as np
import pandas as pd

_TINY, _LARGE, _HUGE = 1e-4, 1e6, 1e12


class Table(pd.DataFrame):
    """A DataFrame in which one huge or tiny value does not print its whole column in scientific notation."""

    @property
    def _constructor(self) -> type["Table"]:
        return Table

    def to_string(self, *arguments: Any, **options: Any) -> Any:
        own_format = options.get("formatters") or options.get("float_format")
        return (pd.DataFrame(self) if own_format else self._printable()).to_string(*arguments, **options)

    def _repr_html_(self) -> Any:
        return self._printable()._repr_html_()  # type: ignore[operator]

    def _printable(self) -> pd.DataFrame:
        frame = pd.DataFrame(self, copy=True)
        if pd.get_option("display.float_format") is None:
            for k, (_, values) in enumerate(self.items()):
                if values.dtype == float and not _is_ordinary(values).all():
                    frame.isetitem(k, _as_text(values).to_numpy())
        return frame


def _is_ordinary(values: Any) -> Any:
    return ~np.isfinite(values) | (values == 0) | ((abs(values) >= _TINY) & (abs(values) < _LARGE))


def _as_text(values: pd.Series) -> pd.Series:
    """Ordinary values get the decimals that pandas would give them alone."""
    most = pd.get_option("display.precision")
    ordinary = values[_is_ordinary(values)].round(most)
    decimals = next((d for d in range(1, most) if ordinary.round(d).equals(ordinary)), most)

    def text(value: float) -> str:
        if _is_ordinary(value):
            return f"{value:.{decimals}f}".replace("nan", "NaN")
        return f"{value:.{min(decimals, 3)}f}" if _LARGE <= abs(value) < _HUGE else f"{value:.3e}"

    return values.map(text)
