"""Labels, regression targets and weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, column_or_1d

from margrave.kernels.rows import plain


def read_labels(model: Any, y: Any, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct labels, in their own type, and each row's index among them."""
    y = _column(model, y, rows)
    if (
        y.dtype.kind in "iu"
        and rows > 256
        and -rows < (least := int(y.min())) <= (most := int(y.max())) < rows
    ):
        codes = np.subtract(y, least, dtype=np.intp, casting="unsafe") if least else plain(y, np.intp)
        present = np.zeros(most - least + 1, bool)
        present[codes] = True
        classes = (np.flatnonzero(present) + least).astype(y.dtype)
        return classes, codes if present.all() else (np.cumsum(present) - 1)[codes]
    if y.dtype.kind in "OT":  # NumPy's `searchsorted` misplaces long strings of its variable-width type.
        return _read_object_labels(y)
    # Sorting is slow, of text above all, and a sample has most classes.
    step = rows // 1024 + 1
    classes = np.unique(y[::step])
    codes = classes.searchsorted(y)
    if step > 1 and len(missed := y[classes.take(codes, mode="clip") != y]):
        classes = np.union1d(classes, missed)
        codes = classes.searchsorted(y)
    _require_discrete(y, classes)
    return classes, codes


def _read_object_labels(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    labels = y.tolist()
    try:
        distinct = set(labels)
        _require_discrete(y, distinct)
        index = {label: code for code, label in enumerate(sorted(distinct))}
    except TypeError as error:
        kinds = ", ".join(sorted({type(label).__name__ for label in labels}))
        raise ValueError(f"Unknown label type: y holds {kinds}. Use one type that can be sorted.") from error
    classes = np.fromiter(index, object, len(index)).astype(y.dtype)
    return classes, np.fromiter(map(index.__getitem__, labels), np.intp, len(y))


def _require_discrete(y: np.ndarray, classes: Any) -> None:
    if y.dtype.kind in "biuSU":
        return
    for label in classes:
        if is_missing(label):
            row = next(row for row, value in enumerate(y) if is_missing(value))
            raise ValueError(f"y has no label at row {row}: it contains NaN or None. Drop or label that row.")
        if isinstance(label, float | np.floating) and not float(label).is_integer():
            cause = "infinity" if np.isinf(label) else f"continuous values such as {label}"
            raise ValueError(
                f"Unknown label type: y contains {cause}. Use a regressor, or turn the labels into strings."
            )


def is_missing(label: Any) -> bool:
    return label is None or type(label).__name__ == "NAType" or bool(label != label)


def read_targets(model: Any, y: Any, rows: int) -> np.ndarray:
    """Return regression targets as finite float64."""
    y = _column(model, y, rows)
    if y.dtype.kind in "mM":
        y = np.where(np.isnat(y), np.nan, y.astype(np.float64))
    try:
        y = y.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold numbers ({error}). Use a classifier to predict labels.") from error
    if not np.isfinite(y).all():
        row = np.isfinite(y).argmin()
        raise ValueError(
            f"y contains {'NaN' if np.isnan(y[row]) else 'infinity'} at row {row}. Drop that row."
        )
    return y


def _column(model: Any, y: Any, rows: int) -> np.ndarray:
    if y is None:
        raise ValueError(f"{type(model).__name__} requires y to be passed, but the target y is None.")
    if type(y) is not np.ndarray or y.ndim != 1 or y.dtype.kind == "c":
        _require_unmasked("y", y)
        # scikit-learn would turn a nullable integer into a float.
        given, y = y, y if sparse.issparse(y) else np.asarray(y)
        # NumPy turns a mixed list into strings, and rounds one with huge whole numbers.
        if isinstance(given, list | tuple):
            is_suspect = y.dtype.kind in "SU" or (y.dtype.kind == "f" and (np.abs(y) >= 2**53).any())
            y = np.array(given, object) if is_suspect and y.tolist() != list(given) else y
        if y.ndim != 1 or y.dtype.kind == "c" or sparse.issparse(y):
            y = column_or_1d(y, warn=True)
    if len(y) != rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {rows} and {len(y)}.")
    return y


def _require_unmasked(name: str, values: Any) -> None:
    """`np.asarray` would bring out whatever lies under a mask."""
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        raise ValueError(f"{name} is masked at row {values.mask.argmax()}. Drop that row.")


def read_weights(sample_weight: Any, rows: int) -> np.ndarray | None:
    """Return a float64 weight for each row, or None where none was given."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(rows, sample_weight)
    weights = sample_weight
    if not (type(weights) is np.ndarray and weights.dtype == np.float64 and np.isfinite(weights).all()):
        _require_unmasked("sample_weight", weights)
        weights = check_array(weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}. Give one weight for each of {rows} rows.")
    if weights.min() < 0:
        row = weights.argmin()
        raise ValueError(f"sample_weight is negative at row {row}: {weights[row]}. Use 0 to leave a row out.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero. Give at least one row a positive weight.")
    return plain(weights, np.float64)


def read_class_weights(class_weight: Any, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return a multiplier for each class. "balanced" evens out `totals`, the classes' summed row weights."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        share = totals.sum() / np.count_nonzero(totals)
        return np.divide(share, totals, out=np.ones(len(classes)), where=totals > 0)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict by label, not {class_weight!r}.")
    labels = classes.tolist()
    # A fold or a batch may lack a class, so a spare key is a mistake only when a class goes unnamed.
    unknown, unnamed = set(class_weight) - set(labels), set(labels) - set(class_weight)
    if unknown and unnamed:
        raise ValueError(
            f"class_weight names {sorted(unknown, key=str)}, which y lacks, and omits {sorted(unnamed)}. "
            "Use the labels exactly as they are in y."
        )
    multipliers = np.array([class_weight.get(label, 1.0) for label in labels], dtype=np.float64)
    if not (np.isfinite(multipliers) & (multipliers >= 0)).all():
        raise ValueError(f"class_weight must hold finite numbers of at least 0, not {class_weight!r}.")
    return multipliers
