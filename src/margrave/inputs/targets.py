"""Labels, regression targets and weights."""

from collections.abc import Iterable, Mapping

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, column_or_1d

from margrave.inputs.columns import FEW_ROWS, factorize, is_missing, kind_of, read_series
from margrave.inputs.features import as_input_error
from margrave.inputs.parameters import require_number
from margrave.kernels.rows import plain
from margrave.runtime.aliases import ArrayLike
from margrave.runtime.errors import InputError

# Labels that are sorted to find the classes. The rest are only looked up among those.
_SAMPLE = 1024


def read_labels(model: BaseEstimator, y: ArrayLike, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct labels, in their own type, and each row's index among them."""
    if rows >= FEW_ROWS and type(y) is not np.ndarray and (found := _read_text_series(y, rows)):
        return found
    y = _column(model, y, rows)
    if (
        y.dtype.kind in "iu"
        and rows >= FEW_ROWS
        and -rows < (least := int(y.min())) <= (most := int(y.max())) < rows
    ):  # Small whole numbers index a table, and need no sorting.
        codes: np.ndarray = (
            np.subtract(y, least, dtype=np.intp, casting="unsafe") if least else plain(y, np.intp)
        )
        present = np.zeros(most - least + 1, bool)
        present[codes] = True
        classes = (np.flatnonzero(present) + least).astype(y.dtype)
        return classes, codes if present.all() else (np.cumsum(present) - 1)[codes]
    if y.dtype.kind in "OT":  # NumPy's `searchsorted` misplaces long strings of its variable-width type.
        return _read_object_labels(y)
    step = rows // _SAMPLE + 1
    classes = np.unique(y[::step])
    codes = np.asarray(classes.searchsorted(y))
    if step > 1 and len(missed := y[classes.take(codes, mode="clip") != y]):
        classes = np.union1d(classes, missed)
        codes = np.asarray(classes.searchsorted(y))
    _require_discrete(y, classes)
    return classes, codes


def _read_text_series(y: ArrayLike, rows: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Read a series of strings without making a Python object of each. Return None for any other y."""
    column = read_series(y)
    if column is None or isinstance(column, np.ndarray) or kind_of(column) != "O" or len(y) != rows:
        return None
    try:
        codes, values = factorize(column)
    except TypeError:
        return None
    if codes.min() < 0 or set(map(type, values)) != {str}:
        return None
    is_held = np.bincount(codes, minlength=len(values)) > 0
    classes, positions = _read_object_labels(np.array(values, object)[is_held])
    return classes, positions[is_held.cumsum() - 1][codes]


def _read_object_labels(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    labels = y.tolist()
    try:
        distinct = set(labels)
        _require_discrete(y, distinct)
        index = {label: code for code, label in enumerate(sorted(distinct))}
    except TypeError as error:
        kinds = ", ".join(sorted({type(label).__name__ for label in labels}))
        raise InputError(f"Unknown label type: y holds {kinds}. Use one type that can be sorted.") from error
    classes = np.fromiter(index, object, len(index)).astype(y.dtype)
    return classes, np.fromiter(map(index.__getitem__, labels), np.intp, len(y))


def _require_discrete(y: np.ndarray, classes: Iterable) -> None:
    if y.dtype.kind in "biuSU":
        return
    for label in classes:
        if is_missing(label):
            row = next(row for row, value in enumerate(y) if is_missing(value))
            raise InputError(f"y has no label at row {row}: it contains NaN or None. Drop or label that row.")
        if isinstance(label, float | np.floating) and not float(label).is_integer():
            cause = "infinity" if np.isinf(label) else f"continuous values such as {label}"
            raise InputError(
                f"Unknown label type: y contains {cause}. Use a regressor, or turn the labels into strings."
            )


def read_targets(model: BaseEstimator, y: ArrayLike, rows: int) -> np.ndarray:
    """Return regression targets as finite float64."""
    y = _column(model, y, rows)
    if y.dtype.kind in "mM":
        y = np.where(np.isnat(y), np.nan, y.astype(np.float64))
    try:
        y = y.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"y must hold numbers ({error}). Use a classifier to predict labels.") from error
    if not np.isfinite(y).all():
        row = np.isfinite(y).argmin()
        raise InputError(
            f"y contains {'NaN' if np.isnan(y[row]) else 'infinity'} at row {row}. Drop that row."
        )
    return y


def _column(model: BaseEstimator, y: ArrayLike, rows: int) -> np.ndarray:
    if y is None:
        raise InputError(f"{type(model).__name__} requires y to be passed, but the target y is None.")
    if type(y) is not np.ndarray or y.ndim != 1 or y.dtype.kind == "c":
        require_dense("y", y)
        given = y
        with as_input_error():
            y = np.asarray(y)  # scikit-learn would turn a nullable integer into a float.
        # NumPy turns a mixed list into strings, and rounds one with huge whole numbers.
        if isinstance(given, list | tuple):
            is_suspect = y.dtype.kind in "SU" or (y.dtype.kind == "f" and (np.abs(y) >= 2**53).any())
            y = np.array(given, object) if is_suspect and y.tolist() != list(given) else y
        if y.ndim != 1 or y.dtype.kind == "c":
            with as_input_error():
                y = column_or_1d(y, warn=True)
    if len(y) != rows:
        raise InputError(f"X and y have inconsistent numbers of samples: {rows} and {len(y)}.")
    return y


def require_dense(name: str, values: ArrayLike) -> None:
    """Refuse a sparse or masked vector, without reading it. `np.asarray` would misread either."""
    if sparse.issparse(values):
        raise InputError(f"{name} is sparse, but dense data is required. Pass {name}.toarray().ravel().")
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        raise InputError(f"{name} is masked at row {values.mask.argmax()}. Drop that row.")


def read_weights(sample_weight: ArrayLike, rows: int, *, allow_zero: bool = False) -> np.ndarray | None:
    """Return a float64 weight for each row, or None if none was given. `allow_zero` lets all be 0."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(rows, sample_weight)
    weights = sample_weight
    if not (type(weights) is np.ndarray and weights.dtype == np.float64 and np.isfinite(weights).all()):
        require_dense("sample_weight", weights)
        with as_input_error():
            weights = check_array(weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,):
        raise InputError(f"sample_weight has shape {weights.shape}. Give one weight for each of {rows} rows.")
    if weights.min() < 0:
        row = weights.argmin()
        raise InputError(f"sample_weight is negative at row {row}: {weights[row]}. Use 0 to leave a row out.")
    if not (allow_zero or weights.any()):
        raise InputError("Every sample_weight is zero. Give at least one row a positive weight.")
    return plain(weights, np.float64)


def read_class_weights(class_weight: ArrayLike, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return a multiplier for each class. "balanced" evens out `totals`, the classes' summed row weights."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        share = totals.sum() / np.count_nonzero(totals)
        return np.divide(share, totals, out=np.ones(len(classes)), where=totals > 0)
    if not isinstance(class_weight, Mapping):
        raise InputError(f"class_weight must be None, 'balanced' or a dict by label, not {class_weight!r}.")
    labels = classes.tolist()
    # A fold or a batch may lack a class, so a spare key is a mistake only when a class goes unnamed.
    unknown, unnamed = set(class_weight) - set(labels), set(labels) - set(class_weight)
    if unknown and unnamed:
        raise InputError(
            f"class_weight names {sorted(unknown, key=str)}, which y lacks, and omits {sorted(unnamed)}. "
            "Use the labels exactly as they are in y."
        )
    multipliers = [class_weight.get(label, 1.0) for label in labels]
    for label, multiplier in zip(labels, multipliers, strict=True):
        require_number(f"class_weight[{label!r}]", multiplier, least=0)
    return np.array(multipliers, np.float64)
