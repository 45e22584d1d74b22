"""The commands, as Typer parses and lists them."""

import typer

from margrave.cli import LIBSVM_COMMANDS
from margrave.cli.commands import (
    compare,
    compile,
    convert,
    evaluate,
    explain,
    inspect,
    plot,
    predict,
    track,
    train,
)


def _misplaced(context: typer.Context) -> None:
    context.fail(f"{context.info_name} must come straight after margrave.")


app = typer.Typer(
    help="Train, apply and explain support vector machines and Bayes classifiers.",
    epilog="margrave COMMAND --help lists a command's flags, and margrave --version prints the version.",
    add_completion=False,
    rich_markup_mode=None,  # Rich would double the time that --help takes.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
)
app.command("train")(train.train)
app.command("predict")(predict.predict)
app.command("evaluate")(evaluate.evaluate)
app.command("compare")(compare.compare)
app.command("explain")(explain.explain)
app.command("inspect")(inspect.inspect)
app.command("plot")(plot.plot)
app.command("convert")(convert.convert)
app.command("track")(track.track)
app.command("compile")(compile.compile_models)
for name, summary in LIBSVM_COMMANDS.items():  # Only to be listed: they parse their own flags.
    app.command(name, help=summary)(_misplaced)
