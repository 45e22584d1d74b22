import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import naive_bayes
from sklearn.datasets import load_digits, load_wine

from margrave import GaussianNB

D, Y = np.array([[0.0], [1], [2], [4], [5], [6]]), [0, 0, 0, 1, 1, 1]
P = [0.952574, 0.047426]


def assert_posterior(X, y, query, expected):
    assert_allclose(GaussianNB().fit(X, y).predict_proba([query]), [expected], atol=1e-6)


def test_matches_scikit_learn():
    X, y = load_wine(return_X_y=True)
    weights = np.random.default_rng(0).random(len(y))
    ours, theirs = (kind(var_smoothing=0).fit(X, y, weights) for kind in (GaussianNB, naive_bayes.GaussianNB))
    for name in "theta_", "var_", "class_count_", "class_prior_":
        assert_allclose(getattr(ours, name), getattr(theirs, name))
    assert_allclose(ours.predict_joint_log_proba(X), theirs.predict_joint_log_proba(X))
    assert_allclose(GaussianNB(var_smoothing=0.1).fit(X, y).epsilon_, 0.1 * X.var(axis=0))


def test_height_weight_and_foot_size(people):
    model = GaussianNB(ddof=1).fit(*people)
    assert model.predict([[6, 130, 8]]) == ["woman"]
    assert_allclose(np.exp(model.predict_joint_log_proba([[6, 130, 8]])), [[6.1971e-9, 5.3779e-4]], rtol=1e-4)


def test_published_scores(published_split):
    train, test, score = published_split
    assert GaussianNB().fit(*train).score(*test) == score


@given(unit=st.sampled_from([2.0**-70, 1, 2.0**70]), offset=st.sampled_from([0, 1e5, 1.7e9]))
def test_an_offset_or_a_unit_changes_nothing(unit, offset):
    assert_posterior((D + offset) * unit, Y, [(2.5 + offset) * unit], P)


def test_a_useless_column_changes_nothing():
    assert_posterior(np.c_[D, [0, 1e6, 2e6] * 2], Y, [2.5, 1e6], P)
    for constant in 0, 0.1:
        assert_posterior(np.c_[D, [constant] * 6], Y, [5, 1e5], [6.144e-6, 0.999994])
    assert_posterior([[5]] * 4, [0, 1, 1, 1], [5], [0.25, 0.75])


def test_missing_values_are_left_out():
    X = np.c_[D, [1, np.nan, 3, 2, 4, np.nan]]
    assert_posterior(X, Y, [2.5, np.nan], P)
    assert_posterior(X, Y, [2.5, 3], [0.924142, 0.075858])
    assert_posterior(np.c_[D, [np.nan] * 3 + [1, 2, 3]], Y, [2.5, 7], P)
    assert_posterior(np.c_[D, [np.nan] * 6], Y, [2.5, 7], P)


def test_far_queries_still_get_probabilities():
    assert_posterior(D, Y, [1e6], [0, 1])
    assert_posterior(D, Y, [1e300], [0.5, 0.5])
    with pytest.raises(ValueError, match="squares overflow"):
        GaussianNB().fit(D * 1e300, Y)


def test_forgetting_follows_the_formula():
    model = GaussianNB(forgetting=0.85, var_smoothing=0).fit(D, Y).partial_fit([[10], [14]], [0, 0])
    assert_allclose(model.theta_, [[0.85 * 1 + 0.15 * 12], [5]])
    assert_allclose(model.var_, [[0.85 * 2 / 3 + 0.15 * 4 + 0.85 * 0.15 * 11**2], [2 / 3]])


@pytest.mark.parametrize("weight", [1 / 6, 1 / 3, np.float32(1 / 3)])
def test_normalised_weights_divide_by_their_sum(weight):
    assert_allclose(GaussianNB(ddof=1).fit(D, Y, [weight] * 6).var_, 2 / 3, rtol=1e-6)


def test_parameters_take_effect_at_the_next_fit():
    model = GaussianNB().partial_fit(D, Y).set_params(ddof=1)
    assert_array_equal(model.var_, GaussianNB().fit(D, Y).var_)
    assert_allclose(model.fit(D, Y).var_, 1)


def test_a_class_with_one_value_in_a_column_is_not_vetoed_by_another_value():
    X, y = load_digits(return_X_y=True)
    ours, theirs = (kind().fit(X[::2], y[::2]) for kind in (GaussianNB, naive_bayes.GaussianNB))
    assert ours.score(X[1::2], y[1::2]) > theirs.score(X[1::2], y[1::2]) + 0.03
    X = np.c_[Y, [0, 0, 0, 9, 9, 9.3]]
    assert_allclose(GaussianNB().fit(X, Y).var_, [[0.01 * 0.25, 0.02]] * 2, rtol=1e-5)
    assert GaussianNB(var_smoothing=0).fit(X, Y).var_[0].max() < 1e-30


def test_a_column_of_text_is_named():
    with pytest.raises(ValueError, match=r"columns \['b'\] hold something else.* NaiveBayes"):
        GaussianNB().fit(pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}), [0, 1])


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_mostly_empty_matrix_is_its_dense_form(is_weighted):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 80)) * (rng.random((300, 80)) < 0.03), np.arange(300) % 3
    X[:, 0], X[y == 1, 1], X[::7, 2], X[:, 3] = 1e6 + rng.normal(size=300), 5, np.nan, 0
    weights = 10 ** rng.uniform(-3, 3, 300) if is_weighted else None
    ours, dense = (GaussianNB().fit(rows, y, weights) for rows in (sparse.csr_matrix(X), X))
    assert_allclose(ours.var_, dense.var_, rtol=1e-8)
    assert_allclose(
        ours.predict_joint_log_proba(sparse.csr_matrix(X)), dense.predict_joint_log_proba(X), rtol=1e-7
    )
    X[200, 9] = np.inf
    for call in ours.predict, lambda rows: ours.fit(rows, y):
        with pytest.raises(ValueError, match="infinity at row 200, column 9"):
            call(sparse.csr_matrix(X))
