"""Reading a matrix of numbers without copying or scanning it. The loops that use it check its values."""

from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from margrave.bayes.blocks import dense_rows
from margrave.bayes.series import library_of, numbers
from margrave.inputs.features import hold_columns, read_features
from margrave.runtime.threads import spans

LARGEST = float(np.finfo(np.float64).max)
FINITE = -LARGEST, LARGEST
# Rows from which a frame is read by its columns.
_TALL = 30_000
_NUMBER_TYPES = {
    "float32",
    "float64",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}
# Rows searched at a time for a bad value.
_SEARCHED = 4096


class NumberColumns:
    """Separate columns of numbers that can be sliced by rows like a matrix, without being joined."""

    def __init__(self, columns: list[np.ndarray]) -> None:
        self._columns = columns
        self.shape = len(columns[0]), len(columns)

    def __getitem__(self, rows: slice) -> np.ndarray:
        return np.array([column[rows] for column in self._columns], np.float64).T


def read_matrix(model: Any, X: Any, reset: bool, checks_indices: bool = False) -> Any:
    """Return X as an array of any real type, a CSR matrix or `NumberColumns`.

    A caller that checks a sparse matrix's column indices as it goes says so, and is spared that scan here.
    """
    if type(X) is np.ndarray:
        is_ready = X.dtype.kind in "fiub"
    elif sparse.issparse(X):
        return read_features(model, X, reset=reset, keep_type=True, keep_order=checks_indices)
    elif _is_tall_frame(X := unwrapped(X)):
        hold_shape(model, X, reset)
        return NumberColumns([numbers(X[name]) for name in nw.from_native(X).columns])
    else:
        is_ready = False
    if not (is_ready and X.ndim == 2 and 0 not in X.shape):
        try:
            return read_features(model, X, reset=reset)
        except ValueError as error:
            if "could not convert" in str(error):
                _refuse_text(model, X)
            raise
    hold_shape(model, X, reset)
    return X


def unwrapped(X: Any) -> Any:
    """Undo wrappers that NumPy would read past, losing a mask or the columns' names and types."""
    if isinstance(X, np.ma.MaskedArray):
        gap: Any = np.nan if X.dtype.kind == "f" else None
        return np.where(X.mask, gap, X.data) if np.ma.is_masked(X) else X.data
    if type(X).__name__ == "RecordBatch" and type(X).__module__.startswith("pyarrow"):
        import pyarrow as pa

        return pa.Table.from_batches([X])
    return X


def _refuse_text(model: Any, X: Any) -> None:
    if isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
        for name, dtype in frame.schema.items():
            if dtype in (nw.String, nw.Categorical, nw.Enum):
                raise ValueError(
                    f"Column {name!r} holds text, and {type(model).__name__} takes only numbers. "
                    "Use NaiveBayes, which takes a table as it is, or encode the column."
                ) from None


def _is_tall_frame(X: Any) -> bool:
    """Whether X is a frame of numbers for which a call per column is cheaper than a copy."""
    if type(X).__name__ not in ("DataFrame", "Table") or len(X) < _TALL:
        return False
    if (values := one_array(X)) is not None and values.dtype.kind == "f":
        return False  # There would be no copy.
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    types = frame.schema.dtypes() if isinstance(frame, nw.DataFrame) else []
    return bool(types) and all(dtype.is_numeric() or dtype == nw.Boolean for dtype in types)


def one_array(frame: Any) -> np.ndarray | None:
    """A pandas or Polars frame with one type of number as an array of it, unless that is a long copy."""
    library = library_of(frame)
    if library not in ("pandas", "polars") or len(types := set(frame.dtypes)) != 1:
        return None
    name = str(*types).lower() if library == "polars" else str(*types)
    if name not in _NUMBER_TYPES or (
        len(frame) >= _TALL and not (library == "pandas" and _is_one_block(frame))
    ):
        return None
    values = frame.to_numpy()
    return values if values.dtype == name else None  # Nulls turn integers into floats.


def _is_one_block(frame: Any) -> bool:
    top = frame.iloc[:2]
    return np.may_share_memory(top.to_numpy(), top.iloc[:, 0].to_numpy())


def hold_shape(model: Any, X: Any, reset: bool) -> None:
    """Record X's width and column names on the model, or hold X to them."""
    is_bare = type(X) is np.ndarray or sparse.issparse(X)
    if is_bare:
        hold_columns(model, X, X.shape[1], None, reset=reset)
    else:
        validate_data(model, X, reset=reset, skip_check_array=True)


def refuse_bad_value(model: Any, X: Any, limits: tuple[float, ...] = FINITE, names: Any = None) -> None:
    """Raise an error for the first value outside the limits, if there is one. NaN is missing, not bad."""
    least, most = limits[:2]
    if sparse.issparse(X):
        sparse.csr_matrix(X).check_format(full_check=True)
    for block in spans(X.shape[0], _SEARCHED):
        part = sparse.coo_matrix(X[block] if sparse.issparse(X) else dense_rows(X, block))
        values = part.data.astype(np.float64)
        if len(bad := np.flatnonzero((values < least) | (values > most))) == 0:
            continue
        value, row, column = values[bad[0]], block.start + part.row[bad[0]], int(part.col[bad[0]])
        names = getattr(model, "feature_names_in_", None) if names is None else names
        place = f"row {row}, column {column if names is None else repr(names[column])}"
        if np.isinf(value):
            raise ValueError(
                f"X contains infinity at {place}. Use NaN for a value that is missing."
            ) from None
        if value < least:
            raise ValueError(
                f"Negative values in data passed to {type(model).__name__}: {value:g} at {place}. "
                "Counts cannot be negative. For measurements, use a Gaussian model."
            ) from None
        raise ValueError(
            f"X has {value:g} at {place}, and with binarize=None values must be from 0 to 1. Set binarize."
        ) from None
