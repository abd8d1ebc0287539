"""cmdstanpy's model, with processes that can be stopped and that report progress to us."""

import logging
import os
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import cmdstanpy

from ..errors import EngineError

_THREADS = "STAN_NUM_THREADS"
_running = ContextVar("running", default=False)
# We report problems ourselves. Other users of cmdstanpy in this process keep their log.
logging.getLogger("cmdstanpy").addFilter(lambda record: not _running.get())


class Killed(EngineError):
    """CmdStan was stopped from outside, which says nothing about the model."""


class _Finished(Exception):
    """Every chain has ended well, and wrote the files in `args`."""


class SupervisedModel(cmdstanpy.CmdStanModel):
    """An executable whose runs leave no process behind, however they end."""

    def __init__(self, executable: Path) -> None:
        super().__init__(exe_file=executable)
        self._lock = threading.Lock()
        self._processes: list[subprocess.Popen[str]] = []
        self._stopped = False
        self._signal = 0
        self._threads = 1
        self._on_line: Callable[[str], None] | None = None

    def exe_info(self) -> dict[str, str]:
        return _build_info(self.exe_file)

    @contextmanager
    def supervised(self, threads: int, on_line: Callable[[str], None] | None = None) -> Iterator[None]:
        """Wrap one call of a cmdstanpy method."""
        self._stopped, self._signal, self._threads, self._on_line = False, 0, threads, on_line
        token, users_threads = _running.set(True), os.environ.get(_THREADS)
        try:
            yield
        except (RuntimeError, ValueError, OSError) as error:
            raise (Killed if self._signal else EngineError)(self._explain(error)) from error
        finally:
            self._stop()
            self._processes.clear()
            _running.reset(token)
            os.environ.pop(_THREADS, None)  # cmdstanpy sets it
            if users_threads is not None:
                os.environ[_THREADS] = users_threads

    def _explain(self, error: Exception) -> str:
        if self._signal:
            return (
                f"CmdStan was killed by signal {self._signal} before it finished. "
                "If you did not stop it, it may have run out of memory. No draws were kept; fit again."
            )
        return f"CmdStan failed: {str(error).partition('Command and output files')[0][-2000:].strip()}"

    def _stop(self) -> None:
        with self._lock:
            self._stopped = True
            for process in self._processes:
                process.kill()
                process.wait()

    def sample_files(self, **settings: Any) -> tuple[str, ...]:
        """`sample`, without its pass over the CSV files, which takes a tenth of a quick fit."""
        try:
            return tuple(self.sample(**settings).csv_files)
        except _Finished as finished:
            return finished.args

    def run(self, arguments: list[str], transcript: Path) -> None:
        """Run the executable with arguments that cmdstanpy has no call for."""
        if self._execute([self.exe_file, *arguments], transcript):
            raise RuntimeError(transcript.read_text())

    def _run_cmdstan(self, runset: Any, idx: int, *args: Any, **kwargs: Any) -> None:
        def finish() -> None:
            raise _Finished(*runset.csv_files)

        runset._set_retcode(idx, self._execute(runset.cmd(idx), Path(runset.stdout_files[idx])))
        if runset.method.name == "SAMPLE" and runset._check_retcodes():
            runset.raise_for_timeouts = finish  # the first call that cmdstanpy makes afterwards

    def _execute(self, command: list[str], transcript: Path) -> int:
        with self._lock:
            if self._stopped:
                return -1
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={**os.environ, _THREADS: str(self._threads)},
                encoding="ascii",
                errors="backslashreplace",
            )
            self._processes.append(process)
        assert process.stdout is not None
        with process.stdout as lines, transcript.open("w") as kept:
            for line in lines:
                kept.write(line)
                if self._on_line is not None:
                    self._on_line(line)
        if process.wait() < 0:  # the other chains are of no use without this one
            self._signal = self._signal or -process.returncode
            self._stop()
        return process.returncode


@cache
def _build_info(executable: str) -> dict[str, str]:
    text = subprocess.run([executable, "info"], capture_output=True, text=True, check=True).stdout
    return {
        key.strip(): value.strip() for key, _, value in (line.partition("=") for line in text.splitlines())
    }
