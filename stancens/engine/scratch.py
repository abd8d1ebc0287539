"""A run's temporary folder, and a guard that clears up if Python dies without warning."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import EngineError

# The guard's input closes when Python ends, even by SIGKILL. Until then it says which programs are running.
_GUARD = """
trap '' HUP INT TERM
running=
while read -r event pid; do
    case $event in
        started) running="$running $pid " ;;
        ended) running="${running%% $pid *}${running#* $pid }" ;;
    esac
done
kill -s KILL $running
command -p rm -rf -- "$1"
"""
# A program reports itself before it starts, so there is no moment at which the guard would miss it.
_REPORTED = 'echo started $$ >&0; exec "$@" </dev/null'


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """A private folder for the block. An `OSError` inside is blamed on it."""
    try:
        os.makedirs(tempfile.gettempdir(), 0o700, exist_ok=True)  # a cleaner may have removed it
        # An error in clearing up must not take the place of a KeyboardInterrupt.
        with tempfile.TemporaryDirectory(prefix="stancens-", ignore_cleanup_errors=True) as name:
            yield Path(name).resolve()
    except OSError as error:
        raise EngineError(
            f"Could not use the temporary folder ({error}). Free some space or set TMPDIR."
        ) from error


class Guard:
    """Starts programs in a folder. If Python dies, the programs are killed and the folder is removed.

    They stay in Python's process group, so that Ctrl-C and Ctrl-Z reach them. The guard does not.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "sh", folder],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={},
            start_new_session=True,
        )

    def start(self, command: Sequence[str], env: Mapping[str, str]) -> subprocess.Popen[str]:
        """Start a program with all its messages on `stdout`."""
        return subprocess.Popen(
            ["/bin/sh", "-c", _REPORTED, "sh", *command],
            cwd=self.folder,
            stdin=self._shell.stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=env,
            encoding="ascii",
            errors="backslashreplace",
        )

    def forget(self, process: subprocess.Popen[str]) -> None:
        """Note that a program has ended, since another may be given its process id."""
        assert self._shell.stdin is not None
        with suppress(BrokenPipeError):
            self._shell.stdin.write(f"ended {process.pid}\n".encode())

    def close(self) -> None:
        with self._shell:
            self._shell.kill()
