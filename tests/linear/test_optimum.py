"""Every method reaches the optimum that scikit-learn's LIBLINEAR reaches, and its gap is an honest bound."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.utils.class_weight import compute_class_weight

from margrave import LinearSVC, LinearSVR

CLASSIFIERS = [{}, {"loss": "hinge"}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}]
REGRESSORS = [{}, {"epsilon": 0.3}, {"loss": "squared_epsilon_insensitive", "epsilon": 0.3}]


def objective(model, X, y, weights=None):
    """The objective of each of a model's problems, from its definition."""
    W, C = np.atleast_2d(model.coef_), model.C * (np.ones(len(y)) if weights is None else weights)
    f = X @ W.T + model.intercept_
    W = np.column_stack([W, np.full(len(W), model.intercept_) / model.intercept_scaling])
    power, penalty = 1 + model.loss.startswith("squared"), np.square(W).sum(axis=1) / 2
    if not hasattr(model, "classes_"):
        return penalty + C @ np.maximum(np.abs(y[:, None] - f) - model.epsilon, 0) ** power
    own = y[:, None] == model.classes_
    multipliers = compute_class_weight(model.class_weight, classes=model.classes_, y=y, sample_weight=weights)
    if model.multi_class == "crammer_singer":
        f, penalty = (f * [-0.5, 0.5], penalty / 2) if len(W) == 1 else (f, penalty)
        return penalty.sum(keepdims=True) + C * (own @ multipliers) @ ((f + ~own).max(axis=1) - f[own])
    costs = (own @ multipliers)[:, None] if len(W) == 1 else np.where(own, multipliers, 1)
    losses = np.maximum(1 - np.where(own[:, -len(W) :], f, -f), 0) ** power
    return (np.abs(W).sum(axis=1) if model.penalty == "l1" else penalty) + C @ (costs * losses)


def data(shape, classes, seed=0):
    """Rows that call for Newton's method (tall), for sweeps (text), or for both in turn (coded)."""
    generator = np.random.default_rng(seed)
    if shape == "tall":
        X = generator.normal(size=(200, 6))
    elif shape == "text":
        X = sparse.random(500, 1500, 0.02, "csr", rng=generator) / 2
    else:
        codes = sparse.csr_matrix((np.ones(900), (range(900), generator.integers(0, 300, 900))), (900, 300))
        X = sparse.hstack([3 * generator.normal(size=(900, 3)), codes], "csr")
    f = X @ generator.normal(size=(X.shape[1], max(classes, 1)))
    f = f / f.std() + generator.normal(size=f.shape) / 2
    return X, f.argmax(axis=1) if classes else f[:, 0] + 1, generator.integers(0, 4, len(f)) / 2


def check_against_peer(model, X, y, weights=None):
    peer = getattr(svm, type(model).__name__)()
    shared = {name: value for name, value in model.get_params().items() if name in peer.get_params()}
    with warnings.catch_warnings(action="ignore"):
        peer.set_params(**shared | {"tol": 1e-6, "max_iter": 3000, "random_state": 0}).fit(X, y, weights)
    model.fit(X, y, weights)
    ours, theirs = objective(model, X, y, weights), objective(peer, X, y, weights)
    assert model.stop_reason_ == "optimal"
    np.testing.assert_allclose(model.objective_, ours, rtol=1e-8)
    assert (model.optimality_gap_ <= model.tol).all()
    assert (ours * (1 - model.optimality_gap_) <= theirs * (1 + 1e-9)).all()  # The dual is a lower bound.
    return ours, theirs


@pytest.mark.parametrize("shape", ["tall", "text", "coded"])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("parameters", CLASSIFIERS)
def test_classifiers(shape, classes, parameters):
    model = LinearSVC(C=2.0, intercept_scaling=2.0, class_weight={0: 2.0, 1: 0.5}, **parameters)
    np.testing.assert_allclose(*check_against_peer(model, *data(shape, classes)), rtol=2e-3)


@pytest.mark.parametrize("shape", ["tall", "text", "coded"])
@pytest.mark.parametrize("parameters", REGRESSORS)
def test_regressors(shape, parameters):
    np.testing.assert_allclose(*check_against_peer(LinearSVR(**parameters), *data(shape, 0)), rtol=2e-3)


