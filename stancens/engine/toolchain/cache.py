"""The cache folder, and how an entry gets into it whole or not at all."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from ...errors import EngineError


def cache_folder() -> Path:
    """The folder that holds compiled programs: `STANCENS_CACHE`, or else the user's cache."""
    folder = os.environ.get("STANCENS_CACHE") or platformdirs.user_cache_dir("stancens")
    return Path(folder).expanduser().absolute()


def entry(kind: str, *content: object) -> Path:
    """The folder for the thing that `content` determines."""
    return cache_folder() / kind / hashlib.sha256(ascii(content).encode()).hexdigest()[:24]


def ensure(file: Path, build: Callable[[Path], Path]) -> Path:
    """A file of the cache. If it is missing or damaged, `build` makes it in a scratch folder."""
    if not is_whole(file):
        with workshop(file.parent) as scratch:
            if not is_whole(file):  # someone else may have built it while we waited
                draft = build(scratch)
                with draft.open("rb") as stream:
                    os.fsync(stream.fileno())  # or a power cut could leave zeros of the right size
                publish(draft, file)
    return file


def is_whole(file: Path) -> bool:
    """Whether a file was published and has kept its size and executable bit since."""
    try:
        return _seal_of(file).read_bytes() == _seal(file)
    except OSError:
        return False


def publish(draft: Path, file: Path) -> None:
    """Move a finished file from a workshop into its entry."""
    seal = _seal(draft)
    draft.replace(file)
    _seal_of(file).write_bytes(seal)


@contextmanager
def workshop(folder: Path, *, wait: bool = True) -> Iterator[Path]:
    """Lock an entry against other threads and processes, and lend a scratch folder inside it.

    Raises:
        EngineError: If the cache cannot be written, or if the entry is locked and `wait` is false.
    """
    import filelock  # slow to import, and a cache hit takes no lock

    try:
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder / "lock", timeout=-1 if wait else 0):
            for abandoned in folder.glob("scratch-*"):
                shutil.rmtree(abandoned, ignore_errors=True)
            with tempfile.TemporaryDirectory(
                prefix="scratch-", dir=folder, ignore_cleanup_errors=True
            ) as name:
                yield Path(name)
    except OSError as error:
        raise unwritable(error.strerror or str(error)) from error


def unwritable(reason: str) -> EngineError:
    """The error for a full or read-only cache."""
    return EngineError(
        f"Cannot write to the cache in {cache_folder()}: {reason}. "
        "Free some space there, or set STANCENS_CACHE to a folder that you can write to."
    )


def raise_if_full(messages: str) -> None:
    """Blame the cache if a tool's messages say that it could not write."""
    # The tools speak English. os.strerror would follow the user's locale.
    for reason in ("No space left on device", "Disk quota exceeded", "Read-only file system"):
        if reason in messages:
            raise unwritable(reason)


def _seal_of(file: Path) -> Path:
    return file.with_name(file.name + ".seal")


def _seal(file: Path) -> bytes:
    status = file.stat()
    return f"{status.st_size} bytes, executable: {bool(status.st_mode & 0o100)}".encode()
