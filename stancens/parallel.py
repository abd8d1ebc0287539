"""NumPy work on several cores."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_controller = cache(ThreadpoolController)
_lock, _limit = threading.Lock(), ExitStack()
_users = 0


def map_in_threads(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """`function` of each item, in order. Ctrl-C waits only for the items already started."""
    # Once glibc has freed an array this large it keeps smaller ones for reuse. Otherwise each block's
    # temporaries go back to the system, and faulting them in again costs more than the arithmetic.
    np.empty(30 * 2**20, dtype=np.uint8)
    items = list(items)
    with single_threaded_blas():
        if min(threads, len(items)) < 2:
            return [function(item) for item in items]
        pool = ThreadPoolExecutor(threads)
        try:
            return list(pool.map(function, items))
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """BLAS's threads spin after each small product, which starves our own threads and Stan's chains.

    The setting belongs to the whole process, so it is restored when the last user leaves.
    """
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
