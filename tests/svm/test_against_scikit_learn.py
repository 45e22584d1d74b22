"""The same calls give the same answers and attributes."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import datasets, svm
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.estimator_checks import parametrize_with_checks

import margrave
from tests.svm.oracle import assert_optimal, dense, kernel_matrix, scores

MODELS = ["SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR"]
X, y = datasets.load_wine(return_X_y=True)
X = np.maximum(scale(X) + 0.3, 0)  # Four in ten values are zero, and none is negative.
QUERIES = X[::3] * 1.1


def both(name, data=X, labels=y, weights=None, **parameters):
    if "SVC" in name:
        parameters.setdefault("decision_function_shape", "ovo")
    return [getattr(m, name)(tol=1e-9, **parameters).fit(data, labels, weights) for m in (margrave, svm)]


# Random labels leave NuSVC so thin a margin that float64 cannot reach 1e-12 of it.
@pytest.mark.filterwarnings("ignore:NuSVC stopped .* float64 cannot resolve")
@parametrize_with_checks(
    [
        margrave.SVC(tol=1e-12),
        margrave.SVC(tol=1e-12, probability=True),
        margrave.SVC(tol=1e-12, kernel="linear"),
        margrave.NuSVC(tol=1e-12, nu=0.35),
        margrave.OneClassSVM(tol=1e-12),
        margrave.SVR(tol=1e-12),
        margrave.NuSVR(tol=1e-12),
    ],
    expected_failed_checks=lambda model: (
        {"check_class_weight_classifiers": "its class weights of 1000 and 0.0001 allow no ν above 2e-7"}
        if isinstance(model, margrave.NuSVC)
        else {}
    ),
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize("name", MODELS)
def test_scores_match(name, kernel, layout):
    ours, theirs = both(name, layout(X), kernel=kernel, gamma=0.02, coef0=0.1)
    assert_optimal(ours, X, y)
    if kernel != "sigmoid":  # It is indefinite, and so has many optima.
        for queries in QUERIES, QUERIES[:1]:
            expected = scores(theirs, layout(queries))
            # LIBSVM keeps its kernel values in float32.
            assert_allclose(scores(ours, layout(queries)), expected, atol=2e-5 * max(1, abs(expected).max()))


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["chi2", "intersection"])
@pytest.mark.parametrize("name", MODELS)
def test_histogram_kernels_match_their_precomputed_matrices(name, kernel, layout):
    ours = getattr(margrave, name)(kernel=kernel, gamma=0.1, tol=1e-9).fit(layout(X), y)
    theirs = getattr(svm, name)(kernel="precomputed", tol=1e-9).fit(kernel_matrix(kernel, X, X, 0.1), y)
    expected = scores(theirs, kernel_matrix(kernel, QUERIES, X, 0.1))
    assert_allclose(scores(ours, layout(QUERIES)), expected, atol=1e-4)


@pytest.mark.parametrize("labels", [y, y == 1])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("name", MODELS)
def test_fitted_attributes_match(name, layout, labels):
    ours, theirs = both(name, layout(X), labels, kernel="poly", gamma=0.05, coef0=1)
    for attribute in ["support_", "n_support_", "shape_fit_", "fit_status_", "n_features_in_"]:
        assert_array_equal(getattr(ours, attribute), getattr(theirs, attribute))
    for attribute in ["support_vectors_", "dual_coef_", "intercept_"]:
        assert sparse.issparse(getattr(ours, attribute)) == sparse.issparse(getattr(theirs, attribute))
        assert_allclose(dense(getattr(ours, attribute)), dense(getattr(theirs, attribute)), atol=1e-3)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
    ours, theirs = both(name, layout(X), labels, kernel="linear")
    assert_allclose(dense(ours.coef_), dense(theirs.coef_), atol=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_scikit_learns_own_parameters_are_accepted(name):
    theirs = getattr(svm, name)(tol=1e-9)
    ours = getattr(margrave, name)(**theirs.get_params()).fit(X, y)
    assert_allclose(scores(ours, QUERIES), scores(theirs.fit(X, y), QUERIES), atol=1e-4)
    assert not hasattr(ours, "predict_proba")


def test_whole_numbers_in_an_object_series_are_scored():
    rows, labels = [[0], [1], [4], [5]], pd.Series([0, 0, 1, 1], dtype=object)
    for model in margrave.SVC(), margrave.AutoSVC({"C": [1]}):
        assert model.fit(rows, labels).score(rows, labels) == 1


def test_one_against_rest_scores_and_both_tie_rules_match():
    queries = np.random.default_rng(0).normal(1, 2, size=(3000, X.shape[1]))
    answers = []
    for break_ties in False, True:
        ours, theirs = both("SVC", kernel="linear", decision_function_shape="ovr", break_ties=break_ties)
        assert_allclose(ours.decision_function(queries), theirs.decision_function(queries), atol=1e-4)
        assert_array_equal(ours.predict(queries), theirs.predict(queries))
        answers.append(ours.predict(queries))
    assert (answers[0] != answers[1]).any()


@pytest.mark.parametrize("gamma", ["scale", "auto"])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
def test_gamma_rules_keep_their_meanings(gamma, layout):
    ours, theirs = both("SVC", layout(X), weights=1.0 + y, gamma=gamma, class_weight={0: 0.3})
    assert_allclose(scores(ours, QUERIES), scores(theirs, QUERIES), atol=1e-5)


@pytest.mark.parametrize("cache_size", [2000, 0.1])
@pytest.mark.parametrize("name", MODELS)
def test_precomputed_and_callable_kernels_match_the_named_one(name, cache_size):
    def rbf(A, B):
        return kernel_matrix("rbf", A, B, 0.1)

    def fit(kernel, data):
        return getattr(margrave, name)(kernel=kernel, gamma=0.1, tol=1e-10, cache_size=cache_size).fit(
            data, y
        )

    expected = scores(fit("rbf", X), QUERIES)
    assert_allclose(scores(fit("precomputed", rbf(X, X)), rbf(QUERIES, X)), expected, atol=1e-7)
    single = fit("precomputed", rbf(X, X).astype(np.float32))
    assert_allclose(scores(single, rbf(QUERIES, X)), expected, atol=1e-4)
    assert_allclose(scores(fit(rbf, X), QUERIES), expected, atol=1e-7)


def test_a_callable_kernel_takes_any_objects():
    def shared_letters(A, B):
        return [[len(set(a) & set(b)) for b in B] for a in A]

    model = margrave.SVC(kernel=shared_letters).fit(["aab", "abc", "xyz", "xxy"], [0, 0, 1, 1])
    assert model.predict(["ba", "zx"]).tolist() == [0, 1]


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def wide_indices(array):
    matrix = sparse.csr_array(array)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def repeated_entries(array):
    half = sparse.csr_matrix(array / 2)
    return sparse.csr_matrix((half.data.repeat(2), half.indices.repeat(2), 2 * half.indptr), half.shape)


CONTAINERS = {
    "float32": lambda A: A.astype(np.float32),
    "uint8": lambda A: A.astype(np.uint8),
    "big-endian": lambda A: A.astype(">f8"),
    "column-major": np.asfortranarray,
    "strided": lambda A: A.repeat(2, axis=1)[:, ::2],
    "read-only": read_only,
    "list": lambda A: A.tolist(),
    "pandas": pd.DataFrame,
    "polars": lambda A: pl.DataFrame(A, orient="row"),
    "csc": sparse.csc_matrix,
    "coo": sparse.coo_array,
    "64-bit indices": wide_indices,
    "repeated entries": repeated_entries,
}


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
def test_every_container_gives_the_same_model_and_answers(container, kernel):
    A = np.round(X * 3)
    plain = margrave.SVC(kernel=kernel, tol=1e-10).fit(A, y)
    other = margrave.SVC(kernel=kernel, tol=1e-10).fit(container(A), y)
    for model, queries in (other, container(A)), (other, A), (plain, container(A)):
        assert_allclose(model.decision_function(queries), plain.decision_function(A), atol=1e-7)


def test_pipeline_grid_search_and_pickle():
    raw = datasets.load_wine().data
    grid = {"svc__C": [0.1, 1, 10], "svc__gamma": [0.01, 0.1]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), m.SVC(break_ties=True)), grid).fit(raw, y)
        for m in (margrave, svm)
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert_array_equal(pickle.loads(pickle.dumps(ours)).decision_function(raw), ours.decision_function(raw))
    precomputed = cross_val_score(margrave.SVC(kernel="precomputed"), X @ X.T, y)
    assert_allclose(precomputed, cross_val_score(margrave.SVC(kernel="linear"), X, y))


def test_the_known_iris_example():
    iris = datasets.load_iris()
    rows = np.r_[0:20, 50:70, 100:120]
    model = margrave.SVC(C=10, gamma=8).fit(iris.data[rows], iris.target_names[iris.target[rows]])
    assert model.predict([[6.7, 3.1, 4.7, 1.5]]).tolist() == ["versicolor"]
