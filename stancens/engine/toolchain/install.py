"""Installing conda-forge's CmdStan and compiler into the cache."""

import os
import platform
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from ...errors import EngineError
from . import cache, tools
from .cmdstan import UnusableCmdStan
from .recipe import Toolchain

_DOWNLOADER = Path(__file__).with_name("download.py")
_BYTES_NEEDED = 1_200_000_000


def installed_home() -> Path:
    """Where our own CmdStan is, once it has been installed."""
    return _prefix() / "bin/cmdstan"


def install_cmdstan(*, progress: bool, skipped: list[str]) -> Toolchain:
    """Install in a scratch folder, and move the result into place when it is complete."""
    prefix = _prefix()
    with cache.workshop(prefix.parent) as scratch:
        with suppress(UnusableCmdStan):  # someone else may have finished while we waited
            return Toolchain.at(installed_home())
        if (free := shutil.disk_usage(scratch).free) < _BYTES_NEEDED:
            raise cache.unwritable(f"CmdStan needs {_BYTES_NEEDED / 1e9} GB, and {free / 1e9:.1f} GB is free")
        if progress:
            notice = (
                f"Installing CmdStan and a C++ compiler from conda-forge into {prefix.parent}, once: about "
                "210 MB to download and 1 GB on disk. Set STANCENS_NO_INSTALL=1 to forbid this."
            )
            print(*skipped, notice, sep="\n", file=sys.stderr, flush=True)
        _download(scratch, progress)
        if prefix.exists():
            prefix.rename(scratch / "broken")
        (scratch / "env").rename(prefix)
    try:
        return Toolchain.at(installed_home())
    except UnusableCmdStan as fault:
        raise EngineError(f"CmdStan was installed in {prefix}, but {fault}.") from None


def _prefix() -> Path:
    return cache.cache_folder() / f"cmdstan-{sys.platform}-{platform.machine()}" / "env"


def _download(scratch: Path, progress: bool) -> None:
    from tqdm.auto import tqdm

    command = [sys.executable, "-P", str(_DOWNLOADER), os.environ.get("STANCENS_CHANNEL") or "conda-forge"]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(os.path.abspath(path) for path in sys.path if path)}
    messages = []
    with (
        tools.started(command, cwd=scratch, env=env) as process,
        tqdm(desc="Installing CmdStan", unit="B", unit_scale=True, leave=False, disable=not progress) as bar,
    ):
        for line in process.stdout or ():
            match line.split():
                case ["progress", done, total]:
                    bar.total = int(total)
                    bar.update(int(done) - bar.n)
                case _:
                    messages.append(line)
        if process.wait():
            cause = "".join(messages[-8:]).strip() or "the installer was killed"
            cache.raise_if_full(cause)
            raise EngineError(
                "Could not install CmdStan from conda-forge. If this machine is offline, connect it and "
                "run `python -m stancens install`. Or set STANCENS_CHANNEL to a mirror of conda-forge, "
                f"with any login in ~/.netrc, or CMDSTAN to a CmdStan folder.\nThe cause: {cause}"
            )
