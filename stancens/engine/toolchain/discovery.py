"""Choosing among the CmdStans that a machine may have."""

import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from ...errors import EngineError
from . import install
from .cmdstan import UnusableCmdStan, version_key
from .recipe import Toolchain


def find_toolchain(on_skip: Callable[[str], object] = lambda reason: None) -> Toolchain | None:
    """The first usable CmdStan: `CMDSTAN`, the conda environment's, ~/.cmdstan's, then our own.

    Args:
        on_skip: Told why, whenever a CmdStan is passed over.

    Raises:
        EngineError: If the user's `CMDSTAN` names one that is missing, old or broken.
    """
    if sys.platform == "win32":
        raise EngineError("stancens cannot compile Stan programs on Windows. Run it under WSL.")
    named = os.environ.get("CMDSTAN")
    if named and not _set_by_conda(named):
        try:
            return Toolchain.at(Path(named))
        except UnusableCmdStan as fault:
            raise EngineError(
                f"CMDSTAN names {named}, but {fault}. "
                "Point CMDSTAN at a working CmdStan, or unset it to let stancens find or install one."
            ) from None
    for folder in dict.fromkeys([*([Path(named)] if named else []), *_candidates()]):
        try:
            return Toolchain.at(folder)
        except UnusableCmdStan as fault:
            on_skip(f"Skipped {folder}: {fault}.")
    return None


def ensure_toolchain(*, progress: bool = True, asked: bool = False) -> Toolchain:
    """Find a CmdStan, or else install one.

    Args:
        progress: Whether to announce an install and show how far it is.
        asked: Whether the user asked for an install, which overrides `STANCENS_NO_INSTALL`.
    """
    skipped: list[str] = []
    if toolchain := find_toolchain(skipped.append):
        return toolchain
    if not asked and os.environ.get("STANCENS_NO_INSTALL", "").lower() not in ("", "0", "false", "no"):
        remedy = "Run `python -m stancens install`, or set CMDSTAN to a CmdStan folder."
        refusal = "No usable CmdStan was found, and STANCENS_NO_INSTALL forbids installing one."
        raise EngineError(" ".join([refusal, *skipped, remedy]))
    return install.install_cmdstan(progress=progress, skipped=skipped)


def _set_by_conda(named: str) -> bool:
    """Activating an environment sets `CMDSTAN` to its own, which the user has not thereby chosen."""
    stacked = (folder for name, folder in os.environ.items() if name.startswith("CONDA_PREFIX"))
    return any(
        os.path.realpath(named) == os.path.realpath(Path(prefix, "bin/cmdstan"))
        for prefix in (sys.prefix, *stacked)
    )


def _candidates() -> Iterator[Path]:
    # A notebook's kernel often runs in a conda environment that nobody activated.
    prefixes = [os.environ.get("CONDA_PREFIX") or sys.prefix, sys.prefix]
    yield from filter(os.path.isdir, (Path(prefix, "bin/cmdstan") for prefix in prefixes))
    releases = Path(os.path.expanduser("~/.cmdstan")).glob("cmdstan-*")
    yield from sorted(filter(os.path.isdir, releases), key=lambda path: version_key(path.name), reverse=True)
    if install.installed_home().is_dir():
        yield install.installed_home()
