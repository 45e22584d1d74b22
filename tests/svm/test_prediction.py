"""Every route to a prediction gives the same answer: batches, a few rows, float32 tiles and knock-outs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from margrave import SVC, SVR, load

LAYOUTS = [np.asarray, sparse.csr_matrix]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kernel", ["rbf", "intersection"])
@pytest.mark.parametrize("classes", [2, 4])
def test_labels_on_the_boundary_are_those_of_float64(classes, kernel, layout):
    rng = np.random.default_rng(0)
    X, y = rng.random((1500, 3)), rng.integers(classes, size=1500)
    model = SVC(C=100 if kernel == "rbf" else 1, kernel=kernel, gamma=4).fit(layout(X), y)

    def exact(queries):
        scores = model.decision_function(queries)
        return (scores > 0).astype(int) if classes == 2 else scores.argmax(axis=1)

    near, far = rng.random((2, 2000, 3))
    for _ in range(26):
        middle = (near + far) / 2
        is_near = (exact(middle) == exact(near))[:, None]
        near, far = np.where(is_near, middle, near), np.where(is_near, far, middle)
    queries = np.vstack([near, far, [[1e200, 0, 0]]])
    assert_array_equal(model.predict(queries), exact(queries))
    assert "_float32" in vars(model._machine.predictor._expansion)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kernel", ["rbf", "poly", "chi2", "intersection", "linear"])
@pytest.mark.parametrize("classes", [2, 7])
def test_one_row_at_a_time_equals_the_batch(classes, kernel, layout):
    """The labels are noise, so that many votes are tied, and the model is large enough for float32."""
    rng = np.random.default_rng(1)
    X = layout(rng.random((1300, 200)) * (rng.random((1300, 200)) < 0.7))
    model = SVC(kernel=kernel, C=0.1).fit(X[:1200], rng.integers(classes, size=1200))
    rows = [X[at : at + 1] for at in range(1200, 1300)]
    assert_array_equal(np.concatenate([model.predict(row) for row in rows]), model.predict(X[1200:]))
    scores = np.concatenate([model.decision_function(X[at : at + 2]) for at in range(1200, 1300, 2)])
    assert_array_equal(scores, model.decision_function(X[1200:]))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("rows", range(40, 44))
@pytest.mark.parametrize("kernel", ["rbf", "sigmoid", "linear"])
def test_a_value_has_the_same_digits_alone_and_in_a_batch(kernel, rows, layout):
    rng = np.random.default_rng(rows)
    X = layout(rng.normal(size=(128, 3)))
    model = SVR(kernel=kernel, epsilon=0).fit(X[:rows], rng.normal(size=rows))
    assert_array_equal([model.predict(X[at : at + 1])[0] for at in range(128)], model.predict(X))


def test_a_column_that_no_vector_uses_still_adds_distance():
    X = sparse.csr_matrix(([1.0, 2, 3, 1], [5, 70_000, 5, 99_999], range(5)), (4, 100_000))
    model = SVR(gamma=0.5).fit(X[:3], [0, 1, 3])
    kernel = np.exp(-0.5 * (1 + np.square(model.support_vectors_.data)))
    assert_allclose(model.predict(X[3]), model.dual_coef_ @ kernel + model.intercept_)


@pytest.mark.parametrize("rows", [1027, 4099])
def test_values_do_not_depend_on_the_threads(rows):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(rows, 40))
    model = SVR().fit(X[:900], X[:900, 0] ** 2)
    first, *others = (model.set_params(n_jobs=n_jobs).predict(X) for n_jobs in (1, 2, 5, 16))
    for other in others:
        assert_array_equal(other, first)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kernel", ["rbf", "chi2"])
@pytest.mark.parametrize("size", [1e39, 1.7e308])
def test_a_query_that_overflows_is_far_from_everything(size, kernel, layout):
    rng = np.random.default_rng(3)
    X = 4 * rng.random((1500, 6)) * (rng.random((1500, 6)) < 0.5)
    model, queries = SVC(kernel=kernel).fit(layout(X), X[:, 0] > 0.8), np.tile(size * np.eye(6), (400, 1))
    assert (model.decision_function(queries) == model.intercept_).all()
    assert (model.predict(queries) == (model.intercept_ > 0)).all()


def test_a_machine_of_one_class_has_no_pairs_to_read():
    X = np.random.default_rng(4).random((2048, 3))
    predictor = SVR().fit(X, np.arange(2048) % 2)._machine.predictor
    assert (predictor.classify(X, lambda values: np.full(values.shape[1], 7), None) == 7).all()


def test_repeated_entries_add_up_in_columns_that_an_imported_model_lacks(tmp_path):
    header = "svm_type epsilon_svr\nkernel_type rbf\ngamma 1\nnr_class 2\ntotal_sv 1\nrho 0\n"
    (path := tmp_path / "svr.model").write_text(header + "SV\n1 1:1\n")
    X = sparse.csr_matrix(([1, 0.5, 0.5], [0, 2, 2], [0, 3]), (1, 3))
    assert_allclose(load(path).predict(X), np.exp(-1))
