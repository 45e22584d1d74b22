import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import naive_bayes
from sklearn.datasets import load_svmlight_files
from sklearn.feature_extraction.text import CountVectorizer

import margrave
from margrave import BernoulliNB, ComplementNB, MultinomialNB

both_forms = pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])


@both_forms
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("MultinomialNB", {}),
        ("MultinomialNB", {"fit_prior": False}),
        ("ComplementNB", {}),
        ("ComplementNB", {"norm": True}),
        ("BernoulliNB", {}),
        ("BernoulliNB", {"binarize": 1.0}),
    ],
)
@given(classes=st.sampled_from([2, 3, 7, 35]), width=st.sampled_from([2, 40, 1100]), rows=st.integers(1, 70))
def test_matches_scikit_learn(form, name, parameters, classes, width, rows):
    rng = np.random.default_rng(rows)
    X, y, weights = form(rng.poisson(0.7, (70, width)) * 1.0), np.arange(70) % classes, rng.random(70)
    alpha = 0.1 + rng.random(width) if rows % 2 and name != "BernoulliNB" else 0.5
    ours, theirs = (getattr(home, name)(alpha=alpha, **parameters) for home in (margrave, naive_bayes))
    ours.fit(X, y, weights), theirs.fit(X, y, weights)
    for attribute in "feature_count_", "feature_log_prob_", "class_count_", "class_log_prior_":
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute))
    assert_allclose(ours.predict_joint_log_proba(X[:rows]), theirs.predict_joint_log_proba(X[:rows]))


@both_forms
def test_maximum_likelihood_rules_classes_out(form):
    X, y = form([[2.0, 0, 0], [1, 1, 0], [0, 3, 1]]), [0, 0, 1]
    queries = form([[1.0, 0, 0], [0, 1, 0], [0, 0, 1], [1, 0, 1]])
    expected = [[1, 0], [0.4, 0.6], [0, 1], [2 / 3, 1 / 3]]  # The last is impossible in both: the priors.
    assert_allclose(MultinomialNB(alpha=0).fit(X, y).predict_proba(queries), expected)
    assert_array_equal(ComplementNB(alpha=0).fit(X, y).predict(queries[:3]), [0, 1, 1])
    joint = (
        BernoulliNB(alpha=0)
        .fit(X, y)
        .predict_joint_log_proba(form([[1, 0, 0], [np.nan, 1, np.nan], [0, 0, 0]]))
    )
    assert_allclose(np.exp(joint), [[1 / 3, 0], [1 / 3, 1 / 3], [0, 0]])


def test_an_alpha_that_is_not_forced_is_raised():
    with pytest.warns(UserWarning, match="alpha too small"):
        model = MultinomialNB(alpha=0, force_alpha=False).fit([[1, 0], [0, 1]], [0, 1])
    assert_allclose(model.feature_log_prob_.min(), np.log(1e-10))


@both_forms
def test_a_missing_value_is_neither_present_nor_absent(form):
    model = BernoulliNB().fit(form([[1, 0], [np.nan, 0], [1, 1], [0, np.nan]]), [0, 0, 0, 1])
    assert_allclose(np.exp(model.feature_log_prob_), [[3 / 4, 2 / 5], [1 / 3, 1 / 2]])
    assert_allclose(
        np.exp(model.predict_joint_log_proba(form([[np.nan, 0]]))), [[3 / 4 * 3 / 5, 1 / 4 * 1 / 2]]
    )


def test_complement_honours_a_given_prior():
    X, y = [[1, 0], [0, 1], [0, 1]], [0, 1, 1]
    assert_allclose(ComplementNB(class_prior=[0.9, 0.1]).fit(X, y).predict_proba([[0, 0]]), [[0.9, 0.1]])
    assert_allclose(ComplementNB().fit(X, y).predict_proba([[0, 0]]), [[0.5, 0.5]])


def test_an_entry_listed_twice_is_its_sum():
    X = sparse.csr_matrix(([1.0, 1, 1, 1], [1, 0, 1, 0], [0, 3, 4]), (2, 2))
    for model in BernoulliNB(), BernoulliNB(binarize=1.5), MultinomialNB():
        assert_array_equal(model.fit(X, [0, 1]).feature_count_, model.fit(X.toarray(), [0, 1]).feature_count_)
    assert X.nnz == 4


