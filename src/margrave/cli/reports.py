"""Pieces of text that several commands print."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from margrave.cli.console import amount, figure, say, say_table

if TYPE_CHECKING:
    from margrave.tables.columns import Schema

COLUMNS_LISTED = 40  # In a wider table, the plain numeric columns share one line.
METRIC_NAMES = {"accuracy": "accuracy", "r2": "R²", "outlier_share": "share of outliers"}


def describe_columns(schema: "Schema", missing: Mapping[str, int]) -> list[dict[str, Any]]:
    """Say how each column is read, and how many of its cells are `missing` where that is known."""
    described = []
    for column in schema.columns:
        entry: dict[str, Any] = {"name": column.name, "kind": column.kind}
        if column.kind != "target":
            entry |= {
                key: vars(column)[key]
                for key in ("remark", "unit", "date_order", "levels")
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
    if "date_order" in column:
        details.append("day first" if column["date_order"] == "dmy" else "month first")
    if "width" in column:
        details.append(f"{column['width']:,} columns")
    if column.get("missing"):
        details.append(f"{column['missing']:,} missing")
    kind = {"ignore": "left out", "features": "sparse numbers"}.get(column["kind"], column["kind"])
    return kind, "; ".join(filter(None, details))


def say_score(summary: dict[str, Any], opening: str) -> None:
    """A score beside that of always giving the usual answer."""
    from margrave.tables.table import counted, quoted

    name = f"{opening} {METRIC_NAMES[summary['metric']]}".strip()
    line = f"{name[0].upper()}{name[1:]}: {figure(summary['score'])} on {counted(summary['rows'], 'row')}"
    if "baseline" not in summary:
        say(line)
        return
    baseline = summary["baseline"]
    if summary["task"] == "classification":
        say(f"{line} (always guessing {quoted(baseline['guess'])}: {figure(baseline['score'])})")
        return
    say(f"{line} (always guessing {amount(baseline['guess'])}: {figure(baseline['score'])})")
    say(f"Root mean squared error: {amount(summary['rmse'])} (always guessing: {amount(baseline['rmse'])})")