@pytest.mark.parametrize("shape", ["tall", "text"])
@pytest.mark.parametrize("parameters", CLASSIFIERS)
def test_without_an_intercept(shape, parameters):
    model = LinearSVC(fit_intercept=False, class_weight="balanced", **parameters)
    np.testing.assert_allclose(*check_against_peer(model, *data(shape, 3)), rtol=2e-3)
    assert model.intercept_ == 0.0


def test_the_first_column_enters_where_it_should():
    X, y, _ = data("tall", 2)
    least = svm.l1_min_c(X, y)
    assert not LinearSVC("l1", C=0.99 * least).fit(X, y).coef_.any()
    assert np.count_nonzero(LinearSVC("l1", C=1.01 * least).fit(X, y).coef_) == 1


def test_the_squared_loss_without_a_tube_is_ridge_regression():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    model = LinearSVR(loss="squared_epsilon_insensitive", C=3.0).fit(X, y)
    A = np.column_stack([X, np.ones(len(X))])
    expected = np.linalg.solve(A.T @ A + np.eye(11) / 6, A.T @ y)
    np.testing.assert_allclose(np.append(model.coef_, model.intercept_), expected, rtol=1e-7)


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
@pytest.mark.parametrize("parameters", CLASSIFIERS)
def test_unscaled_columns_converge(load, parameters):
    X, y = load(return_X_y=True)
    X[:, 0] *= 1e4
    model = LinearSVC(**parameters).fit(X, y)
    assert model.stop_reason_ == "optimal"
    np.testing.assert_allclose(model.objective_, objective(model, X, y), rtol=1e-6)
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize(
    "scale", [1e-12, 1e-3, np.append(1e6, np.ones(199))], ids=["tiny", "small", "one huge"]
)
@pytest.mark.parametrize("model", [LinearSVC(loss="hinge"), LinearSVR()])
def test_wide_rows_converge_at_any_scale(model, scale):
    X = np.random.default_rng(0).normal(size=(300, 200))
    assert model.fit(X * scale, 3 + (X[:, :3].sum(axis=1) > 1)).stop_reason_ == "optimal"


@pytest.mark.parametrize("shape", ["tall", "text"])
@pytest.mark.parametrize("far", [1e8, -1e30])
def test_a_far_target_counts_no_more_than_a_near_one_on_its_side(shape, far):
    X, y, _ = data(shape, 0)
    y[:3] = 20 * np.sign(far)
    expected = LinearSVR(tol=1e-9).fit(X, y).predict(X)
    y[:3] = far
    model = LinearSVR().fit(X, y)
    assert model.stop_reason_ == "optimal"
    np.testing.assert_allclose(model.objective_, objective(model, X, y))
    np.testing.assert_allclose(model.predict(X), expected, atol=0.05)


def test_a_far_target_that_the_model_can_reach_is_fitted():
    X, _, _ = data("tall", 0)
    X[0] *= 1e6
    np.testing.assert_allclose(LinearSVR().fit(X, X @ np.arange(6)).coef_, np.arange(6), atol=1e-3)


@pytest.mark.parametrize(("shape", "offset"), [((300, 6), 1e5), ((40, 300), 100)])
def test_the_l1_penalty_converges_on_columns_far_from_0(shape, offset):
    X = np.random.default_rng(0).normal(size=shape)
    model = LinearSVC("l1", max_iter=50).fit(X + offset, np.digitize(X[:, :6] @ np.arange(6), [-4, 4]))
    assert model.stop_reason_ == "optimal"


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(0, 2**31),
    st.integers(4, 40),
    st.sampled_from([1, 3, 20, 200]),
    st.sampled_from([1e-3, 1.0, 100.0]),
    st.sampled_from([(LinearSVC, p) for p in CLASSIFIERS] + [(LinearSVR, p) for p in REGRESSORS]),
)
def test_small_problems_with_ties_and_empty_rows(seed, rows, columns, C, kind):
    generator = np.random.default_rng(seed)
    X = generator.integers(-1, 3, (rows, columns)) * (generator.random((rows, 1)) < 0.9) * 1.0
    model, y = kind[0](C=C, fit_intercept=bool(seed % 3), **kind[1]), generator.permutation(rows) % 3
    model.fit(X, y)
    assert model.stop_reason_ == "optimal"
    np.testing.assert_allclose(model.objective_, objective(model, X, y), rtol=1e-7, atol=1e-12)
    best = objective(model, X, y)
    model.coef_ = model.coef_ * (1 + generator.normal(size=model.coef_.shape) / 50)
    assert (objective(model, X, y) >= best * (1 - 1e-4)).all()
