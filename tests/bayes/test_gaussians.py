import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal, norm

from margrave.bayes.gaussians import DiagonalGaussians, FullGaussians

shapes = given(rows=st.integers(1, 70), width=st.integers(1, 40), missing=st.sampled_from([0, 0.05, 0.6]))


def make(rows, width, missing):
    rng = np.random.default_rng(rows)
    X, roots = rng.normal(size=(rows, width)), rng.normal(size=(3, width, width + 3))
    X[rng.random(X.shape) < missing] = np.nan
    return X, rng.normal(size=(3, width)), roots @ roots.transpose(0, 2, 1)


@shapes
def test_diagonal_density_matches_scipy(rows, width, missing):
    X, mean, covariance = make(rows, 5 * width, missing)
    variance = covariance.diagonal(axis1=1, axis2=2)
    expected = np.nansum(norm.logpdf(X[:, None], mean, np.sqrt(variance)), axis=2)
    assert_allclose(DiagonalGaussians(mean, variance).log_density(X), expected)


@pytest.mark.parametrize("matrices", [1, 3])
@shapes
def test_full_density_is_the_exact_marginal(matrices, rows, width, missing):
    X, mean, covariance = make(rows, width, missing)
    density = FullGaussians.from_covariances(mean, covariance[:matrices]).log_density(X)
    for row in {0, rows // 2, rows - 1}:
        has = ~np.isnan(X[row])
        for c in range(3):
            part = covariance[c % matrices][np.ix_(has, has)]
            expected = multivariate_normal(mean[c, has], part).logpdf(X[row, has]) if has.any() else 0
            assert_allclose(density[row, c], expected, rtol=1e-9)


def test_any_whitening_and_log_determinant_are_used_as_given():
    X, mean, covariance = make(10, 7, 0)
    values, vectors = np.linalg.eigh(covariance)
    whitening = vectors.transpose(0, 2, 1) / np.sqrt(values)[:, :, None]
    given = FullGaussians(mean, whitening, np.log(values).sum(axis=1) + np.array([0, 2, 4]))
    exact = FullGaussians.from_covariances(mean, covariance)
    assert_allclose(given.log_density(X), exact.log_density(X) - [0, 1, 2])


def test_bad_input_is_refused():
    X, mean, covariance = make(10, 2, 0)
    X[0, 1] = -np.inf
    for gaussians in FullGaussians.from_covariances(mean, covariance), DiagonalGaussians(mean, mean**2):
        for rows in 1, 10:
            with pytest.raises(ValueError, match="infinity"):
                gaussians.log_density(X[:rows])
        with pytest.raises(ValueError, match="2 columns"):
            gaussians.log_density(X[:, :1])
    with pytest.raises(ValueError, match="not positive definite"):
        FullGaussians.from_covariances(mean, -covariance)


@pytest.mark.parametrize(
    "fault",
    [
        {"mean": np.zeros(2)},
        {"mean": np.zeros((0, 2))},
        {"mean": [[0, np.nan]]},
        {"whitening": np.eye(3)[None]},
        {"log_det": [0, 0]},
        {"columns": [1, 0]},
        {"columns": [0, 2]},
        {"n_features": 1},
    ],
)
def test_arrays_that_do_not_match_are_refused(fault):
    with pytest.raises(ValueError, match=r"do not match|must be finite"):
        FullGaussians(**{"mean": [[0, 0]], "whitening": np.eye(2)[None], "log_det": [0]} | fault)


def test_gaussians_share_nothing_that_can_be_edited():
    mean, columns = np.zeros((1, 2)), np.array([0, 2])
    gaussians = FullGaussians(mean, np.eye(2)[None], [0], columns, 3)
    mean[:], columns[:] = 9, 10**6
    with pytest.raises(AttributeError):
        gaussians.mean = np.zeros((50, 2))
    with pytest.raises(ValueError, match="read-only"):
        gaussians.whitening[:] = 0
    assert_allclose(gaussians.log_density([[0, 5, 0]]), [[-np.log(2 * np.pi)]])
