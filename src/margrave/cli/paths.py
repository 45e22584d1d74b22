"""Checks of a command's files, made before any long work."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from margrave.runtime.errors import InputError
from margrave.runtime.files import replacing

STANDARD = Path("-")


class _RehearsalError(Exception):
    """Abandons a write that was only a trial."""


def check_paths(output: Path | None, *inputs: Path | None) -> None:
    """Require that the inputs exist, and that `output` can be written and is none of them."""
    found = {path: _status(path) for path in inputs if path is not None}
    if output is None or output == STANDARD:
        return
    for path, status in found.items():
        if output.is_file() and status is not None and os.path.samestat(output.stat(), status):
            name = "standard input" if path == STANDARD else path
            raise InputError(
                f"Writing {output} would overwrite the input, {name}. Choose another name for the output."
            )
    if output.exists() and not os.access(output, os.W_OK):
        raise InputError(
            f"{output} is read-only. Choose another name for the output, or allow writing to it."
        )
    with suppress(_RehearsalError), replacing(output):
        raise _RehearsalError


def _status(path: Path) -> os.stat_result | None:
    if path != STANDARD:
        return path.stat()
    with suppress(OSError):
        return os.fstat(sys.stdin.fileno())
    return None
