"""Running build tools so that none outlives the Python process that wanted it."""

import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

Command = Sequence[str | Path]

# Standard input is a pipe that closes when Python ends, even by SIGKILL. The watcher then ends the
# whole process group: killing a compiler's driver alone would leave the compiler proper running.
_WATCHED = """
exec 3<&0 </dev/null
(read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 &
"$@" 3<&-
status=$?
{ kill -s KILL $!; wait; } 2>/dev/null
exit $status
"""


@contextmanager
def started(command: Command, *, cwd: Path, env: Mapping[str, str]) -> Iterator[subprocess.Popen[str]]:
    """Start a tool with its messages on `stdout`, and end it with all its children on leaving."""
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHED, "sh", *command],
        cwd=cwd,
        env=env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="surrogateescape",
        process_group=0,
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def run(command: Command, *, cwd: Path, env: Mapping[str, str]) -> tuple[int, str]:
    """Run a tool to its end, and give its exit status and messages."""
    with started(command, cwd=cwd, env=env) as process:
        assert process.stdout is not None
        messages = process.stdout.read()
        return process.wait(), messages.strip()
