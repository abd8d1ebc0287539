"""Finding or installing CmdStan, and compiling Stan programs into the cache."""

from .build import check_syntax, common_header, compile_program
from .cache import cache_folder
from .discovery import ensure_toolchain, find_toolchain

__all__ = [
    "cache_folder",
    "check_syntax",
    "common_header",
    "compile_program",
    "ensure_toolchain",
    "find_toolchain",
]
