"""The rules that a model from a LIBSVM or OpenCV file keeps, so that it answers as it did in that tool."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from margrave.kernels.functions import Kernel
from margrave.kernels.rows import as_rows, squared_lengths
from margrave.runtime.aliases import ArrayLike, Matrix, State
from margrave.runtime.errors import InputError
from margrave.svm.machine import Machine
from margrave.svm.pairs import class_pairs, output_table, tally
from margrave.svm.probability import Calibration, libsvm_probabilities

DENSITY_MARKS = 10
_FARTHEST = 0.001  # LIBSVM's P(normal) below the first mark, and P(outlier) above the last.


def pairs_in_order(order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of a tool that lists the classes in `order`: our output, and the sign between them."""
    first, second = (order[side] for side in np.triu_indices(len(order), 1))
    favoured, outputs = class_pairs(len(order))[0], output_table(len(order))[first, second]
    return outputs, np.where(favoured[outputs] == first, 1.0, -1.0)


@dataclass
class Origin:
    """What an imported model knows beyond its `Machine`. Fitting the model again discards it."""

    # The classes in the tool's order, which settles ties, as positions in `classes_`.
    order: np.ndarray = field(default_factory=lambda: np.zeros(1, np.intp))
    first_index: int | None = None  # LIBSVM's index of column 0. Its files do not state a width.
    density_marks: np.ndarray | None = None  # LIBSVM's one-class probability model.
    laplace_scale: float | None = None  # LIBSVM's model of a regressor's errors.
    is_column_used: np.ndarray | None = None  # OpenCV 2.4 took wider rows, and picked these columns.
    uncompressed: np.ndarray | None = None  # The support vectors behind OpenCV's linear weights.

    def winners(self, values: np.ndarray) -> np.ndarray:
        """Each query's class by the vote of pairs × queries `values`. A tie goes to the tool's first."""
        if len(self.order) == 1:
            return np.zeros(values.shape[1], np.intp)
        if len(self.order) == 2:
            return (values[0] >= 0 if self.order[0] == 0 else values[0] > 0).view(np.int8)
        return self.order[tally(self._in_order(values), len(self.order), False).argmax(axis=1)]

    def probabilities(self, calibration: Calibration, values: np.ndarray) -> np.ndarray:
        """Queries × classes. LIBSVM stops coupling early, so its digits depend on its order of classes."""
        log_odds = self._in_order(calibration.log_odds(values))
        return libsvm_probabilities(log_odds, len(self.order))[:, self.order.argsort()]

    def _in_order(self, values: np.ndarray) -> np.ndarray:
        """The pairs × queries `values` in the tool's order of pairs, and with its signs."""
        outputs, signs = self._pairs
        return values[outputs] * signs[:, None]

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        return pairs_in_order(self.order)

    def normal_probability(self, values: np.ndarray) -> np.ndarray:
        """P(inside) for one-class decision values: a tenth for each mark at or below the value."""
        assert self.density_marks is not None
        passed = self.density_marks.searchsorted(values, side="right")
        return np.clip(passed / DENSITY_MARKS, _FARTHEST, 1 - _FARTHEST)

    def adapt(
        self, machine: Machine, X: ArrayLike, width: int, read: Callable[[ArrayLike], Matrix]
    ) -> tuple[Machine, Matrix]:
        """Bring X to the model's width where the tool would have, and check it with `read`."""
        shape = np.shape(X)
        is_picked = self.is_column_used is not None and shape[1:] == self.is_column_used.shape
        if len(shape) != 2 or shape[1] == width or not (is_picked or self.first_index is not None):
            return machine, read(X)
        from sklearn.utils.validation import check_array  # `svm-predict` does without scikit-learn.

        from margrave.inputs.sparse import checked_sparse

        X = checked_sparse(X) if sparse.issparse(X) else X
        X = check_array(X, accept_sparse="csr", dtype=np.float64, input_name="X")
        if is_picked:
            return machine, read(X[:, self.is_column_used])
        if shape[1] < width:  # Absent columns are zero, except in a precomputed kernel.
            return machine, read(X if machine.kernel is None else _padded(X, width))
        return self.widened(machine, read(X[:, :width]), X[:, width:])

    def widened(self, machine: Machine, X: Matrix, others: Matrix) -> tuple[Machine, Matrix]:
        """Return a machine and rows whose RBF distances include `others`, the columns that it lacks."""
        if not (isinstance(machine.kernel, Kernel) and machine.kernel.name == "rbf"):
            return machine, X
        if not (beyond := np.sqrt(squared_lengths(as_rows(others)))[:, None]).any():
            return machine, X
        # Every vector is zero in the further columns, so one column of their length adds as much distance.
        if "_wider" not in vars(self):
            self._wider = replace(machine, vectors=_padded(machine.vectors, X.shape[1] + 1))
        X = sparse.hstack([X, beyond], "csr") if sparse.issparse(X) else np.hstack([X, beyond])
        return self._wider, X

    def __getstate__(self) -> State:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    export = __getstate__

    @classmethod
    def restore(cls, state: State, machine: Machine, width: int) -> "Origin":
        """Rebuild from `export`'s dict, refusing one that does not suit the machine."""
        origin = cls(**state)
        order, marks, used = origin.order, origin.density_marks, origin.is_column_used
        if order.dtype.kind != "i" or sorted(order.tolist()) != list(range(len(machine.counts))):
            raise InputError("the order of the classes does not match them")
        if (behind := origin.uncompressed) is not None and (behind.shape[1:], behind.dtype) != (
            (width,),
            float,
        ):
            raise InputError("the uncompressed support vectors do not match the weights")
        if marks is not None and not (marks.shape == (DENSITY_MARKS,) and (marks[1:] >= marks[:-1]).all()):
            raise InputError(f"the density marks are not {DENSITY_MARKS} ascending numbers")
        if used is not None and not (used.dtype == bool and used.ndim == 1 and used.sum() == width):
            raise InputError("the chosen columns do not match the support vectors")
        if origin.first_index not in (None, 0, 1) or not 0 <= (origin.laplace_scale or 0) < np.inf:
            raise InputError("the first index or the Laplace scale is out of range")
        return origin


def _padded(X: Matrix, width: int) -> Matrix:
    """X with columns of zeros added, up to `width`."""
    if not isinstance(X, np.ndarray):
        return sparse.csr_matrix((X.data, X.indices, X.indptr), (X.shape[0], width))
    return np.pad(X, ((0, 0), (0, width - X.shape[1])))
