"""Numeric feature matrices."""

from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from margrave.runtime.jit import jit_sums

FLOATS = (np.float64, np.float32)


def read_features(model: Any, X: Any, *, reset: bool, accept_sparse: bool = True) -> Any:
    """Return X as a float32 or float64 array, or as a CSR matrix without duplicate entries.

    With `reset`, record the width and column names on the model; without, hold X to them.
    The values are not read: see `require_finite`.
    """
    is_plain = type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype in FLOATS
    # scikit-learn's general check takes 30 µs, which is more than many a prediction.
    if is_plain and "feature_names_in_" not in vars(model):
        if reset:
            model.n_features_in_ = X.shape[1]
        if X.shape[1] == model.n_features_in_:
            return X
    formats = "csr" if accept_sparse else False
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    try:
        X = validate_data(model, X, reset=reset, accept_sparse=formats, dtype=FLOATS, ensure_all_finite=False)
    except ValueError as error:
        if (
            "could not convert string" in str(error)
            and (frame := nw.from_native(X, pass_through=True)) is not X
        ):
            text = [
                name
                for name, dtype in frame.schema.items()
                if not (dtype.is_numeric() or dtype == nw.Boolean)
            ]
            raise ValueError(
                f"{type(model).__name__} takes numbers, and the columns {text} hold something else "
                f"({error}). Encode them, or use margrave.tables.TableModel."
            ) from error
        raise
    if sparse.issparse(X):
        X = sparse.csr_matrix(X)
        X.check_format(full_check=True)  # Compiled loops trust the indices.
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    return X


def require_finite(model: Any, X: Any) -> None:
    """Refuse NaN and infinity, naming the first."""
    values = X.data if sparse.issparse(X) else X
    if not _all_finite(values.ravel("K")):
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


@jit_sums
def _all_finite(values: np.ndarray) -> bool:
    residue = values.dtype.type(0)
    for at in range(len(values)):
        residue += values[at] * values.dtype.type(0)
    return bool(residue == 0)
