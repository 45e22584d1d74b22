"""Random problems against a plain reference. MARGRAVE_STRESS=5000 makes this the long run."""

import os
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from margrave import bayes
from tests.bayes import reference

PROBLEMS = int(os.environ.get("MARGRAVE_STRESS", 140))
# Each further type and layout is compiled afresh, which would take most of the quick run's time.
FORMS = ["C", "C", "CSR", "pandas"]
if "MARGRAVE_STRESS" in os.environ:
    FORMS += ["float32", "float32 F", "whole", "F", "strided", "read-only", "CSC", "CSR float32", "Polars"]
LIKELIHOODS = ["gaussian", "categorical", "multinomial", "bernoulli"]


def random_columns(rng, kind, y, width):
    rows, centres = len(y), rng.normal(size=(y.max() + 1, width))[y]
    if kind == "categorical":
        X = np.floor(rng.choice([1, 3, 100]) * np.abs(centres + rng.normal(size=(rows, width))))
        return X * 10 ** rng.uniform(-8, 8) - rng.integers(2) if rng.random() < 0.3 else X
    if kind == "gaussian":
        X = centres * rng.choice([0, 1, 30]) + rng.normal(size=(rows, width))
        X = X + X @ rng.normal(size=(width, width)) * rng.choice([0, 0.1, 1])
        X = np.round(X) if rng.random() < 0.2 else X
    else:
        X = rng.poisson(rng.choice([0.05, 1, 5]) * np.exp(centres)) * 1.0
    if kind == "gaussian" and rng.random() < 0.3:
        X = X + rng.normal(size=width) * 10 ** rng.uniform(0, 8)
    if rng.random() < 0.3:
        X = X * 10 ** rng.uniform(-8, 8, width)
    return X * 10 ** rng.uniform(-8, 8) if rng.random() < 0.4 else X


def random_model(rng, name, width):
    """Its parameters, and each column's likelihood."""
    spread = {"var_smoothing": rng.choice([1e-9, 1e-9, 1e-3, 0]), "ddof": rng.integers(2)}
    smoothing = {"alpha": rng.choice([1, 1, 0, 10 ** rng.uniform(-8, 8)])}
    if name == "NaiveBayes":
        kinds = rng.choice(LIKELIHOODS, width).tolist()
        return {"likelihoods": dict(enumerate(kinds)), **spread, **smoothing}, kinds
    parameters, kind = {
        "GaussianNB": (spread, "gaussian"),
        "NormalBayes": (
            {"shrinkage": rng.choice([0, 0, 0.3]), "shared_covariance": rng.random() < 0.2},
            "gaussian",
        ),
        "CategoricalNB": (smoothing, "categorical"),
        "MultinomialNB": (smoothing, "multinomial"),
        "ComplementNB": (smoothing | {"norm": smoothing["alpha"] > 0 and rng.random() < 0.3}, "multinomial"),
        "BernoulliNB": (smoothing | {"binarize": rng.choice([0, 0, 1.5])}, "bernoulli"),
    }[name]
    return parameters, [kind] * width


