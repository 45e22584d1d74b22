"""Arguments and options that several commands share, each declared once."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from margrave.runtime.errors import InputError

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from margrave.tables import ReadOptions, TableModel

Data = Annotated[
    Path,
    Argument(metavar="DATA", help="CSV, Excel, Parquet, JSON, ARFF, LIBSVM or .npz; - is standard input."),
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Decides which rows are held out.")]
Truth = Annotated[
    str | None,
    Option(
        "--target", "-t", metavar="COLUMN", help="The column of right answers, if the model does not name it."
    ),
]
Metric = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="accuracy, balanced-accuracy, roc-auc, average-precision or log-loss; r2, rmse or mae.",
    ),
]
Positive = Annotated[
    str | None, Option(metavar="CLASS", help="The class that matters. The default is the rarer of two.")
]
Weight = Annotated[str | None, Option(metavar="COLUMN", help="How much each row counts.")]
Threshold = Annotated[
    float | None, Option(min=0, max=1, metavar="P", help="Give the positive class from this probability on.")
]


def _columns(flag: str, meaning: str) -> Any:
    return Option(flag, metavar="COLUMNS", help=meaning)


@dataclass
class Reading:
    """What a file may leave open."""

    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether the first row names the columns.")
    ] = None
    separator: Annotated[
        str | None, Option(metavar="CHAR", help="What parts the cells: , ; | tab or space.")
    ] = None
    decimal: Annotated[Literal[".", ","] | None, Option(help="The decimal mark.")] = None
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, Option(help="Whether 03/04 is in April or March.")
    ] = None
    missing: Annotated[
        list[str] | None, Option(metavar="WORD", help="Another way to say 'no value'. Repeatable.")
    ] = None
    encoding: Annotated[str | None, Option(metavar="NAME", help="The text's encoding, such as cp1252.")] = (
        None
    )
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None

    def options(self, model: "TableModel | None" = None) -> "ReadOptions":
        """With a model, words that meant "no value" in training still do."""
        from margrave.tables.table import ReadOptions

        words = {"tab": "\t", "\\t": "\t", "space": " "}
        missing = [*(self.missing or ()), *(model.missing if model else ())]
        given: dict[str, Any] = {
            "separator": words.get(self.separator or "", self.separator),
            "missing": missing,
        }
        return ReadOptions(**vars(self) | given)


@dataclass
class Meaning:
    """What to predict, how to read the other columns, and how to judge a model."""

    target: Annotated[
        str | None,
        Option("--target", "-t", metavar="COLUMN", help="The column to predict: a name, 1, 2, ... or last."),
    ] = None
    task: Annotated[
        Literal["classification", "regression"] | None, Option(help="Overrides what the target suggests.")
    ] = None
    ignore: Annotated[
        list[str] | None, _columns("--ignore", "Leave these out. Repeat, or part with commas.")
    ] = None
    number: Annotated[list[str] | None, _columns("--number", "Read these as numbers.")] = None
    category: Annotated[list[str] | None, _columns("--category", "Read these as categories.")] = None
    date: Annotated[list[str] | None, _columns("--date", "Read these as dates.")] = None
    text: Annotated[list[str] | None, _columns("--text", "Read these as free text.")] = None
    scaling: Annotated[
        Literal["standard", "range", "none"], Option(help="How an SVM's numbers are brought to one size.")
    ] = "standard"
    metric: Metric = None
    positive: Positive = None
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="No split parts the rows that share this.")
    ] = None
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="Every split scores on rows that are later in this.")
    ] = None
    weight: Weight = None

    def model(self, estimator: "BaseEstimator | None", missing: Sequence[str] = ()) -> "TableModel":
        from margrave.tables.model import TableModel

        return TableModel(
            estimator, scaling=self.scaling, missing=missing, metric=self.metric, positive=self.positive
        )

    def kinds(self, names: list[str]) -> dict[str, str]:
        kinds: dict[str, str] = {}
        for kind in ("ignore", "number", "category", "date", "text"):
            for name in column_list(getattr(self, kind), names):
                if kinds.setdefault(name, kind) != kind:
                    raise InputError(f"{name!r} is given to both --{kinds[name]} and --{kind}. Choose one.")
        return kinds


def column_list(given: list[str] | None, names: list[str]) -> list[str]:
    """Split lists at their commas, except where the whole is a column's name."""
    return [part.strip() for item in given or () for part in ([item] if item in names else item.split(","))]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each `Reading` or `Meaning` parameter as options of the command itself."""
    own = inspect.signature(command).parameters
    groups = {name: each.annotation for name, each in own.items() if each.annotation in (Reading, Meaning)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [
        member
        for name, each in own.items()
        for member in (members[name].values() if name in groups else [each])
    ]

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{member: given.pop(member) for member in members[name]})
        command(**given)

    vars(gathered)["__signature__"] = inspect.Signature(
        [each.replace(kind=each.KEYWORD_ONLY) for each in flat]
    )
    gathered.__annotations__ = {each.name: each.annotation for each in flat}
    return gathered
