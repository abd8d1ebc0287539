"""Tables of a fit's parameters."""

import numpy as np
import pandas as pd
from scipy import special

from ..engine.posterior import Diagnostics, Draws
from ..errors import ModelError


def tail_probabilities(prob: float) -> tuple[float, float]:
    """The quantiles that bound a central interval."""
    if not 0 < prob < 1:
        raise ModelError(f"prob must be between 0 and 1, such as 0.95, not {prob!r}.")
    return (1 - prob) / 2, (1 + prob) / 2


def summarise(draws: Draws, diagnostics: Diagnostics, prob: float) -> pd.DataFrame:
    """A row for each parameter."""
    tails = tail_probabilities(prob)
    samples = draws.samples(draws.names)
    mean = samples.mean(axis=0)
    if diagnostics.method == "map":
        sd, log_scale = (draws.auxiliary_samples(key)[0] for key in ("standard_error", "log_scale"))
        step = special.ndtri(tails)[:, None] * sd
        with np.errstate(all="ignore"):
            lower, upper = np.where(log_scale, mean * np.exp(step / mean), mean + step)
    else:
        sd = samples.std(axis=0, ddof=1) if draws.size > 1 else np.nan
        lower, upper = np.quantile(samples, tails, axis=0)
    table = pd.DataFrame({"mean": mean, "sd": sd, "lower": lower, "upper": upper}, pd.Index(draws.names))
    if diagnostics.method == "nuts":
        return table.assign(**draws.convergence._asdict())
    ess = diagnostics.importance_ess or (float(draws.size) if diagnostics.method == "prior" else np.nan)
    return table.assign(ess_bulk=ess, ess_tail=ess, r_hat=np.nan)


def central_intervals(draws: Draws, diagnostics: Diagnostics, names: list[str], prob: float) -> pd.DataFrame:
    """The median, or the mode, as `estimate`; with `lower` and `upper`."""
    if diagnostics.method == "map":
        values = summarise(draws, diagnostics, prob).loc[names, ["mean", "lower", "upper"]].to_numpy()
    else:
        values = np.quantile(draws.samples(names), [0.5, *tail_probabilities(prob)], axis=0).T
    return pd.DataFrame(values, names, ["estimate", "lower", "upper"])


def draws_table(draws: Draws) -> pd.DataFrame:
    """A row for each draw. A parameter that is itself called `chain` or `draw` keeps its name."""
    table = pd.DataFrame(draws.samples(draws.names), columns=list(draws.names))
    chain, draw = np.indices(draws.shape).reshape(2, -1)
    for name, values in (("draw", draw), ("chain", chain)):
        table.insert(0, f"{name}_" if name in table else name, values)
    return table
