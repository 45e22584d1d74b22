"""The squared losses, against a closed form and against LIBSVM on a kernel with the ridge added."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import svm
from sklearn.model_selection import GridSearchCV

from margrave import SVC, SVR, AutoSVC
from tests.svm.oracle import assert_optimal, kernel_matrix


def noisy_rows(count, columns=4):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(count, columns))
    return X, X[:, 0] + X[:, 1] ** 2 + rng.normal(size=count), rng.uniform(0.5, 2, count)


@pytest.mark.parametrize("count", [200, 2500])
def test_the_squared_hinge_is_a_hard_margin_on_a_kernel_with_a_ridge(count):
    X, signal, weights = noisy_rows(count)
    y, K = signal > 1, kernel_matrix("rbf", X, X, 0.3)
    model = SVC(C=2, gamma=0.3, loss="squared_hinge", tol=1e-6).fit(X, y, weights)
    peer = svm.SVC(C=1e9, kernel="precomputed", tol=1e-6).fit(K + np.diag(0.25 / weights), y)
    assert_allclose(model.decision_function(X), peer.decision_function(K), atol=1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_with_no_free_error_the_squared_loss_is_kernel_ridge_regression(kernel):
    X, y, weights = noisy_rows(1200)
    model = SVR(C=3, epsilon=0, kernel=kernel, gamma=0.3, loss="squared_epsilon_insensitive", tol=1e-7)
    K, ones = kernel_matrix(kernel, X, X, 0.3), np.ones((len(y), 1))
    system = np.block([[K + np.diag(1 / (6 * weights)), ones], [ones.T, 0]])
    solution = np.linalg.solve(system, np.append(y, 0))
    assert_allclose(model.fit(X, y, weights).predict(X), K @ solution[:-1] + solution[-1], atol=1e-5)


@pytest.mark.parametrize(("kernel", "C", "scale"), [("linear", 10, 1e3), ("rbf", 1e6, 1)])
def test_an_ill_conditioned_fit_reaches_the_optimum(kernel, C, scale):
    X, signal, _ = noisy_rows(500)
    X, y = X * [scale, 1, 1, 1], (signal > 1) * 1
    assert_optimal(SVC(C=C, kernel=kernel, loss="squared_hinge").fit(X, y), X, y)


def test_a_search_along_c_scores_as_separate_fits_do():
    X, signal, _ = noisy_rows(300)
    grid = {"C": [0.01, 1, 100], "gamma": [0.3], "loss": ["hinge", "squared_hinge"]}
    ours = AutoSVC(grid, scoring="roc_auc", tol=1e-6).fit(X, signal > 1).cv_results_
    theirs = GridSearchCV(SVC(tol=1e-6), grid, scoring="roc_auc").fit(X, signal > 1).cv_results_
    assert_allclose(ours["mean_test_score"], theirs["mean_test_score"], atol=1e-3)


def test_an_indefinite_kernel_with_no_minimum_is_refused():
    X, signal, _ = noisy_rows(100)
    with pytest.raises(ValueError, match="no minimum"):
        SVC(C=100, kernel="sigmoid", gamma=1, loss="squared_hinge").fit(X, signal > 1)
