"""A script that installs CmdStan from a conda channel into ./env.

It runs as a process of its own because rattler's threads cannot be interrupted, and because its
event loop would clash with a notebook's.
"""

import asyncio
import sys
from pathlib import Path

import rattler

SPECS = ["cmdstan 2.39.*"]


async def download(channel: str) -> None:
    """Solve and install, keeping every download in the working directory."""
    records = await rattler.solve(
        [channel],
        SPECS,
        gateway=rattler.Gateway(cache_dir=Path("index").absolute()),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records,
        Path("env").absolute(),
        cache_dir=Path("packages").absolute(),
        alternative_target_prefix="/nonexistent",
        show_progress=False,
    )


if __name__ == "__main__":
    asyncio.run(download(sys.argv[1]))
