"""The C++ compiler, as one recipe runs it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen

from ...errors import EngineError
from . import cache, tools, tuning
from .cmdstan import CmdStan
from .recipe import Recipe


class CompileError(EngineError):
    """The compiler rejected its input."""


@dataclass(frozen=True)
class Compiler:
    """Compiles and links with one CmdStan, with or without threads. It writes only in `scratch`."""

    cmdstan: CmdStan
    recipe: Recipe

    def entry(self, kind: str, *content: object) -> Path:
        """The cache's folder for something that this compiler builds for this CPU."""
        return cache.entry(kind, self.cmdstan.fingerprint, self.recipe, self._flags(), tuning.cpu(), content)

    def compile_model(self, source: Path, preamble: Path, scratch: Path) -> Path:
        """The object file of a model's C++."""
        target = scratch / "model.o"
        self._run([*self.recipe.compile, *self._flags(), "-include", preamble, source, "-o", target], scratch)
        return target

    def start_header(
        self, preamble: Path, target: Path, *, niceness: int
    ) -> AbstractContextManager[Popen[str]]:
        """Start to precompile a preamble."""
        command = [*self.recipe.compile, *self._flags(), "-x", "c++-header", str(preamble), "-o", str(target)]
        return self._start(["nice", "-n", str(niceness), *command], target.parent)

    def main_object(self, announce: Callable[[str], object]) -> Path:
        """CmdStan's main object, which is built in the cache if CmdStan lacks it."""
        if (stock := self.cmdstan.home / self.recipe.main).exists():
            return stock

        def build(scratch: Path) -> Path:
            announce("Compiling CmdStan's samplers, once. This takes a minute or two.")
            self._run([*self.recipe.compile, "src/cmdstan/main.cpp", "-o", scratch / "main.o"], scratch)
            return scratch / "main.o"

        return cache.ensure(self.entry("samplers") / "main.o", build)

    def link(self, objects: list[Path], scratch: Path) -> Path:
        """The executable made of `objects`."""
        target = scratch / "model"
        flags = tuning.link_flags(self.recipe.link[0], scratch)
        self._run([*self.recipe.link, *flags, *objects, *self.recipe.libraries, "-o", target], scratch)
        return target

    def _flags(self) -> list[str]:
        return tuning.model_flags(self.recipe.compile)

    def _start(self, command: tools.Command, scratch: Path) -> AbstractContextManager[Popen[str]]:
        env = self.cmdstan.compiler_environment() | {"TMPDIR": str(scratch)}
        return tools.started(command, cwd=self.cmdstan.home, env=env)

    def _run(self, command: tools.Command, scratch: Path) -> None:
        with self._start(command, scratch) as process:
            self.finish(process)

    def finish(self, process: Popen[str]) -> None:
        """Wait for the compiler, and explain a failure."""
        status, messages = tools.outcome(process)
        if not status:
            return
        cache.raise_if_full(messages)
        if status > 128 or status < 0 or "Killed" in messages or "memory" in messages[-300:]:
            raise EngineError(
                "The C++ compiler was killed or ran out of memory. It needs about 2 GB. "
                f"Nothing was kept; try again.\n{messages[-500:]}"
            )
        errors = [line[:400] for line in messages.splitlines() if "error" in line][:10]
        raise CompileError(
            f"The C++ compiler failed with the CmdStan in {self.cmdstan.home}. If that one is damaged, "
            "repair or remove it.\n" + ("\n".join(errors) or messages[-2000:])
        )
