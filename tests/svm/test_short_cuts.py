"""Each way of computing less gives the answer of the full computation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_blobs

from margrave import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from margrave.kernels.copies import first_copies
from margrave.kernels.rows import ExpandedRows, as_rows
from margrave.svm import guessing, prediction
from tests.svm.oracle import assert_optimal, kernel_matrix


def one_hot_table(rows, levels=(9, 30, 40), numbers=2):
    """Standardised, so that no column's commonest value is 0."""
    rng = np.random.default_rng(0)
    parts = [np.eye(count)[rng.integers(count, size=rows)] for count in levels]
    X = np.hstack([*parts, rng.normal(size=(rows, numbers))])
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    return X, X[:, :12].sum(axis=1) + X[:, -1] + rng.normal(size=rows)


def wide_table(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 70))
    return X + 1e6, X[:, 0] + X[:, 1] ** 2 + rng.normal(size=rows)


@pytest.mark.parametrize("rows", [1000, 2600])
@pytest.mark.parametrize("make", [one_hot_table, wide_table])
def test_expanded_distances_reach_the_optimum_and_give_a_row_the_same_digits_alone(make, rows):
    X, y = make(rows)
    model = SVR(C=3).fit(X, y)
    vectors = model._machine.predictor._expansion.rows
    assert isinstance(vectors, ExpandedRows) and bool(len(vectors.indptr)) == (make is one_hot_table)
    assert_optimal(model, X, y)
    assert_array_equal([model.predict(row[None])[0] for row in X[:5]], model.predict(X)[:5])
    assert_array_equal(model.predict(sparse.csr_matrix(X[:99])), model.predict(X[:99]))
    assert_array_equal(model.predict(np.full((70, X.shape[1]), 1e200)), model.intercept_.repeat(70))


def test_rows_far_from_the_rest_keep_their_digits():
    X, y = wide_table(1000)
    X[:100] += 1e8
    model = SVR(gamma=0.01).fit(X, y)
    K = kernel_matrix("rbf", X, model.support_vectors_, 0.01)
    assert_allclose(model.predict(X), K @ model.dual_coef_[0] + model.intercept_, atol=1e-10)


@pytest.mark.parametrize(
    ("kernel", "columns", "layout"),
    [("rbf", 6, np.asarray), ("rbf", 30, np.asarray), ("poly", 6, np.asarray), ("rbf", 6, sparse.csr_matrix)],
)
def test_a_proved_guess_is_the_winner_of_the_vote(kernel, columns, layout, monkeypatch):
    X, y = make_blobs(4000, columns, centers=12, cluster_std=2 * np.sqrt(columns), random_state=0)
    model, proved, winners = (
        SVC(kernel=kernel, C=10).fit(layout(X[:1000]), y[:1000]),
        [],
        guessing.Guesser.winners,
    )
    monkeypatch.setattr(prediction, "_WORTH_GUESSING", 0)
    monkeypatch.setattr(guessing.Guesser, "saves_time", lambda _, count, cost: count > 0)
    monkeypatch.setattr(
        guessing.Guesser, "winners", lambda *given: proved.append(winners(*given)) or proved[-1].copy()
    )
    assert_array_equal(model.predict(layout(X)), model.decision_function(layout(X)).argmax(axis=1))
    assert 0.7 < np.mean(proved[0] >= 0) < 1  # Some rows have no class that wins all its pairs.


def test_one_class_labels_agree_with_the_scores_at_the_boundary():
    X = np.random.default_rng(0).normal(size=(3000, 5))
    model = OneClassSVM(nu=0.3, tol=1e-9).fit(X)
    assert_array_equal(model.predict(X) > 0, model.decision_function(X) > 0)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(
    "model",
    [SVC(C=5), SVC(loss="squared_hinge"), NuSVC(nu=0.7), SVR(), NuSVR(), OneClassSVM(nu=0.2)],
    ids=repr,
)
def test_merged_copies_give_the_optimum_of_the_rows_as_they_came(model, layout):
    rng = np.random.default_rng(0)
    X, weights = rng.integers(4, size=(2300, 4)) * 1.0, rng.choice([0.3, 1, 2], 2300)
    signal = np.round(X[:, 0] - X[:, 1] + rng.normal(size=2300))
    y = signal if "SVR" in repr(model) else (signal > 0) * 1
    assert_optimal(model.fit(layout(X), y, weights), X, y, weights)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
def test_rows_whose_products_agree_by_rounding_are_not_copies(layout):
    X = np.array([[1e30, 1, 0], [1e30, 2, 0], [1e30, 1, 0], [1e30, 0, 1]])
    assert first_copies(as_rows(layout(X))).tolist() == [0, 1, 0, 3]


def test_a_model_with_no_support_vectors_predicts_a_large_batch(monkeypatch):
    monkeypatch.setattr(prediction, "_WORTH_GUESSING", 0)
    X = np.random.default_rng(0).normal(size=(200, 6))
    model = SVC(tol=3).fit(X, np.arange(200) % 5)
    assert not len(model.support_)
    assert_array_equal(model.predict(X), model.decision_function(X).argmax(axis=1))


def test_pairs_of_texts_that_share_a_float64_table_reach_the_optimum():
    X = sparse.random(300, 3000, 0.05, "csr", random_state=0)
    y = np.arange(300) % 5
    assert_optimal(SVC().fit(X, y), X, y)
