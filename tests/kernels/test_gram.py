import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from margrave.kernels.cache import RowCache, stored_gram, whole_matrix
from margrave.kernels.functions import KERNELS, Kernel
from margrave.kernels.gram import feature_gram
from margrave.runtime.threads import Team
from tests.svm.oracle import kernel_matrix


def matrix_of(gram):
    rows = np.arange(len(gram.diagonal))
    return np.array([gram.product(rows, rows[[row]], np.ones(1)) for row in rows])


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("name", KERNELS)
@given(st.integers(0, 10**6), st.integers(1, 80), st.integers(1, 140))
def test_values_are_right_to_within_their_stated_rounding(name, layout, seed, rows, columns):
    X = np.maximum(np.random.default_rng(seed).normal(size=(rows, columns)), 0)
    kernel = Kernel(name, 1 / columns, 0.3, 3)
    expected = kernel_matrix(name, X, X, *kernel[1:])
    exact = feature_gram(Team(1), kernel, layout(X), zero_sum=False)
    assert_allclose(matrix_of(exact), expected, rtol=1e-13, atol=1e-14)
    assert_allclose(exact.diagonal, expected.diagonal(), rtol=1e-13)
    single = exact.in_float32()
    errors = np.abs(matrix_of(single) - expected)
    assert (errors.max(axis=1) <= single.rounding).all() or single is exact


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
def test_a_table_holds_the_same_bits(layout):
    X = np.maximum(np.random.default_rng(0).normal(size=(150, 9)), 0)
    gram = feature_gram(Team(1), Kernel("rbf", 0.2), layout(X), zero_sum=True)
    assert_array_equal(matrix_of(stored_gram(gram, whole_matrix(gram))), matrix_of(gram))


@given(st.integers(0, 10**6), st.sampled_from([0, 5_000, 10**6]))
def test_a_cache_of_any_size_gives_the_same_products(seed, budget):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(70, 3))
    K = kernel_matrix("rbf", X, X)
    cache = RowCache(feature_gram(Team(1), Kernel("rbf"), X, zero_sum=True), budget)
    for size in 70, 30, 12, 70:
        targets = np.sort(rng.choice(70, size, replace=False))
        cache.focus(targets)
        for count in rng.integers(1, 12, 6):
            sources, weights = rng.choice(targets, count), rng.normal(size=count)
            assert_allclose(
                cache.product(targets, sources, weights), K[targets][:, sources] @ weights, atol=1e-13
            )


@pytest.mark.parametrize(("name", "offset"), [("intersection", 0), ("chi2", 1e12), ("rbf", 1e6)])
def test_sparse_rows_may_be_negative_or_far_from_zero(name, offset):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70, 9)) * (rng.random((70, 9)) < 0.4)
    X = (np.abs(X) if name == "chi2" else X) + offset * np.eye(9)[4]
    gram = feature_gram(Team(1), Kernel(name), sparse.csr_matrix(X), zero_sum=True)
    assert_allclose(matrix_of(gram), kernel_matrix(name, X, X), atol=1e-14)
