"""Running many fits, here or on any `concurrent.futures.Executor`, with the same results either way."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from tqdm.auto import tqdm

from ..engine.options import FitOptions
from ..errors import ModelError, StancensError, collect_warnings

type Job[Item, Result] = Callable[[Item, FitOptions], Result]


@dataclass(frozen=True)
class Attempt[Result]:
    """A result or else an error, and what was warned of on the way."""

    result: Result | None = None
    error: str = ""
    warnings: list[str] = field(default_factory=list)


def run_fits[Item, Result](
    job: Job[Item, Result], items: Sequence[Item], options: FitOptions, executor: Executor | None, label: str
) -> list[Result]:
    """`job(item, options)` for each item, in order. Both must pickle if the executor has processes.

    Each call gets quiet options with a seed of its own, which depends only on `options.seed` and the
    item's place. Without an executor the calls take turns, as each fit already uses every core.
    """
    with _started(job, items, options, executor, label) as pending:
        return [finish() for finish in pending]


def attempt_fits[Item, Result](
    job: Job[Item, Result], items: Sequence[Item], options: FitOptions, executor: Executor | None, label: str
) -> list[Attempt[Result]]:
    """As `run_fits`, but no failure loses the other results, not even the death of a worker."""
    attempts = []
    with _started(partial(_attempt, job), items, options, executor, label) as pending:
        for finish in pending:
            try:
                attempts.append(finish())
            except Exception as error:
                attempts.append(Attempt(error=f"The executor could not run it: {error!r}"))
    return attempts


def _attempt[Item, Result](job: Job[Item, Result], item: Item, options: FitOptions) -> Attempt[Result]:
    with collect_warnings() as warnings:
        try:
            return Attempt(job(item, options), warnings=warnings)
        except Exception as error:  # the job may hold the user's own code
            return Attempt(None, str(error) if isinstance(error, StancensError) else repr(error), warnings)


@contextmanager
def _started[Item, Result](
    job: Job[Item, Result], items: Sequence[Item], options: FitOptions, executor: Executor | None, label: str
) -> Iterator[Iterable[Callable[[], Result]]]:
    """For each item, a call that gives its result. Jobs that have not begun are cancelled on leaving."""
    if executor is not None and not isinstance(executor, Executor):
        raise ModelError(
            f"executor= must be a concurrent.futures.Executor, not {type(executor).__name__}. "
            "For Dask, pass client.get_executor()."
        )
    seeds = np.random.SeedSequence(options.seed).generate_state(len(items)) >> 1
    with ExitStack() as stack:
        pending: list[Callable[[], Result]] = []
        for item, seed in zip(items, seeds.tolist(), strict=True):
            own = replace(options, seed=seed, progress=False)
            if executor is None:
                pending.append(partial(job, item, own))
            else:
                future = executor.submit(job, item, own)
                stack.callback(future.cancel)
                pending.append(future.result)
        hidden = None if options.progress else True  # None shows the bar only in terminals and notebooks
        yield stack.enter_context(tqdm(pending, label, leave=False, unit="fit", disable=hidden))
