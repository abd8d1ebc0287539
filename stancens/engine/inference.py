"""The one way from a model to its posterior: the method asked for, its check, and NUTS if that fails."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from ..errors import ConvergenceWarning, ModelError, warn
from .approximations import ROUTES, run_pathfinder
from .nuts import Start, run_nuts
from .options import FitOptions
from .posterior import Draws, Posterior
from .progress import stage
from .runner import StanOutput, Values, open_runner


class StanRun(NamedTuple):
    """A program with its data, where its chains start, and how to read its output."""

    code: str
    data: Values
    start: Start
    to_draws: Callable[[StanOutput], Draws]
    optimize: bool = True


class Fitter(Protocol):
    """What a kind of model does for each method. An approximation that cannot be trusted says why."""

    def mode(self) -> Posterior: ...

    def laplace(self) -> Posterior | str: ...

    def for_pathfinder(self) -> StanRun | str: ...

    def nuts(self) -> Posterior: ...


def infer(fitter: Fitter, options: FitOptions) -> Posterior:
    """An approximation that fails its check gives way to NUTS, with a warning and a note that say so."""
    if options.method == "map":
        return fitter.mode()
    notes: tuple[str, ...] = ()
    if options.method != "nuts":
        attempt = fitter.laplace() if options.method == "laplace" else _pathfinder(fitter, options)
        if isinstance(attempt, Posterior):
            return attempt
        notes = (f"{ROUTES[options.method]} failed its check ({attempt}), so NUTS was run instead.",)
        warn(notes[0], ConvergenceWarning)
    posterior = fitter.nuts()
    return posterior.with_diagnostics(notes=notes + posterior.diagnostics.notes)


def sample(run: StanRun, options: FitOptions, repeat: bool = True) -> Posterior:
    with open_runner(run.code, run.data, options, run.optimize) as runner:
        return run_nuts(runner, run.start, run.to_draws, repeat)


def refuse_joint_mode(sds: list[str], options: FitOptions) -> None:
    """Refuse the methods that start from the mode, if the model has random effects with these `sds`."""
    if sds and options.method in ("map", "laplace"):
        raise ModelError(
            f"method={options.method!r} starts from the joint mode, which says nothing of the sd of a random "
            f"effect, such as {sds[0]!r}: the density is highest where that is zero. "
            "Use method='nuts'."
        )


def _pathfinder(fitter: Fitter, options: FitOptions) -> Posterior | str:
    if isinstance(run := fitter.for_pathfinder(), str):
        return run
    with open_runner(run.code, run.data, options, run.optimize) as runner, stage("Pathfinder", options):
        return run_pathfinder(runner, run.start.inits, run.to_draws)
