"""Pieces of text that several commands print."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from margrave.cli.console import amount, figure, say, say_table

if TYPE_CHECKING:
    from margrave.tables.columns import Schema

COLUMNS_LISTED = 40  # In a wider table, the plain numeric columns share one line.


def describe_columns(schema: "Schema", missing: Mapping[str, int]) -> list[dict[str, Any]]:
    """Say how each column is read, and how many of its cells are `missing` where that is known."""
    described = []
    for column in schema.columns:
        entry: dict[str, Any] = {"name": column.name, "kind": column.kind}
        if column.kind != "target":
            entry |= {
                key: vars(column)[key]
                for key in ("remark", "unit", "symbol", "date_order", "levels")
                if vars(column)[key]
            }
        if column.kind == "features":
            entry["width"] = schema.matrix_width
        elif column.kind != "ignore" and column.name in missing:
            entry["missing"] = missing[column.name]
        described.append(entry)
    return described


def say_columns(columns: Sequence[dict[str, Any]]) -> None:
    rows = [(column["name"], *_reading(column)) for column in columns]
    plain = [row for row in rows if row[1:] == ("number", "")]
    if len(rows) > COLUMNS_LISTED and len(plain) > 1:
        shared = f"{plain[0][0]} ... {plain[-1][0]}", "number", f"{len(plain):,} columns"
        rows = [shared, *(row for row in rows if row[1:] != ("number", ""))]
    say_table(["Column", "Read as", ""], rows, "<")


def _reading(column: dict[str, Any]) -> tuple[str, str]:
    from margrave.tables.table import listed

    details = [column.get("remark")]
    if "levels" in column:
        details.append(listed(column["levels"], 3))
    if "unit" in column:
        details.append(f"in {column['unit']}")
    if "symbol" in column:
        details.append(f"in {column['symbol']}")
    if "date_order" in column:
        details.append("day first" if column["date_order"] == "dmy" else "month first")
    if "width" in column:
        details.append(f"{column['width']:,} columns")
    if column.get("missing"):
        details.append(f"{column['missing']:,} missing")
    kind = {"ignore": "left out", "features": "sparse numbers"}.get(column["kind"], column["kind"])
    return kind, "; ".join(filter(None, details))


def metric_title(metric: str, opening: str = "") -> str:
    from margrave.tables.evaluation.metrics import METRICS

    title = f"{opening} {METRICS[metric].title}".strip()
    return title[0].upper() + title[1:]


def score_text(metric: str, value: float) -> str:
    return amount(value) if metric in ("rmse", "mae") else figure(value)


def interval_text(metric: str, interval: Sequence[float]) -> str:
    return "unknown" if math.isnan(interval[0]) else " to ".join(score_text(metric, end) for end in interval)


def say_headline(summary: dict[str, Any], opening: str) -> None:
    """A score with its interval, beside that of always giving the usual answer."""
    from margrave.tables.table import counted, quoted

    metric, baseline = summary["metric"], summary.get("baseline")
    details = f"95% interval {interval_text(metric, summary['interval'])}"
    if baseline is not None:
        guess = (
            quoted(baseline["guess"]) if summary["task"] == "classification" else amount(baseline["guess"])
        )
        guessing = "guessing the classes' shares" if metric == "log_loss" else f"always guessing {guess}"
        details += f"; {guessing}: {score_text(metric, baseline['score'])}"
    score, rows = score_text(metric, summary["score"]), counted(summary["rows"], "row")
    say(f"{metric_title(metric, opening)}: {score} on {rows} ({details})")
    if summary.get("beats_guessing", True) is False:
        say("By this score, the model is no better than guessing.")
    elif summary.get("beats_guessing", True) is None:
        say("By this score, the model may be no better than guessing: the interval takes in both.")


def say_score(summary: dict[str, Any], opening: str) -> None:
    """The headline, and then each of the other metrics."""
    from margrave.tables.evaluation.metrics import METRICS
    from margrave.tables.table import quoted

    say_headline(summary, opening)
    for metric in filter(summary.__contains__, METRICS):
        if metric != summary["metric"]:
            is_of_one = metric == "average_precision" and summary["positive"] is not None
            guessed = summary["baseline"].get(metric)
            line = metric_title(metric) + f" for {quoted(summary.get('positive'))}" * is_of_one
            line += f": {score_text(metric, summary[metric])}"
            say(line if guessed is None else f"{line} (guessing: {score_text(metric, guessed)})")
