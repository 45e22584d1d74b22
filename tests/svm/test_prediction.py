"""Every route to a prediction gives the same answer: batches, a few rows, float32 tiles and knock-outs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from margrave import SVC, SVR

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
    assert "_coarse" in vars(model.machine_.predictor._expansion)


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
