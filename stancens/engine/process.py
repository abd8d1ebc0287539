"""cmdstanpy's model, with processes that can be stopped and that report progress to us."""

import logging
import os
import re
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import cmdstanpy

from ..errors import EngineError
from ..parallel import SharedSetting, when_abandoned
from .scratch import Guard

_THREADS = "STAN_NUM_THREADS"
_LINES_KEPT = 15
_running = ContextVar("running", default=False)
# We report problems ourselves. Other users of cmdstanpy in this process keep their log.
logging.getLogger("cmdstanpy").addFilter(lambda record: not _running.get())


@contextmanager
def _restoring_threads() -> Iterator[None]:
    before = os.environ.get(_THREADS)
    try:
        yield
    finally:
        os.environ.pop(_THREADS, None)  # cmdstanpy sets it
        if before is not None:
            os.environ[_THREADS] = before


_users_threads = SharedSetting(_restoring_threads)


class StanFailure(EngineError):
    """CmdStan ran and gave up. Unlike a kill or a full disk, that says something about the model."""


class _Finished(Exception):
    """Every chain has ended well, and wrote the files in `args`."""


class SupervisedModel(cmdstanpy.CmdStanModel):
    """An executable whose runs leave no process behind, however they end."""

    def __init__(self, executable: Path, guard: Guard) -> None:
        _build_info(str(executable))
        super().__init__(exe_file=executable)
        self._guard = guard
        self._lock = threading.RLock()
        self._processes: list[subprocess.Popen[str]] = []
        self._stopped = False
        self._faults: list[Exception] = []  # kept, because cmdstanpy's threads would swallow them
        self._threads = 1
        self._on_line: Callable[[str], None] | None = None

    def exe_info(self) -> dict[str, str]:
        return _build_info(self.exe_file)

    @contextmanager
    def supervised(self, threads: int, on_line: Callable[[str], None] | None = None) -> Iterator[None]:
        """Wrap one call of a cmdstanpy method. An `OSError` means that its files could not be written."""
        self._stopped, self._faults, self._threads, self._on_line = False, [], threads, on_line
        when_abandoned(self._stop)
        token = _running.set(True)
        try:
            with _users_threads:
                yield
        except (RuntimeError, ValueError, OSError) as error:
            if self._faults:
                raise self._faults[0] from error
            if isinstance(error, OSError):
                raise
            raise StanFailure(f"CmdStan failed: {error}") from error
        finally:
            self._stop()
            _running.reset(token)

    def _stop(self) -> None:
        with self._lock:
            self._stopped = True
            for process in self._processes:
                process.kill()
                process.wait()
                self._guard.forget(process)
            self._processes.clear()

    def sample_files(self, **settings: Any) -> tuple[str, ...]:
        """`sample`, without its pass over the CSV files, which takes a tenth of a quick fit."""
        try:
            return tuple(self.sample(**settings).csv_files)
        except _Finished as finished:
            return finished.args

    def run(self, arguments: list[str], transcript: Path) -> None:
        """Run the executable with arguments that cmdstanpy has no call for."""
        if self._execute([self.exe_file, *arguments], transcript):
            raise RuntimeError("CmdStan did not finish")

    def _run_cmdstan(self, runset: Any, idx: int, *args: Any, **kwargs: Any) -> None:
        def finish() -> None:
            raise _Finished(*runset.csv_files)

        runset._set_retcode(idx, self._execute(_own_inits(runset.cmd(idx)), Path(runset.stdout_files[idx])))
        if runset.method.name == "SAMPLE" and runset._check_retcodes():
            runset.raise_for_timeouts = finish  # the first call that cmdstanpy makes afterwards

    def _execute(self, command: list[str], transcript: Path) -> int:
        # CmdStan splits its arguments at commas, so the temporary folder's own name stays out of them.
        inside = re.compile(f"(?<=[=,]){re.escape(f'{self._guard.folder}{os.sep}')}")
        with self._lock:
            if self._stopped:
                return -1
            process = self._guard.start(
                [command[0], *(inside.sub("", argument) for argument in command[1:])],
                env={**os.environ, _THREADS: str(self._threads)},
            )
            self._processes.append(process)
        last: deque[str] = deque(maxlen=_LINES_KEPT)
        assert process.stdout is not None
        with process.stdout as lines:
            for line in lines:
                last.append(line)
                if line.startswith("num_threads ="):  # the last of the settings that CmdStan repeats
                    last.clear()
                if self._on_line is not None:
                    self._on_line(line)
        status = process.wait()
        with self._lock:
            if self._stopped:  # the folder may be on its way out, so nothing more is written there
                return -1
            self._processes.remove(process)
            self._guard.forget(process)
            return self._judge(status, "".join(last).strip(), transcript)

    def _judge(self, status: int, last_words: str, transcript: Path) -> int:
        """Note any fault of a process that has ended. Gives the status to report, which is 0 for none."""
        if status < 0:
            self._faults.append(
                EngineError(
                    f"CmdStan was killed by signal {-status} before it finished. "
                    "If you did not stop it, it may have run out of memory. No draws were kept; fit again."
                )
            )
            self._stop()  # the other chains are of no use without this one
        try:
            # CmdStan says nothing when a full disk cuts its output short. Then writing a new file fails too.
            transcript.unlink(missing_ok=True)
            transcript.write_text(last_words + "\n")
        except OSError as error:
            self._faults.append(error)
            return -1
        if status > 0:
            self._faults.append(StanFailure(f"CmdStan failed: {last_words}"))
        return status


def _own_inits(command: list[str]) -> list[str]:
    """CmdStan reads `inits_2.json` for `inits.json` in chain 2, but only if it runs several chains."""
    values = dict(argument.partition("=")[::2] for argument in command[1:])
    if "id" not in values or "num_chains" in values:
        return command
    return [re.sub(r"^(init=.*)\.json$", rf"\1_{values['id']}.json", argument) for argument in command]


@cache
def _build_info(executable: str) -> dict[str, str]:
    try:
        text = subprocess.run([executable, "info"], capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        raise EngineError(
            f"Cannot run the compiled program {executable} ({error}). Delete it, to have it built again. "
            "If its file system forbids running programs, set STANCENS_CACHE to a folder elsewhere."
        ) from None
    lines = (line.partition("=") for line in text.splitlines())
    return {key.strip(): value.strip() for key, _, value in lines}
