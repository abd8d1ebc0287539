"""A fit as text and as HTML."""

from collections.abc import Iterator
from html import escape

import numpy as np
import pandas as pd

from ..engine.posterior import Diagnostics, Draws
from .model import Model, coefficient_scales, direction_of, without_baseline
from .summary import central_intervals, summarise

_MOST_PARAMETERS = 30


def as_text(model: Model, draws: Draws, diagnostics: Diagnostics) -> str:
    table, footer = _table(model, draws, diagnostics)
    facts = [f"  {name}: {value}" for name, value in _facts(model, draws, diagnostics)]
    ratios = [f"\n{title}\n{own.to_string()}" for title, own in _ratios(model, draws, diagnostics)]
    return "\n".join([_title(model), *facts, "", table.to_string(), footer, *ratios, "", repr(diagnostics)])


def as_html(model: Model, draws: Draws, diagnostics: Diagnostics) -> str:
    table, footer = _table(model, draws, diagnostics)
    facts = "".join(
        f"<br>{escape(name)}: {escape(value)}" for name, value in _facts(model, draws, diagnostics)
    )
    verdict = escape(repr(diagnostics)).replace("\n", "<br>")
    verdict = verdict if diagnostics.ok else f"<b>{verdict}</b>"
    ratios = "".join(
        f"<p>{escape(title)}</p>{own.to_html(border=0)}" for title, own in _ratios(model, draws, diagnostics)
    )
    # The classes keep notebooks from reading a `$` in a name as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(_title(model))}</b>{facts}</p>'
        f"{table.to_html(border=0)}<p>{footer}</p>{ratios}<p>{verdict}</p></div>"
    )


def _title(model: Model) -> str:
    return f"Fit of {repr(model).splitlines()[0]}"


def _facts(model: Model, draws: Draws, diagnostics: Diagnostics) -> list[tuple[str, str]]:
    facts = list(model.facts().items()) if hasattr(model, "facts") else []
    for response in () if facts else model.responses:
        of = f" of {response.observed.name}" if len(model.responses) > 1 else ""
        facts += [(name + of, value) for name, value in response.facts().items()]
    if diagnostics.method != "map":
        facts += [("draws", "{} x {:,}".format(*draws.shape))]
    return facts


def _table(model: Model, draws: Draws, diagnostics: Diagnostics) -> tuple[pd.DataFrame, str]:
    """The summary as text, each row to the digits that its sd supports; and a line to go under it."""
    shown = without_baseline(model, draws.names)
    if len(shown) > _MOST_PARAMETERS:  # single groups must not crowd out the population
        shown = (without_baseline(model, model.population_names) or shown)[:_MOST_PARAMETERS]
    summary = summarise(draws, diagnostics, 0.95).loc[shown].dropna(axis=1, how="all")
    rows = {
        name: {column: _format(column, value, row.get("sd", np.nan)) for column, value in row.items()}
        for name, row in summary.iterrows()
    }
    footer = "lower and upper bound a 95% interval."
    if more := len(draws.names) - len(summary):
        footer += f" summary() has {more:,} more parameters."
    return pd.DataFrame.from_dict(rows, orient="index"), footer


def _ratios(model: Model, draws: Draws, diagnostics: Diagnostics) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each kind of ratio with its heading."""
    scales = pd.Series(
        {name: s for name, s in coefficient_scales(model).items() if s.startswith("log ")}, dtype=object
    )
    for scale, names in scales.groupby(scales, sort=False).groups.items():
        with np.errstate(over="ignore"):
            table = np.exp(central_intervals(draws, diagnostics, list(names)[:_MOST_PARAMETERS], 0.95))
        title = scale.removeprefix("log ").replace("ratio", "ratios", 1)
        yield f"{title[0].upper()}{title[1:]} ({direction_of(scale, 1)}):", table.map("{:#.4g}".format)


def _format(column: str, value: float, sd: float) -> str:
    if column.startswith("ess"):
        return f"{value:.0f}"
    if column == "r_hat":
        return f"{value:.3f}"
    if not 1e-6 < sd < 1e9:
        return f"{value:.4g}"
    return f"{value:.{max(0, 2 - int(np.floor(np.log10(sd))))}f}"
