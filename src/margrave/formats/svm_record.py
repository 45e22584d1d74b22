"""An SVM on its way to or from a LIBSVM or OpenCV file: a `Machine`, and what a file states beside it.

Both tools list the labels in an order of their own, and describe an SVM by its decision functions,

    f(x) = Σₖ functions[p, k]·K(vectors[k], x) - rho[p].

A classifier has one for each pair of positions in that list, in the order (0, 1), (0, 2), …, (1, 2), …,
and f > 0 votes for the first of the pair. `assemble` turns such functions into a machine, and
`SVMRecord.functions` turns a machine back into them.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from margrave.kernels.functions import Kernel
from margrave.kernels.narrowing import narrowed, used_columns, widened
from margrave.runtime.aliases import Matrix, State
from margrave.runtime.errors import InputError
from margrave.svm.machine import Machine
from margrave.svm.origin import Origin, pairs_in_order
from margrave.svm.pairs import MAX_CLASSES, class_pairs
from margrave.svm.probability import Calibration

# LIBSVM's names for the five SVMs, in the order in which both tools number them.
KINDS = ("c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr")
CLASSIFIERS = ("c_svc", "nu_svc")
MOST_COEFFICIENTS = 2**28  # They take 2 GB. A vector has one for each other class.
# An export may move a decision value by this share of its natural size, as the solver's own tolerance does.
TOLERANCE = 1e-3


@dataclass
class SVMRecord:
    """What a reader returns and a writer takes. Building one does not need scikit-learn."""

    kind: str  # One of `KINDS`.
    machine: Machine
    width: int  # The number of input columns.
    origin: Origin
    classes: np.ndarray | None = None  # A classifier's labels, in the machine's order.
    calibration: Calibration | None = None
    parameters: State = field(default_factory=dict)  # The estimator's C, nu, epsilon and so on.
    raw_vectors: "Matrix | None" = None  # The support vectors as inputs, once scaling has been folded in.

    @property
    def kernel(self) -> Kernel | None:
        """None stands for a precomputed kernel."""
        if callable(self.machine.kernel):
            raise InputError("its kernel is a Python function. Use a named kernel")
        return self.machine.kernel

    @property
    def labels(self) -> np.ndarray | None:
        """A classifier's labels, in the tool's order."""
        return None if self.classes is None else self.classes[self.origin.order]

    @property
    def has_probabilities(self) -> bool:
        """Whether it holds any of LIBSVM's three probability models."""
        models = self.calibration, self.origin.density_marks, self.origin.laplace_scale
        return any(model is not None for model in models)

    @property
    def typical_rows(self) -> Matrix:
        """Inputs that lie near the boundaries, where rounding matters most."""
        return self.machine.vectors if self.raw_vectors is None else self.raw_vectors

    def outputs(self) -> tuple[np.ndarray, np.ndarray]:
        """For each of the tool's functions, the machine's output and the sign between the two."""
        if self.classes is None:
            return np.zeros(1, np.intp), np.ones(1)
        return pairs_in_order(self.origin.order)

    def functions(self) -> tuple[sparse.csr_matrix, np.ndarray]:
        """The tool's `functions`, over the machine's vectors, and its `rho`."""
        outputs, signs = self.outputs()
        rho = -self.machine.intercepts[outputs] * signs
        return _signed_rows(self.machine.by_output(), outputs, signs), rho

    def weights(self) -> Matrix:
        """A linear model's weight vector for each of the tool's functions."""
        return _signed_rows(self.machine.weights, *self.outputs())

    def sigmoids(self) -> np.ndarray | None:
        """LIBSVM's rows A and B, where P(first of a pair) = 1 / (1 + exp(A·f + B))."""
        if self.calibration is None:
            return None
        outputs, signs = self.outputs()
        return -np.array([self.calibration.slopes[outputs], self.calibration.offsets[outputs] * signs])

    def tolerance(self, sums: np.ndarray) -> float:
        """How far an export may move f, given the values of f + rho on some typical rows."""
        if self.classes is not None:
            return TOLERANCE  # The margin is 1.
        if self.kind == "one_class":  # Its vectors lie on the boundary, so their values may all be equal.
            return TOLERANCE * max(np.ptp(sums), min(1.0, abs(self.machine.intercepts[0])))
        return TOLERANCE * float(np.ptp(sums) or np.abs(sums).max())


