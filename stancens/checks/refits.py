"""Running many fits, here or on any `concurrent.futures.Executor`, with the same results either way."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import TypeVar

import numpy as np
from tqdm.auto import tqdm

from ..engine.options import FitOptions
from ..errors import ModelError

Item = TypeVar("Item")
Result = TypeVar("Result")


def run_fits(
    function: Callable[[Item, FitOptions], Result],
    items: Sequence[Item],
    options: FitOptions,
    executor: Executor | None,
    label: str,
) -> list[Result]:
    """`function(item, options)` for each item, in order. Both must pickle if the executor has processes.

    Each call gets quiet options with a seed of its own, which depends only on `options.seed` and the
    item's place. Without an executor the calls take turns, as each fit already uses every core.
    """
    if executor is not None and not isinstance(executor, Executor):
        raise ModelError(
            f"executor= must be a concurrent.futures.Executor, not {type(executor).__name__}. "
            "For Dask, pass client.get_executor()."
        )
    seeds = np.random.SeedSequence(options.seed).generate_state(len(items)) >> 1
    own_options = [replace(options, seed=int(seed), progress=False) for seed in seeds]
    results = (executor.map if executor else map)(function, items, own_options)
    hidden = None if options.progress else True  # None shows the bar only in terminals and notebooks
    return list(tqdm(results, label, len(items), leave=False, unit="fit", disable=hidden))
