"""Kernels and the optimality conditions in plain NumPy, from public attributes alone."""

import copy
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, lsq_linear, minimize
from scipy.spatial.distance import cdist


def dense(X):
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=float)


def kernel_matrix(name, A, B, gamma=1.0, coef0=0.0, degree=3):
    A, B = dense(A), dense(B)
    if name == "rbf":
        return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
    if name == "intersection":
        return np.minimum(A[:, None], B).sum(axis=2)
    if name == "chi2":
        both = A[:, None] + B
        return np.exp(-gamma * ((A[:, None] - B) ** 2 / np.where(both == 0, 1, both)).sum(axis=2))
    if name == "linear":
        return A @ B.T
    inner = gamma * A @ B.T + coef0
    return inner**degree if name == "poly" else np.tanh(inner)


def scores(model, X):
    return model.predict(X) if "SVR" in type(model).__name__ else model.decision_function(X)


def raw_outputs(model, X):
    """Rows × outputs, before any vote or calibration."""
    if hasattr(model, "classes_"):
        model = copy.copy(model).set_params(decision_function_shape="ovo")
        model._calibration = None
    return scores(model, X).reshape(len(X), -1)


class Output(NamedTuple):
    """One output's rows and, for each: β, its bounds, and t - f(x), which must be 0 where β is free."""

    beta: np.ndarray
    low: np.ndarray
    high: np.ndarray
    residual: np.ndarray
    total: float  # What Σβ must be.
    size: float  # Of the terms that f sums.


def outputs(model, X, y, weights=None):
    """Rebuild each output's problem. A linear model is evaluated through `coef_`, once that is checked."""
    name, X = type(model).__name__, dense(X)
    weights = np.ones(len(X)) if weights is None else np.asarray(weights, dtype=float)
    dual, support = dense(model.dual_coef_), model.support_
    groups = [(np.flatnonzero(weights), dual[0], None)]
    if name.endswith("SVC"):
        own = np.repeat(np.arange(len(model.classes_)), model.n_support_)
        assert np.array_equal(model.classes_[own], y[support])
        groups = []
        for i, j in combinations(range(len(model.classes_)), 2):
            rows = np.flatnonzero(np.isin(y, model.classes_[[i, j]]) & (weights > 0))
            positive = model.classes_[j if len(model.classes_) == 2 else i]
            groups.append((rows, dual[j - 1] * (own == i) + dual[i] * (own == j), positive))
    answers = raw_outputs(model, X)
    for number, (rows, coefficients, positive) in enumerate(groups):
        beta = np.zeros(len(X))
        beta[support] = coefficients
        if model.kernel == "linear":
            w = dense(model.coef_)[number]
            origin = 0 if name == "OneClassSVM" else np.median(X[rows], axis=0)
            mass = model.C * weights.sum() if name == "NuSVR" else np.abs(beta).sum()
            assert (np.abs(beta @ (X - origin) - w) <= 1e-10 * mass * np.abs(X - origin).max(0)).all()
            f, size = X[rows] @ w, (np.abs(X[rows]) @ np.abs(w)).max()
        else:
            K = kernel_matrix(model.kernel, X[rows], X[support], model.gamma_, model.coef0, model.degree)
            f, size = K @ coefficients, (np.abs(K) @ np.abs(coefficients)).max()
        f, beta, w = f + model.intercept_[number], beta[rows], weights[rows]
        assert np.abs(answers[rows, number] - f).max() <= 1e-9 * (size + abs(model.intercept_[number]))
        if name == "OneClassSVM":
            yield Output(beta, 0 * w, w, -f, model.nu * w.sum(), size)
        elif name.endswith("SVC"):
            signs = np.where(y[rows] == positive, 1.0, -1.0)
            C = model.C if name == "SVC" else np.abs(beta).sum() / (model.nu * w.sum())
            low, high = np.minimum(signs * C * w, 0), np.maximum(signs * C * w, 0)
            yield _with_loss(model, Output(beta, low, high, signs - f, 0, size))
        else:
            yield _with_loss(model, _regression(model, beta, w, y[rows] - f, size + np.abs(y).max()))


