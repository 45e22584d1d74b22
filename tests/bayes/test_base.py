"""Rules that hold for every classifier."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from margrave import bayes, load, save
from margrave.bayes.loops.blocks import dense_rows

DEFAULTS = [getattr(bayes, name)() for name in bayes.__all__]
MIXED = bayes.NaiveBayes(likelihoods={0: "categorical", 1: "bernoulli", 2: "multinomial", 3: "multinomial"})
MODELS = [
    *(model for model in DEFAULTS if not isinstance(model, bayes.NaiveBayes)),
    MIXED,
    bayes.GaussianNB(ddof=1),
    bayes.NormalBayes(shared_covariance=True, shrinkage=0.2),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def make(seed=0, rows=60, missing=0.0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(rows) % 3
    X = rng.poisson(1 + 2 * (y[:, None] == np.arange(5) % 3)).astype(float)
    X[rng.random(X.shape) < missing] = np.nan
    return X, y


def assert_same(a, b, X):
    assert_array_equal(a.classes_, b.classes_)
    assert_allclose(a.predict_joint_log_proba(X), b.predict_joint_log_proba(X), rtol=1e-7)


def excused(model):
    takes_counts = isinstance(model, bayes.MultinomialNB | bayes.ComplementNB)
    return {"check_class_weight_classifiers": "it passes negative counts"} if takes_counts else {}


@parametrize_with_checks(DEFAULTS, expected_failed_checks=excused)
def test_scikit_learn_conformance(estimator, check):
    check(estimator)


@every_model
@given(
    seed=st.integers(0, 99), cuts=st.sets(st.integers(1, 59), max_size=6), missing=st.sampled_from([0, 0.1])
)
def test_any_batching_equals_one_fit(model, seed, cuts, missing):
    X, y = make(seed, missing=missing)
    model = clone(model).set_params(class_weight="balanced" if seed % 2 else None)
    streamed, merged = clone(model), None
    for rows in np.split(np.argsort(-y), sorted(cuts)):  # Batches lack classes and bring new ones.
        streamed.partial_fit(X[rows], y[rows]).predict(X)
        part = clone(model).fit(X[rows], y[rows])
        merged = part if merged is None else merged.merge(part)
    assert_same(streamed, model.fit(X, y), X)
    assert_same(merged, model, X)


@every_model
@given(seed=st.integers(0, 99), missing=st.sampled_from([0, 0.1]))
def test_a_weight_is_that_many_copies(model, seed, missing):
    X, y = make(seed, missing=missing)
    weights = np.random.default_rng(seed).integers(4, size=len(y))
    copies = clone(model).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_same(clone(model).fit(X, y, weights), copies, X)


@every_model
def test_class_weights_are_row_weights(model):
    X, y = make()
    weighted = clone(model).set_params(class_weight={0: 3, 1: 0.5, 2: 0}).fit(X, y)
    assert_same(weighted, clone(model).fit(X, y, np.array([3, 0.5, 0])[y]), X)
    without = clone(model).fit(X[y < 2], y[y < 2], np.array([3, 0.5])[y[y < 2]])
    assert_allclose(weighted.predict_proba(X), np.c_[without.predict_proba(X), np.zeros(len(X))], atol=1e-12)


@every_model
def test_outputs_agree_with_each_other(model):
    X, y = make(rows=70, missing=0.1)
    model = clone(model).fit(X, y)
    joint = model.predict_joint_log_proba(X)
    assert_allclose(model.predict_log_proba(X), joint - np.logaddexp.reduce(joint, 1)[:, None], atol=1e-12)
    assert_allclose(model.predict_proba(X), np.exp(model.predict_log_proba(X)))
    assert_array_equal(model.predict(X), joint.argmax(axis=1))
    assert_allclose(np.vstack([model.predict_joint_log_proba(row[None]) for row in X]), joint)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_joint_log_proba(X), joint)


@every_model
def test_the_form_of_the_matrix_changes_nothing(model):
    X, y = make()
    wide_indices = sparse.csr_array(X)
    wide_indices.indices, wide_indices.indptr = np.int64(wide_indices.indices), np.int64(wide_indices.indptr)
    reference = clone(model).fit(X, y)
    for form in wide_indices, sparse.csc_matrix(X), X.astype("u1"), X.astype("f4"), X.copy("F"), X.tolist():
        assert_same(clone(model).fit(form, y), reference, X)
        assert_allclose(reference.predict_proba(form), reference.predict_proba(X))


@every_model
def test_threads_change_nothing(model):
    X, y = make(rows=220_000)
    one, three = (clone(model).set_params(n_jobs=jobs).fit(X, y) for jobs in (1, 3))
    assert_array_equal(one.predict_proba(X), three.predict_proba(X))
    assert_allclose(three.predict_proba(X)[-50:], three.predict_proba(X[-50:]))


@every_model
def test_a_long_frame_is_its_matrix(model):
    X, y = make(rows=31_000, missing=0.01)
    expected = clone(model).fit(X, y).predict_proba(X)
    for frame in pd.DataFrame(X, columns=list("abcde")).astype({"b": "Int8"}), pl.DataFrame(X).fill_nan(None):
        assert_allclose(clone(model).fit(frame, y).predict_proba(frame), expected)


@every_model
def test_priors(model):
    X, y = make()[0][:8], np.array(list("aaaaabbc"))
    for parameters, expected in [
        ({"priors": "empirical"}, [5 / 8, 2 / 8, 1 / 8]),
        ({"priors": "uniform"}, [1 / 3] * 3),
        ({"priors": [0.2, 0.3, 0.5]}, [0.2, 0.3, 0.5]),
        ({"priors": {"c": 0.5, "a": 0.2, "b": 0.3}}, [0.2, 0.3, 0.5]),
        ({"prior_smoothing": 2}, [7 / 14, 4 / 14, 3 / 14]),
    ]:
        fitted = clone(model).set_params(**parameters).fit(X, y)
        assert_allclose(fitted.predict_proba(np.full((1, 5), np.nan)), [expected])
    for priors, cause in ([0.5, 0.3, 0.3], "sum"), ([0.5, 0.5], "Number of priors"), ([2, -1, 0], "negative"):
        with pytest.raises(ValueError, match=cause):
            clone(model).set_params(priors=priors).fit(X, y)


def test_given_priors_wait_for_their_classes():
    X, y = make()
    model = bayes.GaussianNB(priors=[0.2, 0.8]).partial_fit(X[y == 1], y[y == 1])
    assert_allclose(model.partial_fit(X[y == 0], y[y == 0]).class_prior_, [0.2, 0.8])
    with pytest.raises(ValueError, match="Number of priors"):
        model.partial_fit(X, y)
    assert_array_equal(model.class_count_, [20, 20])


@every_model
def test_forgetting_follows_a_drift(model):
    X, y = make(rows=300)
    model = clone(model).set_params(forgetting=0.5).partial_fit(X, y)
    for _ in range(60):
        model.partial_fit(X, (y + 1) % 3)
    assert_same(model, clone(model).fit(X, (y + 1) % 3, 2), X)  # The weight settles at 1 / (1 - λ) batches.


@every_model
@pytest.mark.parametrize(
    "labels", [[20250101, 20250100, 2**62 + 1], ["b", "long name", "a"], [2.0, -1.0, 0.0]]
)
def test_labels_come_back_exactly(model, labels):
    X, y = make()
    expected, model = np.array(labels)[clone(model).fit(X, y).predict(X)], clone(model)
    for c in range(3):
        model.partial_fit(X[y == c], [labels[c]] * 20)
    assert_array_equal(model.predict(X), expected, strict=True)


@every_model
def test_bad_input_is_named_and_changes_nothing(model):
    X, y = make()
    model = clone(model).fit(X, y)
    before, bad = copy.deepcopy(model), X.copy()
    bad[41, 3] = np.inf
    for form in bad, sparse.csr_matrix(bad):
        for call in model.fit, model.partial_fit, lambda X, _: model.predict(X):
            with pytest.raises(ValueError, match="infinity at row 41, column 3"):
                call(form, y + 1)
    with pytest.raises(ValueError, match="has 4 features"):
        model.partial_fit(X[:, :4], y)
    with pytest.raises(ValueError, match="one type of label"):
        model.partial_fit(X, y.astype(str))
    with pytest.raises(ValueError, match="number of columns"):
        model.merge(clone(model).fit(X[:, :4], y))
    for name, value in ("class_weight", "even"), ("forgetting", 2), ("prior_smoothing", -1):
        with pytest.raises(ValueError, match=name):
            clone(model).set_params(**{name: value}).partial_fit(X, y)
    model.partial_fit(X[:1], y[:1], sample_weight=[0])
    assert_same(model, before, X)


@every_model
def test_a_declared_class_is_not_predicted_until_it_is_seen(model):
    X, y = make()
    declared = clone(model).set_params(priors="uniform").partial_fit(X, y, classes=[0, 1, 2, 3])
    expected = clone(declared).fit(X, y).predict_proba(X)
    assert_allclose(declared.predict_proba(X), np.c_[expected, np.zeros(len(X))])


@pytest.mark.parametrize("model", [model for model in MODELS if hasattr(model, "explain")])
def test_explanations_add_up_to_the_log_odds(model):
    X, y = make(missing=0.1)
    model = clone(model).fit(X[:50], y[:50])
    joint = model.predict_joint_log_proba(X)
    for form in X, sparse.csr_matrix(X):
        why = model.explain(form)
        assert_array_equal(why.label, model.predict(X))
        assert_allclose(why.log_odds, np.diff(np.sort(joint))[:, -1], atol=1e-12)
    why = model.explain(X, label=2, against=0)
    assert_allclose(why.prior + why.contributions.sum(axis=1), joint[:, 2] - joint[:, 0], atol=1e-12)
    for column in range(5):
        blanked = model.predict_joint_log_proba(np.where(np.arange(5) == column, np.nan, X))
        change = (joint - blanked) @ [-1, 0, 1]
        assert_allclose(why.contributions[:, column], change, atol=1e-12)


@every_model
def test_a_class_that_stays_away_keeps_its_likelihood_and_loses_its_prior(model, tmp_path):
    if getattr(model, "shared_covariance", False) or isinstance(model, bayes.ComplementNB):
        pytest.skip("Its likelihoods come from the other classes too.")
    X, y = make()
    model = clone(model).set_params(forgetting=0.5).fit(X, y)
    before = model.predict_joint_log_proba(X) - model.class_log_prior_
    for _ in range(4):  # Class 0's count falls to 1.25, where n - 1 is a fifth of n.
        save(model.partial_fit(X[y > 0], y[y > 0]), tmp_path / "m.margrave")
        model = load(tmp_path / "m.margrave")
    assert_allclose(model.class_count_, [1.25, 38.75, 38.75])
    assert_allclose(model.class_prior_, model.class_count_ / 78.75)
    assert_allclose((model.predict_joint_log_proba(X) - model.class_log_prior_)[:, 0], before[:, 0])


@every_model
@pytest.mark.parametrize("dtype", [float, int])
def test_a_masked_value_is_missing(model, dtype):
    X, y = make(missing=0.1)
    masked = np.ma.array(np.nan_to_num(X, nan=99).astype(dtype), mask=np.isnan(X))
    expected = clone(model).fit(X, y).predict_proba(X)
    assert_allclose(clone(model).fit(masked, y).predict_proba(masked), expected)


def test_a_series_of_priors_goes_by_label():
    X, y = make()[0][:8], pd.Series(list("abbbbbcc"))
    model = bayes.GaussianNB(priors=y.value_counts(normalize=True)).fit(X, y)
    assert_allclose(model.class_prior_, [1 / 8, 5 / 8, 2 / 8])
    assert_allclose(
        bayes.GaussianNB(priors=pd.Series([0.5, 0.2, 0.3])).fit(X, y).class_prior_, [0.5, 0.2, 0.3]
    )


@every_model
def test_a_weightless_batch_still_brings_its_classes(model):
    X, y = make()
    weights = 1.0 * (y < 2)
    stream = clone(model).partial_fit(X[y < 2], y[y < 2])
    stream.partial_fit(X[y == 2], y[y == 2], sample_weight=weights[y == 2])
    assert_same(stream, clone(model).fit(X, y, weights), X)


@every_model
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_of_numbers_is_held_to_its_column_names(model, frame):
    X, y = make()
    columns = dict(zip("abcde", X.T, strict=True))
    model = clone(model).fit(frame(columns), y)
    assert model.feature_names_in_.tolist() == list("abcde")
    assert_allclose(model.predict_proba(frame(columns)), clone(model).fit(X, y).predict_proba(X))
    swapped = frame({name: columns[name] for name in "bacde"})
    if isinstance(model, bayes.NaiveBayes | bayes.CategoricalNB):
        assert_allclose(model.predict_proba(swapped), model.predict_proba(frame(columns)))
    else:
        with pytest.raises(ValueError, match="same order"):
            model.predict(swapped)
    assert not hasattr(model.fit(pd.DataFrame(X), y), "feature_names_in_")


@pytest.mark.parametrize("shape", [(9001, 13), (30_000, 3), (5, 20_000)])
def test_a_long_column_major_matrix_is_copied_exactly(shape):
    X = np.random.default_rng(0).normal(size=shape)
    assert_array_equal(dense_rows(np.asfortranarray(X), slice(1, shape[0])), X[1:])


@every_model
def test_labels_of_object_type_are_scored(model):
    X, y = np.eye(5)[[0, 0, 1, 1]] * [[4], [5], [4], [5]], pd.Series([0, 0, 1, 1], dtype=object)
    assert clone(model).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("kind", [bayes.GaussianNB, bayes.NormalBayes, bayes.NaiveBayes])
def test_a_tiny_scale_gives_the_same_labels_or_a_refusal(kind):
    X, y = make()
    X += np.random.default_rng(0).random(X.shape)
    for scale in 1e-100, 1e-129:
        assert_array_equal(kind().fit(X * scale, y).predict(X * scale), kind().fit(X, y).predict(X))
    for scale in 1e-140, 1e-160, 1e-300, 1e-320:
        with pytest.raises(ValueError, match=r"Column 3 of X .* underflow"):
            kind().fit(X * [1, 1, 1, scale, 1], y)
    with pytest.raises(ValueError, match="underflow"):
        kind().fit(X * 1e-20, y, np.full(len(y), 1e-300))
    # These cancel to a mean of 0, so the sums are those of a column of zeros.
    signs = np.c_[np.zeros((4, 20)), [1e-300, -1e-300, 3e-300, -3e-300]]
    for form in signs, sparse.csr_matrix(signs):
        with pytest.raises(ValueError, match=r"Column 20 of X .* underflow"):
            kind().fit(form, [0, 0, 1, 1])
    streamed = kind().fit(X, y).partial_fit(X[:1] * 1e-300, y[:1])
    assert_same(streamed, kind().fit(np.r_[X, X[:1] * 1e-300], np.r_[y, y[:1]]), X)
