"""NumPy work on several cores."""

import math
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ContextDecorator, ExitStack
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from .quotas import cpu_quota

# Small enough that a block's temporary arrays stay in the processor's cache.
BLOCK_CELLS = 250_000
# Each thread holds some 30 MB of them.
_MOST_THREADS = 16
# In a thread of `map_in_threads`: a future that is cancelled once nobody waits for the thread's results.
_wanted: ContextVar[Future[None] | None] = ContextVar("wanted", default=None)


class SharedSetting(ContextDecorator):
    """A setting of the whole process, made by the first thread to enter and undone by the last to leave."""

    def __init__(self, make: Callable[[], AbstractContextManager[Any]]) -> None:
        self._make, self._made = make, ExitStack()
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._made.enter_context(self._make())
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._made.close()


_controller = cache(ThreadpoolController)
# BLAS's threads spin after each small product, which starves our own threads and Stan's chains.
single_threaded_blas = SharedSetting(lambda: _controller().limit(limits=1, user_api="blas"))


def available_cores() -> int:
    """The cores that this process may use, which in a container or on a cluster can be fewer than all."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, cpu_quota()))


def in_parallel[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`function` of each block of a table, on all cores. Overflow is quiet: it gives the right infinities."""

    def quietly(item: Item) -> Result:
        with np.errstate(all="ignore"):
            return function(item)

    return map_in_threads(quietly, items, min(available_cores(), _MOST_THREADS))


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> list[Result]:
    """`function` of each item, in order. Ctrl-C or an error abandons the items that are left."""
    # Once glibc has freed an array this large it keeps smaller ones for reuse. Otherwise each block's
    # temporaries go back to the system, and faulting them in again costs more than the arithmetic.
    np.empty(30 * 2**20, dtype=np.uint8)
    items = list(items)
    with single_threaded_blas:
        if min(threads, len(items)) < 2:
            return [function(item) for item in items]
        wanted: Future[None] = Future()
        when_abandoned(wanted.cancel)
        pool = ThreadPoolExecutor(threads, initializer=_wanted.set, initargs=(wanted,))
        try:
            return list(pool.map(function, items))
        finally:
            wanted.cancel()
            pool.shutdown(cancel_futures=True)


def when_abandoned(stop: Callable[[], object]) -> None:
    """Have `map_in_threads` call `stop` before it waits for this thread, which Ctrl-C does not reach."""
    if (wanted := _wanted.get()) is not None:
        wanted.add_done_callback(lambda _: stop())
