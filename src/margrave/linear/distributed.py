"""A design matrix whose rows stay on a cluster's workers. Only vectors and Gram matrices travel."""

import numpy as np

from margrave.cluster import PartitionedRows
from margrave.linear.design import LocalDesign
from margrave.runtime.aliases import Matrix
from margrave.runtime.threads import Team, serial_blas


class PartitionedDesign:
    def __init__(self, X: PartitionedRows, has_intercept: bool) -> None:
        self.X, self.constant = X, float(has_intercept)
        self.count, self.size = X.shape[0], X.shape[1] + 1
        entries, are_sparse = zip(*X.map(_layout), strict=True)
        self.row_entries, self.is_sparse = sum(entries) / self.count + 1, any(are_sparse)

    def outputs(self, weights: np.ndarray) -> np.ndarray:
        return np.concatenate(self.X.map(_outputs, constant=self.constant, weights=weights))

    def weighted(self, factors: np.ndarray) -> "PartitionedWeightedRows":
        return PartitionedWeightedRows(self, factors)


class PartitionedWeightedRows:
    def __init__(self, design: PartitionedDesign, factors: np.ndarray) -> None:
        self._design, self._factors, self.count = design, factors, int(np.count_nonzero(factors))

    def total(self) -> np.ndarray:
        return self._sum("total")

    def gram_product(self, vector: np.ndarray) -> np.ndarray:
        return self._sum("gram_product", vector=vector)

    def gram_diagonal(self) -> np.ndarray:
        return self._sum("gram_diagonal")

    def gram_border(self, heavy: np.ndarray) -> np.ndarray:
        return self._sum("gram_border", heavy=heavy)

    def gram(self, columns: np.ndarray | None = None) -> np.ndarray:
        return self._sum("gram", columns=columns)

    def _sum(self, method: str, **arguments: np.ndarray | None) -> np.ndarray:
        design = self._design
        return design.X.sum(_on_rows, self._factors, constant=design.constant, method=method, **arguments)


def _layout(X: Matrix) -> tuple[int, bool]:
    return int(X.size), not isinstance(X, np.ndarray)


def _outputs(X: Matrix, constant: float, weights: np.ndarray) -> np.ndarray:
    return LocalDesign(X, bool(constant), Team(1)).outputs(np.array(weights))


def _on_rows(
    X: Matrix, factors: np.ndarray, constant: float, method: str, **arguments: np.ndarray | None
) -> np.ndarray:
    # What arrives from the network is read-only, for which Numba would compile everything again.
    arguments = {name: value if value is None else np.array(value) for name, value in arguments.items()}
    with serial_blas():
        return getattr(LocalDesign(X, bool(constant), Team(1)).weighted(factors), method)(**arguments)
