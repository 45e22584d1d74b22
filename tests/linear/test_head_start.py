"""SVC and SVR with a linear kernel reach the same optimum from the linear solvers as by SMO alone."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from margrave import SVC, SVR
from margrave.linear import head_start
from margrave.solver.batch import BatchSolver
from tests.linear.test_optimum import data

MODELS = [
    (SVC, {}, 2),
    (SVC, {"loss": "squared_hinge", "class_weight": {0: 3.0}}, 3),
    (SVC, {}, 5),
    (SVR, {"epsilon": 0.2}, 0),
    (SVR, {"loss": "squared_epsilon_insensitive"}, 0),
]


@pytest.fixture(autouse=True)
def small_problems_count(monkeypatch):
    monkeypatch.setattr(head_start, "_FEWEST_VARIABLES", 10)
    monkeypatch.setattr(head_start, "_FEWEST_IF_EASY", 10)


def by_smo(kind, parameters, X, y, weights):
    return kind(kernel="linear", max_iter=10**9, tol=1e-4, **parameters).fit(X, y, weights)


@pytest.mark.parametrize("shape", ["tall", "text", "coded"])
@pytest.mark.parametrize(("kind", "parameters", "classes"), MODELS)
def test_no_smo_is_needed(shape, kind, parameters, classes, monkeypatch):
    X, y, weights = data(shape, classes)
    X = X if sparse.issparse(X) else X + 100
    expected = by_smo(kind, parameters, X, y, weights)
    monkeypatch.delattr(BatchSolver, "solve")
    model = kind(kernel="linear", **parameters).fit(X, y, weights)
    assert model.stop_reason_ == "optimal"
    assert np.max(model.optimality_gap_) <= 1e-3
    np.testing.assert_allclose(model.objective_, expected.objective_, rtol=1e-5)
    assert abs(model.coef_ - expected.coef_).max() < 0.02
    if classes < 3:
        assert abs(model.dual_coef_.sum()) < 1e-10
        assert abs(model.dual_coef_ @ model.support_vectors_ - model.coef_).max() < 1e-8
        np.testing.assert_allclose(model.intercept_, expected.intercept_, atol=0.02, rtol=0.01)


@pytest.mark.parametrize(("kind", "parameters", "classes"), MODELS)
def test_smo_finishes_what_is_left(kind, parameters, classes, monkeypatch):
    X, y, weights = data("text", classes)
    monkeypatch.setattr(head_start, "_MOST_ITERATIONS", 1)
    model = kind(kernel="linear", **parameters).fit(X, y, weights)
    assert model.stop_reason_ == "optimal"
    np.testing.assert_allclose(
        model.objective_, by_smo(kind, parameters, X, y, weights).objective_, rtol=1e-5
    )


def test_the_time_limit_holds():
    X, y, _ = data("coded", 2)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        assert SVC(kernel="linear", max_time=1e-9).fit(X, y).stop_reason_ == "max_time"
