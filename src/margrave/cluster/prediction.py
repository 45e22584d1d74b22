"""Lazy prediction, one task for each partition."""

import copy
from typing import Protocol

import dask
import dask.array as da
import numpy as np
from sklearn.base import is_outlier_detector
from sklearn.utils.validation import check_is_fitted

from margrave.cluster.partitions import in_partition, partitions
from margrave.runtime.aliases import ArrayLike


class Model(Protocol):
    def predict(self, X: ArrayLike) -> np.ndarray: ...


def predict_lazily(model: Model, method: str, X: ArrayLike) -> da.Array:
    """Return a Dask array of what the model's `method` gives for the collection X."""
    check_is_fitted(model)
    empty = _no_answers(model, method)
    # The model is one key of the graph, so each worker fetches it once. It is copied in case of a later fit.
    shared = dask.delayed(copy.copy(model), traverse=False, pure=False)
    parts = partitions(X)
    lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(parts)
    answers = (
        dask.delayed(_predict)(shared, method, part, number, empty) for number, part in enumerate(parts)
    )
    return da.concatenate(
        [
            da.from_delayed(answer, (length, *empty.shape[1:]), meta=empty)
            for answer, length in zip(answers, lengths, strict=True)
        ]
    )


def _predict(model: Model, method: str, X: ArrayLike, number: int, empty: np.ndarray) -> np.ndarray:
    return in_partition(number, getattr(model, method), X) if X.shape[0] else empty


def _no_answers(model: Model, method: str) -> np.ndarray:
    """Return the answer for no rows. Dask needs the shape and the type before any row is read."""
    classes = getattr(model, "classes_", None)
    if method == "predict":
        return np.zeros(0, int if is_outlier_detector(model) else float) if classes is None else classes[:0]
    count = 2 if classes is None else len(classes)
    if method.endswith("proba"):
        return np.zeros((0, count))
    if count <= 2:
        return np.zeros(0)
    by_pair = getattr(model, "decision_function_shape", "ovr") == "ovo"
    return np.zeros((0, count * (count - 1) // 2 if by_pair else count))
