"""Problems large enough for working sets, shrinking, float32 tiles, the row cache and threads."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

import margrave
from margrave import SVC
from tests.svm.oracle import assert_optimal, scores


def make(rows, columns, classes=2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 4))
    signal = np.sin(2 * X[:, 0]) + X[:, 1] + 0.3 * rng.normal(size=rows)
    X = np.maximum(X @ rng.normal(size=(4, columns)), 0)
    return X, signal.argsort().argsort() * classes // rows


@pytest.mark.parametrize("cache_size", [2000, 0.05])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize("name", ["SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR"])
def test_the_conditions_hold_at_the_default_tolerance(name, kernel, layout, cache_size):
    X, y = make(1200 if "SVR" in name else 2300, 8)
    model = getattr(margrave, name)(kernel=kernel, gamma=0.02, coef0=0.1, cache_size=cache_size)
    if name == "NuSVC":
        model.nu = 0.8
    assert_optimal(model.fit(layout(X), y), X, y)


@pytest.mark.parametrize("shrinking", [True, False])
@pytest.mark.parametrize("cache_size", [2000, 12, 1])
@pytest.mark.parametrize("name", ["SVC", "NuSVR"])
def test_the_row_cache_at_any_size(name, cache_size, shrinking):
    X, y = make(2400, 130)
    assert_optimal(getattr(margrave, name)(C=5, cache_size=cache_size, shrinking=shrinking).fit(X, y), X, y)


@pytest.mark.parametrize("C", [1e2, 1e4, 1e7])
def test_float64_takes_over_when_float32_cannot_resolve_the_tolerance(C):
    X, y = make(600, 3)
    assert_optimal(SVC(C=C).fit(X, y), X, y)


def test_float32_errors_that_add_up_over_duplicate_rows():
    X, y = make(30, 3)
    X, y = X.repeat(100, axis=0), y.repeat(100)
    y[::3] ^= 1
    assert_optimal(SVC(C=1000).fit(X, y), X, y)


def test_clusters_far_apart():
    X, y = make(2500, 4)
    X[::2] += 1e6
    for layout in np.asarray, sparse.csr_matrix:
        assert_optimal(SVC(gamma=0.5).fit(layout(X), y), X, y)


@pytest.mark.parametrize(
    ("model", "shape", "layout"),
    [
        (SVC(C=10), (6000, 8, 2), np.asarray),
        (SVC(probability=True), (1500, 8, 6), np.asarray),
        (SVC(), (2500, 150, 2), np.asarray),
        (SVC(), (1000, 200, 8), sparse.csr_matrix),
        (SVC(kernel="linear", C=100), (3000, 8, 3), np.asarray),
    ],
)
def test_the_thread_count_changes_no_bit(model, shape, layout):
    X, y = make(*shape)
    one, three = (clone(model).set_params(n_jobs=n_jobs).fit(layout(X), y) for n_jobs in (1, 3))
    assert_array_equal(scores(one, X), scores(three, X))
    assert_optimal(one, X, y)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(("rows", "columns"), [(301, 3), (2501, 150), (4301, 150)])
@pytest.mark.parametrize("stale", [np.nan, 3e38])
def test_no_fit_reads_memory_that_it_has_not_written(monkeypatch, stale, rows, columns, layout):
    """Rows are padded to whole vectors, and a stale NaN there could win the choice of a variable."""
    X, y = make(rows, columns)
    expected, empty = SVC(C=10).fit(layout(X), y).dual_coef_, np.empty

    def used_before(*arguments, **options):
        array = empty(*arguments, **options)
        if array.dtype.kind == "f":
            array.fill(stale)
        return array

    monkeypatch.setattr(np, "empty", used_before)
    assert (SVC(C=10).fit(layout(X), y).dual_coef_ != expected).sum() == 0