def assemble(
    kind: str,
    kernel: Kernel | None,
    vectors: Matrix,
    functions: sparse.csr_matrix,
    rho: np.ndarray,
    labels: np.ndarray | None = None,
    *,
    sigmoids: np.ndarray | None = None,
    serials: np.ndarray | None = None,
    origin: Origin | None = None,
) -> SVMRecord:
    """Build a record from a tool's functions, and validate it. Every reader ends here.

    `serials` are the columns of a precomputed kernel that hold the vectors. The order of the classes in
    `origin` is replaced by that of `labels`.
    """
    classes, order = (
        (None, np.zeros(1, np.intp)) if labels is None else np.unique(labels, return_inverse=True)
    )
    if classes is not None and len(classes) < len(order):
        raise InputError("it lists a label twice")
    outputs, signs = np.zeros(1, np.intp), np.ones(1)
    if len(order) > 1:
        theirs, signs = pairs_in_order(order)
        outputs = theirs.argsort()
        signs = signs[outputs]
    elif classes is not None:  # One label has no pair, and a machine always has an output.
        functions, rho = sparse.csr_matrix((1, functions.shape[1])), np.zeros(1)
        sigmoids = None if sigmoids is None else np.zeros((2, 1))
    functions = _signed_rows(functions, outputs, signs)
    rows, counts, coefficients = group_by_class(functions, *class_pairs(len(order)), len(order))
    support = rows if serials is None else serials[rows]
    weights, width = None, int(support.max(initial=0)) + 1
    if kernel is not None:
        width = int(vectors.shape[1])
        weights = _product(functions, vectors) if kernel.name == "linear" else None
        vectors = vectors if np.array_equal(rows, np.arange(vectors.shape[0])) else vectors[rows]
    support, counts = support.astype(np.int32), counts.astype(np.int32)
    machine = Machine(kernel, vectors, support, counts, coefficients, -rho[outputs] * signs, weights)
    machine = machine.validated(width)
    origin = Origin.restore(replace(origin or Origin(), order=order).export(), machine, width)
    calibration = (
        None if sigmoids is None else Calibration(-sigmoids[0, outputs], -sigmoids[1, outputs] * signs)
    )
    return SVMRecord(kind, machine, width, origin, classes, calibration)


def group_by_class(
    functions: sparse.csr_matrix, favoured: np.ndarray, other: np.ndarray, classes: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Lay the coefficients out as `Machine` and LIBSVM's files do.

    Function p sets class `favoured[p]` against `other[p]`. A vector belongs to the class that its
    coefficient pulls towards, and is repeated if there are several. Return the vectors' columns in
    `functions`, how many each class has, and their coefficients.
    """
    functions = functions.copy()
    functions.sum_duplicates()
    functions.eliminate_zeros()
    entries = functions.tocoo()
    if classes == 1:
        return entries.col, np.array([entries.nnz]), entries.data[None]
    first, second, size = favoured[entries.row], other[entries.row], max(1, functions.shape[1])

    def owned(is_first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distinct (class, vector) pairs, each as one number, and each entry's place among them."""
        owners = np.where(is_first, first, second).astype(np.int64)
        return np.unique(owners * size + entries.col, return_inverse=True)

    keys, places = owned(entries.data > 0)
    if len(keys) > np.count_nonzero(np.bincount(entries.col)):
        # Under OpenCV's old sigmoid kernel, every coefficient pulls away from its vector's class.
        keys, places = min((keys, places), owned(entries.data < 0), key=lambda choice: len(choice[0]))
    if (classes - 1) * len(keys) > MOST_COEFFICIENTS:
        raise InputError(f"{len(keys):,} vectors in {classes:,} classes are over the limit on coefficients")
    own = (keys // size)[places]
    rival = first + second - own
    coefficients = np.zeros((classes - 1, len(keys)))
    coefficients[rival - (rival > own), places] = entries.data
    return keys % size, np.bincount(keys // size, minlength=classes), coefficients


def require_class_count(classes: int) -> None:
    if not 1 <= classes <= MAX_CLASSES:
        raise InputError(f"it claims {classes} classes, and the limit is {MAX_CLASSES}")


def _signed_rows(matrix: Matrix, rows: np.ndarray, signs: np.ndarray) -> Matrix:
    """A copy of some rows, each multiplied by its sign."""
    chosen = matrix[rows]
    if isinstance(chosen, np.ndarray):
        return chosen * signs[:, None]
    chosen.data = chosen.data * signs.repeat(np.diff(chosen.indptr))
    return chosen


def _product(functions: sparse.csr_matrix, vectors: Matrix) -> Matrix:
    if isinstance(vectors, np.ndarray):
        return functions @ vectors
    used = used_columns(vectors)  # SciPy's product takes memory for every column, used or not.
    # Converting a CSC product to CSR sorts its indices, and is quicker than sorting a CSR product.
    product = functions.tocsc() @ narrowed(vectors, used)
    return widened(product.tocsr(), used, vectors.shape[1])
