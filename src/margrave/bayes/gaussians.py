"""The log density of rows under one Gaussian for each class. NaN is marginalised.

This module knows no estimator:

    DiagonalGaussians(means, variances).log_density(X)
    FullGaussians.from_covariances(means, covariances).log_density(X)
"""

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.linalg import lapack

from margrave.bayes.blocks import UnusableValueError, dense_rows, dense_whole, is_thin, sparse_rows
from margrave.bayes.gaussian_loops import (
    add_departures,
    add_diagonal,
    add_diagonal_by_row,
    add_full,
    add_marginals,
)
from margrave.bayes.tiles import LANES, new_scores, untiled
from margrave.runtime.threads import serial_blas, spans

_INFINITY = "X contains infinity. Use NaN for a value that is missing."
# Below this many rows, most lanes of a tile would idle, and a row at a time is quicker.
_FEW_ROWS = 4
# With fewer independent columns than this, the saving is not worth compiling another loop.
_WIDE = 64
# A column is sharp if zero is this far from a class's mean: taking zero's score back out would lose digits.
_SHARP = 30
# Multiply-adds in one compiled call: a fraction of a second.
_CALL_PRODUCTS = 1 << 32


class _Gaussians:
    mean: np.ndarray
    n_features: int

    def add_scores(self, X: Any, rows: slice, scores: np.ndarray) -> None:
        """Add the log densities of `X[rows]` to tiled scores."""
        raise NotImplementedError

    def row_cost(self, X: Any) -> float:
        """Roughly the nanoseconds that a row takes."""
        return 0.3 * self.n_features + 0.04 * self.mean.size

    def log_density(self, X: Any) -> np.ndarray:
        """ln p(row | class), of shape (rows, classes)."""
        if X.shape[1:] != (self.n_features,):
            raise ValueError(f"X has shape {X.shape}, and these Gaussians have {self.n_features} columns.")
        scores = new_scores(X.shape[0], np.zeros(len(self.mean)))
        self.add_scores(X, slice(0, X.shape[0]), scores)
        return untiled(scores, X.shape[0])


class DiagonalGaussians(_Gaussians):
    """Independent columns. `mean` and `variance` are (classes, columns); a variance of 0 skips its column."""

    def __init__(self, mean: np.ndarray, variance: np.ndarray) -> None:
        self.mean = np.ascontiguousarray(mean, np.float64)
        self.variance = np.ascontiguousarray(variance, np.float64)
        if self.mean.ndim != 2 or self.mean.shape != self.variance.shape:
            raise ValueError("Means and variances must both have the shape (classes, columns).")
        self.n_features = self.mean.shape[1]
        used = self.variance > 0
        self._scale, self._peak = np.zeros(used.shape), np.zeros(used.shape)
        np.sqrt(self.variance, out=self._scale, where=used)
        np.divide(0.5**0.5, self._scale, out=self._scale, where=used)
        np.log(self._scale / np.pi**0.5, out=self._peak, where=used)

    def row_cost(self, X: Any) -> float:
        return 2 * len(self.mean) * X.nnz / X.shape[0] if is_thin(X) else super().row_cost(X)

    def add_scores(self, X: Any, rows: slice, scores: np.ndarray) -> None:
        gaussians = self.mean, self._scale, self._peak
        if is_thin(X):
            base, slots, sharp = self._at_zero
            data, indices, indptr = sparse_rows(X, rows)
            others = np.zeros((len(indptr) - 1, sharp.n_features))
            scores += base[:, None]
            is_usable = add_departures(data, indices, indptr, gaussians, slots, others, scores)
            sharp.add_scores(others, slice(None), scores)
        else:
            X = dense_rows(X, rows)
            is_few = len(X) < _FEW_ROWS and self.n_features >= _WIDE
            is_usable = (add_diagonal_by_row if is_few else add_diagonal)(X, *gaussians, scores)
        if not is_usable:
            raise UnusableValueError(_INFINITY)

    @cached_property
    def _at_zero(self) -> tuple[np.ndarray, np.ndarray, "DiagonalGaussians"]:
        """A row of zeros' score without the sharp columns, their numbers (others have -1) and Gaussians."""
        distances = np.abs(self.mean * self._scale)
        is_sharp = (distances > _SHARP).any(axis=0)
        distances[:, is_sharp] = 0
        base = self._peak.sum(axis=1, where=~is_sharp) - np.square(distances, out=distances).sum(axis=1)
        sharp = DiagonalGaussians(self.mean[:, is_sharp], self.variance[:, is_sharp])
        return base, np.where(is_sharp, is_sharp.cumsum() - 1, -1), sharp

    def contributions(self, X: Any, chosen: np.ndarray, rival: np.ndarray) -> np.ndarray:
        """Each column's ln p(x | chosen class) - ln p(x | rival class), for one pair of classes a row."""
        X = dense_whole(X)
        a, b = (self._peak[c] - np.square((X - self.mean[c]) * self._scale[c]) for c in (chosen, rival))
        return np.where(np.isnan(X), 0, a - b)


