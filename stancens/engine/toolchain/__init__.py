"""Finding or installing CmdStan, and compiling Stan programs into the cache."""

from stancens.engine.toolchain.build import build_header, check_syntax, compile_program
from stancens.engine.toolchain.cache import cache_folder
from stancens.engine.toolchain.discovery import ensure_toolchain, find_toolchain

__all__ = [
    "build_header",
    "cache_folder",
    "check_syntax",
    "compile_program",
    "ensure_toolchain",
    "find_toolchain",
]
