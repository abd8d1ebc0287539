"""How a CmdStan compiles and links, learnt from its makefile once and then cached.

Building through make would write inside CmdStan and would fail on paths with spaces.
"""

import json
import shlex
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

from . import cache, tools
from .cmdstan import CmdStan, UnusableCmdStan

# Stands for the conda environment while make splits words.
_PREFIX = "/@prefix@"

# For any goal not named clean*, CmdStan's makefile first refreshes a dependency file of its own.
_GOAL = "clean-nothing"
_QUESTIONS = {
    "compile": "$(COMPILE.cpp)",
    "link": "$(LINK.cpp)",
    "main": "$(CMDSTAN_MAIN_O)",
    "libraries": "$(LDLIBS)",
    "archives": "$(SUNDIALS_TARGETS) $(MPI_TARGETS) $(TBB_TARGETS)",
}


@dataclass(frozen=True)
class Recipe:
    """Commands that run in CmdStan's folder.

    Attributes:
        compile: Compiles as CmdStan's own main object was compiled.
        link: Links, given objects and then `libraries`.
        main: CmdStan's main object, which may not have been built.
        libraries: Linker arguments that follow the objects.
    """

    compile: list[str]
    link: list[str]
    main: str
    libraries: list[str]


@dataclass(frozen=True)
class Toolchain:
    """A working CmdStan and compiler."""

    cmdstan: CmdStan
    plain: Recipe
    threaded: Recipe

    @classmethod
    def at(cls, folder: Path) -> "Toolchain":
        """The toolchain of the CmdStan in a folder. Raises `UnusableCmdStan` if it will not do."""
        cmdstan = CmdStan.at(folder)
        file = cache.entry("recipes", cmdstan.fingerprint, _QUESTIONS) / "recipes.json"

        def learn(scratch: Path) -> Path:
            draft = scratch / file.name
            draft.write_text(json.dumps([asdict(recipe) for recipe in _learn(cmdstan, scratch)]))
            return draft

        plain, threaded = (Recipe(**fields) for fields in json.loads(cache.ensure(file, learn).read_text()))
        return cls(cmdstan, plain, threaded)

    def recipe(self, *, threads: bool = False) -> Recipe:
        """The recipe with threads if they are wanted, or cost no extra build."""
        has_plain, has_threaded = ((self.cmdstan.home / r.main).exists() for r in (self.plain, self.threaded))
        return self.threaded if threads or has_threaded or not has_plain else self.plain


def _learn(cmdstan: CmdStan, scratch: Path) -> list[Recipe]:
    env = cmdstan.environment() | {"TMPDIR": str(scratch)}
    status, messages = tools.run([cmdstan.stanc, "--version"], cwd=scratch, env=env)
    if status or "stanc" not in messages:
        raise UnusableCmdStan(f"its bin/stanc does not run ({messages or f'exit status {status}'})")
    recipes = []
    for settings in ([], ["STAN_THREADS=true"]):
        answers = _ask_make(cmdstan, settings, scratch)
        if not shutil.which(answers["compile"][0], path=env["PATH"]):
            raise UnusableCmdStan(f"its C++ compiler, {answers['compile'][0]}, is not installed")
        for archive in answers["archives"]:
            if not (cmdstan.home / archive).exists():
                raise UnusableCmdStan(f"it lacks {archive} (`make build` there makes it)")
        recipes.append(
            Recipe(
                compile=answers["compile"],
                link=answers["link"],
                main=answers["main"][0],
                libraries=answers["libraries"] + answers["archives"],
            )
        )
    return recipes


def _ask_make(cmdstan: CmdStan, settings: list[str], scratch: Path) -> dict[str, list[str]]:
    if prefix := cmdstan.conda_prefix:
        settings = [*settings, f"TBB_INC={_PREFIX}/include", f"TBB_LIB={_PREFIX}/lib"]
    questions = scratch / "questions.mk"
    questions.write_text(
        f"{_GOAL}: ; " + "".join(f"$(info {name}={text})" for name, text in _QUESTIONS.items())
    )
    command: tools.Command = ["make", "-s", "-f", "makefile", "-f", questions, *settings, _GOAL]
    status, messages = tools.run(command, cwd=cmdstan.home, env=cmdstan.environment())
    lines = (line.partition("=") for line in messages.splitlines())
    answers = {name: _words(value, prefix) for name, _, value in lines if name in _QUESTIONS}
    if status or answers.keys() != _QUESTIONS.keys():
        raise UnusableCmdStan(f"make fails there ({messages[-500:]})")
    return answers


def _words(line: str, prefix: Path | None) -> list[str]:
    words = []
    for word in shlex.split(line):
        if word.startswith("-Wl,") and _PREFIX in word:  # -Wl would split the real path at any comma
            words += [part for option in word.split(",")[1:] for part in ("-Xlinker", option)]
        else:
            words.append(word)
    return [word.replace(_PREFIX, str(prefix)) for word in words]
