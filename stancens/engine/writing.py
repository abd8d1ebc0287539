"""A model's Stan program and data as files, for CmdStan or for a reader."""

import os
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..codegen.program import Fragment, assemble_files
from ..errors import EngineError
from .runner import Values, write_json

_WIDTH, _MOST_LINES = 104, 12


def write_program(
    folder: str | os.PathLike[str],
    header: Sequence[str],
    fragments: Iterable[Fragment],
    data: Values,
    priors: Iterable[str],
) -> Path:
    """`priors` describes those in `data`, for the header. Gives the path of `model.stan`."""
    # Lines break between priors, and not within one.
    listed = "Priors, as data.json has them: " + "; ".join(prior.replace(" ", "\0") for prior in priors)
    lines = textwrap.wrap(
        listed, _WIDTH, subsequent_indent="  ", break_on_hyphens=False, max_lines=_MOST_LINES
    )
    files = assemble_files([*header, *(line.replace("\0", " ") for line in lines)], fragments)
    folder = Path(folder).expanduser()
    try:
        (folder / "include").mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
        write_json(folder / "data.json", data)
    except OSError as error:
        raise EngineError(
            f"Cannot write the Stan program to the folder {str(folder)!r} ({error})."
        ) from error
    return folder / "model.stan"
