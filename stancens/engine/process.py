"""cmdstanpy's model, with processes that can be stopped and that report their progress.

cmdstanpy gives no access to the processes that it starts, so it is given `launch.sh` to run in their place.
"""

import os
import re
import signal
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import cmdstanpy

from ..errors import EngineError
from ..parallel import SharedSetting, when_abandoned

_THREADS = "STAN_NUM_THREADS"
_LINES_QUOTED = 15
_SECONDS_BETWEEN_LOOKS = 0.1
_KILLED = 128  # a shell adds the signal's number to this

# Its input closes when Python ends, even by SIGKILL.
_WATCHDOG = """
trap '' HUP INT TERM
read -r nothing
command -p rm -f -- "$1/model"
for record in "$1"/process.*; do
    read -r state pid <"$record" && [ "$state" = running ] && kill -s KILL "$pid"
done
command -p rm -rf -- "$1" || { command -p sleep 1; command -p rm -rf -- "$1"; }
"""


class StanFailure(EngineError):
    """CmdStan ran and gave up. Unlike a kill or a full disk, that says something about the model."""


@contextmanager
def cleared_if_python_dies(folder: Path) -> Iterator[None]:
    """If Python is killed within the block, so are the folder's processes, and the folder is removed."""
    quiet = subprocess.DEVNULL
    command = ["/bin/sh", "-c", _WATCHDOG, "sh", str(folder)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, cwd="/", env={}, start_new_session=True
    ) as watchdog:
        try:
            yield
        finally:
            watchdog.kill()


@contextmanager
def _without_side_effects() -> Iterator[None]:
    """cmdstanpy logs problems that we report ourselves, and sets a variable in the environment."""
    before = os.environ.get(_THREADS)
    try:
        with cmdstanpy.disable_logging():
            yield
    finally:
        os.environ.pop(_THREADS, None)
        if before is not None:
            os.environ[_THREADS] = before


_in_cmdstanpy = SharedSetting(_without_side_effects)


class SupervisedModel(cmdstanpy.CmdStanModel):
    """An executable whose runs leave no process behind. Their data must be `data.json` in `folder`."""

    def __init__(self, executable: Path, folder: Path) -> None:
        self._executable, self._folder, self._info = executable, folder, _build_info(str(executable))
        super().__init__(exe_file=Path(__file__).with_name("launch.sh"))

    def exe_info(self) -> dict[str, str]:
        return self._info

    def supervise[Result](
        self, call: Callable[[], Result], threads: int, on_output: Callable[[bytes], None] | None = None
    ) -> Result:
        """Make one call that runs the model. An `OSError` means that its files could not be written."""
        for path in [*self._folder.glob("process.*"), *self._folder.glob("log.*")]:
            path.unlink()
        (self._folder / "threads").write_text(f"{threads}\n")
        (self._folder / "model").symlink_to(self._executable)
        when_abandoned(self._stop)
        read: Counter[Path] = Counter()
        # The call has a thread of its own, so that this one is free for Ctrl-C and for the progress bar.
        with _in_cmdstanpy, ThreadPoolExecutor(1) as pool:
            try:
                future = pool.submit(call)
                while wait([future], _SECONDS_BETWEEN_LOOKS).not_done:
                    if on_output:
                        on_output(self._new_lines(read))
                    if any(status > _KILLED for status in self._records("ended").values()):
                        break  # the other chains are of no use without that one
                statuses = self._records("ended")
            finally:
                self._stop()
        # CmdStan says nothing when a full disk cuts its output short. Then writing a new file fails too.
        (self._folder / "log.test").write_bytes(bytes(2**16))
        try:
            return future.result()
        except (RuntimeError, ValueError, subprocess.CalledProcessError) as error:
            raise self._failure(statuses, error) from error

    def _stop(self) -> None:
        (self._folder / "model").unlink(missing_ok=True)
        with suppress(FileNotFoundError):  # a run that has ended may have lost its folder
            for pid in self._records("running").values():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def _records(self, state: str) -> dict[str, int]:
        """The process ids of those that are `running`, or the exit statuses of those that have `ended`."""
        records = {path.suffix: path.read_text().split() for path in self._folder.glob("process.*")}
        return {key: int(words[1]) for key, words in records.items() if words[:1] == [state]}

    def _new_lines(self, read: Counter[Path]) -> bytes:
        lines = b""
        for log in self._folder.glob("log.*"):
            with log.open("rb") as file:
                file.seek(read[log])
                text = file.read()
            read[log] += (end := text.rfind(b"\n") + 1)
            lines += text[:end]
        return lines

    def _failure(self, statuses: dict[str, int], error: Exception) -> EngineError:
        key, status = max(statuses.items(), key=lambda item: item[1], default=("", 0))
        if status > _KILLED or not statuses:
            return EngineError(
                f"CmdStan was killed{f' by signal {status - _KILLED}' * bool(status)} before it finished. "
                "If you did not stop it, it may have run out of memory. No draws were kept; fit again."
            )
        log = (self._folder / f"log{key}").read_text("ascii", "backslashreplace")
        # CmdStan begins by repeating its settings, of which this is the last.
        lines = re.split(r"num_threads =.*", log)[-1].splitlines()
        complaint = "\n".join(lines[-_LINES_QUOTED:]).strip()
        return StanFailure(f"CmdStan failed: {complaint if status else error}")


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
