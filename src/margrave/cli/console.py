"""Results go to standard output, and messages to standard error."""

import difflib
import errno
import json
import math
import sys
import traceback
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from margrave.runtime.errors import InputError


def printable(value: object) -> str:
    """Text with its control characters spelt out, so that a terminal does not obey them."""
    return "".join(repr(char)[1:-1] if unicodedata.category(char) == "Cc" else char for char in str(value))


def say(line: str = "") -> None:
    print(printable(line))


def tell(*messages: str) -> None:
    for message in messages:
        print(printable(" ".join(message.splitlines())), file=sys.stderr)


def shows_progress() -> bool:
    return sys.stderr.isatty()


def say_json(result: object) -> None:
    print(json.dumps(_plain(result), indent=2, allow_nan=False))


def _plain(value: object) -> object:
    import numpy as np

    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, str | int | float) else str(value)


def say_table(header: Sequence[object], rows: Iterable[Sequence[object]], align: str) -> None:
    """Print aligned columns. `align` has "<" or ">" for each, and its last sign serves for the rest."""
    lines = [[printable(cell) for cell in line] for line in [header, *rows] if line]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = []
        for cell, width, side in zip(line, widths, align.ljust(len(widths), align[-1]), strict=False):
            padding = " " * (width - _width(cell))
            cells.append(cell + padding if side == "<" else padding + cell)
        print("  ".join(cells).rstrip())


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    return len(text) + wide - sum(unicodedata.combining(char) > 0 for char in text)


def figure(value: float | None) -> str:
    """A score to four decimals."""
    return "-" if value is None else f"{value:.4f}"


def amount(value: float) -> str:
    """A quantity to four digits, or to the unit if it is longer."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def is_users_fault(error: Exception) -> bool:
    """Whether one line says all that matters. Any other error is a bug, and is shown with its traceback."""
    if isinstance(error, InputError | OSError | ImportError | MemoryError):
        return True
    # scikit-learn checks some of the user's data and parameters for us, and has no error type of its own.
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return isinstance(error, ValueError) and frame.f_globals["__name__"].startswith("sklearn.")


def explain(error: Exception) -> str:
    """An error's cause, with a remedy where it has none of its own."""
    if isinstance(error, MemoryError):
        return f"There is not enough memory. Try fewer rows or columns. {error}"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"There is no room to write ({error.strerror}). Make room on the disk, and run it again."
    if not isinstance(error, OSError) or error.filename is None:
        return str(error)
    path = Path(error.filename)
    if isinstance(error, IsADirectoryError):
        return f"{path} is a folder. Give the name of a file."
    if not isinstance(error, FileNotFoundError):
        return f"Cannot use {path}: {error.strerror}. Check the path and its permissions."
    close = difflib.get_close_matches(
        path.name, [other.name for other in path.parent.glob("*")], n=1, cutoff=0.8
    )
    return f"{path} does not exist. " + (
        f"Did you mean {path.with_name(close[0])}?" if close else "Check the path."
    )
