"""An SVM as LIBSVM and OpenCV both describe one.

Function p is f(x) = Σₖ functions[p, k]·K(vectors[k], x) - rho[p]. A classifier has one for each pair of
positions in `labels`, in the order (0, 1), (0, 2), …, (1, 2), …, and f > 0 votes for the first of the pair.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from margrave.kernels.expansion import Expansion
from margrave.kernels.functions import Kernel
from margrave.kernels.narrowing import narrowed, used_columns, widened
from margrave.kernels.products import Weights
from margrave.kernels.rows import as_rows
from margrave.svm.machine import Machine
from margrave.svm.origin import Origin, pairs_in_order
from margrave.svm.pairs import MAX_CLASSES, class_pairs
from margrave.svm.probability import Calibration

# LIBSVM's names, in the order in which both tools number them.
KINDS = ("c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr")
CLASSIFIERS = ("c_svc", "nu_svc")
MOST_COEFFICIENTS = 2**28  # 2 GB: a vector has one for each other class.
# An export may move a decision value by this share of its natural size, as the solver's own tolerance does.
TOLERANCE = 1e-3
_PROBES = 64


class Grouped(NamedTuple):
    """Vectors by class, as in `Machine`: their rows, how many each class has, and their coefficients."""

    rows: np.ndarray
    counts: np.ndarray
    coefficients: np.ndarray


class Fitted(NamedTuple):
    machine: Machine
    origin: Origin
    calibration: Calibration | None
    width: int


@dataclass
class PairwiseSVM:
    kind: str
    kernel: Kernel | None  # None: precomputed, and `serials` picks the columns.
    vectors: Any
    functions: sparse.csr_matrix
    rho: np.ndarray
    labels: np.ndarray | None = None
    serials: np.ndarray | None = None  # Each vector's row in the training data, where that is known.
    sigmoids: np.ndarray | None = None  # Rows A and B: P(first of a pair) = 1 / (1 + exp(A·f + B)).
    weights: Any = None  # functions @ vectors for the linear kernel, where it is known more exactly.
    samples: Any = None  # Typical rows, where the vectors are not.
    parameters: dict[str, Any] = field(default_factory=dict)  # The estimator's C, nu, epsilon and so on.
    origin: dict[str, Any] = field(default_factory=dict)  # Fields of `Origin`.

    @property
    def classes(self) -> int:
        return 1 if self.labels is None else len(self.labels)

    def fitted(self) -> Fitted:
        """Margrave's own form, with the classes in ascending order."""
        order = outputs = np.zeros(1, np.intp)
        functions, rho, signs, calibration = self.functions, self.rho, np.ones(1), None
        if self.labels is not None:
            classes, order = np.unique(self.labels, return_inverse=True)
            if len(classes) < len(order):
                raise ValueError("it lists a label twice")
        if len(order) > 1:
            theirs, signs = pairs_in_order(order)
            outputs = theirs.argsort()
            signs = signs[outputs]
            if self.sigmoids is not None:
                calibration = Calibration(-self.sigmoids[0, outputs], -self.sigmoids[1, outputs] * signs)
        elif self.labels is not None:  # One label has no pair.
            functions, rho = sparse.csr_matrix((1, functions.shape[1])), np.zeros(1)
        functions = picked(functions, outputs, signs)
        rows, counts, coefficients = group(functions, *class_pairs(len(order)), len(order))
        support = rows if self.serials is None else self.serials[rows]
        vectors, weights, width = self.vectors, None, int(support.max(initial=0)) + 1
        if self.kernel is not None:
            width = int(vectors.shape[1])
            weights = _product(functions, vectors) if self.kernel.name == "linear" else None
            vectors = vectors if np.array_equal(rows, np.arange(vectors.shape[0])) else vectors[rows]
        support, counts = support.astype(np.int32), counts.astype(np.int32)
        machine = Machine(self.kernel, vectors, support, counts, coefficients, -rho[outputs] * signs, weights)
        return Fitted(machine, Origin(order, **self.origin), calibration, width)

    def grouped(self) -> Grouped:
        return group(self.functions, *np.triu_indices(self.classes, 1), self.classes)

    def compressed(self) -> "PairwiseSVM":
        """A linear model with one weight vector for each function."""
        weights = _product(self.functions, self.vectors) if self.weights is None else self.weights
        identity = sparse.identity(len(self.rho), format="csr")
        return replace(self, vectors=weights, functions=identity, weights=weights, serials=None)

    def probes(self) -> Any:
        """A few of the vectors. They lie near the boundaries, so they show what rounding would do."""
        if self.samples is not None:
            return self.samples
        return self.vectors[:: self.vectors.shape[0] // _PROBES + 1]

    def kernel_values(self, rows: Any) -> np.ndarray:
        """K(vectors, rows)."""
        assert self.kernel is not None
        count = rows.shape[0]
        if 0 in (count, self.vectors.shape[0]):
            return np.zeros((self.vectors.shape[0], count))
        each_alone = Weights(np.ones(count), np.arange(count), np.arange(count + 1), count)
        used = used_columns(rows)
        stored, vectors = as_rows(narrowed(rows, used)), narrowed(self.vectors, used, keep_others=True)
        return Expansion(self.kernel.formula(stored), stored, each_alone)(vectors).T

    def tolerance(self, sums: np.ndarray) -> float:
        """How far an export may move these functions × probes values of f + rho."""
        if self.labels is not None:
            return TOLERANCE  # The margin is 1.
        if self.kind == "one_class":  # Its vectors lie on the boundary, so their values need not spread.
            return TOLERANCE * max(np.ptp(sums), min(1.0, abs(self.rho[0])))
        return TOLERANCE * float(np.ptp(sums) or np.abs(sums).max())


def require_class_count(classes: int) -> None:
    if not 1 <= classes <= MAX_CLASSES:
        raise ValueError(f"it claims {classes} classes, and the limit is {MAX_CLASSES}")


def group(functions: sparse.csr_matrix, favoured: np.ndarray, other: np.ndarray, classes: int) -> Grouped:
    """Give each vector to the class that its coefficient pulls towards, and copy one that has several."""
    functions = functions.copy()
    functions.sum_duplicates()
    functions.eliminate_zeros()
    entries = functions.tocoo()
    if classes == 1:
        return Grouped(entries.col, np.array([entries.nnz]), entries.data[None])
    first, second, size = favoured[entries.row], other[entries.row], max(1, functions.shape[1])

    def owned(is_first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        owners = np.where(is_first, first, second).astype(np.int64)
        return np.unique(owners * size + entries.col, return_inverse=True)

    keys, places = owned(entries.data > 0)
    if len(keys) > np.count_nonzero(np.bincount(entries.col)):
        # Under OpenCV's old sigmoid kernel, every coefficient pulls away from its vector's class.
        keys, places = min((keys, places), owned(entries.data < 0), key=lambda choice: len(choice[0]))
    if (classes - 1) * len(keys) > MOST_COEFFICIENTS:
        raise ValueError(f"{len(keys):,} vectors in {classes:,} classes are over the limit on coefficients")
    own = (keys // size)[places]
    rival = first + second - own
    coefficients = np.zeros((classes - 1, len(keys)))
    coefficients[rival - (rival > own), places] = entries.data
    return Grouped(keys % size, np.bincount(keys // size, minlength=classes), coefficients)


def picked(matrix: Any, rows: np.ndarray, signs: np.ndarray) -> Any:
    """Some rows of an array or a CSR matrix, each times its sign."""
    chosen = matrix[rows]
    if not sparse.issparse(chosen):
        return chosen * signs[:, None]
    chosen.data *= signs.repeat(np.diff(chosen.indptr))
    return chosen


def _product(functions: sparse.csr_matrix, vectors: Any) -> Any:
    if not sparse.issparse(vectors):
        return functions @ vectors
    used = used_columns(vectors)  # SciPy's product takes memory for every column.
    product = functions.tocsc() @ narrowed(vectors, used)  # Converting back sorts it, quicker than a sort.
    return widened(product.tocsr(), used, vectors.shape[1])
