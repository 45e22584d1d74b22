"""Reading a table by its columns, each in the type that it has."""

from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from margrave.bayes.matrices import hold_shape, one_array, unwrapped
from margrave.inputs.features import hold_columns, read_features

# Column names that a message lists.
_LISTED = 8


def read_table(model: Any, X: Any, reset: bool) -> Any:
    """Return a dense or CSR matrix of numbers, or else a list of columns in the model's order.

    Record the width and column names on the model, or hold X to them.
    """
    if reset:
        vars(model).pop("_column_labels", None)
    elif _has_same_names(model, X) and (values := one_array(X)) is not None:
        return values  # Narwhals takes longer to open a pandas frame than a row takes to predict.
    if type(X) is not np.ndarray and (frame := _as_frame(X := unwrapped(X))) is not None:
        return _frame_columns(model, frame, reset)
    if sparse.issparse(X):
        return read_features(model, X, reset=reset)
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "SU":
        X = np.array(X, object)  # NumPy would turn the numbers among the strings into strings too.
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind != "c"):
        X = check_array(X, dtype=None, ensure_all_finite=False, estimator=model)
    hold_shape(model, X, reset)
    return X if X.dtype.kind in "fiub" else list(X.T)


def _has_same_names(model: Any, X: Any) -> bool:
    return (
        type(X).__name__ == "DataFrame"
        and 0 not in X.shape
        and np.asarray(X.columns, object).tolist() == _given_names(model)
    )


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


def _frame_columns(model: Any, frame: Any, reset: bool) -> Any:
    if 0 in frame.shape:
        raise ValueError(f"X has shape {frame.shape}. Give at least one row and one column.")
    native, names = frame.to_native(), (given := frame.columns)
    if not reset and (_given_names(model) or set(names) == set(range(model.n_features_in_))):
        names = column_names(model)
        if names != given and set(names) != set(given):
            lacks, extra = sorted(set(names) - set(given), key=str), sorted(set(given) - set(names), key=str)
            faults = [
                f"{word} {own[:_LISTED]}" for word, own in (("lacks", lacks), ("also has", extra)) if own
            ]
            raise ValueError(f"X has other columns than the model: it {' and '.join(faults)}. Match them.")
    elif reset and all(isinstance(name, str) for name in names):
        hold_columns(model, native, len(names), names, reset=True)
    elif reset and names != list(range(len(names))) and all(isinstance(name, str | int) for name in names):
        hold_columns(model, native, len(names), None, reset=True)
        model._column_labels = names
    else:
        hold_shape(model, native, reset)
    values = one_array(native) if names == given else None
    return [native[name] for name in names] if values is None else values
