"""Compiler flags that make a model run fast, and the CPU that they tie it to."""

import functools
import platform
import re
import sys
from itertools import takewhile
from pathlib import Path

from ...parallel import available_cores

_PORTABLE = ["-O2", "-g0", "-w", "-DNDEBUG", "-fno-math-errno", "-ffp-contract=off"]

# The model uses this CPU's vector instructions, yet links with CmdStan's prebuilt main object,
# which does not. So its Eigen gets a namespace of its own, lest the linker mix two versions of one
# template, and lays out and frees memory as main's does. preamble.py completes the arrangement.
_NATIVE = [
    "-march=native",
    "-DEigen=EigenNative",
    "-DEIGEN_MAX_ALIGN_BYTES=16",
    "-DEIGEN_MAX_STATIC_ALIGN_BYTES=16",
    "-DEIGEN_MALLOC_ALREADY_ALIGNED=1",
    "-DEIGEN_FAST_MATH=0",  # or AVX-512 square roots are approximate
]


def model_flags(cmdstan_flags: list[str]) -> list[str]:
    """Flags to add for a model, given those that CmdStan's main object was compiled with."""
    chosen_by_user = any(flag.startswith(("-march", "-mavx", "-DEIGEN")) for flag in cmdstan_flags)
    native = "avx2" in cpu().split() and not chosen_by_user
    return _PORTABLE + _NATIVE * native + ["-flto"] * _is_linux_gcc(cmdstan_flags[0])


def link_flags(compiler: str, scratch: Path) -> list[str]:
    """GCC puts off optimising until the link, where it drops unused templates and can use every core."""
    if not _is_linux_gcc(compiler):
        return []
    # It shares out the work through a makefile, in which it does not quote paths.
    plain_paths = re.fullmatch(r"[\w./+-]*", f"{compiler}{scratch}", re.ASCII)
    return ["-O2", f"-flto={available_cores() if plain_paths else 1}"]


def _is_linux_gcc(compiler: str) -> bool:
    return sys.platform == "linux" and bool(re.search(r"(?<!clan)g\+\+", Path(compiler).name))


@functools.cache
def cpu() -> str:
    """This kind of CPU, with its instruction sets on Linux."""
    try:
        with Path("/proc/cpuinfo").open() as lines:
            first_core = list(takewhile(str.strip, lines))
    except OSError:
        first_core = []
    facts = [
        line.partition(":")[2] for line in first_core if line.startswith(("model name", "flags", "Feat"))
    ]
    return " ".join([sys.platform, platform.machine(), *platform.libc_ver(), *"".join(facts).split()])
