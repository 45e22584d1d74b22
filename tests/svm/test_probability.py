import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import datasets, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score
from sklearn.preprocessing import scale

from margrave import SVC, NuSVC
from margrave.svm import probability
from margrave.svm.probability import couple


def test_probabilities_agree_with_labels_and_rise_with_the_score():
    X, y = np.array([[0], [1], [4], [2], [5], [6]]), [0, 0, 0, 1, 1, 1]
    model = SVC(kernel="linear", probability=True).fit(X, y)
    probabilities = model.predict_proba(X)
    assert_array_equal(probabilities.argmax(axis=1), model.predict(X))
    assert (np.diff(probabilities[X[:, 0].argsort(), 1]) > 0).all()
    assert_allclose(probabilities[:, 1], expit(model.decision_function(X)))
    raw = SVC(kernel="linear").fit(X, y).decision_function(X)
    assert_allclose(probabilities[:, 0], 1 / (1 + np.exp(model.probA_ * -raw + model.probB_)))


def test_a_tied_vote_goes_to_the_higher_score():
    X, y = [[0, 0], [0, 3], [4, 0], [7, 1], [3, 6], [6, 5]], [0, 0, 1, 1, 2, 2]
    grid = np.mgrid[-20:20:0.5, -20:20:0.5].reshape(2, -1).T
    model = SVC(kernel="linear", C=100).fit(X, y)
    winners = model.decision_function(grid).argmax(axis=1)
    assert model.predict([[0, 6]]) == model.decision_function([[0, 6]]).argmax()
    assert_array_equal(model.predict(grid), winners)
    assert_array_equal(model.set_params(decision_function_shape="ovo").predict(grid), winners)


@given(st.integers(0, 10**6), st.integers(2, 5), st.integers(1, 12), st.booleans())
def test_all_three_methods_name_one_class(seed, classes, each, is_nu):
    rng = np.random.default_rng(seed)
    y = np.arange(classes * each) % classes
    X, queries = rng.normal(size=(len(y), 3)) + y[:, None] / 2, 2 * rng.normal(size=(200, 3))
    model = (NuSVC if is_nu else SVC)(probability=True).fit(X, y)
    probabilities, scores = model.predict_proba(queries), model.decision_function(queries)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_allclose(np.exp(model.predict_log_proba(queries)), probabilities)
    assert_array_equal(probabilities.argmax(axis=1), model.predict(queries))
    assert_array_equal(scores > 0 if classes == 2 else scores.argmax(axis=1), model.predict(queries))


def test_coupling_recovers_consistent_probabilities():
    p = np.random.default_rng(0).dirichlet(np.ones(6), 20)
    first, second = np.triu_indices(6, 1)
    assert_allclose(couple((p[:, first] / (p[:, first] + p[:, second])).T.copy(), 6, 1e-12), p, atol=1e-9)


def assert_as_good_as_scikit_learn(X, y):
    models = SVC(C=10, probability=True), CalibratedClassifierCV(svm.SVC(C=10), ensemble=False)
    splits = StratifiedShuffleSplit(1 + 2000 // len(y), test_size=0.4, random_state=0)
    ours, theirs = (
        -cross_val_score(m, scale(X), y, scoring="neg_log_loss", cv=splits).mean() for m in models
    )
    assert ours <= 1.03 * theirs


@pytest.mark.parametrize("load", [datasets.load_breast_cancer, datasets.load_digits, datasets.load_wine])
def test_log_loss_on_bundled_data(load):
    assert_as_good_as_scikit_learn(*load(return_X_y=True))


@pytest.mark.parametrize("name", ["magic", "letter", "covertype_15k"])
def test_log_loss_on_real_data(shared, name):
    with np.load(shared / "data" / "tables" / f"{name}.npz") as table:
        rows = np.random.default_rng(0).permutation(len(table["y"]))[:2100]
        assert_as_good_as_scikit_learn(table["X"][rows].astype(float), table["y"][rows])


@pytest.mark.parametrize("looks", [0, 1, 4])
def test_running_out_of_time_in_calibration_keeps_the_model_and_says_so(looks, monkeypatch):
    X, y = datasets.load_digits(return_X_y=True)
    clock = itertools.count()
    monkeypatch.setattr(probability, "_is_late", lambda _: next(clock) >= looks)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = SVC(probability=True, max_time=1e3).fit(X[:900], y[:900])
    assert model.stop_reason_ == "max_time"
    assert model.score(X[900:], y[900:]) > 0.94


def test_an_unscaled_linear_model_is_calibrated_from_its_exact_weights():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    X = np.column_stack([X[:, :8], 1e3 * (1.7e9 + np.random.default_rng(0).uniform(0, 3e7, len(y)))])
    assert SVC(kernel="linear", probability=True).fit(X, y).score(X, y) > 0.9


def test_small_classes_keep_their_accuracy():
    X, y = datasets.load_digits(return_X_y=True)
    splits = StratifiedShuffleSplit(5, train_size=30, random_state=0)
    plain, calibrated = (
        cross_val_score(SVC(C=10, probability=p), X, y, cv=splits).mean() for p in (False, True)
    )
    assert calibrated > plain - 0.03


def test_a_constant_column_changes_no_probability():
    X, y = datasets.load_iris(return_X_y=True)
    padded, model = np.column_stack([np.full(len(y), 2024), X]), SVC(probability=True, tol=1e-9)
    assert_allclose(model.fit(padded, y).predict_proba(padded), model.fit(X, y).predict_proba(X), atol=1e-6)
