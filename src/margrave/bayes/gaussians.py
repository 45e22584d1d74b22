"""The log density of rows under one Gaussian for each class. NaN is marginalised.

This module does not import scikit-learn, so the tracker can use it too.
"""

from functools import cached_property
from operator import index

import numpy as np
from scipy.linalg import lapack

from margrave.bayes.loops import gaussians as loops
from margrave.bayes.loops.blocks import (
    UnusableValueError,
    as_matrix,
    dense_rows,
    dense_whole,
    is_mostly_zero,
    sparse_rows,
)
from margrave.bayes.loops.pruning import add_contenders
from margrave.bayes.loops.tiles import LANES, new_scores, untiled
from margrave.bayes.scoring import Scorer, score_rows
from margrave.kernels.rows import all_finite, plain
from margrave.runtime.aliases import ArrayLike, Matrix, State
from margrave.runtime.errors import InputError
from margrave.runtime.threads import serial_blas, spans

_INFINITY = "X contains infinity. Use NaN for a value that is missing."
_WORTH_PRUNING = 96  # Columns. With fewer, gathering the rows costs as much as pruning saves.
_PRUNED_BLOCKS = 64  # Blocks of pruned rows are up to this many times as long.
# Below this many rows, most lanes of a tile would idle, and a row at a time is quicker.
_FEW_ROWS = 4
# With fewer independent columns, the loop for a few rows saves too little to be worth compiling.
_WIDE = 64
# Sparse rows are scored as changes to a row of zeros. That would lose digits in a column where 0 is this far
# from a class's mean, in units of √2·σ. Such a column is "distant", and is scored as if it were dense.
_DISTANT = 30
# One compiled call does about this many multiply-adds, which take a fraction of a second.
_CALL_PRODUCTS = 1 << 32


def _view(array: np.ndarray) -> np.ndarray:
    """Return a read-only view."""
    return np.broadcast_to(array, array.shape)


