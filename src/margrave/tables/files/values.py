"""Python values, as a workbook, JSON or a user gives them, as Arrow columns in which each keeps its type."""

import datetime
import decimal
from collections.abc import Sequence

import narwhals as nw
import numpy as np
import pyarrow as pa

from margrave.tables.table import MIXED, TIME, spelt

EXACT_WHOLE = 2**53  # A float64 holds every whole number up to here.
_TYPES: dict[type, pa.DataType] = {
    str: pa.string(),
    float: pa.float64(),
    int: pa.int64(),
    bool: pa.bool_(),
    datetime.date: pa.date32(),
    datetime.datetime: TIME,
    datetime.timedelta: pa.duration("us"),
    datetime.time: pa.time64("us"),
}


def column_of(values: Sequence[object]) -> pa.Array:
    """A column of the one type that the values share, or else of `MIXED`. None and NaN are missing."""
    types = set(map(type, values)) - {type(None)}
    if not types <= _TYPES.keys() or (float in types and not types <= {int, float}):
        values = list(map(_plain, values))
        types = set(map(type, values)) - {type(None)}
    if not types:
        return pa.nulls(len(values))
    if len(types) == 1 or types == {int, float}:
        try:
            return pa.array(values, _TYPES[float if float in types else types.pop()], from_pandas=True)
        except (pa.ArrowInvalid, OverflowError):
            pass  # A whole number is too long for the type.
    numbers, times, texts = zip(*map(_fields, values), strict=True)
    fields = {"number": numbers, "time": times, "text": texts}
    arrays = [pa.array(fields[field.name], field.type) for field in MIXED]
    filled = [array for array in arrays if array.null_count < len(array)]
    return filled[0] if len(filled) == 1 else pa.StructArray.from_arrays(arrays, fields=list(MIXED))


def array_column(cells: np.ndarray) -> pa.Array:
    """A column from a one-dimensional array of any type. A masked cell is missing."""
    if cells.dtype.kind in "biuf" and cells.dtype.itemsize <= 8:
        return pa.array(cells.astype(cells.dtype.newbyteorder("="), copy=False))
    if cells.dtype.kind in "mM":
        return pa.array(cells.astype(f"{cells.dtype.kind}8[us]"))
    return column_of((cells.astype(float) if cells.dtype.kind == "f" else cells).tolist())


def _plain(value: object) -> object:
    """The same value as None or as one of `_TYPES`."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]")
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, decimal.Decimal):
        value = int(value) if value.is_finite() and value == int(value) else float(value)
    if isinstance(value, float | datetime.datetime) and value != value:  # NaN, and pandas' NaT.
        return None
    if value is None or type(value) in _TYPES:
        return value
    if isinstance(value, datetime.datetime):  # A subclass, such as pandas' Timestamp.
        return datetime.datetime.combine(value.date(), value.timetz())
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    pandas = nw.dependencies.get_pandas()
    return None if pandas is not None and value is pandas.NA else spelt(value)


def _fields(value: object) -> tuple[float | None, datetime.datetime | None, str | None]:
    if isinstance(value, datetime.timedelta):
        return value.total_seconds(), None, None
    if isinstance(value, datetime.datetime):
        return None, value, None
    if isinstance(value, datetime.date):
        return None, datetime.datetime.combine(value, datetime.time()), None
    if type(value) is float or (type(value) is int and abs(value) <= EXACT_WHOLE):
        return value, None, None
    return None, None, None if value is None else spelt(value)
