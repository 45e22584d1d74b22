"""X, as a matrix of numbers or as columns of any type.

Arrays and sparse matrices are read directly, and frames through `columns`. Everything else, and anything
that must be refused in scikit-learn's words, goes through its `validate_data`.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from margrave.inputs.columns import ColumnValues, Frame, as_numbers, holds_times, read_frame, require_distinct
from margrave.inputs.sparse import checked_sparse
from margrave.kernels.rows import all_finite, plain
from margrave.runtime.aliases import ArrayLike, Matrix
from margrave.runtime.errors import InputError

FLOATS = (np.float64, np.float32)
# The most column names that a message lists.
_LISTED = 8


def read_features(
    model: BaseEstimator, X: ArrayLike, *, reset: bool, keep_type: bool = False, keep_order: bool = False
) -> Matrix:
    """Return X as an array or a CSR matrix, of float32 or float64.

    With `reset`, record the width and column names on the model. Without it, hold X to them.
    A caller that converts rows as it goes can save a copy: `keep_type` leaves an array of any real type,
    or sparse int64, as it is, and `keep_order` is that of `checked_sparse`.
    The values are not read: see `require_finite`.
    """
    values, names = X, None
    if type(X) is not np.ndarray:
        if sparse.issparse(X):
            X = values = checked_sparse(X, keep_order=keep_order)
        elif isinstance(X, np.ma.MaskedArray):
            X = values = unmasked(X)
        elif (frame := read_frame(X, numeric=True)) is not None and frame.rows and frame.names:
            values, names = _frame_matrix(model, frame), frame.names
        else:
            values = None
    if values is not None and values.dtype.kind in "mM":
        raise _times_error(model, 0)
    if values is not None and values.ndim == 2 and 0 not in values.shape and values.dtype.kind in "biuf":
        hold_columns(model, X, values.shape[1], names, reset=reset)
    else:
        with as_input_error():
            values = validate_data(
                model, X, reset=reset, accept_sparse="csr", dtype=FLOATS, ensure_all_finite=False
            )
    if values.dtype in FLOATS or (keep_type and (type(values) is np.ndarray or values.dtype == np.int64)):
        return values
    if isinstance(values, np.ndarray):
        return values.astype(np.float64)
    # SciPy's `astype` would sort the user's indices in place.
    return sparse.csr_matrix((values.data.astype(np.float64), values.indices, values.indptr), values.shape)


@contextmanager
def as_input_error() -> Iterator[None]:
    """Turn a ValueError from one of scikit-learn's checks into an InputError with the same message."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from error


def unmasked(X: np.ma.MaskedArray) -> np.ndarray:
    """Put NaN or None where X is masked. `np.asarray` would bring out whatever lies under the mask."""
    gap = np.array(np.nan, X.dtype) if X.dtype.kind == "f" else np.array(None)
    return np.where(X.mask, gap, X.data) if np.ma.is_masked(X) else np.asarray(X.data)


def _frame_matrix(model: BaseEstimator, frame: Frame) -> Matrix:
    if not isinstance(frame.data, list):
        return frame.data
    columns, refused, cause = [], [], None
    for name, column in zip(frame.names, frame.data, strict=True):
        try:
            is_time = holds_times(column)
            columns.append(as_numbers(column))
        except (TypeError, ValueError) as error:
            is_time, cause = False, cause or error
            refused.append(name)
        if is_time:
            raise _times_error(model, name)
    if refused:
        raise InputError(
            f"{type(model).__name__} takes numbers, and the columns {refused[:_LISTED]} hold something else "
            f"({cause}). Encode them, or use margrave.tables.TableModel or NaiveBayes."
        ) from cause
    return np.array(columns).T


def _times_error(model: BaseEstimator, column: object) -> InputError:
    return InputError(
        f"{type(model).__name__} takes numbers, and column {column!r} of X holds dates or durations. "
        "Turn them into numbers, such as days."
    )


