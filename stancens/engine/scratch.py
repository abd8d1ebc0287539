"""A temporary folder."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import EngineError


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
