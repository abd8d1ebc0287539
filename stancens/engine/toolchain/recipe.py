"""How a CmdStan compiles and links, learnt from its makefile once and then cached.

Building through make would write inside CmdStan and would fail on paths with spaces.
"""

import json
import shlex
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

from stancens.engine.toolchain import cache, tools, tuning
from stancens.engine.toolchain.cmdstan import CmdStan, UnusableCmdStan, file_stamp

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
        tuning: Further flags for a model.
        link: Links, given objects and then `libraries`.
        main: CmdStan's main object, which may not have been built.
        libraries: Linker arguments that follow the objects.
        compiler_stamp: The compiler's size and time, to notice an upgrade.
    """

    compile: list[str]
    tuning: list[str]
    link: list[str]
    main: str
    libraries: list[str]
    compiler_stamp: list[int]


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
        file = cache.entry("recipes", cmdstan.fingerprint(), tuning.fingerprint(), _QUESTIONS) / "recipes.json"
        if not (recipes := _load(file)):
            with cache.workshop(file.parent) as scratch:
                if not (recipes := _load(file)):
                    recipes = _learn(cmdstan, scratch)
                    (scratch / file.name).write_text(json.dumps([asdict(recipe) for recipe in recipes]))
                    cache.publish(scratch / file.name, file)
        return cls(cmdstan, *recipes)

    def recipe(self, *, threads: bool = False) -> Recipe:
        """The recipe with threads if they are wanted, or cost no extra build."""
        has_plain, has_threaded = ((self.cmdstan.home / r.main).exists() for r in (self.plain, self.threaded))
        return self.threaded if threads or has_threaded or not has_plain else self.plain


def _load(file: Path) -> list[Recipe]:
    if not cache.is_whole(file):
        return []
    recipes = [Recipe(**fields) for fields in json.loads(file.read_text())]
    return recipes if recipes[0].compiler_stamp == file_stamp(Path(recipes[0].compile[0])) else []


def _learn(cmdstan: CmdStan, scratch: Path) -> list[Recipe]:
    env = cmdstan.environment() | {"TMPDIR": str(scratch)}
    status, messages = tools.run([cmdstan.stanc, "--version"], cwd=scratch, env=env)
    if status or "stanc" not in messages:
        raise UnusableCmdStan(f"its bin/stanc does not run ({messages or f'exit status {status}'})")
    recipes = []
    for settings in ([], ["STAN_THREADS=true"]):
        answers = _ask_make(cmdstan, settings, scratch)
        compiler = shutil.which(answers["compile"][0], path=env["PATH"])
        if compiler is None:
            raise UnusableCmdStan(f"its C++ compiler, {answers['compile'][0]}, is not installed")
        for archive in answers["archives"]:
            if not (cmdstan.home / archive).exists():
                raise UnusableCmdStan(f"it lacks {archive} (`make build` there makes it)")
        compile_command = [compiler, *answers["compile"][1:]]
        recipes.append(
            Recipe(
                compile=compile_command,
                tuning=tuning.choose_flags(compile_command, cwd=cmdstan.home, env=env, scratch=scratch),
                link=[compiler, *answers["link"][1:]],
                main=answers["main"][0],
                libraries=answers["libraries"] + answers["archives"],
                compiler_stamp=file_stamp(Path(compiler)),
            )
        )
    return recipes


def _ask_make(cmdstan: CmdStan, settings: list[str], scratch: Path) -> dict[str, list[str]]:
    if prefix := cmdstan.conda_prefix:
        compilers = [*prefix.glob("bin/*-conda-linux-gnu-g++"), *prefix.glob("bin/*-apple-darwin*-clang++")]
        settings = [*settings, f"TBB_INC={_PREFIX}/include", f"TBB_LIB={_PREFIX}/lib"]
        settings += [f"CXX={compiler.name}" for compiler in compilers[:1]]
    questions = scratch / "questions.mk"
    questions.write_text(f"{_GOAL}: ; " + "".join(f"$(info {name}={text})" for name, text in _QUESTIONS.items()))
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