def hold_columns(model: BaseEstimator, X: ArrayLike, width: int, names: list | None, *, reset: bool) -> None:
    """Record X's width and column names on the model, or require them to be the model's.

    As in scikit-learn, names count only if all are strings.
    """
    is_named = names is not None and set(map(type, names)) == {str}
    if names is not None and is_named:
        require_distinct(names)
    if names is None or is_named or not any(isinstance(name, str) for name in names):
        if reset:
            model.n_features_in_ = width
            vars(model).pop("feature_names_in_", None)
            if is_named:
                model.feature_names_in_ = np.array(names, object)
            return
        known = vars(model).get("feature_names_in_")
        has_same_names = not is_named if known is None else names == known.tolist()
        if has_same_names and width == model.n_features_in_:
            return
    # scikit-learn's check takes 30 to 400 µs, so it is called only to warn or to refuse.
    with as_input_error():
        validate_data(model, X, reset=reset, skip_check_array=True)
    if reset:
        model.n_features_in_ = width
    elif width != model.n_features_in_:
        raise InputError(f"X has {width} features, but the model is expecting {model.n_features_in_}.")


def read_mixed(
    model: BaseEstimator, X: ArrayLike, known: list | None, *, reset: bool
) -> tuple["Matrix | list[ColumnValues]", list | None]:
    """Read a table whose columns may hold anything, and match them by name to the model's.

    `known` holds the model's column names, which unlike scikit-learn's may be numbers, such as years.
    Return a matrix of numbers or else a list of columns, in the model's order, and with `reset` X's names.
    """
    if sparse.issparse(X):
        return read_features(model, X, reset=reset), None
    if type(X) is not np.ndarray and (frame := read_frame(X)) is not None:
        return _matched(model, X, frame, known, reset)
    if isinstance(X, np.ma.MaskedArray):
        X = unmasked(X)
    with as_input_error():
        if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "SU":
            X = np.array(X, object)  # NumPy would turn the numbers among the strings into strings too.
        if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind != "c":
            hold_columns(model, X, X.shape[1], None, reset=reset)
        else:
            X = validate_data(model, X, reset=reset, dtype=None, ensure_all_finite=False)
    return X if X.dtype.kind in "biuf" else list(X.T), None


def _matched(
    model: BaseEstimator, X: ArrayLike, frame: Frame, known: list | None, reset: bool
) -> tuple["Matrix | list[ColumnValues]", list | None]:
    names, width = frame.names, len(frame.names)
    if not (frame.rows and width):
        raise InputError(f"X has shape {frame.rows, width}. Give at least one row and one column.")
    require_distinct(names)
    if reset:
        is_plain = all(isinstance(name, str | int) for name in names)
        are_text = all(isinstance(name, str) for name in names)
        hold_columns(model, X, width, names if are_text or not is_plain else None, reset=True)
        return frame.data, names if is_plain and names != list(range(width)) else None
    if known is None:
        known = list(range(model.n_features_in_))
        if set(names) != set(known):
            hold_columns(model, X, width, names, reset=False)
            return frame.data, None
    if names == known:
        return frame.data, None
    if set(names) != set(known):
        sides = {"lacks": set(known) - set(names), "also has": set(names) - set(known)}
        faults = [f"{word} {sorted(side, key=str)[:_LISTED]}" for word, side in sides.items() if side]
        raise InputError(f"X has other columns than the model: it {' and '.join(faults)}. Match them.")
    by_name = dict(zip(names, frame.data if isinstance(frame.data, list) else frame.data.T, strict=True))
    return [by_name[name] for name in known], None


def require_finite(model: BaseEstimator, X: Matrix) -> None:
    """Refuse NaN and infinity, naming the first."""
    values = X if isinstance(X, np.ndarray) else X.data
    if not all_finite(plain(values.ravel("K"), values.dtype)):
        place, value = first_entry(model, X, ~np.isfinite(values))
        raise InputError(
            f"X contains {'NaN' if np.isnan(value) else 'infinity'} at {place}. {type(model).__name__} needs "
            "finite numbers: drop that row or fill the value in, for example with SimpleImputer."
        )


def first_entry(
    model: BaseEstimator, X: Matrix, marked: np.ndarray, names: Sequence | None = None
) -> tuple[str, float]:
    """Describe where the first marked value is, and return it. For CSR input, `marked` matches `X.data`.

    `names` are those of X's columns, if they are not the model's.
    """
    at = int(marked.argmax())
    if isinstance(X, np.ndarray):
        row, column = divmod(at, X.shape[1])
        value = X[row, column]
    else:
        row, column, value = int(X.indptr.searchsorted(at, side="right")) - 1, X.indices[at], X.data[at]
    names = vars(model).get("feature_names_in_") if names is None else names
    return f"row {row}, column {column if names is None else repr(names[column])}", value
