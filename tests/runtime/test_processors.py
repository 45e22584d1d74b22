"""A small sample of the compiled code, which CI repeats on each kind of processor."""

import os

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import naive_bayes, svm
from sklearn.datasets import make_classification

import margrave
from margrave.runtime.simd import VECTOR_BYTES

# No size is a multiple of a vector's length, so every loop has a remainder.
X, y = make_classification(301, 13, n_informative=6, n_classes=3, random_state=0)


def test_an_svm_agrees_with_libsvm():
    settings = {"gamma": 0.05, "tol": 1e-6, "decision_function_shape": "ovo", "break_ties": False}
    ours, theirs = (package.SVC(**settings).fit(X, y) for package in (margrave, svm))
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_a_bayes_model_agrees_with_scikit_learn():
    ours, theirs = (package.GaussianNB().fit(X, y) for package in (margrave, naive_bayes))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.skipif("-avx512f" not in os.environ.get("NUMBA_CPU_FEATURES", ""), reason="CI sets this")
def test_switching_off_avx512_selects_the_shorter_vectors():
    assert VECTOR_BYTES == 64
