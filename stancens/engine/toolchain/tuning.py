"""Compiler flags that make a model run fast and compile fast."""

from pathlib import Path

COMMON = ["-O2", "-g0", "-w", "-DNDEBUG", "-fno-math-errno"]
PRELUDE = "#include <stan/model/model_header.hpp>\n"


def fingerprint() -> list[object]:
    return [COMMON, PRELUDE]


def choose_flags(command: list[str], *, cwd: Path, env: dict[str, str], scratch: Path) -> list[str]:
    return COMMON