def random_rows(rng, kinds, rows, classes):
    shares = rng.dirichlet(np.full(classes, rng.choice([0.2, 10])))
    y = rng.choice(classes, rows, p=shares)
    X = np.empty((rows, len(kinds)))
    for kind in sorted(set(kinds)):
        X[:, np.equal(kinds, kind)] = random_columns(rng, kind, y, kinds.count(kind))
    if rng.random() < 0.3:
        repeated = rng.integers(rows // 2, size=rows)
        X, y = X[repeated], y[repeated]
    if rng.random() < 0.3:  # A column is constant, or constant in one class.
        column = rng.integers(len(kinds))
        X[(y == y[0]) | (rng.random() < 0.5), column] = X[0, column]
    if rng.random() < 0.2 and kinds[0] == kinds[-1]:
        X[:, -1] = 2 * X[:, 0]
    if rng.random() < 0.2:  # All but the first column are mostly empty.
        X[:, 1:][rng.random((rows, len(kinds) - 1)) < 0.95] = 0
    return X, y


def rounded(X, form):
    """The values that `form` can hold."""
    if form == "whole":
        return np.nan_to_num(X).round().clip(-(2**53), 2**53)
    return X.astype(np.float32).astype(float) if "float32" in form else X


def in_form(X, form):
    X = X.astype(np.float32 if "float32" in form else np.int64 if form == "whole" else float)
    X.flags.writeable = form != "read-only"
    names = [f"x{j}" for j in range(X.shape[1])]
    return {
        "F": np.asfortranarray,
        "float32 F": np.asfortranarray,
        "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
        "CSR": sparse.csr_matrix,
        "CSR float32": sparse.csr_array,
        "CSC": sparse.csc_matrix,
        "pandas": lambda X: pd.DataFrame(X, columns=names),
        "Polars": lambda X: pl.DataFrame(X, names, orient="row"),
    }.get(form, np.asarray)(X)


def train(rng, model, X, y, weights, form):
    """By one fit, by a stream of batches, or by merging two models."""

    def part(start, stop):
        own = None if weights is None else weights[start:stop]
        return {"X": in_form(X[start:stop], form), "y": y[start:stop], "sample_weight": own}

    way, cuts = rng.choice(["fit", "stream", "merge"]), np.unique(rng.integers(1, len(y), 5))
    if way == "fit":
        return model.fit(**part(0, len(y)))
    if way == "merge":
        other = type(model)(**model.get_params()).fit(**part(cuts[0], len(y)))
        return model.fit(**part(0, cuts[0])).merge(other)
    for start, stop in pairwise([0, *cuts, len(y)]):
        model.partial_fit(**part(start, stop))
    return model


def expected_naive(model, kinds, X, W, Q):
    parameters, scores, slack = model.get_params(), 0, 0
    for kind in sorted(set(kinds)):
        names = {"gaussian": ["var_smoothing", "ddof"], "bernoulli": ["alpha", "binarize"]}.get(
            kind, ["alpha", "norm"]
        )
        formula = reference.complement if "norm" in parameters else getattr(reference, kind)
        own = np.equal(kinds, kind)
        part = formula(
            X[:, own], W, Q[:, own], **{name: parameters[name] for name in names if name in parameters}
        )
        scores, slack = scores + part[0], slack + part[1]
    return scores, slack


def expected_normal(model, X, W, Q):
    """The model says which columns it set aside and which classes it repaired. Sound data allow neither."""
    weight, means, scatter = np.stack([reference.moments(X, w) for w in W], axis=1)
    variance, used = scatter / reference.divisor(weight, 1), model.gaussians_.columns
    deviation, size = np.sqrt(variance), np.nanmax(np.abs(X), axis=0, initial=0)
    is_off = np.abs(model.means_ - means) > 1e-14 * size
    assert not (is_off & (weight > 0)).any()
    if np.isnan(X).any():  # Correlations are then estimates, which have only to be possible ones.
        own = model.covariance_.astype(X.dtype)
        assert (
            np.abs(np.sqrt(own.diagonal(axis1=1, axis2=2)) - deviation) <= 1e-10 * deviation + 1e-14 * size
        ).all()
        unit = np.where(variance > 0, deviation, 1)
        assert np.linalg.eigvalsh((own / unit[:, None] / unit[:, :, None]).astype(float)).min() > -1e-6
    else:
        own = np.array([reference.covariance(X, w) for w in W])
    rows, has_spread = weight.max(axis=1), variance.any(axis=1)
    freedom = reference.divisor(weight, 1).max(axis=1) * has_spread
    pooled = np.tensordot(freedom / (freedom.sum() or 1), own, 1)
    is_sound = (variance > 1e-8 * variance.max(axis=0)).all() and max(map(reference.condition, own)) < 1e4
    if is_sound:
        assert len(used) == X.shape[1] and not model.repaired_.any()

    all_weight, centre, all_scatter = reference.moments(X, W.sum(axis=0))
    overall = (all_scatter / reference.divisor(all_weight, 0))[used]
    own, pooled = own[:, used[:, None], used], pooled[np.ix_(used, used)]
    within = np.diag(np.where(pooled.diagonal() > 1e-20 * overall, pooled.diagonal(), 0.1 * overall))
    kept = np.where(np.eye(len(used)), 1, 1 - model.shrinkage)
    own, pooled = own * kept, pooled * kept
    for c in range(len(W)):
        start = own[c] if has_spread[c] and not model.shared_covariance else pooled
        if model.repaired_.all():
            start = 0.72 * start + 0.08 * pooled + 0.2 * within
        elif model.repaired_[c]:
            n = max(rows[c], 1)
            share = max(0.1, len(used) / (len(used) + n))
            start = ((1 - 1e-8) * ((1 - share) * start + share * pooled) + 1e-8 * within) * (1 + 1 / n)
        own[c] = start
    return reference.normal(np.where(weight > 0, means, centre)[:, used], own, Q[:, used])


def check(seed):
    rng, name = np.random.default_rng(seed), bayes.__all__[seed % len(bayes.__all__)]
    rows, classes = rng.choice([4, 30, 200, 1000]), rng.choice([2, 2, 3, 5, 12, 20, 70, 150])
    width = rng.choice([1, 2, 5, 9, 23, 40] + [150] * (name != "NormalBayes"))
    parameters, kinds = random_model(rng, name, width)
    asked, form = rng.choice([1, 3, 45]), rng.choice(FORMS)
    X, y = random_rows(rng, kinds, rows + asked, classes)
    gaps = rng.random(X.shape) < rng.choice([0, 0, 0, 0.02, 0.4])
    gaps[: rows * rng.integers(2)] = False
    X = rounded(np.where(gaps, np.nan, X), form)
    X, y, Q = X[:rows], y[:rows], X[rows:]
    weights = None
    if rng.random() < 0.4:
        weights = rng.choice([0, 0.1, 1, 3], rows) * 10 ** rng.uniform(-1, 1, rows).round(rng.choice([-1, 9]))
        weights[[0, -1]] = 1
        weights *= 10 ** rng.uniform(-8, 8, classes)[y] if rng.random() < 0.2 else 1
        weights *= 10 ** rng.uniform(-8, 8) if rng.random() < 0.5 else 1
    parameters |= {
        "priors": rng.choice(["empirical", "uniform"]),
        "class_weight": rng.choice([None, None, "balanced"]),
    }
    model = train(rng, getattr(bayes, name)(**parameters), X, y, weights, form)

    np.testing.assert_array_equal(model.classes_, np.unique(y))
    W = (y == model.classes_[:, None]) * np.longdouble(1 if weights is None else weights)
    is_seen = W.any(axis=1)
    if model.class_weight:
        W[is_seen] *= W.sum() / is_seen.sum() / W[is_seen].sum(axis=1, keepdims=True)
    mass = is_seen if model.priors == "uniform" else W.sum(axis=1)
    if name == "NormalBayes":
        # A column that was set aside would stand in for a missing one.
        Q[np.isnan(Q).any(axis=1)[:, None] & ~np.isin(np.arange(width), model.gaussians_.columns)] = np.nan
        scores, slack = expected_normal(model, np.longdouble(X), W, np.longdouble(Q))
    else:
        scores, slack = expected_naive(model, kinds, np.longdouble(X), W, np.longdouble(Q))
    with np.errstate(divide="ignore", invalid="ignore"):
        log_prior = np.log(mass / mass.sum())
        expected = np.where(is_seen, np.minimum(scores + log_prior, np.finfo(float).max), -np.inf)
    check_answers(model, in_form(Q, form), expected, slack + 1e-12, log_prior)


def check_answers(model, Q, expected, slack, log_prior):
    joint = model.predict_joint_log_proba(Q)
    with np.errstate(invalid="ignore"):
        is_right = (joint == expected) | (np.abs(joint - expected) <= slack)
    assert is_right.all(), f"{joint[~is_right][0]} is not {expected[~is_right][0]} ± {slack[~is_right][0]}"
    joint[np.isinf(joint).all(axis=1)] = log_prior
    odds = np.exp(joint - joint.max(axis=1, keepdims=True))
    posterior = odds / odds.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.predict_proba(Q), posterior, rtol=1e-9, atol=1e-200)
    np.testing.assert_allclose(np.exp(model.predict_log_proba(Q)), posterior, rtol=1e-9, atol=1e-200)
    chosen = model.classes_.searchsorted(model.predict(Q))
    assert (odds[np.arange(len(odds)), chosen] > 1 - 1e-12).all()


@pytest.mark.parametrize("seed", range(PROBLEMS))
def test_a_random_problem_gets_the_reference_answers(seed):
    check(seed)
