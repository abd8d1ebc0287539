"""A script that installs CmdStan from a conda channel into ./env, and prints its progress.

It runs as a process of its own because rattler's threads cannot be interrupted, and because its
event loop would clash with a notebook's.
"""

import asyncio
import itertools
import os
import sys
from pathlib import Path

import rattler
from rattler.install import InstallerReporter

_SPEC = "cmdstan 2.39.*"
_INDEX_SECONDS = 180  # behind some firewalls a connection neither opens nor fails


class _Progress(InstallerReporter):
    def __init__(self, total: int) -> None:
        self._total = total
        self._tokens = itertools.count()
        self._received: dict[int, int] = {}

    def on_download_start(self, cache_entry: int) -> int:
        return next(self._tokens)

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._received[download_idx] = progress
        os.write(1, f"progress {sum(self._received.values())} {self._total}\n".encode())


async def _download(channel: str) -> None:
    client = rattler.Client.default_client()  # it retries, and reads ~/.netrc; a client left out does neither
    gateway = rattler.Gateway(cache_dir=Path("index").absolute(), client=client)
    solving = rattler.solve([channel], [_SPEC], gateway, virtual_packages=rattler.VirtualPackage.detect())
    records = await asyncio.wait_for(solving, _INDEX_SECONDS)
    await rattler.install(
        records,
        Path("env").absolute(),
        cache_dir=Path("packages").absolute(),
        # The real path stays out of the files: the folder will move, and a space would break gcc's specs.
        alternative_target_prefix="/nonexistent",
        show_progress=False,
        client=client,
        reporter=_Progress(sum(record.size or 0 for record in records)),  # type: ignore[abstract]
    )


if __name__ == "__main__":
    try:
        asyncio.run(_download(sys.argv[1]))
    except Exception as error:
        print(f"{type(error).__name__}: {error}", flush=True)
        os._exit(1)
    os._exit(0)  # rattler's threads may still be calling into an interpreter that is shutting down
