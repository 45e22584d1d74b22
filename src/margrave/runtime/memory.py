"""How much memory this process may use."""

import os
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

# The file that holds a control group's memory limit, by the type of its file system: versions 1 and 2.
_LIMIT_FILES = {"cgroup": "memory.limit_in_bytes", "cgroup2": "memory.max"}


@cache
def available_bytes() -> int:
    """Return the machine's memory, or the limit of a container or batch job if that is lower.

    This is the whole allowance, not what is free now. It is read once, so later calls cost nothing.
    """
    return min([_physical_bytes(), *cgroup_limits(Path("/"))])


def _physical_bytes() -> int:
    if sys.platform == "win32":
        return sys.maxsize  # Windows commits memory when it is allocated, so NumPy's own refusal is prompt.
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def cgroup_limits(root: Path) -> Iterator[int]:
    """Yield the memory limits of this process's Linux control group and of every group that contains it.

    `root` is the folder that holds `proc` and `sys`. The formats are those of cgroups(7) and proc(5).
    """
    groups = {}
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(group)
    for line in _read(root / "proc/self/mountinfo").splitlines():
        mount, _, file_system = line.partition(" - ")
        kind = file_system.split(" ")[0]
        if kind not in groups:
            continue
        # A container mounts only its own part of the tree of groups, which starts at `top`.
        top, mount_point = map(_unescape, mount.split(" ")[3:5])
        group_path = groups[kind].relative_to(top) if groups[kind].is_relative_to(top) else PurePosixPath()
        for ancestor in (group_path, *group_path.parents):
            limit = _read(root / mount_point.lstrip("/") / ancestor / _LIMIT_FILES[kind]).strip()
            if limit.isdigit():  # Version 2 writes "max" for no limit.
                yield int(limit)


def _unescape(field: str) -> str:
    """Undo the octal escapes in which the kernel writes a path's spaces and backslashes."""
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field)


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
