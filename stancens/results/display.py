"""A fit as text and as HTML."""

from html import escape

import numpy as np
import pandas as pd

from ..engine.posterior import Diagnostics, Draws
from .model import Model
from .summary import summarise

_MOST_PARAMETERS = 30


def as_text(model: Model, draws: Draws, diagnostics: Diagnostics) -> str:
    table, footer = _table(draws, diagnostics)
    facts = [f"  {name}: {value}" for name, value in _facts(model, draws, diagnostics)]
    return "\n".join([_title(model), *facts, "", table.to_string(), footer, "", repr(diagnostics)])


def as_html(model: Model, draws: Draws, diagnostics: Diagnostics) -> str:
    table, footer = _table(draws, diagnostics)
    facts = "".join(
        f"<br>{escape(name)}: {escape(value)}" for name, value in _facts(model, draws, diagnostics)
    )
    verdict = escape(repr(diagnostics)).replace("\n", "<br>")
    verdict = verdict if diagnostics.ok else f"<b>{verdict}</b>"
    # The classes keep notebooks from reading a `$` in a name as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(_title(model))}</b>{facts}</p>'
        f"{table.to_html(border=0)}<p>{footer}</p><p>{verdict}</p></div>"
    )


def _title(model: Model) -> str:
    return f"Fit of {repr(model).splitlines()[0]}"


def _facts(model: Model, draws: Draws, diagnostics: Diagnostics) -> list[tuple[str, str]]:
    facts = []
    for response in model.responses:
        of = f" of {response.observed.name}" if len(model.responses) > 1 else ""
        facts += [(name + of, value) for name, value in response.facts().items()]
    if diagnostics.method != "map":
        facts += [("draws", "{} x {:,}".format(*draws.shape))]
    return facts


def _table(draws: Draws, diagnostics: Diagnostics) -> tuple[pd.DataFrame, str]:
    """The summary as text, each row to the digits that its sd supports; and a line to go under it."""
    summary = summarise(draws, diagnostics, 0.95).head(_MOST_PARAMETERS).dropna(axis=1, how="all")
    rows = {
        name: {column: _format(column, value, row.get("sd", np.nan)) for column, value in row.items()}
        for name, row in summary.iterrows()
    }
    footer = "lower and upper bound a 95% interval."
    if more := len(draws.names) - len(summary):
        footer += f" summary() has {more:,} more parameters."
    return pd.DataFrame.from_dict(rows, orient="index"), footer


def _format(column: str, value: float, sd: float) -> str:
    if column.startswith("ess"):
        return f"{value:.0f}"
    if column == "r_hat":
        return f"{value:.3f}"
    if not 1e-6 < sd < 1e9:
        return f"{value:.4g}"
    return f"{value:.{max(0, 2 - int(np.floor(np.log10(sd))))}f}"
