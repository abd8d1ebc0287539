"""Running build tools so that none outlives the Python process that wanted it."""

import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import PIPE

Command = Sequence[str | Path]

# A tool gets a process group of its own, because killing a compiler's driver alone would leave the
# compiler proper running. A watcher ends the group when its standard input closes. That input comes
# from a `cat` in Python's group, which ends when Python does (even by SIGKILL) or on Ctrl-C (even
# if the tool was started from another thread).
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
    with (
        subprocess.Popen(["/bin/sh", "-c", "exec cat"], stdin=PIPE, stdout=PIPE, env={}) as lifeline,
        subprocess.Popen(
            ["/bin/sh", "-c", _WATCHED, "sh", *command],
            cwd=cwd,
            env=env,
            stdin=lifeline.stdout,
            stdout=PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="surrogateescape",
            process_group=0,
        ) as process,
    ):
        try:
            yield process
        finally:
            lifeline.kill()  # a forked process may hold its input open
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def run(command: Command, *, cwd: Path, env: Mapping[str, str]) -> tuple[int, str]:
    """Run a tool to its end, and give its exit status and messages."""
    with started(command, cwd=cwd, env=env) as process:
        return outcome(process)


def outcome(process: subprocess.Popen[str]) -> tuple[int, str]:
    """Wait for a started tool, and give its exit status and messages."""
    messages, _ = process.communicate()
    return process.returncode, messages.strip()
