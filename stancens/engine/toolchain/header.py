"""Precompiled headers, which spare every later compile the parsing of Stan Math."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ...errors import EngineError
from ...memory import total_memory
from ...parallel import available_cores
from . import cache
from .compiler import Compiler

_DISK_NEEDED = 3e9
_MEMORY_NEEDED = 6e9


class Header:
    """A preamble in the cache. The compiler uses its precompiled form, if that lies beside it."""

    def __init__(self, compiler: Compiler, preamble: str) -> None:
        self._compiler = compiler
        self._preamble = preamble
        self.source = compiler.entry("headers", preamble) / "preamble.hpp"
        self._compiled = self.source.with_suffix(".hpp.gch")

    def is_ready(self) -> bool:
        """Whether the precompiled form can be used."""
        return cache.is_whole(self._compiled) and self.source.exists()

    def build(self) -> None:
        """Precompile now, unless that has been done."""
        with cache.workshop(self.source.parent) as scratch:
            if not self.is_ready():
                with self._building(scratch, patient=True):
                    pass

    @contextmanager
    def built_meanwhile(self) -> Iterator[None]:
        """Precompile on a spare core during the block, if the machine has room and nobody else is at it.

        A newcomer's first fit must not wait, so the first attempt yields to all other work and is
        dropped if the block ends first. Later attempts are seen through. No failure here is an error.
        """
        with ExitStack() as stack:
            with suppress(EngineError, OSError):
                if _has_room() and not self.is_ready():
                    scratch = stack.enter_context(cache.workshop(self.source.parent, wait=False))
                    if not self.is_ready():
                        stack.enter_context(self._building(scratch, patient=self.source.exists()))
            yield
            with suppress(EngineError):
                stack.close()

    @contextmanager
    def _building(self, scratch: Path, *, patient: bool) -> Iterator[None]:
        self.source.write_text(self._preamble)
        draft = scratch / self._compiled.name
        with self._compiler.start_header(self.source, draft, niceness=0 if patient else 19) as process:
            yield
            if patient or process.poll() is not None:
                self._compiler.finish(process)
                cache.publish(draft, self._compiled)


def _has_room() -> bool:
    return (
        available_cores() > 1
        and total_memory() > _MEMORY_NEEDED
        and shutil.disk_usage(cache.cache_folder()).free > _DISK_NEEDED
    )
