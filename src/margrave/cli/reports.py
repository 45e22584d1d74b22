"""Pieces of text that several commands print."""

from collections.abc import Sequence
from typing import Any

from margrave.cli.console import amount, figure, say, say_table

COLUMNS_LISTED = 40  # In a wider table, the plain numeric columns share one line.
METRIC_NAMES = {"accuracy": "accuracy", "r2": "R²", "outlier_share": "share of outliers"}


def describe_columns(columns: Sequence[Any], values: dict[str, Any] | None = None) -> list[dict[str, Any]]:
    """How each column is read, and with `values`, how many of its cells are empty."""
    from margrave.tables.columns import count_missing
    from margrave.tables.examples import MATRIX

    described = []
    for column in columns:
        entry = {"name": column.name, "kind": column.kind}
        entry |= {
            key: vars(column)[key] for key in ("remark", "unit", "date_order", "levels") if vars(column)[key]
        }
        if values is not None and column.name in values:
            cells = values[column.name]
            entry |= (
                {"width": cells.shape[1]}
                if column.kind == MATRIX
                else {"missing": count_missing(column, cells)}
            )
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
