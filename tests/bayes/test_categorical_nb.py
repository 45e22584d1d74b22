import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import naive_bayes

from margrave import CategoricalNB

SPELLINGS = {
    "codes": lambda X: X,
    "far codes": lambda X: X * 2**55 - 1,
    "fractions": lambda X: X / 4,
    "strings": lambda X: X.astype(str),
    "objects": lambda X: X.astype(str).astype(object),
    "frame": lambda X: pd.DataFrame(X.astype(str), columns=list("abc")),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@given(classes=st.sampled_from([2, 3, 4, 5, 35]), rows=st.sampled_from([100, 300]))
def test_matches_scikit_learn_however_values_are_spelt(spelling, classes, rows):
    rng = np.random.default_rng(classes)
    X, y, weights = rng.integers([2, 5, 9], size=(rows, 3)), np.arange(rows) % classes, rng.random(rows)
    ours = CategoricalNB(alpha=0.5).fit(SPELLINGS[spelling](X), y, weights)
    theirs = naive_bayes.CategoricalNB(alpha=0.5).fit(X, y, weights)
    assert_allclose(ours.predict_joint_log_proba(SPELLINGS[spelling](X)), theirs.predict_joint_log_proba(X))
    assert_array_equal(ours.n_categories_, theirs.n_categories_)
    for name in "category_count_", "feature_log_prob_":
        assert_allclose(np.hstack(getattr(ours, name)), np.hstack(getattr(theirs, name)))


@pytest.mark.parametrize("unseen", [2, -1, 0.5, 1e9, np.nan, None])
def test_an_unseen_or_missing_value_is_no_evidence(unseen):
    model = CategoricalNB().fit([(0, 0), (0, 1), (0, 0), (1, 1), (1, 0), (1, 1)], [0, 0, 0, 1, 1, 1])
    assert_allclose(model.predict_proba([(0, unseen)]), [[0.8, 0.2]])


@pytest.mark.parametrize(("a", "b"), [(10, 999999), ("x", "y"), (10, "y")])
def test_only_the_values_seen_are_counted(a, b):
    model = CategoricalNB().fit([[a]] * 2 + [[b]] * 6, [0] * 2 + [1] * 6)
    assert_allclose(model.predict_proba([[a]]), [[2 / 3, 1 / 3]])
    assert model.categories_[0].tolist() == [a, b]


def test_maximum_likelihood_leaves_missing_values_out():
    model = CategoricalNB(alpha=0).fit([["a"], ["b"], [None], ["b"], [np.nan], [pd.NA]], [0, 0, 0, 1, 1, 2])
    assert_allclose(np.exp(model.feature_log_prob_[0]), [[0.5, 0.5], [0, 1], [0.5, 0.5]])


def test_min_categories_matches_scikit_learn():
    X, y, queries = [[0, 0], [0, 1], [1, 0], [1, 3]], [0, 0, 1, 1], [[2, 2], [0, 3]]
    for least in 4, [3, 4]:
        ours, theirs = (
            kind(min_categories=least).fit(X, y) for kind in (CategoricalNB, naive_bayes.CategoricalNB)
        )
        assert_allclose(ours.predict_joint_log_proba(queries), theirs.predict_joint_log_proba(queries))


def test_text_where_numbers_were_learnt_is_refused():
    with pytest.raises(ValueError, match=r"Column 0 holds values such as '1'"):
        CategoricalNB().fit([[1], [2]], [0, 1]).predict([["1"]])
