"""One column of a table: a NumPy array, a pandas or Polars series, or an Arrow array.

Each library hashes its own strings many times faster than Python can, so each is asked to.
"""

import datetime
import decimal
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np

from margrave.inputs.targets import is_missing, read_labels

# Below this many rows, calling a library costs more than a Python loop.
_FEW_ROWS = 256


def library_of(data: Any) -> str:
    return type(data).__module__.partition(".")[0]


def factorize(column: Any) -> tuple[np.ndarray, list[Any]]:
    """Return int32 `codes` and a list of `values`: row r holds values[codes[r]], or is missing at code -1.

    The list may have values that no row holds, and values that are themselves missing, such as NaN.
    """
    library = library_of(column)
    if library == "numpy" and column.dtype.kind in "mM":
        column = column.astype(f"{column.dtype.kind}8[us]")  # Finer units would be listed as integers.
    if len(column) < _FEW_ROWS or (library == "numpy" and column.dtype.kind in "OSUT"):
        cells = column.to_pylist() if library == "pyarrow" else _listed(column)
        index = {value: code for code, value in enumerate(dict.fromkeys(cells))}
        return np.fromiter(map(index.__getitem__, cells), np.int32, len(cells)), list(index)
    if library == "numpy":
        values = np.unique(column)
        codes = values.searchsorted(column)
    elif library == "pandas":
        is_coded = column.dtype.name == "category"
        codes, values = (column.array.codes, column.array.categories) if is_coded else column.factorize()
    elif library == "polars":
        codes, values = _factorize_polars(column)
    else:
        coded = column.dictionary_encode().combine_chunks()
        return np.array(coded.indices.cast("int32").fill_null(-1)), coded.dictionary.to_pylist()
    return np.require(codes, np.int32, ["C", "W"]), _listed(values)


def _listed(column: Any) -> list[Any]:
    return column.tolist() if hasattr(column, "tolist") else column.to_list()


def _factorize_polars(column: Any) -> tuple[np.ndarray, Any]:
    import polars as pl

    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        values = column.drop_nulls().unique().sort()
        return (column.rank("dense").cast(pl.Int32) - 1).fill_null(-1).to_numpy(), values
    is_coded = column.dtype == pl.Enum
    values = column.dtype.categories if is_coded else column.drop_nulls().unique().cast(pl.String)
    return column.cast(pl.Enum(values)).to_physical().cast(pl.Int32).fill_null(-1).to_numpy(), values


def _has_numpy_type(column: Any) -> bool:
    return library_of(column) in ("numpy", "pandas") and isinstance(column.dtype, np.dtype)


def _is_polars_number(column: Any) -> bool:
    """Asking Narwhals takes several times as long as reading a short column."""
    return library_of(column) == "polars" and (column.dtype.is_float() or column.dtype.is_integer())


def _ordinary(column: Any) -> Any:
    """Convert the kinds of numbers and dates that Narwhals or NumPy does not know."""
    library = library_of(column)
    if library == "pandas" and type(column.dtype).__name__ == "SparseDtype":
        return column.sparse.to_dense()
    if library == "pyarrow" and column.type == "date64":
        return column.cast("date32", safe=False)
    if library == "polars" and str(column.dtype) in ("Int128", "UInt128"):
        return column.cast(float)
    return column


def holds_numbers(column: Any) -> bool:
    """Whether a column's type is a measurement's: numbers other than booleans, dates or durations."""
    if _has_numpy_type(column := _ordinary(column)):
        if column.dtype != object:
            return column.dtype.kind in "fiumM"
        try:
            kinds = {type(value) for value in factorize(column)[1] if not is_missing(value)}
        except TypeError:  # Lists and the like, which are refused by name when they are counted.
            return False
        measures = Real, decimal.Decimal, datetime.date, datetime.timedelta
        return bool(kinds) and all(issubclass(kind, measures) and kind is not bool for kind in kinds)
    if _is_polars_number(column):
        return True
    dtype = nw.from_native(column, series_only=True).dtype
    return dtype.is_numeric() or dtype in (nw.Date, nw.Datetime, nw.Duration)


def numbers(column: Any) -> np.ndarray:
    """A column as real numbers with NaN for what is missing. Dates and durations are in seconds."""
    if _has_numpy_type(column := _ordinary(column)) or _is_polars_number(column):
        values = column if library_of(column) == "numpy" else column.to_numpy()
    else:
        series = nw.from_native(column, series_only=True)
        if series.dtype == nw.Datetime and series.dtype.time_zone:
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        values = series.to_numpy()
    if values.dtype.kind in "fiub":
        return values
    if values.dtype.kind in "mM":
        return (values - np.zeros((), values.dtype)) / np.timedelta64(1, "s")
    codes, distinct = factorize(values)
    return np.array([*map(_number, distinct), np.nan])[codes]


def _number(value: Any) -> float:
    if is_missing(value):
        return np.nan
    if isinstance(value, datetime.date):
        moment = value if isinstance(value, datetime.datetime) else datetime.datetime(*value.timetuple()[:3])
        return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()
    return value.total_seconds() if isinstance(value, datetime.timedelta) else float(value)


def read_classes(model: Any, y: Any, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """`read_labels`, without making a Python object of each string in a long series."""
    is_long = rows >= _FEW_ROWS and type(y).__name__ in ("Series", "ChunkedArray") and len(y) == rows
    if is_long and not (_has_numpy_type(y) and y.dtype != object):
        series = nw.from_native(y, series_only=True)
        if series.dtype == nw.String and series.null_count() == 0:
            codes, values = factorize(y)
            classes, positions = read_labels(model, np.array(values, object), len(values))
            return classes, positions[codes]
    return read_labels(model, y, rows)
