"""Refusing work that cannot fit in memory, before any is allocated."""

import os
from functools import cache
from pathlib import Path


def require_memory(numbers: int, purpose: str, remedy: str) -> None:
    """Refuse to go on if this many float64 values cannot fit."""
    if 8 * numbers > _memory():
        raise ValueError(
            f"{purpose} would need about {8 * numbers / 1e9:,.1f} GB of memory, "
            f"and this machine has {_memory() / 1e9:,.1f} GB. {remedy}"
        )


@cache
def _memory() -> float:
    """Bytes of physical memory, or the container's limit if that is lower."""
    if not hasattr(os, "sysconf"):
        return float("inf")  # Windows commits memory up front, so NumPy's own refusal is prompt.
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    quota = Path("/sys/fs/cgroup/memory.max")
    limit = quota.read_text().strip() if os.access(quota, os.R_OK) else ""
    return min(physical, int(limit)) if limit.isdigit() else physical
