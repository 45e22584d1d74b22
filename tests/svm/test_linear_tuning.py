"""The searches for the linear SVMs, against scikit-learn's search of its own models."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_diabetes, load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale

import margrave
from margrave import AutoLinearSVC, AutoLinearSVR
from margrave.cli import run
from tests.test_docs import ROOT

X, y = load_wine(return_X_y=True)
X = scale(X)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
def test_warm_starts_give_the_scores_of_separate_fits(layout):
    grid = {"C": [1, 1e-4, 0.01], "class_weight": [None, "balanced"]}
    ours = AutoLinearSVC(grid, tol=1e-10).fit(layout(X), y)
    theirs = GridSearchCV(svm.LinearSVC(tol=1e-10), grid).fit(X, y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert ours.best_params_ == theirs.best_params_ and not ours.best_estimator_.warm_start


def test_a_regression_scores_as_separate_fits_do():
    rows, targets = load_diabetes(return_X_y=True)
    grid = {"C": [0.01, 1, 100], "loss": ["squared_epsilon_insensitive"]}
    ours = AutoLinearSVR(grid, tol=1e-12).fit(rows, targets).cv_results_
    theirs = GridSearchCV(svm.LinearSVR(tol=1e-10), grid).fit(rows, targets).cv_results_
    assert_allclose(ours["mean_test_score"], theirs["mean_test_score"], atol=1e-4)


def test_the_default_grid_follows_the_scale_of_the_data():
    grids = [AutoLinearSVC(cv=2).fit(X * unit, y).cv_results_["param_C"].astype(float) for unit in (1, 100)]
    assert_allclose(grids[0], grids[1] * 100**2)


def test_a_search_is_saved_whole(tmp_path):
    search = AutoLinearSVC(cv=2, probability=True).fit(X, y)
    margrave.save(search, tmp_path / "search.margrave")
    for same in margrave.load(tmp_path / "search.margrave"), pickle.loads(pickle.dumps(search)):
        assert_array_equal(same.predict_proba(X), search.predict_proba(X))
        assert same.best_params_ == search.best_params_


@pytest.mark.parametrize(("name", "target"), [("linear-svc", "cultivar"), ("linear-svr", "alcohol")])
def test_the_command_line_tunes(name, target, tmp_path):
    wine, path = str(ROOT / "examples" / "wine.csv"), str(tmp_path / "model.margrave")
    assert run(["train", wine, "-t", target, "-m", name, "--grid", "C=1e-9,1", "-o", path]) == 0
    assert margrave.load(path).estimator_.best_params_ == {"C": 1}
    assert run(["inspect", path]) == run(["convert", path, str(tmp_path / "model.onnx")]) == 0
