"""`Check`: the data's curves beside those that a right model would give, and whether they differ."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..errors import ModelError
from ..results.summary import tail_probabilities


@dataclass(frozen=True, eq=False)
class Curves:
    """One panel of a check.

    Attributes:
        label: Its response and group.
        x_name: What `x` measures.
        y_name: What the curves measure.
        rows: How many rows it covers, counted by weight.
        x: Where the curves are evaluated.
        observed: The data's curve.
        replicates: Curves under the model, of shape (replicate, x).
        positive: Whether `x` could go on a log scale.
    """

    label: str
    x_name: str
    y_name: str
    rows: float
    x: Floats
    observed: Floats
    replicates: Floats
    positive: bool = False


class Check:
    """The result of `fit.ppc()` or `fit.pit()`. Print it for the verdict.

    Attributes:
        ok: Whether every curve stays inside its band.
        table: For each panel: its `rows`, the `gap` between the data's curve and the model's where it is
            least likely to be chance, where that is (`at`), a `p_value` that allows for all panels, and `ok`.
        panels: The curves.
        bands: Each panel's lower and upper edge. A right model keeps all curves inside all bands at once
            with at least the chance `prob`.
        places: For each panel, where it fails, in words.
        values: For the PIT, each row's value, by your index. It is NaN for a missing row.
    """

    def __init__(
        self,
        title: str,
        panels: Sequence[Curves],
        prob: float,
        values: pd.Series | pd.DataFrame | None = None,
    ) -> None:
        self.title, self.panels, self.prob, self.values = title, tuple(panels), prob, values
        alpha = 2 * tail_probabilities(prob)[0]
        # The data's curve goes in with the replicates, so that under the model none of them is special.
        stacks = [np.vstack([panel.observed, panel.replicates]) for panel in panels]
        centres = [stack.mean(axis=0) for stack in stacks]
        scales = [stack.std(axis=0) + 0.5 / panel.rows for stack, panel in zip(stacks, panels, strict=True)]
        distances = [np.abs(s - c) / scale for s, c, scale in zip(stacks, centres, scales, strict=True)]
        largest = np.sort(np.max([distance[1:].max(axis=1) for distance in distances], axis=0))[::-1]
        allowed = int(alpha * (len(largest) + 1) + 1e-9)
        if not allowed:
            raise ModelError(
                f"{len(largest)} replicates are too few for prob={prob}. Lower it, or raise draws=."
            )
        limit = largest[allowed - 1]
        self.bands = [
            (c - limit * scale, c + limit * scale) for c, scale in zip(centres, scales, strict=True)
        ]

        def verdict(panel: Curves, distance: Floats) -> dict[str, float]:
            worst = distance[0].argmax()
            return {
                "rows": panel.rows,
                "gap": panel.observed[worst] - panel.replicates[:, worst].mean(),
                "at": panel.x[worst],
                "p_value": (1 + np.sum(largest >= distance[0, worst])) / (1 + len(largest)),
                "ok": distance[0, worst] <= limit,
            }

        self.table = pd.DataFrame(
            map(verdict, panels, distances, strict=True), index=[panel.label for panel in panels]
        )
        self.ok = bool(self.table["ok"].all())
        self.places = {
            panel.label: _place(panel.x, own[0], limit) for panel, own in zip(panels, distances, strict=True)
        }

    @property
    def p_value(self) -> float:
        """At most the chance that a right model would stray as far in some panel."""
        return float(self.table["p_value"].min())

    def __repr__(self) -> str:
        lines = [f"{self.title}: {'no misfit found' if self.ok else 'MISFIT'} (p = {self.p_value:.2g})"]
        for panel, row in zip(self.panels, self.table.itertuples(), strict=True):
            if not row.ok:
                side = "above" if row.gap > 0 else "below"
                lines.append(
                    f"- {panel.label}: {self.places[panel.label]}, the data's curve "
                    f"({panel.y_name}) is {abs(row.gap):.2g} {side} the model's."
                )
        if not self.ok:
            lines.append("Try another family, a formula for sigma, tve() or more terms.")
        return "\n".join(lines)


def _place(x: Floats, distance: Floats, limit: float) -> str:
    """The worst point, and the stretch around it in which the curve is outside its band."""
    worst, inside = distance.argmax(), np.flatnonzero(distance <= limit)
    first, last = inside[inside < worst].max(initial=-1) + 1, inside[inside > worst].min(initial=len(x)) - 1
    stretch = f"from {x[first]:.4g} to {x[last]:.4g}, and most " * (f"{x[first]:.4g}" != f"{x[last]:.4g}")
    return f"{stretch}at {x[worst]:.4g}"
