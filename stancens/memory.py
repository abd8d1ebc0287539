"""Refusing, before it starts, work that cannot fit in memory."""

import psutil

from .errors import DataError
from .quotas import memory_quotas


def require_memory(size: float, what: str, remedy: str) -> None:
    """Raise if `what`, of `size` bytes, would not fit."""
    if size > 1e8 and size > (free := free_memory()):
        raise DataError(
            f"{what} needs about {size / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free. {remedy}"
        )


def free_memory() -> int:
    """The bytes that this process may still take, within any quota and `ulimit -v`."""
    free = [psutil.virtual_memory().available, *(free for _, free in memory_quotas())]
    if psutil.LINUX:
        process = psutil.Process()
        if (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free.append(max(0, cap - process.memory_info().vms))
    return min(free)


def total_memory() -> int:
    """The machine's bytes, or those of its quota."""
    return min([psutil.virtual_memory().total, *(limit for limit, _ in memory_quotas())])
