"""What the three LIBSVM commands share: how they read flags, open files and report errors."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from scipy import sparse

from margrave.cli.console import tell
from margrave.runtime.errors import InputError
from margrave.tables.files.libsvm import LibsvmData, LibsvmFormatError, libsvm_batches, read_libsvm
from margrave.tables.files.streams import open_bytes, text_blocks


class UsageError(Exception):
    """Print the message, if there is one, and then the usage."""


class CommandError(Exception):
    """A failure in LIBSVM's words, which scripts may match. `detail` follows it on a terminal."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail


def run_command(command: Callable[[Sequence[str]], None], arguments: Sequence[str], usage: str) -> int:
    """Return the exit status: 1 for any mistake, as in LIBSVM."""
    if "--help" in arguments:
        print(usage)
        return 0
    try:
        command(arguments)
    except UsageError as error:
        tell(*error.args)
        print(usage)
    except CommandError as error:
        tell(str(error), *([error.detail] if error.detail and sys.stderr.isatty() else []))
    except InputError as error:
        tell(f"ERROR: {error}")
    else:
        return 0
    return 1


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
        if np.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise UsageError(f"{flag} takes a number, not {text!r}")


@contextmanager
def opening(message: str) -> Iterator[None]:
    """Report a file that cannot be opened with `message`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CommandError(message, error.strerror or str(error)) from error


@contextmanager
def _reading(path: str, failure: str) -> Iterator[None]:
    try:
        with opening(f"{failure} {path}"):
            yield
    except LibsvmFormatError as error:
        raise CommandError(f"Wrong input format at line {error.line}", str(error)) from error


def data_batches(path: str) -> Iterator[LibsvmData]:
    with _reading(path, "can't open input file"), open_bytes(path) as stream:
        yield from libsvm_batches(text_blocks(stream, path), path, allow_blank_lines=False)


def read_data(path: str, failure: str = "can't open input file") -> tuple[sparse.csr_matrix, np.ndarray]:
    """All rows, with column j as index j, and their labels."""
    with _reading(path, failure):
        return read_libsvm(path, allow_blank_lines=False)[:2]


def laplace_notice(scale: str) -> str:
    return (
        "Prob. model for test data: target value = predicted value + z,\n"
        f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={scale}"
    )
