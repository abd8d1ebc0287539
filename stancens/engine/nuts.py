"""NUTS: a short warm-up where the posterior's shape is already known, and full adaptation otherwise."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from ..arrays import Floats
from ..memory import require_memory
from .convergence import USUAL_R_HAT, thresholds
from .options import FitOptions
from .posterior import Diagnostics, Draws, Posterior
from .runner import Runner, StanOutput, Values

_LARGEST_DENSE_METRIC = 100
_CAUTIOUS_ADAPT_DELTA = 0.99
_TREE_DEPTH = 10
_STUCK = 0.05  # a share of transitions that diverge
_BYTES_PER_VALUE = 64  # as Stan's text, and then in a few arrays
NEARLY_NORMAL = 0.8
# On a standard normal, three such steps just pass half an orbit: the least work for a new draw.
_HALF_ORBIT_STEP = 1.05
_MOST_AT_UNIT_STEP = 32  # parameters; with more, too many such steps are rejected


@dataclass(frozen=True)
class Start:
    """What is known of a posterior before sampling.

    Attributes:
        inits: Values of Stan's parameters for each chain, wider than the posterior.
        inv_metric: The covariance, or variances, of Stan's unconstrained parameters.
        doubt: Why a short warm-up would not be safe, if it would not.
        short_warmup: Iterations in which to adapt the step size alone; 0 if the metric is too rough for that.
        full_warmup: Iterations in which to adapt the metric too.
        adapt_delta: The acceptance rate to aim for. Full adaptation aims for at least 0.8.
        normality: The share of draws from the normal approximation that importance weights leave effective.
        step_size: One that is known to suit, if any is.
    """

    inits: Sequence[Values]
    inv_metric: Floats
    doubt: str | None = None
    short_warmup: int = 60
    full_warmup: int = 1000
    adapt_delta: float = 0.8
    normality: float = 0.0
    step_size: float | None = None

    @classmethod
    def joined(cls, starts: Sequence["Start"], inits: Sequence[Values]) -> "Start":
        """For independent parts of one program, with their `inits` together. The most careful decides."""
        metrics = [start.inv_metric for start in starts]
        variances = np.concatenate([metric.diagonal() if metric.ndim == 2 else metric for metric in metrics])
        warmups = [start.short_warmup for start in starts]
        return cls(
            inits,
            linalg.block_diag(*metrics) if all(metric.ndim == 2 for metric in metrics) else variances,
            next((start.doubt for start in starts if start.doubt), None),
            max(warmups) if all(warmups) else 0,
            max(start.full_warmup for start in starts),
            max(start.adapt_delta for start in starts),
            float(np.prod([start.normality for start in starts])),
        )


class _Route(NamedTuple):
    """A way to sample. `cures` names a fault of the route before that this one might mend, if it has one."""

    name: str
    settings: dict[str, Any]
    cures: Callable[[Draws], str | None]


class PoorRun(Exception):
    """For a caller that has its own remedy for a run that would be repeated."""

    def __init__(self, fault: str, draws: Draws) -> None:
        super().__init__(fault)
        self.draws = draws


def run_nuts(
    runner: Runner, start: Start, to_draws: Callable[[StanOutput], Draws], repeat: bool = True
) -> Posterior:
    """Sample by the quickest route whose diagnostics pass, or else by the most careful.

    A run shorter than the default is for a quick look, so unless it is stuck it is returned as it is.
    """
    options = runner.options
    count, size = options.chains * options.draws, len(start.inv_metric)
    what = f"Keeping {count:,} draws of {size:,} parameters"
    require_memory(_BYTES_PER_VALUE * count * size, what, "Ask for fewer draws, or use fewer groups.")
    notes = [f"A short warm-up was not safe: {start.doubt}."] if start.doubt else []

    def sample(route: _Route, stream: int) -> Draws:
        output = runner.sample(route.name, stream=stream, inits=list(start.inits), **route.settings)
        return replace(to_draws(output), stats=output.stats)

    route, *fallbacks = _routes(start, options)
    draws = sample(route, 0)
    for stream, fallback in enumerate(fallbacks, 1):
        if not (fault := fallback.cures(draws)):
            break
        is_short = options.draws < FitOptions.draws and count < FitOptions.chains * FitOptions.draws
        if is_short and _divergences(draws) <= _STUCK * count:
            notes.append(
                f"In this short run, {fault}. With draws={FitOptions.draws}, {fallback.name} is tried too."
            )
            break
        if not repeat:
            raise PoorRun(fault, draws)
        notes.append(f"{route.name} was tried first, and {fault}.")
        if options.progress:
            print(f"{notes[-1]} Sampling again, by {fallback.name}.", file=sys.stderr, flush=True)
        route, draws = fallback, sample(fallback, stream)
    problems = tuple(sampling_problems(draws, options))
    if not problems and (largest := np.nanmax(draws.convergence.r_hat)) > USUAL_R_HAT:
        notes.append(
            f"The largest R-hat, {largest:.3f}, is within chance for {len(draws.names):,} parameters."
        )
    return Posterior(draws, Diagnostics("nuts", route.name, problems, tuple(notes), _divergences(draws)))


def step_size_only(warmup: int) -> dict[str, int]:
    """Settings that keep the metric. With any iterations in its first two phases, Stan would replace it."""
    return {"adapt_init_phase": 0, "adapt_metric_window": 0, "adapt_step_size": warmup}


def _routes(start: Start, options: FitOptions) -> Iterator[_Route]:
    """Quickest first."""
    metric, safe = start.inv_metric, start.doubt is None
    given = {"max_treedepth": options.max_treedepth, "step_size": options.step_size, "inv_metric": metric}

    nearly_normal = safe and start.normality > NEARLY_NORMAL and len(metric) <= _MOST_AT_UNIT_STEP
    if options.warmup == 0 or (
        (nearly_normal or start.step_size) and not (options.adapt_delta or options.step_size)
    ):
        warmup = start.short_warmup // 2 if options.warmup is None else options.warmup
        step_size = options.step_size or start.step_size or _HALF_ORBIT_STEP
        fixed = {"warmup": warmup, "step_size": step_size, "adapt_engaged": False}
        yield _Route(
            f"NUTS tuned from {'a pilot' if start.step_size else 'the mode'}", given | fixed, _poor_mixing
        )
    if options.warmup == 0:
        return

    if safe and start.short_warmup:
        warmup = options.warmup or start.short_warmup
        short = {"warmup": warmup, "adapt_delta": options.adapt_delta or start.adapt_delta}
        yield _Route("NUTS with a short warm-up", given | short | step_size_only(warmup), _poor_mixing)

    full = given | {
        "warmup": options.warmup or start.full_warmup,
        "adapt_delta": options.adapt_delta or max(start.adapt_delta, 0.8),
    }
    if metric.ndim == 2 and len(metric) > _LARGEST_DENSE_METRIC:
        full["inv_metric"] = np.diag(metric).copy()
    yield _Route("NUTS with full adaptation", full, _poor_mixing)
    if options.adapt_delta is None:
        yield _Route("NUTS with small steps", full | {"adapt_delta": _CAUTIOUS_ADAPT_DELTA}, _diverged)


def _divergences(draws: Draws) -> int:
    return int(draws.stats["diverging"].sum())


def _diverged(draws: Draws) -> str | None:
    return f"{count} of its transitions diverged" if (count := _divergences(draws)) else None


def _poor_mixing(draws: Draws) -> str | None:
    # Short chains miss the usual thresholds however well they mix, and more warm-up would not help them.
    ess_bulk, ess_tail, r_hat = draws.convergence
    allowed = thresholds(*draws.values.shape)
    if (r_hat > allowed.r_hat).any():
        return f"R-hat reached {np.nanmax(r_hat):.3f}"
    if (np.fmin(ess_bulk, ess_tail) < allowed.ess).any():
        return "too few of its draws were effective"
    return _diverged(draws)


def sampling_problems(draws: Draws, options: FitOptions) -> Iterator[str]:
    """What is wrong with draws from NUTS, and what to try."""
    ess_bulk, ess_tail, r_hat = draws.convergence
    # A short run is held to the standard of a default one.
    allowed = thresholds(draws.shape[0], max(draws.shape[1], FitOptions.draws), len(draws.names))
    if count := _divergences(draws):
        yield (
            f"{count} of {draws.size} transitions diverged, so the draws may be biased. "
            "Give more informative priors, simplify the model, or raise adapt_delta."
        )
    if (r_hat > allowed.r_hat).any():
        worst = np.nanargmax(r_hat)
        yield (
            f"The chains disagree: R-hat is {r_hat[worst]:.3f} for {draws.names[worst]!r}, "
            f"above {allowed.r_hat:.3f}. Raise draws and warmup. If that does not help, the posterior may "
            "have several modes: tighten the priors."
        )
    ess, needed = np.fmin(ess_bulk, ess_tail), allowed.ess
    if np.isnan(ess).all():
        yield "The chains are too short to check, or never moved. Raise draws."
    elif np.nanmin(ess) < needed:
        worst = np.nanargmin(ess)
        yield f"{draws.names[worst]!r} has {ess[worst]:.0f} effective draws, under {needed:.0f}. Raise draws."
    depth = options.max_treedepth or _TREE_DEPTH
    if (share := np.mean(draws.stats["tree_depth"] >= depth)) > 0.05:
        yield f"{share:.0%} of trajectories were cut short at depth {depth}. Raise max_treedepth."
