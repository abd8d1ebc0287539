"""Turning Stan code into a cached executable."""

import errno
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from stancens.engine.toolchain import cache, tools, tuning
from stancens.engine.toolchain.cmdstan import CmdStan
from stancens.engine.toolchain.discovery import ensure_toolchain
from stancens.engine.toolchain.recipe import Recipe
from stancens.errors import EngineError


def compile_program(code: str, *, threads: bool = False, optimize: bool = True, progress: bool = True) -> Path:
    """The executable for a Stan program, compiled unless the cache has it."""
    toolchain = ensure_toolchain(progress=progress)
    cmdstan, recipe = toolchain.cmdstan, toolchain.recipe(threads=threads)
    executable = cache.entry("programs", cmdstan.fingerprint(), recipe, tuning.fingerprint(), optimize, code) / "model"
    if cache.is_whole(executable):
        return executable
    with cache.workshop(executable.parent) as scratch:
        if not cache.is_whole(executable):
            if progress:
                print("Compiling the Stan program (once for each structure of model).", file=sys.stderr, flush=True)
            if message := _translate(cmdstan, code, scratch, optimize=optimize):
                raise EngineError(f"Stan rejects the program:\n{message}")
            header = _header(cmdstan, recipe)
            if not cache.is_whole(header.with_suffix(".hpp.gch")):
                header = scratch / "prelude.hpp"
                header.write_text(tuning.PRELUDE)
            _run([*recipe.compile, *recipe.tuning, "-include", header, scratch / "model.cpp", "-o", scratch / "model.o"], cmdstan, scratch)
            _run([*recipe.link, scratch / "model.o", recipe.main, *recipe.libraries, "-o", scratch / "model"], cmdstan, scratch)
            cache.publish(scratch / "model", executable)
    return executable


def check_syntax(code: str) -> str | None:
    """The message with which stanc rejects a program, or None if it accepts it."""
    with tempfile.TemporaryDirectory() as scratch:
        return _translate(ensure_toolchain().cmdstan, code, Path(scratch), optimize=False)


def _header(cmdstan: CmdStan, recipe: Recipe) -> Path:
    return cache.entry("headers", cmdstan.fingerprint(), recipe, tuning.fingerprint()) / "prelude.hpp"


def build_header() -> None:
    toolchain = ensure_toolchain()
    cmdstan, recipe = toolchain.cmdstan, toolchain.recipe()
    header = _header(cmdstan, recipe)
    with cache.workshop(header.parent) as scratch:
        header.write_text(tuning.PRELUDE)
        _run([*recipe.compile, *recipe.tuning, "-x", "c++-header", header, "-o", scratch / "h"], cmdstan, scratch)
        cache.publish(scratch / "h", header.with_suffix(".hpp.gch"))


def _translate(cmdstan: CmdStan, code: str, scratch: Path, *, optimize: bool) -> str | None:
    (scratch / "model.stan").write_text(code, encoding="utf-8")
    command = [str(cmdstan.stanc), "--O1" if optimize else "--O0", "--o=model.cpp", "model.stan"]
    status, messages = tools.run(command, cwd=scratch, env=cmdstan.environment())
    return messages if status else None


def _run(command: tools.Command, cmdstan: CmdStan, scratch: Path) -> None:
    status, messages = tools.run(command, cwd=cmdstan.home, env=cmdstan.environment() | {"TMPDIR": str(scratch)})
    if status:
        raise EngineError(f"The C++ compiler failed:\n{messages[-3000:]}")
