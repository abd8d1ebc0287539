"""One CmdStan folder, and what can be told about it without running anything."""

import os
import re
import shutil
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ...errors import EngineError

MINIMUM_VERSION = "2.37"

_BUILD_VARIABLES = ("CXX", "CXXFLAGS", "CPPFLAGS", "LDFLAGS")
_KEPT_VARIABLES = ("HOME", "LD_LIBRARY_PATH", "SDKROOT", "DEVELOPER_DIR")
_SEARCH_PATHS = ("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX")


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

    @cached_property
    def _bundled_compiler(self) -> Path | None:
        triplet = "apple-darwin*-clang++" if sys.platform == "darwin" else "conda-linux-gnu-g++"
        return min(self.conda_prefix.glob(f"bin/*-{triplet}"), default=None) if self.conda_prefix else None

    def _build_variables(self) -> dict[str, str]:
        """Compiler settings for make. Conda's own flags are left out: they harden code and slow it down."""
        if self.conda_prefix:
            return {"CXX": self._bundled_compiler.name} if self._bundled_compiler else {}
        return {name: os.environ[name] for name in _BUILD_VARIABLES if name in os.environ}

    def environment(self) -> dict[str, str]:
        """Variables for its tools, which then need no activated environment and speak English.

        They are few, because make takes any variable for a setting.
        """
        path = os.environ.get("PATH", os.defpath)
        if self.conda_prefix:
            path = f"{self.conda_prefix / 'bin'}{os.pathsep}{path}"
        names = _KEPT_VARIABLES + (() if self._bundled_compiler else _SEARCH_PATHS)
        kept = {name: os.environ[name] for name in names if name in os.environ}
        return kept | self._build_variables() | {"PATH": path, "LC_ALL": "C"}

    def compiler_environment(self) -> dict[str, str]:
        """The user's own compiler may need anything that a cluster's modules set. Conda's needs none."""
        return self.environment() if self._bundled_compiler else os.environ | self.environment()

    @cached_property
    def fingerprint(self) -> list[object]:
        """Changes when this CmdStan is or its compiler is upgraded, configured anew or rebuilt."""
        parts = ["bin/stanc", "make/local", "src/cmdstan/main.o", "src/cmdstan/main_threads.o"]
        env = self.environment()
        compiler = shutil.which(env.get("CXX", "c++"), path=env["PATH"]) or "no compiler"
        stamps = [_stamp(self.home / part) for part in [*parts, compiler]]
        return [str(self.home), self.version, [env.get(name) for name in _BUILD_VARIABLES], stamps]


def version_key(text: str) -> list[int]:
    """Orders versions, or folders named for them, by number."""
    return [int(number) for number in re.findall(r"\d+", text)[:3]]


def _stamp(file: Path) -> list[int]:
    try:
        status = file.stat()
    except OSError:
        return []
    return [status.st_size, int(status.st_mtime)]
