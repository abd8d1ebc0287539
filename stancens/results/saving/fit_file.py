"""The saved file: netCDF groups of arrays with a JSON description, a format version and a checksum."""

import errno
import hashlib
import io
import json
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

from ...errors import DataError
from ...memory import require_memory

FORMAT_VERSION = 2
_BUILT_IN_FILTERS = {h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_FLETCHER32}
Groups = dict[str, xr.Dataset]


def write(path: Path, description: Mapping[str, Any], groups: Groups) -> None:
    """Write beside `path` and then rename, so that an interruption leaves any old file as it was."""
    text = json.dumps(description, default=lambda array: array.tolist())
    attrs = {
        "stancens_format": FORMAT_VERSION,
        "stancens_fit": text,
        "stancens_sha256": _digest(text, groups),
    }
    # HDF5 cannot recover from a full disk, so it writes to memory.
    contents = io.BytesIO()
    xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **groups}).to_netcdf(contents, engine="h5netcdf")  # type: ignore[call-overload]
    target = path.resolve()
    partial = target.with_name(f".stancens-{secrets.token_hex(4)}.partial")
    if target.exists() and not target.is_file():  # renaming would do away with a device or a pipe
        raise OSError(
            errno.EISDIR if target.is_dir() else errno.EINVAL, "Give a file to save the fit in", str(path)
        )
    try:
        with partial.open("xb") as file:
            if target.is_file():
                shutil.copymode(target, partial)
            file.write(contents.getbuffer())
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, f"Cannot save the fit: {error.strerror}", str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def read(path: Path) -> tuple[dict[str, Any], Groups]:
    """The description and the groups, once the version and the checksum have passed."""
    contents = path.read_bytes()
    try:
        with h5py.File(io.BytesIO(contents)) as file:
            attrs = dict(file.attrs)
            _check_version(path, attrs.get("stancens_format"))
            size = sum(array.nbytes for array in _own_arrays(file, set()))
        require_memory(2 * size, f"Loading {str(path)!r}", "Load it where there is more memory.")
        with xr.open_datatree(io.BytesIO(contents), engine="h5netcdf", decode_cf=False) as tree:
            nodes = [node for node in tree.subtree if node.has_data]
            groups = {node.path.strip("/"): node.to_dataset(inherit=False).load() for node in nodes}
        if _digest(attrs["stancens_fit"], groups) != attrs["stancens_sha256"]:
            raise ValueError("its contents do not match its checksum")
        # Format 1 did not say by which rules its table was read.
        return {"rules": 1} | json.loads(attrs["stancens_fit"]), groups
    except DataError:
        raise
    except Exception as error:  # HDF5 and its readers raise every kind on damaged bytes
        raise damaged(path, error) from error


def damaged(path: Path, cause: Exception) -> DataError:
    return DataError(
        f"{str(path)!r} is damaged, or is not a saved fit ({cause}). Copy it again, or fit and save again."
    )


def _check_version(path: Path, version: Any) -> None:
    if version is None:
        raise DataError(f"{str(path)!r} was not written by fit.save. ArviZ's from_netcdf may open it.")
    if (number := np.asarray(version).item()) > FORMAT_VERSION:
        raise DataError(
            f"{str(path)!r} has format version {number}, which is newer than this stancens reads "
            f"({FORMAT_VERSION}). Upgrade stancens."
        )


def _own_arrays(group: h5py.Group, seen: set[h5py.Group]) -> Iterator[h5py.Dataset]:
    """Every array. HDF5 would follow a stored path into another file, and load a plugin for a filter."""
    if group in seen:
        raise ValueError("it holds a group twice")
    seen.add(group)
    for name in group:
        item = group[name] if isinstance(group.get(name, getlink=True), h5py.HardLink) else None
        if isinstance(item, h5py.Group):
            yield from _own_arrays(item, seen)
        elif item is None or item.external or item.is_virtual or _filters(item) - _BUILT_IN_FILTERS:
            raise ValueError(f"{name!r} points outside itself")
        else:
            yield item


def _filters(array: h5py.Dataset) -> set[int]:
    settings = array.id.get_create_plist()
    return {settings.get_filter(number)[0] for number in range(settings.get_nfilters())}


def _digest(text: str, groups: Groups) -> str:
    """Of the description, and of each data variable in order of its group and name."""
    digest = hashlib.sha256(text.encode())
    for _, group in sorted(groups.items()):
        for name in sorted(map(str, group.data_vars)):
            values = group[name].values
            digest.update(name.encode())
            digest.update(np.ascontiguousarray(values, values.dtype.newbyteorder("<")).data)
    return digest.hexdigest()
