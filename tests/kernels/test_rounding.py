"""The float32 bounds hold with no safety factor, on the data whose roundings all go one way."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from margrave import SVC
from margrave.kernels import expanded
from margrave.kernels.expanded import Form
from margrave.kernels.expansion import Expansion
from margrave.kernels.functions import EXP, KERNELS, Formula, Kernel, link_in_place
from margrave.kernels.gram import feature_gram
from margrave.kernels.products import Weights
from margrave.runtime.threads import Team
from tests.svm.oracle import assert_optimal, kernel_matrix

LAYOUTS = [np.asarray, sparse.csr_matrix]


@pytest.fixture(autouse=True, scope="module")
def expand_few_rows():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(expanded, "_LEAST_ROWS", 0)
        yield


def scaled_binary(rng, rows, columns):
    return (rng.random((rows, columns)) < rng.choice([0.02, 0.5, 0.98])) * rng.choice(
        [0.1, 0.3, 1 / 255, 7.7]
    )


def constant(rng, rows, columns):
    return np.full((rows, columns), rng.random((rows, 1)))


def one_large_column(rng, rows, columns):
    """Each later term is under half a unit in the last place of the first, and so can be lost whole."""
    X = constant(rng, rows, columns) * 2.0**-12
    X[:, 0] = rng.integers(2, size=rows)
    return X


def counts(rng, rows, columns):
    return rng.poisson(0.3, (rows, columns)).astype(float)


def values(gram, sources):
    """K(sources, rows of the matrix), where `sources` are in the matrix's own form."""
    targets, count = np.arange(len(gram.diagonal)), 8
    return np.array(
        [gram.product_with(sources, targets, np.array([row]), np.ones(1)) for row in range(count)]
    )


def kernel_for(name, X, reach):
    """A kernel whose argument is about `reach`, so that its values are neither all 0 nor all 1."""
    return Kernel(name, reach / max((X if name == "chi2" else X**2).sum(axis=1).mean(), 1e-9), 0.3, 3)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("make", [scaled_binary, constant, one_large_column, counts])
def test_no_error_among_the_rows_exceeds_its_bound(make, name, layout):
    rng, checked = np.random.default_rng(0), 0
    for columns in 1, 7, 64, 65, 1000, 16_384, 50_000:
        for reach in 0.3, 3:
            X = make(rng, 8, columns)
            kernel = kernel_for(name, X, reach)
            gram = feature_gram(Team(1), kernel, layout(X), zero_sum=False).in_float32()
            if gram.is_float32:
                errors = np.abs(values(gram, gram.rows) - kernel_matrix(name, X, X, *kernel[1:]))
                assert (errors <= np.minimum.outer(gram.rounding, gram.rounding)).all()
                checked += 1
    assert checked >= 7


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", ["rbf", "chi2", "intersection"])
@given(st.integers(0, 10**6), st.sampled_from([1, 5, 200, 9000]), st.floats(-3, 3))
def test_no_error_on_a_query_exceeds_its_bound(name, layout, seed, columns, size):
    rng = np.random.default_rng(seed)
    make, other = rng.choice([scaled_binary, constant, one_large_column, counts], 2)
    X = make(rng, 8, columns)
    queries, kernel = X * rng.integers(2) + 10**size * other(rng, 8, columns), kernel_for(name, X, 1)
    exact = Expansion.of(kernel, layout(X), Weights(np.ones(8), np.arange(8), np.arange(9), 8))
    if (rounded := exact.in_float32(queries)) is not exact:
        expected = kernel_matrix(name, queries, X, kernel.gamma)
        for found in rounded.sums(layout(queries)).T, rounded(layout(queries)).T:
            assert (np.abs(found - expected) <= rounded.bounds).all()


def test_the_exponential_is_good_to_two_units():
    """The error repeats with each whole number in the exponent, so a fine grid over a few stands for all."""
    powers = np.linspace(0, 4, 2**22, dtype=np.float32)
    found = powers.copy()
    link_in_place(Formula(link=EXP, gamma=np.log(2)), found)
    assert np.abs(found * np.exp2(powers, dtype=np.float64) - 1).max() <= 2 * 2.0**-24


@pytest.mark.parametrize("columns", [16_384, 50_000])
def test_labels_at_the_boundary_agree_with_the_scores_on_wide_rows_of_equal_values(columns):
    rng = np.random.default_rng(0)
    y = np.arange(40) % 2
    X = np.where(y[:, None], -0.05, 0) + np.where(y[:, None], -0.3, 0.3) * rng.integers(2, size=(40, columns))
    model = SVC().fit(X, y)
    assert_optimal(model, X, y)
    low, high = -0.35, 0.3
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if model.decision_function([[middle] * columns])[0] > 0 else (low, middle)
    queries = np.full(
        (60, columns), low + np.geomspace(1e-9, 1e-4, 60)[:, None] * (-1) ** np.arange(60)[:, None]
    )
    assert_array_equal(model.predict(queries), model.decision_function(queries) > 0)


@pytest.mark.parametrize("form", [Form.EXPANDED, Form.LISTED])
def test_a_row_that_is_sent_to_a_shard_keeps_its_bound_whatever_comes_with_it(form):
    row, first = np.full((1, 3000), 0.3416666666666667), np.zeros(1, np.intp)
    kernel = Kernel("rbf", 1 / np.square(row).sum())
    gram = feature_gram(Team(1), kernel, row, zero_sum=True, origin=np.zeros(3000), form=form).in_float32()
    batches = row, np.vstack([row, 0 * row])
    alone, among_zeros = (gram.product_with(gram.adopt(rows), first, first, np.ones(1)) for rows in batches)
    assert gram.is_float32 and alone == among_zeros and abs(alone - 1) <= gram.rounding[0]