class FullGaussians(_Gaussians):
    """ln p(x | c) = -½(‖whitening[c] @ (x[columns] - mean[c])‖² + log_det[c] + len(columns)·ln 2π).

    mean: (classes, used columns).
    whitening: (classes, used, used), or (1, used, used) if shared. WᵀW is the inverse covariance. Any
        such W may be given, such as scaled eigenvectors; it is kept in lower-triangular form.
    log_det: (classes,), ln|Σ|, used as given.
    columns: the used columns of X, ascending, out of `n_features`. All by default.
    """

    def __init__(
        self,
        mean: np.ndarray,
        whitening: np.ndarray,
        log_det: np.ndarray,
        columns: np.ndarray | None = None,
        n_features: int | None = None,
        *,
        is_lower: bool = False,
    ) -> None:
        mean, whitening, log_det = (np.ascontiguousarray(a, np.float64) for a in (mean, whitening, log_det))
        classes, used = mean.shape
        columns = np.arange(used) if columns is None else np.asarray(columns, np.intp)
        n_features = used if n_features is None else int(n_features)
        if (
            whitening.shape not in ((classes, used, used), (1, used, used))
            or log_det.shape != (classes,)
            or columns.shape != (used,)
            or any(a >= b for a, b in pairwise([-1, *columns.tolist(), n_features]))
        ):
            raise ValueError("The means, whitening matrices, log-determinants and columns do not match.")
        if not is_lower and np.triu(whitening, 1).any():
            # W = QL, and the rotation Q changes no length.
            whitening = np.flip(np.linalg.qr(whitening[:, :, ::-1], mode="r"), axis=(1, 2))
        self._hold(mean, whitening, log_det, columns, n_features)

    def _hold(
        self,
        mean: np.ndarray,
        whitening: np.ndarray,
        log_det: np.ndarray,
        columns: np.ndarray,
        n_features: int,
    ) -> None:
        self.mean, self.whitening = np.ascontiguousarray(mean), np.ascontiguousarray(whitening)
        self.log_det, self.columns, self.n_features = log_det, columns, n_features
        is_shared = len(whitening) < len(mean)
        self._offset = (mean - mean[0]) @ whitening[0].T if is_shared else np.zeros(mean.shape)

    def row_cost(self, X: Any) -> float:
        return super().row_cost(X) + 0.008 * self.whitening.size

    @classmethod
    def from_covariances(cls, mean: np.ndarray, covariance: np.ndarray) -> "FullGaussians":
        """From positive definite matrices: one for each class, or (1, columns, columns) to share one."""
        whitening = np.empty(np.shape(covariance))
        with serial_blas():  # On matrices of this size its threads mostly wait for each other.
            for c, matrix in enumerate(covariance):
                if (inverse := inverse_cholesky(matrix)) is None:
                    raise ValueError(f"Covariance {c} is not positive definite. Add to its diagonal.")
                whitening[c] = inverse
        return cls(mean, whitening, log_determinants(whitening, len(mean)), is_lower=True)

    def add_scores(self, X: Any, rows: slice, scores: np.ndarray) -> None:
        X = dense_rows(X, rows)
        if len(self.columns) < self.n_features:
            if np.isinf(X).any():
                raise UnusableValueError(_INFINITY)
            X = X.take(self.columns, axis=1)
        if len(X) < _FEW_ROWS:
            slow = np.arange(len(X))
        else:
            before = scores.copy()
            if add_full(X, self.mean, self.whitening, self.log_det, self._offset, scores):
                return
            gaps = ~np.isfinite(X)
            slow = np.flatnonzero(gaps.any(axis=1))
            slow = slow[np.lexsort(np.packbits(gaps[slow], axis=1).T)]  # Rows with the same gaps adjoin.
            scores[slow // LANES, :, slow % LANES] = before[slow // LANES, :, slow % LANES]
        # A row with gaps of its own costs about classes·columns³. Return to Python in time for Ctrl-C.
        for part in spans(len(slow), 1 + _CALL_PRODUCTS // (1 + self.mean.size * X.shape[1] ** 2)):
            if not add_marginals(X, slow[part], self.mean, self.whitening, self.log_det, scores):
                raise UnusableValueError(_INFINITY)


def inverse_cholesky(covariance: np.ndarray) -> np.ndarray | None:
    """The lower-triangular W with WᵀW = Σ⁻¹, or None if Σ is not positive definite."""
    if covariance.size == 0:
        return covariance
    factor, failed = lapack.dpotrf(covariance.T, lower=True)
    return None if failed else lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]


def log_determinants(whitening: np.ndarray, classes: int) -> np.ndarray:
    """Each class's ln|Σ|, from triangular whitening matrices."""
    return np.zeros(classes) - 2 * np.log(whitening.diagonal(axis1=1, axis2=2)).sum(axis=1)
