"""LIBSVM's flags, and its words for a mistake. The commands and `svmutil` share them."""

import math
from collections.abc import Sequence

from margrave.runtime.errors import InputError


class UsageError(InputError):
    """A mistake in the flags. A command prints the message, if there is one, and then its usage."""


class LibsvmError(InputError):
    """A failure in LIBSVM's words, which scripts may match. `detail` follows it on a terminal."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail


def split_flags(arguments: Sequence[str], counts: dict[str, int]) -> tuple[list[tuple[str, ...]], list[str]]:
    """Separate the flags from the file names after them. `counts` gives each letter's number of values."""
    flags, rest = [], list(arguments)
    while rest and rest[0].startswith("-") and rest[0] != "-":
        if (count := counts.get(rest[0][1])) is None:
            raise UsageError(f"Unknown option: {rest[0]}")
        if len(rest) <= count:
            raise UsageError
        flags.append(tuple(rest[: count + 1]))
        del rest[: count + 1]
    if late := [word for word in rest if word[:1] == "-" and word[1:2] in counts]:
        raise UsageError(f"Options come before the file names: {late[0]}")
    return flags, rest


def number(flag: str, text: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise UsageError(f"{flag} takes a number, not {text!r}")
