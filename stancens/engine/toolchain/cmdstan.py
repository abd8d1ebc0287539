"""One CmdStan folder, and what can be told about it without running anything."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from stancens.errors import EngineError

MINIMUM_VERSION = "2.37"

_BUILD_VARIABLES = ("CXX", "CXXFLAGS", "CPPFLAGS", "LDFLAGS")
_KEPT_VARIABLES = ("HOME", "LD_LIBRARY_PATH", "SDKROOT", "DEVELOPER_DIR")


class UnusableCmdStan(EngineError):
    """A CmdStan is missing, old or broken. The message is a clause that says how."""


@dataclass(frozen=True)
class CmdStan:
    """A CmdStan that looks complete and new enough.

    Attributes:
        home: The folder that holds its makefile.
        version: Such as "2.39.0".
        conda_prefix: The conda environment that it came with, if any.
    """

    home: Path
    version: str
    conda_prefix: Path | None

    @classmethod
    def at(cls, folder: Path) -> "CmdStan":
        """Inspect a folder, and raise `UnusableCmdStan` unless it will do."""
        home = Path(os.path.realpath(folder.expanduser()))
        try:
            found = re.search(rb"^CMDSTAN_VERSION\s*:?=\s*(\d\S*)", (home / "makefile").read_bytes(), re.M)
        except OSError:
            found = None
        if not found:
            raise UnusableCmdStan("it is not a folder with CmdStan's makefile")
        version = found[1].decode()
        if version_key(version) < version_key(MINIMUM_VERSION):
            raise UnusableCmdStan(f"it is version {version}, and {MINIMUM_VERSION} or later is needed")
        if not os.access(home / "bin/stanc", os.X_OK):
            raise UnusableCmdStan("it has no bin/stanc to run (`make build` there makes one)")
        prefix = home.parent.parent
        is_conda = home == prefix / "bin/cmdstan" and (prefix / "conda-meta").is_dir()
        return cls(home, version, prefix if is_conda else None)

    @property
    def stanc(self) -> Path:
        """The translator from Stan to C++."""
        return self.home / "bin/stanc"

    def build_variables(self) -> dict[str, str]:
        """The user's compiler settings. Conda's are left out: they harden code and slow it down."""
        if self.conda_prefix:
            return {}
        return {name: os.environ[name] for name in _BUILD_VARIABLES if name in os.environ}

    def environment(self) -> dict[str, str]:
        """Variables for its tools, which then need no activated environment and speak English."""
        path = os.environ.get("PATH", os.defpath)
        if self.conda_prefix:
            path = f"{self.conda_prefix / 'bin'}{os.pathsep}{path}"
        kept = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
        return kept | self.build_variables() | {"PATH": path, "LC_ALL": "C"}

    def fingerprint(self) -> list[object]:
        """Changes when this CmdStan is upgraded, configured anew or rebuilt."""
        parts = ["bin/stanc", "make/local", "src/cmdstan/main.o", "src/cmdstan/main_threads.o"]
        stamps = [file_stamp(self.home / part) for part in parts]
        return [str(self.home), self.version, self.build_variables(), stamps]


def version_key(text: str) -> list[int]:
    """Orders versions, or folders named for them, by number."""
    return [int(number) for number in re.findall(r"\d+", text)[:3]]


def file_stamp(file: Path) -> list[int]:
    """Size and time of change, or nothing for a missing file."""
    try:
        status = file.stat()
    except OSError:
        return []
    return [status.st_size, int(status.st_mtime)]
