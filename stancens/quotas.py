"""The CPU and memory that Linux's control groups allow this process, as in a container or a batch job.

A quota may be set on the process's own group or on any above it, in version 1 or 2 of the files.
"""

import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

_MEMBERSHIP = Path("/proc/self/cgroup")
_MOUNT = Path("/sys/fs/cgroup")
# The limit, the use, and the prefix of the statistics that count the groups below too.
_MEMORY_FILES = [
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
]


@cache
def cpu_quota() -> float:
    """In cores. Infinite if there is none."""
    quotas = [math.inf]
    for group in _groups("cpu"):
        match _words(group / "cpu.max") or _words(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"):
            case [quota, period] if quota.isdigit():  # "max" and "-1" mean none
                quotas.append(int(quota) / int(period))
    return min(quotas)


def memory_quotas() -> Iterator[tuple[int, int]]:
    """Each limit, and what is free under it, in bytes. Cached files count as free: the kernel drops them."""
    for group in _groups("memory"):
        for limit_file, use_file, prefix in _MEMORY_FILES:
            match _words(group / limit_file):
                case [limit] if limit.isdigit():
                    words = _words(group / "memory.stat")
                    stats = dict(zip(words[::2], words[1::2], strict=False))
                    cached = sum(int(stats.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
                    used = sum(map(int, _words(group / use_file)))
                    yield int(limit), max(0, int(limit) - used + cached)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of the process's group and those above it. A container may have only the topmost."""
    for line in _text(_MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount, group = _MOUNT / controller if controllers else _MOUNT, PurePosixPath(name.lstrip("/"))
            yield from (mount / level for level in (group, *group.parents))


def _words(*files: Path) -> list[str]:
    return [word for file in files for word in _text(file).split()]


def _text(file: Path) -> str:
    try:
        return file.read_text(errors="surrogateescape")
    except OSError:
        return ""
