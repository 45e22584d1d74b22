"""Normal Bayes between object and background, with the background's full covariance for both.

With one covariance the log-likelihood ratio is linear: ln p(v | object) - ln p(v | background) is
wᵀv + constant, with w = (Σ + ρI)⁻¹(μ_object - μ_background). That is what makes a dense search cheap.
Scores are scaled to be 0 at the background's mean and 1 at the object's.
"""

import numpy as np
from scipy.linalg import blas, lapack

from margrave.bayes.moments import measure

# The least ridge, for a background with no variance at all. Features are of order 0.1.
_LEAST_RIDGE = 1e-6


class Discriminant:
    """`score(v) = v @ weights - offset`.

    `ridge` is ρ as a share of the features' mean variance. The first positive keeps a share `anchor` of
    the object's mean for good, so that something which covers the object slowly cannot take it over.
    """

    def __init__(self, positive: np.ndarray, negatives: np.ndarray, ridge: float, anchor: float) -> None:
        self._ridge = ridge
        self._anchor, self._first, self._recent = anchor, positive, positive.copy()
        self._background = measure(negatives, full=True)
        self._factorise()
        self._solve()

    def score(self, features: np.ndarray) -> np.ndarray:
        return features @ self.weights - self.offset

    def learn_background(self, negatives: np.ndarray, rate: float) -> None:
        """The costly half of learning. It takes effect at the next `learn_object`."""
        self._background = self._background.blended(measure(negatives, full=True), keep=1 - rate)
        self._factorise()

    def learn_object(self, positive: np.ndarray, rate: float) -> None:
        self._recent += rate * (positive - self._recent)
        self._solve()

    def _factorise(self) -> None:
        # The ridge keeps the condition number to about the count of features, so float32 is enough.
        covariance = self._background.scatter[0].astype(np.float32)
        covariance /= float(self._background.weight[0, 0])
        diagonal = np.einsum("ii->i", covariance)
        diagonal += self._ridge * diagonal.mean() + _LEAST_RIDGE
        self._factor = lapack.spotrf(covariance.T, lower=True, clean=False, overwrite_a=True)[0]
        self._origin = self._background.mean[0].astype(np.float32)

    def _solve(self) -> None:
        mean = self._recent + self._anchor * (self._first - self._recent)
        whitened = blas.strsv(self._factor, mean - self._origin, lower=True)
        separation = max(float(whitened @ whitened), _LEAST_RIDGE)
        self.weights = blas.strsv(self._factor, whitened, lower=True, trans=1) / separation
        self.offset = float(self.weights @ self._origin)
