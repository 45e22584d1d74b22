"""What the three LIBSVM commands share: how they read flags, open files and report errors."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from scipy import sparse

from margrave.cli.console import tell
from margrave.libsvm_tools.flags import LibsvmError, UsageError
from margrave.runtime.errors import InputError
from margrave.tables.files.libsvm import LibsvmData, LibsvmFormatError, libsvm_batches, read_libsvm
from margrave.tables.files.streams import open_bytes, text_blocks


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
    except LibsvmError as error:
        tell(str(error), *([error.detail] if error.detail and sys.stderr.isatty() else []))
    except InputError as error:
        tell(f"ERROR: {error}")
    else:
        return 0
    return 1


@contextmanager
def opening(message: str) -> Iterator[None]:
    """Report a file that cannot be opened with `message`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise LibsvmError(message, error.strerror or str(error)) from error


@contextmanager
def _reading(path: str, failure: str) -> Iterator[None]:
    try:
        with opening(f"{failure} {path}"):
            yield
    except LibsvmFormatError as error:
        raise LibsvmError(f"Wrong input format at line {error.line}", str(error)) from error


def data_batches(path: str) -> Iterator[LibsvmData]:
    with _reading(path, "can't open input file"), open_bytes(path) as stream:
        yield from libsvm_batches(text_blocks(stream, path), path, allow_blank_lines=False)


def read_data(path: str, failure: str = "can't open input file") -> tuple[sparse.csr_matrix, np.ndarray]:
    """All rows, with column j as index j, and their labels."""
    with _reading(path, failure):
        return read_libsvm(path, allow_blank_lines=False)[:2]