@both_forms
def test_values_out_of_range_are_named(form):
    good, bad = form([[1.0, 0], [0, 1]]), form([[1.0, 0], [2, -3]])
    for model in MultinomialNB(), ComplementNB():
        for call in lambda X, model=model: model.fit(X, [0, 1]), model.fit(good, [0, 1]).predict:
            with pytest.raises(ValueError, match=r"Negative values .* -3 at row 1, column 1"):
                call(bad)
    with pytest.raises(ValueError, match=r"2 at row 1, column 0, and with binarize=None"):
        BernoulliNB(binarize=None).fit(bad, [0, 1])


@pytest.mark.parametrize("kind", [MultinomialNB, BernoulliNB])
@pytest.mark.parametrize(("array", "value"), [("indices", -1), ("indices", 10**9), ("indptr", 10**9)])
def test_a_damaged_sparse_matrix_is_refused(kind, array, value):
    X = sparse.csr_matrix(np.eye(2))
    model = kind().fit(X, [0, 1])
    getattr(X, array)[1] = value
    for call in model.predict, lambda X: model.fit(X, [0, 1]):
        with pytest.raises(ValueError, match=array):
            call(X)


def test_text_is_classified_as_by_scikit_learn(shared):
    tables = shared / "data" / "tables"
    lines = (tables / "sms_spam.tsv").read_text(encoding="utf-8").splitlines()
    labels, texts = zip(*(line.split("\t", 1) for line in lines), strict=True)
    words = CountVectorizer().fit_transform(texts)
    spam = words[:4000], labels[:4000], words[4000:], labels[4000:]
    news = load_svmlight_files([tables / "news20.svm.gz", tables / "news20_test.svm.gz"])
    for (X, y, X_test, y_test), least in (spam, 0.97), (news, 0.78):
        model = MultinomialNB().fit(X, y)
        assert_array_equal(model.predict(X_test), naive_bayes.MultinomialNB().fit(X, y).predict(X_test))
        assert model.score(X_test, y_test) > least


def test_without_smoothing_rounding_in_the_weights_is_no_absence():
    X, y = np.array([[1.0, 1], [0, 1]] * 500), [0, 1] * 500
    for seed in range(5):
        model = BernoulliNB(alpha=0).fit(X, y, np.random.default_rng(seed).random(1000))
        assert np.isneginf(model.predict_joint_log_proba([[0, 1]])).tolist() == [[True, False]]


def test_a_huge_class_does_not_swamp_its_own_complement():
    model = ComplementNB().fit([[1e17, 1e17], [1, 5]], [0, 1])
    assert_allclose(model.feature_log_prob_[0], -np.log([2 / 8, 6 / 8]))


def test_a_single_column_has_no_normalised_weight():
    model = ComplementNB(norm=True).fit([[48], [3]], [0, 1])  # 49 · (1 / 49) is not 1.
    assert_array_equal(model.feature_log_prob_, 0)


@both_forms
@pytest.mark.parametrize("kind", [MultinomialNB, ComplementNB, BernoulliNB])
@pytest.mark.parametrize("alpha", [1e-99, np.finfo(float).tiny, 5e-324])
def test_the_faintest_smoothing_is_as_good_as_none(form, kind, alpha):
    X, y = form([[1, 0, 1]] * 9 + [[0, 1, 1]] * 9 + [[0, 0, 1]]), [0] * 9 + [1] * 10
    faint, none = (kind(alpha=each).fit(X, y).predict_proba(X) for each in (alpha, 0))
    assert_allclose(faint, none, atol=1e-12, equal_nan=False)


def test_a_matrix_by_columns_is_the_same_by_rows():
    rng = np.random.default_rng(0)
    X, y = rng.poisson(0.7, (3001, 200)), rng.integers(3, size=3001)
    model, by_column = MultinomialNB(n_jobs=3).fit(sparse.csr_matrix(X), y), sparse.csc_matrix(X)
    assert_array_equal(model.predict_proba(by_column), model.predict_proba(sparse.csr_matrix(X)))
    by_column.indices[5] = 3001
    with pytest.raises(ValueError, match="damaged"):
        model.predict(by_column)