class Gaussians(Scorer[Matrix]):
    """A Gaussian for each class. Compiled loops trust the arrays, so they are private and cannot change."""

    _mean: np.ndarray
    _n_features: int

    @property
    def mean(self) -> np.ndarray:
        return _view(self._mean)

    @property
    def n_features(self) -> int:
        return self._n_features

    def __setstate__(self, state: State) -> None:
        # In the pickles of 0.2.0, the attributes have other names, most of them public.
        for name, value in state.items():
            setattr(self, "_gap_filler" if name == "_stand_ins" else f"_{name.lstrip('_')}", value)

    def row_cost(self, X: Matrix) -> float:
        return 0.3 * self._n_features + 0.04 * self._mean.size

    def log_density(self, X: ArrayLike) -> np.ndarray:
        """Return ln p(row | class). A missing value is marginalised.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (rows, n_features)
            The rows, with NaN for a missing value.

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        X = as_matrix(X)
        if X.shape[1] != self._n_features:
            raise InputError(f"X has shape {X.shape}, and these Gaussians have {self._n_features} columns.")
        scores = new_scores(X.shape[0], np.zeros(len(self._mean)))
        self.add_scores(X, slice(0, X.shape[0]), scores)
        return untiled(scores, X.shape[0])


class DiagonalGaussians(Gaussians):
    """Independent columns. `mean` and `variance` are (classes, columns); a variance of 0 skips its column.

    A column scores peak - ((x - mean)·scale)², where scale = 1 / √(2·variance) and peak = ln(scale / √π).
    """

    def __init__(self, mean: np.ndarray, variance: np.ndarray) -> None:
        self._mean, self._variance = (np.array(a, np.float64, order="C") for a in (mean, variance))
        if self._mean.ndim != 2 or self._mean.shape != self._variance.shape or not len(self._mean):
            raise InputError("Means and variances must both have the shape (classes, columns).")
        self._n_features = self._mean.shape[1]
        used = self._variance > 0
        self._scale, self._peak = np.zeros(used.shape), np.zeros(used.shape)
        np.sqrt(self._variance, out=self._scale, where=used)
        np.divide(0.5**0.5, self._scale, out=self._scale, where=used)
        np.log(self._scale / np.pi**0.5, out=self._peak, where=used)

    @property
    def variance(self) -> np.ndarray:
        return _view(self._variance)

    def row_cost(self, X: Matrix) -> float:
        return 2 * len(self._mean) * X.size / X.shape[0] if is_mostly_zero(X) else super().row_cost(X)

    def add_scores(self, X: Matrix, rows: slice, scores: np.ndarray) -> None:
        gaussians = self._mean, self._scale, self._peak
        if is_mostly_zero(X):
            base, slots, distant = self._at_zero
            data, indices, indptr = sparse_rows(X, rows)
            others = np.zeros((len(indptr) - 1, distant.n_features))
            scores += base[:, None]
            is_usable = loops.add_departures(data, indices, indptr, gaussians, slots, others, scores)
            distant.add_scores(others, slice(None), scores)
        else:
            X = dense_rows(X, rows)
            is_few = len(X) < _FEW_ROWS and self._n_features >= _WIDE
            is_usable = (loops.add_diagonal_by_row if is_few else loops.add_diagonal)(X, *gaussians, scores)
        if not is_usable:
            raise UnusableValueError(_INFINITY)

    @cached_property
    def _at_zero(self) -> tuple[np.ndarray, np.ndarray, "DiagonalGaussians"]:
        """A zero row's score in the other columns, each distant column's slot or -1, and their Gaussians."""
        distances = np.abs(self._mean * self._scale)
        is_distant = (distances > _DISTANT).any(axis=0)
        distances[:, is_distant] = 0
        base = self._peak.sum(axis=1, where=~is_distant) - np.square(distances, out=distances).sum(axis=1)
        distant = DiagonalGaussians(self._mean[:, is_distant], self._variance[:, is_distant])
        return base, np.where(is_distant, is_distant.cumsum() - 1, -1), distant

    def contributions(self, X: Matrix, chosen: np.ndarray, rival: np.ndarray) -> np.ndarray:
        X = dense_whole(X)
        a, b = (self._peak[c] - np.square((X - self._mean[c]) * self._scale[c]) for c in (chosen, rival))
        return np.where(np.isnan(X), 0, a - b)


class FullGaussians(Gaussians):
    """A multivariate Gaussian for each class, given by its whitening matrix.

    ln p(x | c) = -½(‖whitening[c] @ (x[columns] - mean[c])‖² + log_det[c] + len(columns)·ln 2π).
    The arguments are copied, and can be read back as attributes of the same names.

    Parameters
    ----------
    mean : array-like of shape (classes, used)
        Each class's mean in the columns that are used.
    whitening : array-like of shape (classes, used, used), or (1, used, used) to share one
        Any W for which WᵀW is the inverse covariance, such as scaled eigenvectors. It is kept in
        lower-triangular form.
    log_det : array-like of shape (classes,)
        ln|Σ|, which is used as given.
    columns : array-like of shape (used,), default=None
        The columns of X that are used, in ascending order. None uses the first ones.
    n_features : int, default=None
        The number of columns that X has. None is the number that are used.

    Examples
    --------
    >>> from margrave.bayes.gaussians import FullGaussians
    >>> gaussians = FullGaussians.from_covariances([[0.0, 0.0]], [[[1.0, 0.5], [0.5, 1.0]]])
    >>> gaussians.log_density([[1.0, 1.0], [1.0, -1.0]]).round(3).tolist()
    [[-2.361], [-3.694]]
    """

    def __init__(
        self,
        mean: ArrayLike,
        whitening: ArrayLike,
        log_det: ArrayLike,
        columns: ArrayLike = None,
        n_features: int | None = None,
    ) -> None:
        mean, whitening, log_det = (np.array(a, np.float64, order="C") for a in (mean, whitening, log_det))
        classes, used = mean.shape if mean.ndim == 2 else (0, 0)
        columns = np.arange(used) if columns is None else np.array(columns, np.intp)
        n_features = used if n_features is None else index(n_features)
        if (
            not classes
            or whitening.shape not in ((classes, used, used), (1, used, used))
            or log_det.shape != (classes,)
            or columns.shape != (used,)
            or not (np.r_[-1, columns] < np.r_[columns, n_features]).all()
        ):
            raise InputError("The means, whitening matrices, log-determinants and columns do not match.")
        if not all(np.isfinite(array).all() for array in (mean, whitening, log_det)):
            raise InputError("The means, whitening matrices and log-determinants must be finite.")
        if np.triu(whitening, 1).any():  # W = QL, and the rotation Q changes no length.
            whitening = np.flip(np.linalg.qr(whitening[:, :, ::-1], mode="r"), axis=(1, 2))
        self._hold(mean, whitening, log_det, columns, n_features)

    def _hold(
        self, mean: np.ndarray, whitening: np.ndarray, log_det: np.ndarray, columns: np.ndarray, width: int
    ) -> None:
        self._mean, self._whitening = np.ascontiguousarray(mean), np.ascontiguousarray(whitening)
        self._log_det, self._columns, self._n_features = log_det, columns, width
        is_shared = len(whitening) < len(mean)
        self._offset = (mean - mean[0]) @ whitening[0].T if is_shared else np.zeros(mean.shape)

    @property
    def whitening(self) -> np.ndarray:
        return _view(self._whitening)

    @property
    def log_det(self) -> np.ndarray:
        return _view(self._log_det)

    @property
    def columns(self) -> np.ndarray:
        return _view(self._columns.copy())

    @classmethod
    def from_covariances(cls, mean: ArrayLike, covariance: ArrayLike) -> "FullGaussians":
        """Build the Gaussians from covariance matrices.

        Parameters
        ----------
        mean : array-like of shape (classes, columns)
            Each class's mean.
        covariance : array-like of shape (classes, columns, columns), or (1, columns, columns) to share one
            Positive definite matrices.

        Returns
        -------
        FullGaussians
        """
        whitening = np.array(covariance, np.float64, order="C")
        if whitening.ndim != 3 or whitening.shape[1:] != 2 * np.shape(mean)[1:]:
            raise InputError("Give a square covariance matrix for each class, as wide as its mean.")
        if len(whitening) not in (1, len(mean)):
            raise InputError("Give one covariance matrix for each class, or one for all.")
        with serial_blas():  # On matrices of this size its threads mostly wait for each other.
            for c, matrix in enumerate(whitening):
                if (inverse := inverse_cholesky(matrix)) is None:
                    raise InputError(f"Covariance {c} is not positive definite. Add to its diagonal.")
                whitening[c] = inverse
        return cls(mean, whitening, log_determinants(whitening, len(mean)))

    def row_cost(self, X: Matrix) -> float:
        return super().row_cost(X) + 0.008 * self._whitening.size

    def winners(self, X: Matrix, log_prior: np.ndarray, n_jobs: int | None) -> np.ndarray:
        classes, width = self._whitening.shape[:2]
        prunes = classes > 2 and width >= _WORTH_PRUNING and X.shape[0] >= 2 * LANES * classes
        return score_rows(_Contenders(self) if prunes else self, log_prior, X, None, n_jobs)

    def _used_values(self, X: Matrix, rows: slice) -> np.ndarray:
        X = dense_rows(X, rows)
        if len(self._columns) == self._n_features:
            return X
        if np.isinf(X).any():
            raise UnusableValueError(_INFINITY)
        return plain(X.take(self._columns, axis=1))

    def add_scores(self, X: Matrix, rows: slice, scores: np.ndarray) -> None:
        X = self._used_values(X, rows)
        if len(X) < _FEW_ROWS:
            slow = np.arange(len(X))
        else:
            before = scores.copy()
            if loops.add_full(X, self._mean, self._whitening, self._log_det, self._offset, scores):
                return
            gaps = ~np.isfinite(X)
            slow = np.flatnonzero(gaps.any(axis=1))
            slow = slow[np.lexsort(np.packbits(gaps[slow], axis=1).T)]  # This groups equal gaps.
            scores[slow // LANES, :, slow % LANES] = before[slow // LANES, :, slow % LANES]
        # A row with gaps of its own costs about classes·columns³. Return to Python in time for Ctrl-C.
        for part in spans(len(slow), 1 + _CALL_PRODUCTS // (1 + self._mean.size * X.shape[1] ** 2)):
            if not loops.add_marginals(X, slow[part], self._mean, self._whitening, self._log_det, scores):
                raise UnusableValueError(_INFINITY)


class _Contenders(Scorer[Matrix]):
    """The scores of full Gaussians, left unfinished for a class once it cannot win."""

    def __init__(self, gaussians: FullGaussians) -> None:
        self._gaussians = gaussians

    def row_cost(self, X: Matrix) -> float:
        """A low cost gives long blocks, in which enough rows are left for each class to fill its tiles."""
        return max(self._gaussians.row_cost(X) / _PRUNED_BLOCKS, 4 * X.shape[1])

    def add_scores(self, X: Matrix, rows: slice, scores: np.ndarray) -> None:
        own = self._gaussians
        if all_finite((values := own._used_values(X, rows)).ravel()):
            add_contenders(values, (own._mean, own._whitening), own._log_det, scores)
        else:
            own.add_scores(X, rows, scores)


def inverse_cholesky(covariance: np.ndarray) -> np.ndarray | None:
    """Return the lower-triangular W with WᵀW = Σ⁻¹, or None if Σ is not positive definite."""
    if covariance.size == 0:
        return covariance
    factor, failed = lapack.dpotrf(covariance.T, lower=True)
    return None if failed else lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]


def log_determinants(whitening: np.ndarray, classes: int) -> np.ndarray:
    """Return each class's ln|Σ|, from triangular whitening matrices."""
    return np.zeros(classes) - 2 * np.log(whitening.diagonal(axis1=1, axis2=2)).sum(axis=1)
