"""Reading a table by its columns, each in the type that it has."""

from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from margrave.bayes.matrices import frame_values, hold_columns, holds_plainly, unwrapped
from margrave.inputs.features import read_features

# Column names that a message lists.
_LISTED = 8


def read_table(model: Any, X: Any, reset: bool) -> Any:
    """Return a dense or CSR matrix of numbers, or else a list of columns in the model's order.

    Record the width and column names on the model, or hold X to them.
    """
    if reset:
        vars(model).pop("_column_labels", None)
    if (values := frame_values(X, one_type=True)) is not None and holds_plainly(model, X, reset):
        return values
    if type(X) is not np.ndarray and (frame := _as_frame(X := unwrapped(X))) is not None:
        return _frame_columns(model, frame, reset)
    if sparse.issparse(X):
        return read_features(model, X, reset=reset)
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "SU":
        X = np.array(X, object)  # NumPy would turn the numbers among the strings into strings too.
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind != "c"):
        X = check_array(X, dtype=None, ensure_all_finite=False, estimator=model)
    hold_columns(model, X, reset)
    return X if X.dtype.kind in "fiub" else list(X.T)


def column_names(model: Any) -> list[Any]:
    """The model's column names, or else their positions."""
    return _given_names(model) or list(range(model.n_features_in_))


def _given_names(model: Any) -> list[Any]:
    """scikit-learn records names only if all are strings. Others, such as years, are in `_column_labels`."""
    return list(getattr(model, "feature_names_in_", getattr(model, "_column_labels", [])))


def _as_frame(X: Any) -> Any:
    try:
        frame = nw.from_native(X, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"X has two columns of one name. Rename one. {error}") from error
    if isinstance(frame, nw.LazyFrame):
        return frame.collect()
    return frame if isinstance(frame, nw.DataFrame) else None


def _frame_columns(model: Any, frame: Any, reset: bool) -> list[Any]:
    if 0 in frame.shape:
        raise ValueError(f"X has shape {frame.shape}. Give at least one row and one column.")
    native, names = frame.to_native(), frame.columns
    if not reset and (_given_names(model) or set(names) == set(range(model.n_features_in_))):
        names, given = column_names(model), names
        if names != given and set(names) != set(given):
            lacks, extra = sorted(set(names) - set(given), key=str), sorted(set(given) - set(names), key=str)
            faults = [
                f"{word} {own[:_LISTED]}" for word, own in (("lacks", lacks), ("also has", extra)) if own
            ]
            raise ValueError(f"X has other columns than the model: it {' and '.join(faults)}. Match them.")
    elif reset and all(isinstance(name, str) for name in names):
        model.n_features_in_, model.feature_names_in_ = len(names), np.array(names, object)
    elif reset and names != list(range(len(names))) and all(isinstance(name, str | int) for name in names):
        model.n_features_in_, model._column_labels = len(names), names
        vars(model).pop("feature_names_in_", None)
    else:
        hold_columns(model, native, reset)
    return [native[name] for name in names]
