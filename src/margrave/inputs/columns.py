"""A data frame's columns, as numbers or as categories.

Whichever library made the frame, each column becomes a NumPy array, an Arrow array or a `Factor`. A Polars
frame is asked only to hand its columns over, because its thread pool does not survive a fork.
"""

import datetime
import decimal
from numbers import Real
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, cast

import narwhals as nw
import numpy as np
from narwhals import dependencies

from margrave.inputs.sparse import checked_sparse
from margrave.runtime.aliases import ArrayLike, Matrix
from margrave.runtime.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

# Below this many rows, a Python loop finds a column's distinct values sooner than a library call.
FEW_ROWS = 256
_MEASURES = (Real, decimal.Decimal, datetime.date, datetime.timedelta)


class Factor(NamedTuple):
    """A column of categories: row r holds `values[codes[r]]`, or is missing if its int32 code is -1.

    The values are distinct. Some may be held by no row, or be missing themselves, as NaN is.
    """

    codes: np.ndarray
    values: list


ColumnValues: TypeAlias = "np.ndarray | pa.ChunkedArray | Factor"


class Frame(NamedTuple):
    """A frame's contents. `data` is one matrix if that loses nothing, and otherwise a list of columns."""

    names: list
    rows: int
    data: "Matrix | list[ColumnValues]"


def read_frame(X: ArrayLike, *, numeric: bool = False) -> Frame | None:
    """Return the contents of a frame of any library, or None if X is not one.

    With `numeric`, the caller has no use for the columns' own types, so different ones may be joined.
    Narwhals takes about 15 µs for each column, so pandas and Polars frames are read directly.
    """
    if dependencies.is_pandas_dataframe(X):
        return Frame(np.asarray(X.columns, object).tolist(), len(X), _pandas_data(X, numeric))
    if dependencies.is_polars_dataframe(X):
        return Frame(X.columns, len(X), _polars_data(X, numeric))
    if (arrow := dependencies.get_pyarrow()) and isinstance(X, arrow.Table | arrow.RecordBatch):
        return Frame(X.column_names, len(X), arrow.table(X).columns)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    return read_frame(frame.to_arrow()) if isinstance(frame, nw.DataFrame) else None


def read_series(values: ArrayLike) -> "ColumnValues | None":
    """Return the contents of a pandas, Polars or Arrow series, or None if this is not one."""
    if dependencies.is_pandas_series(values):
        return _from_pandas(values)
    if dependencies.is_polars_series(values):
        return _from_polars(values)
    return values if dependencies.is_pyarrow_chunked_array(values) else None


def _pandas_data(frame: "pd.DataFrame", numeric: bool) -> "Matrix | list[ColumnValues]":
    kinds, sparse_type = set(frame.dtypes.to_numpy()), dependencies.get_pandas().SparseDtype
    if len(kinds) == 1 or (numeric and kinds):
        if all(isinstance(kind, np.dtype) and kind.kind in "iuf" + "b" * numeric for kind in kinds):
            return frame.to_numpy(np.result_type(*kinds))
        if numeric and all(isinstance(kind, sparse_type) and kind.fill_value == 0 for kind in kinds):
            return checked_sparse(frame.sparse.to_coo())
    return [_from_pandas(series) for _, series in frame.items()]


def _polars_data(frame: "pl.DataFrame", numeric: bool) -> "Matrix | list[ColumnValues]":
    kinds, columns, polars = set(frame.dtypes), frame.get_columns(), dependencies.get_polars()
    are_plain = all(kind.is_float() or kind.is_integer() for kind in kinds)
    if are_plain and kinds.isdisjoint((polars.Int128, polars.UInt128)) and (numeric or len(kinds) == 1):
        matrix = np.array([series.to_numpy() for series in columns]).T
        # A null turns whole numbers into floats, which could merge two long codes.
        if numeric or matrix.dtype.kind != "f" or kinds.pop().is_float():
            return matrix
    return list(map(_from_polars, columns))


def _from_pandas(series: "pd.Series") -> ColumnValues:
    pandas = dependencies.get_pandas()
    if isinstance(kind := series.dtype, pandas.CategoricalDtype):
        if len(series) < len(kind.categories):  # Listing them all would cost more than the rows.
            return _hashed(series.array.tolist())
        return Factor(series.array.codes.astype(np.int32), kind.categories.tolist())
    if isinstance(kind, np.dtype | pandas.SparseDtype | pandas.PeriodDtype | pandas.IntervalDtype):
        return series.to_numpy()
    return _chunked(series.array)


def _from_polars(series: "pl.Series") -> ColumnValues:
    polars = dependencies.get_polars()
    if series.dtype in (polars.Int128, polars.UInt128, polars.Object):  # Arrow has no such types.
        return np.fromiter(series.to_list(), object, len(series))
    return _chunked(series.to_arrow())


