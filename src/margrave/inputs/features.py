"""Numeric feature matrices."""

from contextlib import suppress
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from margrave.kernels.rows import all_finite, plain
from margrave.runtime.jit import jit
from margrave.runtime.threads import Team, spans

FLOATS = (np.float64, np.float32)
_PIECE = 2**20  # Values that one thread checks at a time.


def read_features(model: Any, X: Any, *, reset: bool, accept_sparse: bool = True) -> Any:
    """Return X as a float32 or float64 array, or as a CSR matrix without duplicate entries.

    With `reset`, record the width and column names on the model; without, hold X to them.
    The values are not read: see `require_finite`.
    """
    # scikit-learn's general check takes 30 to 400 µs, which is more than many a prediction.
    is_csr = accept_sparse and type(X) in (sparse.csr_matrix, sparse.csr_array)
    values, names = (X, None) if is_csr or type(X) is np.ndarray else _frame_values(X)
    is_plain = (
        values is not None and values.ndim == 2 and 0 not in values.shape and values.dtype.kind in "biuf"
    )
    if is_plain and hold_columns(model, values.shape[1], names, reset=reset):
        values = canonical(values) if is_csr else values
        return values if values.dtype in FLOATS else values.astype(np.float64)
    formats = "csr" if accept_sparse else False
    given, X = X, _guarded(model, X)
    try:
        X = validate_data(model, X, reset=reset, accept_sparse=formats, dtype=FLOATS, ensure_all_finite=False)
    except ValueError as error:
        frame = nw.from_native(given, pass_through=True)
        if "could not convert string" in str(error) and frame is not given:
            text = [
                name for name, kind in frame.schema.items() if not (kind.is_numeric() or kind == nw.Boolean)
            ]
            raise ValueError(
                f"{type(model).__name__} takes numbers, and the columns {text} hold something else "
                f"({error}). Encode them, or use margrave.tables.TableModel."
            ) from error
        raise
    return canonical(X) if sparse.issparse(X) else X


def _guarded(model: Any, X: Any) -> Any:
    """Keep the general check from making numbers of missing values, or of dates, whose unit varies."""
    is_frame = type(X).__name__ == "DataFrame"
    kinds = list(getattr(X, "dtypes", ())) if is_frame else [getattr(X, "dtype", None)]
    if any(map(_is_time, set(kinds))):
        column = list(map(_is_time, kinds)).index(True)
        raise ValueError(
            f"{type(model).__name__} takes numbers, and column {X.columns[column] if is_frame else column!r} "
            "of X holds dates or durations. Turn them into numbers, such as days."
        )
    if isinstance(X, np.ma.MaskedArray):
        return np.ma.filled(X.astype(np.float64), np.nan)
    return X.astype(object) if any(getattr(kind, "name", None) == "category" for kind in kinds) else X


def _is_time(kind: Any) -> bool:
    return kind.is_temporal() if hasattr(kind, "is_temporal") else getattr(kind, "kind", None) in ("m", "M")


def canonical(X: Any) -> sparse.csr_matrix:
    """The same CSR matrix with sorted columns and no repeats. Compiled loops trust its indices."""
    X = X if type(X) is sparse.csr_matrix else sparse.csr_matrix(X)
    indices, starts = plain(X.indices, X.indices.dtype), plain(X.indptr, X.indptr.dtype)
    is_whole = len(starts) == X.shape[0] + 1 and starts[0] == 0 and starts[-1] == len(indices) == len(X.data)
    if not (is_whole and _ascend(indices, starts, X.shape[1])):
        if (np.diff(starts) < 0).any():  # SciPy overlooks this where the last entry is 0.
            raise ValueError("X is a damaged sparse matrix: its indptr must never fall. Build it again.")
        X = X.copy()
        X.check_format(full_check=True)
        X.sum_duplicates()
    return X


def library_of(data: Any) -> str:
    return type(data).__module__.partition(".")[0]


def _frame_values(X: Any) -> tuple[Any, list[str] | None]:
    """A pandas or Polars frame's array and its column names, unless it needs the general check."""
    if type(X).__name__ != "DataFrame":
        return None, None
    library = library_of(X)
    if library == "polars":  # `to_numpy` would hide a date among numbers.
        return (X.to_numpy(), X.columns) if all(kind.is_numeric() for kind in set(X.dtypes)) else (None, None)
    if library == "pandas" and not (len(X) > 1 and hasattr(X, "sparse")):
        names = np.asarray(X.columns, object).tolist()
        if (kinds := set(map(type, names))) in ({str}, {int}) and len(set(names)) == len(names):
            # Beside integers or flags, pandas casts a missing category to one of those.
            with suppress(FloatingPointError), np.errstate(invalid="raise"):
                values = X.to_numpy()
                values = X.to_numpy(np.float64) if values.dtype == bool else values
                return values, names if kinds == {str} else None
    return None, None


def hold_columns(model: Any, width: int, names: list[str] | None, *, reset: bool) -> bool:
    """Record the columns on the model, or say whether they are the ones that it has."""
    if reset:
        model.n_features_in_ = width
        vars(model).pop("feature_names_in_", None)
        if names is not None:
            model.feature_names_in_ = np.array(names, object)
        return True
    known = vars(model).get("feature_names_in_")
    return bool(width == model.n_features_in_ and names == (known if known is None else known.tolist()))


@jit
def _ascend(indices: np.ndarray, starts: np.ndarray, width: int) -> bool:
    """Whether each row's columns ascend, within the width."""
    for row in range(len(starts) - 1):
        if not starts[row] <= starts[row + 1] <= len(indices):
            return False
        last, is_sound = -1, True
        for column in indices[starts[row] : starts[row + 1]]:
            is_sound &= last < column
            last = column
        if not (is_sound and last < width):
            return False
    return True


def require_finite(model: Any, X: Any) -> None:
    """Refuse NaN and infinity, naming the first."""
    values = X if isinstance(X, np.ndarray) else X.data
    flat = plain(values.ravel("K"), values.dtype)
    if len(flat) <= _PIECE:
        is_finite = all_finite(flat)
    else:
        with Team(getattr(model, "n_jobs", None)) as team:
            is_finite = all(team.map(lambda span: all_finite(flat[span]), spans(len(flat), _PIECE)))
    if not is_finite:
        place, value = first_entry(model, X, ~np.isfinite(values))
        cause = "NaN" if np.isnan(value) else "infinity"
        raise ValueError(
            f"X contains {cause} at {place}. {type(model).__name__} needs finite numbers: "
            "drop that row or fill the value in, for example with SimpleImputer."
        )


def first_entry(model: Any, X: Any, marked: np.ndarray) -> tuple[str, float]:
    """Describe where the first marked value is, and return it. For CSR input, `marked` matches `X.data`."""
    at = int(marked.argmax())
    if sparse.issparse(X):
        row, column = np.searchsorted(X.indptr, at, side="right") - 1, X.indices[at]
    else:
        row, column = divmod(at, X.shape[1])
    names = getattr(model, "feature_names_in_", None)
    return f"row {row}, column {column if names is None else repr(names[column])}", X[row, column]
