"""Showing that a long step, which reports nothing itself, is under way."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm.auto import tqdm

from .options import FitOptions


@contextmanager
def stage(label: str, options: FitOptions, counted: str = "", total: int | None = None) -> Iterator[tqdm]:
    """A line with the time so far and, if something is `counted`, how often `update` has been called.

    With a `total` for those calls, it is a bar that shows the time left.
    """
    layout = None if total else "{desc}: " + f"{{n}} {counted}, " * bool(counted) + "{elapsed}"
    done = threading.Event()
    with tqdm(desc=label, total=total, bar_format=layout, leave=False, disable=not options.progress) as line:

        def tick() -> None:
            while not done.wait(1):
                line.refresh()

        clock = threading.Thread(target=tick, daemon=True)
        clock.start()
        try:
            yield line
        finally:
            done.set()
            clock.join()
