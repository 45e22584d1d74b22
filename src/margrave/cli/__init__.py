"""The `margrave` command.

Each command is a module that parses, calls the library and prints. It imports the library inside its
function, so that `--help` loads neither NumPy, Numba nor scikit-learn.
"""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from margrave import __version__
from margrave.cli.console import explain, tell

# LIBSVM's flags, such as `-w-2 0.5` and `-h 0`, are not Typer's kind, so these commands parse their own.
LIBSVM_COMMANDS = {
    "svm-train": "Train an SVM with LIBSVM's flags and files.",
    "svm-predict": "Apply a LIBSVM model, with LIBSVM's flags and files.",
    "svm-scale": "Scale a LIBSVM data file, with LIBSVM's flags and files.",
}
FAILED, MISUSED, INTERRUPTED = 1, 2, 130


def run(arguments: Sequence[str]) -> int:
    """Run a command and return its exit status. A user's mistake becomes one line on standard error."""
    if list(arguments) == ["--version"]:
        print(f"margrave {__version__}")
        return 0
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")
            status = _dispatch(list(arguments) or ["--help"])
            sys.stdout.flush()
        return status if isinstance(status, int) else 0
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        if hasattr(error, "format_message"):  # The parser's own errors.
            command = getattr(getattr(error, "ctx", None), "command_path", "margrave")
            tell(f"Error: {error.format_message()} See '{command} --help'.")
            return MISUSED
        if (
            not isinstance(error, ValueError | OSError | ImportError | MemoryError)
            or "MARGRAVE_DEBUG" in os.environ
        ):
            raise
        tell(f"Error: {explain(error)}")
        return FAILED


def _dispatch(arguments: list[str]) -> object:
    if arguments[0] in LIBSVM_COMMANDS:
        return import_module(f"margrave.cli.libsvm.{arguments[0].removeprefix('svm-')}").main(arguments[1:])
    import typer

    from margrave.cli.app import app

    try:
        return app(arguments, prog_name="margrave", standalone_mode=False)
    except typer.Abort:
        return INTERRUPTED


def main() -> None:
    # Importing scikit-learn and Numba makes 300,000 lasting objects, which collections would scan in vain.
    gc.set_threshold(500_000)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
