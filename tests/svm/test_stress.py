"""Random problems through the independent check. MARGRAVE_STRESS=5000 makes this the long run."""

import os
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import margrave
from tests.svm.oracle import assert_optimal, dense, is_nu_infeasible, kernel_matrix, least_margin, scores

MODELS = ["SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR"]
SQUARED_LOSSES = {"SVC": "squared_hinge", "SVR": "squared_epsilon_insensitive"}
KERNELS = ["linear", "linear", "rbf", "rbf", "poly", "sigmoid", "chi2", "intersection"]


def random_problem(seed):
    rng = np.random.default_rng(seed)
    name, kernel = rng.choice(MODELS), str(rng.choice(KERNELS))
    rows, columns = int(rng.choice([6, 30, 100, 400])), int(rng.choice([1, 2, 5, 20, 60]))
    X = rng.normal(size=(rows, columns))
    if rng.random() < 0.3:
        X = np.round(X)
    if rng.random() < 0.3:
        X = X[rng.integers(rows // 2, size=rows)]
    signal = X @ rng.normal(size=columns) / np.sqrt(columns) + rng.choice([0, 0.3, 2]) * rng.normal(size=rows)
    y = (
        signal * 10 ** rng.uniform(-3, 3)
        if "SVR" in name
        else signal.argsort().argsort() * rng.integers(2, 4) // rows
    )
    if rng.random() < 0.3:
        X = X * 10 ** rng.uniform(-3, 3, columns)
    if rng.random() < 0.3:
        X = X + rng.normal(size=columns) * 10 ** rng.uniform(0, 5)
    if rng.random() < 0.5:
        X = X * 10 ** rng.uniform(-8, 8)
    X = np.abs(X) if kernel in ("chi2", "intersection") else X
    weights = None
    if rng.random() < 0.3:
        weights = rng.choice([0.0, 0.5, 1, 3], rows) if rows > 6 else rng.uniform(0.5, 2, rows)
    parameters = {
        "kernel": kernel,
        "coef0": float(rng.choice([0, 1])),
        "cache_size": rng.choice([0.01, 2000]),
    }
    if name in ("SVC", "SVR", "NuSVR"):
        parameters["C"] = 10 ** rng.uniform(-3, 4)
    if name != "SVC" and name != "SVR":
        parameters["nu"] = rng.uniform(0.05, 0.9)
    if name in SQUARED_LOSSES and kernel != "sigmoid" and seed % 3 == 0:
        parameters["loss"] = SQUARED_LOSSES[name]
    model = getattr(margrave, name)(**parameters, max_time=30)
    return model, sparse.csr_matrix(X) if rng.random() < 0.25 else X, y, weights


def assert_rightly_refused(model, X, y, weights):
    """ν is infeasible, or so small that the classes' reduced hulls meet."""
    X, weights = dense(X), np.ones(len(y)) if weights is None else weights
    if not is_nu_infeasible(model.nu, y, weights):
        gamma = margrave.SVC(kernel=model.kernel, max_time=1e-9).fit(X, y, weights).gamma_
        X = X - np.median(X, axis=0) if model.kernel == "linear" else X
        K = kernel_matrix(model.kernel, X, X, gamma, model.coef0)
        assert least_margin(model.nu, K, y, weights) < 1e-9  # SciPy's solver gets no nearer to zero.


def check(seed):
    """Return how the fit ended. It is optimal, or says that it is not."""
    model, X, y, weights = random_problem(seed)
    refusal = None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            model.fit(X, y, weights)
        except ValueError as error:
            refusal = str(error)
    assert all("float64 cannot resolve" in str(warning.message) for warning in caught)
    if refusal:
        assert isinstance(model, margrave.NuSVC) and "nu=" in refusal
        with warnings.catch_warnings(action="ignore"):
            assert_rightly_refused(model, X, y, weights)
        return "refused"
    values = scores(model, X)
    assert np.isfinite(values).all()
    assert_array_equal(np.concatenate([scores(model, X[:1]), scores(model, X[1:])]), values)
    labels = np.r_[model.predict(X[:1]), model.predict(X[1:4]), model.predict(X[4:])]
    assert_array_equal(labels, model.predict(X))
    if hasattr(model, "classes_"):
        assert_array_equal(
            labels, model.classes_[values.argmax(axis=1) if values.ndim == 2 else (values > 0) * 1]
        )
    if not caught:
        assert_optimal(model, X, y, weights)
    return "warned" if caught else "optimal"


@pytest.mark.parametrize("first", range(0, int(os.environ.get("MARGRAVE_STRESS", 150)), 50))
def test_a_fit_is_optimal_or_says_that_it_is_not(first):
    endings = [check(seed) for seed in range(first, first + 50)]
    assert endings.count("warned") <= 1
    assert endings.count("refused") <= 9  # One problem in five is a NuSVC, with ν drawn at random.


def test_rows_of_very_different_sizes_do_not_stall_a_fit():
    """Rounding in the large rows can make this kernel look indefinite to the interior-point method."""
    assert check(350) == "refused"


@pytest.mark.parametrize("seed", [1865, 1978, 3265, 4321])
def test_the_active_set_method_keeps_both_sums_of_a_nu_regression(seed):
    """Where ε is 0 both variables of a row are free, and their kernel is singular."""
    assert check(seed) == "optimal"
