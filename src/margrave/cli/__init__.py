"""The `margrave` command.

Each command is a module that parses, calls the library and prints. It imports the library inside its
function, so that `--help` loads neither NumPy, Numba nor scikit-learn.
"""

import gc
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from margrave import __version__
from margrave.cli.console import explain, is_users_fault, tell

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
    received: list[int] = []
    try:
        with warnings.catch_warnings(), _stopping_as_on_ctrl_c(received):
            warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")
            status = _dispatch(list(arguments) or ["--help"])
            sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except KeyboardInterrupt:
        status = INTERRUPTED
    except Exception as error:
        if not is_users_fault(error) or "MARGRAVE_DEBUG" in os.environ:
            raise
        tell(f"Error: {explain(error)}")
        return FAILED
    return 128 + received[0] if received else status


@contextmanager
def _stopping_as_on_ctrl_c(received: list[int]) -> Iterator[None]:
    """Turn a request to stop into KeyboardInterrupt, so that drafts are removed. Record it in `received`."""

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    # Only the main thread may set a handler, and one that `nohup` or a host program has set must stay.
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [each for each in signal.Signals if is_main and each.name in ("SIGTERM", "SIGHUP")]
    numbers = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _dispatch(arguments: list[str]) -> int:
    if arguments[0] in LIBSVM_COMMANDS:
        module = import_module(f"margrave.cli.libsvm.{arguments[0].removeprefix('svm-')}")
        return module.main(arguments[1:]) or 0
    import typer

    from margrave.cli.app import app

    try:
        return app(arguments, prog_name="margrave", standalone_mode=False) or 0
    except typer.Abort:
        return INTERRUPTED
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "margrave")
        tell(f"Error: {error.format_message()} See '{command} --help'.")
        return MISUSED


def main() -> None:
    # Importing scikit-learn and Numba makes 300,000 lasting objects, which collections would scan in vain.
    gc.set_threshold(500_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
