"""Running on Dask. This module imports none of it; the others are imported only when they are needed."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


def is_collection(value: Any) -> bool:
    """Whether this is a Dask array, data frame or series."""
    return hasattr(type(value), "__dask_graph__")


def is_on_cluster(X: Any) -> bool:
    return type(X).__name__ == "ClusterRows"


def map_rows(function: Callable[..., Any], X: Any, *by_row: Any, **constants: Any) -> list[Any]:
    """`ClusterRows.map`, where rows in memory count as one partition."""
    return X.map(function, *by_row, **constants) if is_on_cluster(X) else [function(X, *by_row, **constants)]


def active_client() -> Any:
    """The program's Dask client, or None. Work that already runs on a worker stays there."""
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    try:
        distributed.get_worker()
    except ValueError:
        try:
            return distributed.default_client()
        except ValueError:
            pass
    return None


def lazy_on_dask(method: Method) -> Method:
    """Make a prediction method return a lazy Dask array when X is a Dask collection."""

    @wraps(method)
    def predict(self: Any, X: Any) -> Any:
        if not is_collection(X):
            return method(self, X)
        from margrave.cluster.prediction import predict_lazily

        return predict_lazily(self, method.__name__, X)

    return cast(Method, predict)


class ScoresOnDask:
    """Goes ahead of scikit-learn's classifier or regressor mixin, whose metrics need data in memory."""

    def score(self: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy for a classifier, and R² for a regressor."""
        if not any(map(is_collection, (X, y, sample_weight))):
            return super().score(X, y, sample_weight)  # type: ignore[misc]
        from sklearn.metrics import accuracy_score, r2_score

        from margrave.cluster.partitions import in_memory

        y, answers, weights = in_memory(y, self.predict(X), sample_weight)
        metric = accuracy_score if hasattr(self, "classes_") else r2_score
        return float(metric(y, answers, sample_weight=weights))