def _chunked(values: "pa.Array | pa.ChunkedArray | pd.api.extensions.ExtensionArray") -> "pa.ChunkedArray":
    import pyarrow as pa

    array = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values)
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def length_of(column: ColumnValues) -> int:
    return len(column.codes if isinstance(column, Factor) else column)


def is_missing(value: object) -> bool:
    """Whether a value is None, NaN, NaT or pandas' NA."""
    pandas = dependencies.get_pandas()
    return value is None or (pandas is not None and value is pandas.NA) or bool(value != value)


def factorize(column: ColumnValues) -> Factor:
    """Return a column's distinct values and each row's code. Values that cannot be hashed raise TypeError."""
    if isinstance(column, Factor):
        return column
    if isinstance(column, np.ndarray):
        if column.dtype.kind in "mM":
            column = column.astype(f"{column.dtype.kind}8[us]")  # Finer units would be listed as integers.
        if len(column) < FEW_ROWS or column.dtype.kind not in "biufmM":
            return _hashed(column.tolist())
        values = np.unique(column)
        return Factor(values.searchsorted(column).astype(np.int32), values.tolist())
    if len(column) < FEW_ROWS:
        return _hashed(column.to_pylist())
    try:
        coded = column.dictionary_encode().combine_chunks()
    except NotImplementedError:  # Arrow hashes only flat types.
        return _hashed(column.to_pylist())
    codes = np.array(coded.indices.cast("int32").fill_null(-1))
    return distinct(codes, coded.dictionary.to_pylist())


def distinct(codes: np.ndarray, values: list) -> Factor:
    """Return a `Factor` of codes into a list that may repeat values, as an Arrow dictionary may."""
    new_codes, new_values = _hashed(values)
    if len(new_values) < len(values):
        codes = np.append(new_codes, np.int32(-1))[codes]
    return Factor(codes, new_values)


def _hashed(cells: list) -> Factor:
    codes = {value: code for code, value in enumerate(dict.fromkeys(cells))}
    return Factor(np.fromiter(map(codes.__getitem__, cells), np.int32, len(cells)), list(codes))


def kind_of(column: ColumnValues) -> str:
    """Return NumPy's letter for a column's type: "b", "f" for all numbers, "M" for times, or else "O"."""
    if isinstance(column, Factor):
        return "O"
    if isinstance(column, np.ndarray):
        return {"b": "b", "i": "f", "u": "f", "f": "f", "m": "M", "M": "M"}.get(column.dtype.kind, "O")
    types, kind = dependencies.get_pyarrow().types, column.type
    if types.is_floating(kind) or types.is_integer(kind) or types.is_decimal(kind):
        return "f"
    if types.is_timestamp(kind) or types.is_date(kind) or types.is_duration(kind):
        return "M"
    return "b" if types.is_boolean(kind) else "O"


def holds_measurements(column: ColumnValues) -> bool:
    """Whether a column holds numbers, dates or durations. Booleans and declared categories do not count."""
    if not (isinstance(column, np.ndarray) and column.dtype == object):
        return kind_of(column) in "fM"
    try:
        kinds = {type(value) for value in factorize(column).values if not is_missing(value)}
    except TypeError:  # Lists and the like are refused by name when they are counted.
        return False
    return bool(kinds) and all(issubclass(kind, _MEASURES) and kind is not bool for kind in kinds)


def as_numbers(column: ColumnValues) -> np.ndarray:
    """Return a column as real numbers, with NaN for what is missing. Dates and durations are in seconds.

    A value that is no number raises TypeError or ValueError.
    """
    if not isinstance(column, np.ndarray | Factor) and kind_of(column) != "O":
        column = column.to_numpy()
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        return column
    if isinstance(column, np.ndarray) and column.dtype.kind in "mM":
        return (column - np.zeros((), column.dtype)) / np.timedelta64(1, "s")
    codes, values = factorize(column)
    is_held = np.bincount(codes + 1, minlength=len(values) + 1)[1:].tolist()
    numbers = [_number(value) if held else np.nan for value, held in zip(values, is_held, strict=True)]
    return np.array([*numbers, np.nan])[codes]


def _number(value: object) -> float:
    if is_missing(value):
        return np.nan
    if isinstance(value, datetime.date):
        moment = value if isinstance(value, datetime.datetime) else datetime.datetime(*value.timetuple()[:3])
        return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()
    return value.total_seconds() if isinstance(value, datetime.timedelta) else float(cast(float, value))


def holds_times(column: ColumnValues) -> bool:
    """Whether a column holds dates or durations, by its type or as Python objects."""
    if kind_of(column) != "O":
        return kind_of(column) == "M"
    return any(isinstance(value, datetime.date | datetime.timedelta) for value in factorize(column).values)


def require_distinct(names: list) -> None:
    if len(set(names)) < len(names):
        repeated = next(name for at, name in enumerate(names) if name in names[:at])
        raise InputError(f"X has two columns of one name, {repeated!r}. Rename one.")
