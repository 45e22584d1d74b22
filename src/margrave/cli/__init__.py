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

import typer

from margrave.cli import compare, convert, evaluate, inspect, plot, predict, track, train
from margrave.cli.console import explain, tell

app = typer.Typer(
    help="Train, apply and explain support vector machines and Bayes classifiers.",
    add_completion=False,
    rich_markup_mode=None,  # Rich would double the time that --help takes.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
)
app.command("train")(train.train)
app.command("predict")(predict.predict)
app.command("evaluate")(evaluate.evaluate)
app.command("compare")(compare.compare)
app.command("inspect")(inspect.inspect)
app.command("plot")(plot.plot)
app.command("convert")(convert.convert)
app.command("track")(track.track)


def _add_libsvm_command(name: str, summary: str) -> None:
    """LIBSVM's flags, such as `-w-2 0.5` and `-h 0`, are not Typer's kind, so the command parses its own."""
    raw = {"ignore_unknown_options": True, "allow_extra_args": True, "allow_interspersed_args": False}

    @app.command(name, help=summary, context_settings=raw, add_help_option=False)
    def command(context: typer.Context) -> None:
        raise typer.Exit(import_module(f"margrave.cli.{name.replace('-', '_')}").main(context.args))


_add_libsvm_command("svm-train", "Train an SVM with LIBSVM's flags and files.")
_add_libsvm_command("svm-predict", "Apply a LIBSVM model, with LIBSVM's flags and files.")
_add_libsvm_command("svm-scale", "Scale a LIBSVM data file, with LIBSVM's flags and files.")

FAILED, MISUSED, INTERRUPTED = 1, 2, 130


def run(arguments: Sequence[str]) -> int:
    """Run a command and return its exit status. A user's mistake becomes one line on standard error."""
    if list(arguments) == ["--version"]:
        from importlib.metadata import version

        print(f"margrave {version('margrave')}")
        return 0
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")
            status = app(list(arguments) or ["--help"], prog_name="margrave", standalone_mode=False)
            sys.stdout.flush()
        return status if isinstance(status, int) else 0
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except (KeyboardInterrupt, typer.Abort):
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


def main() -> None:
    # Importing scikit-learn and Numba makes 300,000 lasting objects, which collections would scan in vain.
    gc.set_threshold(500_000)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
