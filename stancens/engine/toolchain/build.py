"""Turning Stan code into a cached executable."""

import sys
from pathlib import Path

from ...errors import EngineError
from ..scratch import temporary_folder
from . import cache, preamble, tools
from .cmdstan import CmdStan
from .compiler import CompileError, Compiler
from .discovery import ensure_toolchain
from .header import Header
from .recipe import Toolchain


def compile_program(
    code: str, *, threads: bool = False, optimize: bool = True, progress: bool = True
) -> Path:
    """The executable for a Stan program, compiled unless the cache has it.

    Args:
        code: The program.
        threads: Insist on `STAN_THREADS`. It is used anyway whenever it costs no extra build.
        optimize: Whether stanc optimises (`--O1`).
        progress: Whether to say on standard error that an install or a compile is under way.

    Raises:
        EngineError: If there is no CmdStan, the program is invalid, or the build fails.
    """
    toolchain = ensure_toolchain(progress=progress)
    compiler = Compiler(toolchain.cmdstan, toolchain.recipe(threads=threads))

    def announce(message: str) -> None:
        if progress:
            print(message, file=sys.stderr, flush=True)

    def build(scratch: Path) -> Path:
        if message := _translate(toolchain.cmdstan, code, scratch, optimize=optimize):
            raise EngineError(f"Stan rejects the program:\n{message}")
        main = compiler.main_object(announce)
        announce("Compiling the Stan program. Later models of the same structure will reuse it.")
        return compiler.link([_compile(compiler, scratch), main], scratch)

    return cache.ensure(compiler.entry("programs", code, optimize, preamble.FULL) / "model", build)


def check_syntax(code: str, *, progress: bool = True) -> str | None:
    """The message with which stanc rejects a program, or None if it accepts it. No C++ is compiled."""
    cmdstan = ensure_toolchain(progress=progress).cmdstan
    with temporary_folder() as scratch:
        return _translate(cmdstan, code, scratch, optimize=False)


def common_header(toolchain: Toolchain) -> Header:
    """The precompiled header that regressions share."""
    compiler = Compiler(toolchain.cmdstan, toolchain.recipe())
    return Header(compiler, preamble.preamble_for("", toolchain.cmdstan.home))


def _translate(cmdstan: CmdStan, code: str, scratch: Path, *, optimize: bool) -> str | None:
    (scratch / "model.stan").write_text(code, encoding="utf-8")
    command = [str(cmdstan.stanc), "--O1" if optimize else "--O0", "--o=model.cpp", "model.stan"]
    status, messages = tools.run(command, cwd=scratch, env=cmdstan.environment())
    if not status:
        return None
    cache.raise_if_full(messages)
    if status != 1:  # not a verdict on the program
        raise EngineError(f"{cmdstan.stanc} failed with exit status {status}.\n{messages}")
    return messages


def _compile(compiler: Compiler, scratch: Path) -> Path:
    source, own_preamble = scratch / "model.cpp", scratch / "preamble.hpp"
    text = preamble.preamble_for(source.read_text(encoding="latin-1"), compiler.cmdstan.home)
    header = Header(compiler, text)
    try:
        if header.is_ready():
            return compiler.compile_model(source, header.source, scratch)
        own_preamble.write_text(text)
        with header.built_meanwhile():
            return compiler.compile_model(source, own_preamble, scratch)
    except CompileError:  # the model may reach a rare header indirectly
        own_preamble.write_text(preamble.FULL)
        return compiler.compile_model(source, own_preamble, scratch)
