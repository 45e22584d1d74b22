"""LinearSVC and LinearSVR as estimators: conformance, inputs, limits, probabilities and saved state."""

import itertools
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import margrave
from margrave import LinearSVC, LinearSVR
from margrave.linear.problem import Monitor
from margrave.runtime.errors import InputError
from tests.linear.test_optimum import CLASSIFIERS, data


@parametrize_with_checks([LinearSVC(), LinearSVR()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", [LinearSVC(), LinearSVC(loss="hinge"), LinearSVR()])
@pytest.mark.parametrize("density", [1, 0.01])
def test_threads_do_not_change_the_result(model, density):
    generator = np.random.default_rng(0)
    X = (
        generator.normal(size=(30_000, 15))
        if density == 1
        else sparse.random(15_000, 3000, 0.01, "csr", rng=0) / 3
    )
    y = generator.integers(0, 3, X.shape[0])
    first = model.set_params(n_jobs=1, tol=1e-2).fit(X, y).coef_
    np.testing.assert_array_equal(model.set_params(n_jobs=3).fit(X, y).coef_, first)


def test_float32_rows_are_not_copied():
    X = np.random.default_rng(0).normal(size=(20_000, 100)).astype(np.float32)
    y = X[:, 0] + X[:, 1] > X[:, 2] ** 2
    expected = LinearSVC().fit(X.astype(np.float64), y)
    LinearSVC().fit(X[:50], y[:50])
    tracemalloc.start()
    model = LinearSVC(n_jobs=1).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes
    np.testing.assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-9)


def test_unsorted_repeated_and_empty_columns():
    X, y, _ = data("text", 2)
    expected = LinearSVC(tol=1e-10).fit(X, y).coef_
    thirds = sparse.csr_matrix(
        (X.data.repeat(3) / 3, 100 * X.indices.repeat(3), 3 * X.indptr), (500, 150_000)
    )
    model = LinearSVC(tol=1e-10).fit(thirds, y)
    np.testing.assert_allclose(model.coef_[:, ::100], expected, atol=1e-4)
    assert np.count_nonzero(model.coef_) == np.count_nonzero(model.coef_[:, ::100])
    assert thirds.nnz == 3 * X.nnz


@pytest.mark.parametrize("shape", ["tall", "text"])
@pytest.mark.parametrize("parameters", CLASSIFIERS)
@pytest.mark.parametrize(("limit", "value"), [("max_iter", 1), ("max_time", 1e-9)])
def test_a_limit_warns_and_keeps_the_model(shape, parameters, limit, value):
    X, y, _ = data(shape, 3)
    with pytest.warns(ConvergenceWarning, match=limit):
        model = LinearSVC(probability=True, **parameters, **{limit: value}).fit(X, y)
    assert (model.stop_reason_, model.fit_status_) == (limit, 1)
    assert model.n_iter_ <= 1
    assert model.optimality_gap_.max() > model.tol
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_max_time_is_shared_among_the_classes(monkeypatch):
    X, y, _ = data("tall", 4)
    ticks = itertools.count()
    monkeypatch.setattr("time.monotonic", lambda: float(next(ticks)))
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = LinearSVC(loss="hinge", max_time=20).fit(X, y)
    assert model.coef_.all()


def test_an_interrupted_fit_changes_nothing(monkeypatch):
    X, y, _ = data("text", 3)
    model = LinearSVC(warm_start=True).fit(X, y)
    before = model.decision_function(X)

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Monitor, "limit", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :900], y > 0)
    np.testing.assert_array_equal(model.decision_function(X), before)


@pytest.mark.parametrize("shape", ["tall", "text"])
@pytest.mark.parametrize("parameters", CLASSIFIERS)
def test_a_warm_start_reaches_the_same_optimum(shape, parameters):
    X, y, weights = data(shape, 3)
    warm = LinearSVC(warm_start=True, **parameters).fit(X, y)
    for changes, labels in ({"C": 0.3}, y), ({"C": 2.0}, y[::-1]), ({"fit_intercept": False}, y):
        cold = LinearSVC(**warm.set_params(**changes).get_params()).fit(X, labels, weights)
        np.testing.assert_allclose(warm.fit(X, labels, weights).objective_, cold.objective_, rtol=1e-4)


@pytest.mark.parametrize("classes", [2, 4])
def test_probabilities_recover_the_true_ones(classes):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(5000, 5))
    truth = softmax(X @ generator.normal(size=(5, classes)) + np.arange(classes) / 2, axis=1)
    y = (generator.random((len(X), 1)) > truth.cumsum(axis=1)).sum(axis=1)
    model = LinearSVC(probability=True).fit(X, y)
    assert np.abs(model.predict_proba(X) - truth).mean() < 0.03
    np.testing.assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))
    np.testing.assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))


def test_probabilities_of_noise_are_not_confident():
    X, y, _ = data("text", 2)
    model = LinearSVC(C=100, probability=True).fit(X, np.random.default_rng(1).permutation(y))
    assert np.abs(model.predict_proba(X) - 0.5).max() < 0.3


def test_weights_count_as_copies_in_probabilities():
    X, y, weights = data("tall", 3)
    counts = (2 * weights).astype(int)
    weighted = LinearSVC(probability=True).fit(X, y, counts)
    repeated = LinearSVC(probability=True).fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    "model", [LinearSVC(probability=True), LinearSVC("l1"), LinearSVR(fit_intercept=False)]
)
def test_files_and_pickles(model, tmp_path):
    X, y = load_iris(return_X_y=True)
    X = pd.DataFrame(X, columns=list("abcd"))
    model.fit(X, y)
    if getattr(model, "penalty", None) == "l1":
        model.sparsify()
    margrave.save(model, tmp_path / "model.margrave")
    for copy in margrave.load(tmp_path / "model.margrave"), pickle.loads(pickle.dumps(model)):
        assert vars(copy).keys() == vars(model).keys()
        assert copy.get_params() == model.get_params()
        for method in "predict", "decision_function", "predict_proba":
            if hasattr(model, method):
                np.testing.assert_array_equal(getattr(copy, method)(X), getattr(model, method)(X))


def test_weights_may_be_assigned_but_must_fit():
    X, y = load_iris(return_X_y=True)
    model = LinearSVC().fit(X, y)
    model.coef_, model.intercept_ = np.eye(3, 4), 1.0
    np.testing.assert_allclose(model.decision_function(X), X[:, :3] + 1)
    for wrong in np.eye(3), None, "abc", np.full((3, 4), np.nan):
        model.coef_ = wrong
        with pytest.raises(InputError, match="coef_"):
            model.predict(X)


@pytest.mark.parametrize(
    ("parameters", "scale", "message"),
    [
        ({"C": 0}, 1, "C must"),
        ({"penalty": "l1", "loss": "hinge"}, 1, "Unsupported"),
        ({"intercept_scaling": 0}, 1, "intercept_scaling"),
        ({"class_weight": {0: 0, 1: 0}}, 1, "2 classes"),
        ({}, 1e200, "overflows"),
    ],
)
def test_refusals(parameters, scale, message):
    X, y = load_iris(return_X_y=True)
    with pytest.raises(InputError, match=message):
        LinearSVC(**parameters).fit(X * scale, y)
