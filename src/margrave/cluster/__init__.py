"""Running on Dask. This module imports none of Dask, and the others are imported only when needed."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import TYPE_CHECKING, TypeAlias, TypeVar, cast

import numpy as np

from margrave.runtime.aliases import ArrayLike, Matrix

if TYPE_CHECKING:
    from distributed import Client

    from margrave.cluster.prediction import Model
    from margrave.cluster.solving import ClusterSolver
    from margrave.kernels.functions import Kernel
    from margrave.kernels.gram import Gram
    from margrave.runtime.threads import Team

Method = TypeVar("Method", bound=Callable[..., object])
Result = TypeVar("Result")
# Given the first row of a collection, this returns the function that validates each partition.
ReaderFactory: TypeAlias = Callable[[ArrayLike], Callable[[ArrayLike], Matrix]]


def is_collection(value: object) -> bool:
    """Say whether this is a Dask array, data frame or series."""
    dask = sys.modules.get("dask.base")
    return dask is not None and type(value) is not np.ndarray and bool(dask.is_dask_collection(value))


class PartitionedRows(ABC):
    """Validated rows that lie in partitions on other machines."""

    shape: tuple[int, int]

    @abstractmethod
    def map(self, function: Callable[..., Result], *by_row: np.ndarray, **constants: object) -> list[Result]:
        """Return `function(partition, *its slices of by_row, **constants)` for each partition."""

    @abstractmethod
    def sum(
        self, function: Callable[..., np.ndarray], *by_row: np.ndarray, **constants: object
    ) -> np.ndarray:
        """Add up what `map` would return, on the workers and in a fixed order."""

    @abstractmethod
    def __getitem__(self, rows: np.ndarray) -> Matrix:
        """Bring these rows into memory."""

    def min(self) -> float:
        return float(min(self.map(lambda part: part.min())))


Rows: TypeAlias = "Matrix | PartitionedRows"


def map_rows(
    function: Callable[..., Result], X: Rows, *by_row: np.ndarray, **constants: object
) -> list[Result]:
    """Do as `PartitionedRows.map` does. Rows in memory count as one partition."""
    if isinstance(X, PartitionedRows):
        return X.map(function, *by_row, **constants)
    return [function(X, *by_row, **constants)]


def sum_rows(
    function: Callable[..., np.ndarray], X: Rows, *by_row: np.ndarray, **constants: object
) -> np.ndarray:
    """Do as `PartitionedRows.sum` does. Rows in memory count as one partition."""
    if isinstance(X, PartitionedRows):
        return X.sum(function, *by_row, **constants)
    return function(X, *by_row, **constants)


class Backend:
    """Where a fit runs. This class runs it in the calling process, and `DaskBackend` on a cluster."""

    is_cluster = False

    def load(self, X: ArrayLike, others: Sequence[ArrayLike], reader: ReaderFactory) -> tuple[ArrayLike, ...]:
        """Return X and then `others`, such as the labels, with any Dask collections computed."""
        if not any(map(is_collection, (X, *others))):
            return X, *others
        from margrave.cluster.partitions import in_memory

        return in_memory(X, *others)

    def set_up(
        self, team: "Team", kernel: "Kernel", X: Rows, kept: np.ndarray, *, zero_sum: bool
    ) -> tuple["ClusterSolver | None", "Gram | None"]:
        """Return a solver and a Gram matrix for the `kept` rows. None stands for the local one."""
        return None, None

    def run(
        self, function: Callable[..., Result], X: Rows, shared: object, tasks: Sequence[object]
    ) -> Iterator[Result]:
        """Yield `function(X, shared, task)` for each task, in any order."""
        return (function(X, shared, task) for task in tasks)


def choose_backend(X: object) -> Backend:
    """Use a cluster for a Dask collection that Dask would compute there, or where joblib was told to.

    A fit that already runs on a worker, such as one of `GridSearchCV`'s, stays there.
    """
    if "distributed" not in sys.modules or (client := _requested_client(X)) is None:
        return Backend()
    from margrave.cluster.backend import DaskBackend

    return DaskBackend(client)


def _requested_client(X: object) -> "Client | None":
    from dask.base import get_scheduler
    from distributed import Client, get_worker
    from joblib.parallel import get_active_backend

    # joblib's Dask back end holds its client, and Dask's scheduler for a cluster is that client's `get`.
    client = getattr(get_active_backend()[0], "client", None)
    if client is None and is_collection(X):
        client = getattr(get_scheduler(collections=[X]), "__self__", None)
    if not isinstance(client, Client):
        return None
    try:
        get_worker()
    except ValueError:
        return client
    return None


def lazy_on_dask(method: Method) -> Method:
    """Make a prediction method return a lazy Dask array when X is a Dask collection."""

    @wraps(method)
    def predict(self: "Model", X: ArrayLike) -> object:
        if not is_collection(X):
            return method(self, X)
        from margrave.cluster.prediction import predict_lazily

        return predict_lazily(self, method.__name__, X)

    return cast(Method, predict)


class ScoresOnDask:
    """A `score` that also takes Dask collections. List it before the classifier or regressor mixin."""

    def score(self: "Model", X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike = None) -> float:
        """Return the accuracy of a classifier, or the R² of a regressor.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows to predict.
        y : array-like of shape (n_samples,)
            Their true labels or targets.
        sample_weight : array-like of shape (n_samples,), optional
            How much each row counts.

        Returns
        -------
        float
            The score, which is 1 at best.
        """
        from sklearn.base import is_classifier

        from margrave.inputs.scores import accuracy, r2

        answers = self.predict(X)
        if any(map(is_collection, (y, answers, sample_weight))):
            from margrave.cluster.partitions import in_memory

            y, answers, sample_weight = in_memory(y, answers, sample_weight)
        return (accuracy if is_classifier(self) else r2)(self, y, answers, sample_weight)
