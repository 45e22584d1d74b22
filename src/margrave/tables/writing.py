"""Writing a table batch by batch, in the format that its name asks for."""

import gzip
import io
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import polars as pl

from margrave.runtime.files import replacing

FORMATS = {".csv": "csv", ".txt": "csv", "": "csv", ".tsv": "tsv", ".tab": "tsv", ".json": "json"}
FORMATS |= {".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}

# A spreadsheet runs a cell that starts so, unless it is a number or a lone sign.
_FORMULA = r"^(\s*[-=+@＝＋－＠]|[\t\r])"
_HARMLESS = r"^\s*[-+]?[\d.,]*([eE][-+]?\d+)?%?\s*$"
CONTROL_CHARACTERS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"


def format_of(path: Path) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in FORMATS:
        raise ValueError(
            f"Cannot write a table as {suffix}. End the name in .csv, .tsv, .json, .jsonl or .parquet."
        )
    return FORMATS[suffix]


def write_file(frames: Iterable[pl.DataFrame], path: Path) -> None:
    """Replace `path` once every batch has been written."""
    with replacing(path) as draft, ExitStack() as stack:
        stream: Any = stack.enter_context(draft.open("wb"))
        if path.suffix.lower() == ".gz":
            stream = stack.enter_context(gzip.GzipFile("", "wb", 3, stream))
        write_stream(frames, stream, format_of(path))


def write_stream(frames: Iterable[pl.DataFrame], stream: Any, form: str) -> None:
    if form == "parquet":
        # Its footer describes the whole file, and batches of JSON may differ in their columns' types.
        pl.concat(frames, how="diagonal_relaxed").write_parquet(buffer := io.BytesIO())
        stream.write(buffer.getbuffer())
        return
    for number, frame in enumerate(frames):
        buffer = io.BytesIO()
        if form == "jsonl":
            frame.write_ndjson(buffer)
        elif form == "json":
            frame.write_json(buffer)
            buffer = io.BytesIO((b",\n" if number else b"[") + buffer.getvalue()[1:-1])
        else:
            frame = pl.DataFrame([_inert(cells, stream.isatty()).alias(cells.name) for cells in frame])
            if not number:
                frame.columns = _inert(pl.Series(frame.columns), stream.isatty()).to_list()
            frame.write_csv(buffer, include_header=not number, separator="\t" if form == "tsv" else ",")
        stream.write(buffer.getbuffer())
    if form == "json":
        stream.write(b"]\n")


def _inert(cells: pl.Series, for_terminal: bool) -> pl.Series:
    """Text that neither a spreadsheet nor a terminal takes for an instruction."""
    if cells.dtype == pl.Enum:
        levels = _inert(cells.dtype.categories, for_terminal)  # type: ignore[attr-defined]
        return levels.gather(cells.to_physical())
    if cells.dtype != pl.String:
        return cells
    cell = pl.first()
    if for_terminal:
        cell = cell.str.replace_all(CONTROL_CHARACTERS, "\ufffd")
    is_formula = cell.str.contains(_FORMULA) & ~cell.str.contains(_HARMLESS)
    return cells.to_frame().select(pl.when(is_formula).then("'" + cell).otherwise(cell)).to_series()
