"""JSON Lines, or one array of objects. A nested object's fields become columns such as `address.city`."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from margrave.runtime.errors import InputError
from margrave.tables.files.limits import require_shape
from margrave.tables.files.names import column_names
from margrave.tables.files.values import EXACT_WHOLE, column_of
from margrave.tables.table import MIXED, Source, Table, quoted

DEEPEST = 50


def json_batches(blocks: Iterator[bytes], source: Source) -> Iterator[Table]:
    """Python's parser reads the first block, and any that brings a new field or type. Arrow reads the rest.

    Left to find the types itself, Arrow would turn text into dates and round long whole numbers.
    """
    records, first = Records(source), next(blocks)
    if first.lstrip().startswith(b"["):
        rows = _load(first + b"".join(blocks), source, 1)
        yield records.table(enumerate(rows if isinstance(rows, list) else [rows], 1))
        return
    line, schema, source.may_widen = 1, None, True
    for block in chain([first], blocks):
        count = block.count(b"\n") + (not block.endswith(b"\n"))
        if schema and (frame := _read_like(block, schema)) and len(frame) == count:
            require_shape(source.name, len(schema), count, len(block))
            yield Table(frame, source, np.arange(line, line + count))
        else:
            texts = enumerate(block.split(b"\n"), line)
            yield (
                table := records.table((at, _load(text, source, at)) for at, text in texts if text.strip())
            )
            schema = records.schema(table)
        line += count


def _read_like(block: bytes, schema: pa.Schema) -> pa.Table | None:
    """The block's rows, if they have just these fields and types."""
    options = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
    try:
        frame = pyarrow.json.read_json(
            pa.BufferReader(block), pyarrow.json.ReadOptions(False, len(block) + 1), options
        )
    except pa.ArrowException:
        return None
    largest = (pc.max(pc.abs(cells)).as_py() for cells in frame.columns if cells.type == pa.float64())
    return None if any((each or 0) >= EXACT_WHOLE for each in largest) else frame


def _load(text: bytes, source: Source, line: int) -> object:
    try:
        return json.loads(text.decode())
    except json.JSONDecodeError as error:
        line, fault = line + error.lineno - 1, error.msg
    except (RecursionError, ValueError):
        fault = "it is nested too deeply, or a number is too long"
    raise InputError(f"{source.name}, line {line} is not JSON ({fault}). Write one object on each line.")


class Records:
    """Turns rows that are dicts into batches. Each batch has every field that the earlier ones had."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._fields: dict[str, None] = {}
        # The first row in which each field held a value, and the first in which it held an object.
        self._values: dict[str, int] = {}
        self._objects: dict[str, int] = {}
        self._rows = self._cells = 0

    def table(self, records: Iterable[tuple[int, object]]) -> Table:
        """A batch of these rows, each of which comes with its number."""
        source, rows = self._source, {}
        for number, record in records:
            if not isinstance(record, Mapping):
                raise InputError(f"{source.name}, row {number} is not an object. Write each row as one.")
            is_known = record.keys() <= self._values.keys() and dict not in map(type, record.values())
            rows[number] = record if is_known else dict(self._flattened(record, number))
        fields = [name for name in self._fields if name not in self._objects]
        self._rows, self._cells = self._rows + len(rows), self._cells + sum(map(len, rows.values()))
        require_shape(source.name, len(fields), self._rows, self._cells)
        try:
            columns = [column_of([row.get(name) for row in rows.values()]) for name in fields]
            return Table(pa.table(columns, column_names(fields, source)), source, np.fromiter(rows, np.intp))
        except UnicodeError as error:
            raise InputError(f"{source.name} holds half of a character ({error}). Correct it.") from error

    def schema(self, table: Table) -> pa.Schema | None:
        """The types of a batch, where they are the plain ones of the file's own fields."""
        is_plain = table.names == list(self._fields) and MIXED not in table.frame.schema.types
        return table.frame.schema if is_plain and not self._objects else None

    def _flattened(
        self, record: Mapping[object, object], row: int, prefix: str = "", depth: int = 0
    ) -> Iterator[tuple[str, object]]:
        if depth > DEEPEST:
            raise InputError(f"{self._source.name}, row {row} is nested over {DEEPEST} deep. Flatten it.")
        for key, value in record.items():
            name = f"{prefix}{key}"
            if isinstance(value, dict) and value:
                self._objects.setdefault(name, row)
                yield from self._flattened(value, row, f"{name}.", depth + 1)
            else:
                self._fields[name] = None
                if value is not None and not isinstance(value, dict):
                    self._values.setdefault(name, row)
                    yield name, value
            if name in self._values and name in self._objects:
                raise InputError(
                    f"{self._source.name}: {quoted(name)} holds an object in row {self._objects[name]}, "
                    f"but a plain value in row {self._values[name]}. Write it alike in every row."
                )
