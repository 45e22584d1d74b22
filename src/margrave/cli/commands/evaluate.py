"""`margrave evaluate`."""

from typing import Any

from margrave.cli.console import amount, figure, say, say_json, say_table
from margrave.cli.inputs import expand, open_model, score_files
from margrave.cli.options import Data, Json, Metric, ModelFile, Positive, Reading, Truth, Weight, with_groups
from margrave.cli.paths import check_paths
from margrave.cli.reports import say_score

WIDEST_CONFUSION = 30  # Classes. Above this, only the commonest mistakes are listed.


@with_groups
def evaluate(
    model_file: ModelFile,
    data: Data,
    *,
    target: Truth = None,
    metric: Metric = None,
    positive: Positive = None,
    weight: Weight = None,
    as_json: Json = False,
    reading: Reading,
) -> None:
    """Score a model on a table that holds the right answers."""
    paths = expand(data)
    check_paths(None, model_file, *paths)
    model = open_model(model_file)

    from margrave.tables.partitions import ThisProcess

    summary = model.summarise(
        score_files(ThisProcess(), model, paths, reading, target, weight), metric, positive
    )
    if as_json:
        say_json(summary)
        return
    say_score(summary, "")
    if model.task_ == "regression":
        say(f"Largest error: {amount(summary['max_error'])}")
    elif "classes" in summary:
        _say_classes(summary)


def _say_classes(summary: dict[str, Any]) -> None:
    from margrave.tables.cells.categories import label_text

    labels = [label_text(each["label"]) for each in summary["classes"]]
    say()
    rows = [
        [label, *(figure(each[key]) for key in ("precision", "recall", "f1")), f"{each['rows']:,.10g}"]
        for label, each in zip(labels, summary["classes"], strict=True)
    ]
    say_table(["Class", "Precision", "Recall", "F1", "Rows"], rows, "<>")
    say()
    confusion = dict(zip(labels, summary["confusion"], strict=True))
    if len(labels) <= WIDEST_CONFUSION:
        say("Confusion matrix (true class down, predicted class across)")
        say_table(
            ["", *labels],
            [[label, *(f"{each:.10g}" for each in counts)] for label, counts in confusion.items()],
            "<>",
        )
        return
    mistakes = [
        (true, given, count)
        for true, counts in confusion.items()
        for given, count in zip(labels, counts, strict=True)
        if count and true != given
    ]
    say("Commonest mistakes (--json has the whole confusion matrix)")
    say_table(
        ["True", "Predicted", "Rows"], sorted(mistakes, key=lambda row: -row[2])[:WIDEST_CONFUSION], "<<>"
    )
