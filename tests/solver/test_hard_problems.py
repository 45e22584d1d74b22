"""Problems on which SMO crawls end by the active-set or the interior-point method, in few steps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from margrave import SVC, SVR, NuSVC, NuSVR
from margrave.solver import decomposition, interior
from margrave.solver.active_set import ActiveSet
from margrave.solver.problem import Variables
from tests.svm.oracle import assert_optimal, kernel_matrix, scores


def overlapping(rows, columns, noise=0.5):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + noise * rng.normal(size=rows)


@pytest.fixture
def methods(monkeypatch):
    """The names of the methods that have run besides SMO."""
    monkeypatch.setattr("margrave.svm.training.head_start", lambda *_: None)  # It would leave them no work.
    used = set()

    def watch(home, attribute, name):
        original = getattr(home, attribute)
        monkeypatch.setattr(home, attribute, lambda *arguments: used.add(name) or original(*arguments))

    watch(ActiveSet, "improve", "active set")
    watch(interior, "solve", "interior point")
    return used


def test_an_ordinary_problem_needs_only_smo(methods):
    X, y = overlapping(3000, 4)
    SVC(C=10).fit(X, y > 0)
    assert not methods


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("model", [SVC(C=1e5), SVC(C=1e9), SVR(C=1e5), NuSVR(C=1e4), NuSVC(nu=0.1)], ids=repr)
def test_the_active_set_method_solves_a_kernel_of_high_rank(model, layout, methods):
    X, y = overlapping(700, 4, noise=1)
    y = y if "SVR" in repr(model) else y > 0
    assert_optimal(model.fit(layout(X), y), X, y)
    assert "active set" in methods
    assert model.stop_reason_ == "optimal"
    assert np.max(model.n_iter_) < 1000 * len(X)


@pytest.mark.parametrize("kernel", ["precomputed", lambda A, B: kernel_matrix("rbf", A, B, 0.25)])
def test_the_active_set_method_takes_any_kernel(kernel, methods):
    X, y = overlapping(600, 4)
    given = kernel_matrix("rbf", X, X, 0.25) if kernel == "precomputed" else X
    found = SVC(C=1e6, kernel=kernel).fit(given, y > 0).decision_function(given)
    assert "active set" in methods
    assert_allclose(found, SVC(C=1e6, gamma=0.25, tol=1e-6).fit(X, y > 0).decision_function(X), 0.01, 0.05)


def test_the_active_set_method_takes_repeated_rows_and_any_number_of_threads(methods):
    X, y = overlapping(500, 4)
    X, y = np.vstack([X, X]), np.r_[y, y + 0.3] > 0
    one, three = (clone(SVC(C=1e6, n_jobs=n_jobs)).fit(X, y) for n_jobs in (1, 3))
    assert "active set" in methods
    assert_optimal(one, X, y)
    assert_array_equal(scores(one, X), scores(three, X))


def test_nu_on_random_labels_reaches_its_narrow_margin():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2000, 4)), rng.integers(2, size=2000)
    model = NuSVC().fit(X, y)
    assert_optimal(model, X, y)
    assert model.n_iter_[0] < 1000 * len(X)


def test_nu_with_no_margin_is_refused_in_few_steps():
    X, y = overlapping(5000, 2, noise=1)
    with pytest.raises(ValueError, match="no margin"):
        NuSVC(nu=0.1, max_iter=1000 * len(X)).fit(X, y > 0)


@pytest.mark.parametrize("model", [SVC(kernel="linear", C=1e5), SVC(kernel="poly", coef0=1, C=1e6)], ids=repr)
def test_the_interior_point_method_solves_a_kernel_of_low_rank(model, methods):
    X, y = overlapping(3000, 4)
    assert_optimal(model.fit(X, y > 0), X, y > 0)
    assert "interior point" in methods


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
def test_the_interior_point_method_finds_a_known_optimum(layout):
    """The classes' nearest rows are at 1 and 3, so w = 1, and only those two have a coefficient, ±½."""
    X, signs = np.array([[0.0], [1], [3], [7]]), np.array([-1.0, -1, 1, 1])
    low, high = np.minimum(9 * signs, 0), np.maximum(9 * signs, 0)
    start = Variables(np.arange(4), np.zeros(4), signs, low, high, np.zeros(4))
    found = interior.solve(layout(X), signs, start, 4, lambda point: 0.0, lambda: None)
    assert_allclose(found.beta, [0, -0.5, 0.5, 0], atol=1e-9)
    assert_allclose(found.weights, [1])


def test_the_dual_coefficients_give_the_weights_on_columns_of_very_different_scales():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 100))
    y = X @ rng.normal(size=100) + 5 * rng.normal(size=4000) > 0
    X *= np.geomspace(0.01, 1e4, 100)
    model = SVC(kernel="linear").fit(X, y)
    assert_optimal(model, X, y)
    assert np.abs(X @ (model.dual_coef_ @ model.support_vectors_ - model.coef_)[0]).max() < 1e-4


def test_a_problem_that_no_method_can_finish_is_refused_unless_the_user_sets_the_limit(monkeypatch):
    monkeypatch.setattr(ActiveSet, "is_full", True)
    monkeypatch.setattr(decomposition, "_MOST_STEPS", 100)
    monkeypatch.setattr(decomposition, "_MOST_STEPS_IF_SMALL", 0)
    X, y = overlapping(700, 4)
    with pytest.raises(ValueError, match=r"far from its optimum after .* steps on 700 variables"):
        SVC(C=1e9).fit(X, y > 0)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert SVC(C=1e9, max_iter=300_000).fit(X, y > 0).n_iter_[0] == 300_000
