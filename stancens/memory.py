"""Refusing, before it starts, work that cannot fit in memory."""

import psutil

from .errors import DataError


def require_memory(size: float, what: str, remedy: str) -> None:
    """Raise if `what`, of `size` bytes, would not fit."""
    if size > 1e8 and size > (free := psutil.virtual_memory().available):
        raise DataError(
            f"{what} needs about {size / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free. {remedy}"
        )