def _with_loss(model, output):
    """Under a squared loss a row's error is β / (2Cw), and no β has an outer bound."""
    if not getattr(model, "loss", "").startswith("squared"):
        return output
    beta, low, high, residual, total, size = output
    far = 2 * np.abs(beta).max() or 1
    return Output(
        beta, np.sign(low) * far, np.sign(high) * far, residual - beta / (2 * (high - low)), total, size
    )


def _regression(model, beta, weights, errors, size):
    bounds, zeros = model.C * weights, 0 * weights
    if type(model).__name__ == "SVR":
        epsilon = model.epsilon
    else:  # ε is free, so it is put midway through its range. It is positive only if all of ν is used.
        budget = model.nu * bounds.sum()
        assert np.abs(beta).sum() <= budget * (1 + 1e-9)
        least = max(
            errors[beta < bounds * (1 - 1e-9)].max(initial=0),
            -errors[beta > -bounds * (1 - 1e-9)].min(initial=0),
        )
        most = (np.sign(beta) * errors)[beta != 0].min(initial=least)
        epsilon = max(0, (least + most) / 2) if np.abs(beta).sum() >= budget * (1 - 1e-9) else 0
    sides = np.r_[np.maximum(beta, 0), np.minimum(beta, 0)]
    return Output(
        sides, np.r_[zeros, -bounds], np.r_[bounds, zeros], np.r_[errors - epsilon, errors + epsilon], 0, size
    )


def assert_optimal(model, X, y, weights=None):
    """The constraints hold, and no row is on the wrong side by more than `tol`."""
    for beta, low, high, residual, total, size in outputs(model, X, y, weights):
        slack = 1e-9 * (high - low)
        assert (beta >= low - slack).all() and (beta <= high + slack).all()
        assert abs(beta.sum() - total) <= 1e-9 * np.abs(beta).sum() + 1e-14 * (high - low).sum()
        can_rise, can_fall = beta < high - slack * (high != 0), beta > low + slack * (low != 0)
        top, bottom = residual[can_rise].max(initial=-np.inf), residual[can_fall].min(initial=np.inf)
        allowed = model.tol + 2e-12 * size
        assert max(top, -bottom) <= allowed
        if not type(model).__name__.startswith("Nu"):  # The ν forms have a gap in each of two groups.
            assert top - bottom <= allowed


def is_nu_infeasible(nu, y, weights):
    totals = np.bincount(y, weights)
    totals = totals[totals > 0]
    return nu > 2 * totals.min() / (totals.min() + totals.max())


def least_margin(nu, K, y, weights):
    """Over the class pairs, the least βᵀKβ of a feasible β, as a share of its greatest. Zero is no margin."""
    pairs = combinations(np.unique(y[weights > 0]), 2)
    members = (np.flatnonzero(np.isin(y, pair) & (weights > 0)) for pair in pairs)
    return min(_nearest_hulls(nu, K[np.ix_(rows, rows)], y[rows], weights[rows]) for rows in members)


def _nearest_hulls(nu, K, y, weights):
    sides, high = np.array([y == y.min(), y == y.max()]) * 1.0, weights / (nu * weights.sum() / 2)
    signs = sides[0] - sides[1]
    Q = K * np.outer(signs, signs) / (np.abs(K).max() or 1)
    values, vectors = np.linalg.eigh(Q)
    factor = (vectors * np.sqrt(values.clip(0))).T[values > 1e-15]
    wanted = np.r_[np.zeros(len(factor)), 1e3, 1e3]
    alpha = lsq_linear(np.vstack([factor, 1e3 * sides]), wanted, (0, high), "bvls", tol=1e-14).x
    if values[0] < -1e-10 and alpha @ Q @ alpha > 0:  # An indefinite kernel has local minima.
        starts = [alpha, *np.random.default_rng(0).uniform(0, high, (5, len(y)))]
        limits = {"bounds": Bounds(0, high), "constraints": LinearConstraint(sides, 1, 1), "tol": 1e-14}
        ends = [minimize(lambda a: (a @ Q @ a, 2 * Q @ a), start, jac=True, **limits) for start in starts]
        alpha = min(ends, key=lambda end: end.fun).x
    assert np.allclose(sides @ alpha, 1, rtol=1e-5)
    return alpha @ Q @ alpha
