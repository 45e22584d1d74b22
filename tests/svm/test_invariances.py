"""An offset, a unit or a useless column changes nothing, and a weight of k is k copies."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import margrave
from margrave import SVC, SVR
from tests.svm.oracle import kernel_matrix, scores

D = np.array([[0.0], [1], [2], [4], [5], [6]])
LABELS = np.array([0, 0, 0, 1, 1, 1])
RBF_SCORES = [-1, -1.120068, -0.98144, 0.98144, 1.120068, 1]
seeds = st.integers(0, 10**6)
names = st.sampled_from(["SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR"])
layouts = st.sampled_from([np.asarray, sparse.csr_matrix])


def problem(seed):
    rng = np.random.default_rng(seed)
    y = np.arange(45) % 3
    return np.round(64 * (rng.normal(size=(45, 3)) + 2 * np.eye(3)[y])) / 64, y, rng


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("offset", [1e5, 1.7e9])
def test_linear_scores_ignore_an_offset(offset, layout):
    X = layout(D + offset)
    assert_allclose(
        SVC(kernel="linear").fit(X, LABELS).decision_function(X), [-3, -2, -1, 1, 2, 3], atol=1e-6
    )


@pytest.mark.parametrize("X", [D + 1.7e9, (D + 1e4).astype(np.float32), sparse.csr_matrix(D + 1.7e9)])
def test_rbf_scores_ignore_an_offset(X):
    assert_allclose(SVC(gamma=0.5).fit(X, LABELS).decision_function(X), RBF_SCORES, atol=1e-3)
    assert_allclose(SVC(gamma=0.5, tol=1e-9).fit(X, LABELS).decision_function(X), RBF_SCORES, atol=1e-6)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
def test_default_gamma_ignores_a_constant_column(layout):
    X = layout(np.column_stack([[0, 1, 2, 4, 5, 6, 7], np.full(7, 2024)]))
    model = SVC().fit(X, [0, 0, 0, 1, 1, 1, 1])
    assert model.gamma_ == pytest.approx(0.167808, abs=1e-6)
    assert model.predict(X).tolist() == [0, 0, 0, 1, 1, 1, 1]


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
def test_default_gamma_of_the_other_kernels(layout):
    X, y, rng = problem(0)
    X, weights = np.maximum(X, 0), rng.integers(0, 4, len(y))
    mean = np.average(X, axis=0, weights=weights)
    distances = -np.log(kernel_matrix("chi2", X, mean[None])[:, 0])
    for kernel, metric in ("poly", (X**2).sum(1)), ("sigmoid", (X**2).sum(1)), ("chi2", distances):
        model = SVC(kernel=kernel).fit(layout(X), y, weights)
        assert model.gamma_ == pytest.approx(1 / np.average(metric, weights=weights))


@given(seeds, names, layouts, st.integers(-30, 30), st.sampled_from([0, 1e3, 1.7e9]))
def test_rbf_ignores_units_offsets_and_constant_columns(seed, name, layout, power, offset):
    X, y, _ = problem(seed)
    moved = layout(np.column_stack([X + offset, np.full(len(X), 2024.1)]) * 2.0**power)
    model = getattr(margrave, name)(tol=1e-9)
    assert_allclose(scores(model.fit(moved, y), moved), scores(model.fit(X, y), X), atol=1e-5)


@given(seeds, st.integers(-8, 8))
def test_a_linear_model_rescales_with_its_C(seed, power):
    X, y, _ = problem(seed)
    expected = SVC(kernel="linear", tol=1e-8).fit(X, y).coef_
    model = SVC(kernel="linear", tol=1e-8, C=100.0**-power).fit(X * 10.0**power, y)
    assert_allclose(model.coef_ * 10.0**power, expected, atol=1e-5)


@pytest.mark.parametrize(("unit", "offset"), [(1e-6, 0), (1, 1.7e9)])
def test_regression_ignores_the_unit_and_offset_of_its_target(unit, offset):
    X, y, _ = problem(0)
    model = SVR(C=unit, epsilon=0.1 * unit).fit(X, y * unit + offset)
    assert_allclose((model.predict(X) - offset) / unit, SVR().fit(X, y).predict(X), atol=5e-3)


def test_a_weight_of_zero_leaves_the_row_numbers_alone():
    weights = [0, 1, 1, 1, 1, 1]
    for kernel, X in ("linear", D), ("precomputed", D @ D.T), (lambda A, B: A @ B.T, D):
        model = SVC(kernel=kernel).fit(X, LABELS, weights)
        assert model.support_.tolist() == [2, 3]
        assert_allclose(model.decision_function(X), [-3, -2, -1, 1, 2, 3], atol=1e-9)


def test_default_gamma_follows_the_weights():
    model = SVC(tol=1e-9).fit(D, LABELS, [1, 1, 1, 1, 1, 5])
    assert model.decision_function([[9]])[0] == pytest.approx(0.103144, abs=1e-6)


@given(seeds, names, layouts, st.sampled_from(["rbf", "poly", "chi2"]))
def test_a_weight_is_that_many_copies(seed, name, layout, kernel):
    X, y, rng = problem(seed)
    X, counts = np.abs(X), rng.integers(0, 4, len(y))
    model = getattr(margrave, name)(kernel=kernel, tol=1e-11)
    if name == "NuSVC":
        model.nu = 0.3
    weighted = scores(model.fit(layout(X), y, counts), X)
    assert_allclose(scores(model.fit(X.repeat(counts, axis=0), y.repeat(counts)), X), weighted, atol=1e-6)


@pytest.mark.parametrize("name", ["SVC", "NuSVC"])
@pytest.mark.parametrize("multipliers", [[1, 2, 0.7], [1, 0, 2]])
def test_class_weights_are_row_weights(name, multipliers):
    X, y, _ = problem(1)
    by_class = getattr(margrave, name)(class_weight=dict(enumerate(multipliers))).fit(X, y)
    by_row = getattr(margrave, name)().fit(X, y, np.take(multipliers, y))
    assert by_class.classes_.tolist() == np.flatnonzero(multipliers).tolist()
    assert_array_equal(by_class.decision_function(X), by_row.decision_function(X))


def test_balanced_class_weights_count_row_weights():
    model = SVC(class_weight="balanced").fit(D, LABELS, [1, 1, 1, 3, 3, 3])
    assert_allclose(model.class_weight_, [2, 2 / 3])


@pytest.mark.parametrize(
    "labels",
    [[20250101, 20250102], ["no", "sí"], [False, True], [-1.0, 1.0], np.array([1, 2**63 + 1], np.uint64)],
)
def test_labels_come_back_exactly(labels):
    y = np.take(labels, LABELS)
    predicted = SVC().fit(D, y).predict(D)
    assert predicted.dtype == y.dtype
    assert_array_equal(predicted, y)


@pytest.mark.parametrize("dtype", ["Int64", "int64[pyarrow]", "category"])
def test_nullable_labels_come_back_exactly(dtype):
    labels = (2**60 + LABELS).tolist()
    assert SVC().fit(D, pd.Series(labels, dtype=dtype)).predict(D).tolist() == labels


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "chi2"])
def test_two_billion_empty_columns_change_nothing(kernel):
    X, y, rng = problem(0)
    X, columns = np.pad(np.abs(X), ((0, 0), (0, 1))), np.array([7, 10**9, 2**31 - 2, 12345])
    queries = X + rng.random(X.shape)  # They use a column that training did not.

    def wide(A):
        A = sparse.coo_matrix(A)
        return sparse.csr_matrix((A.data, (A.row, columns[A.col])), (len(X), 2**31 - 1))

    model = SVC(kernel=kernel, probability=True, tol=1e-9).fit(wide(X), y)
    expected = SVC(kernel=kernel, probability=True, tol=1e-9).fit(X, y)
    assert_allclose(model.predict_proba(wide(queries)), expected.predict_proba(queries), atol=1e-5)
    assert (model.support_vectors_ != wide(X)[model.support_]).nnz == 0
    scaled = SVC(gamma="scale").fit(wide(X), y).gamma_
    assert scaled == pytest.approx(1 / ((X**2).mean(axis=0).sum() - X.mean(axis=0).sum() ** 2 / (2**31 - 1)))
