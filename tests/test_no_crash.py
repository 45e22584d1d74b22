"""Edited models and damaged sparse matrices give the right answer or a clean error, and never a crash.

Each part runs in a child process, which prints a case before it tries it, so a crash names its cause.
`MARGRAVE_STRESS=5000` draws that many cases in each part, and `python tests/test_no_crash.py PART` runs one.
"""

import copy
import os
import pickle
import random
import subprocess
import sys
import tempfile
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import margrave
from margrave.bayes.gaussians import FullGaussians
from margrave.bayes.moments import measure
from margrave.tables import TableModel

CASES = int(os.environ.get("MARGRAVE_STRESS", 400))
Y = np.arange(24) % 3
X = np.random.default_rng(0).poisson(0.5 + 2 * (Y[:, None] == np.arange(6) % 3)).astype(float)
METHODS = ["predict", "predict_proba", "predict_joint_log_proba", "decision_function", "score_samples"]
REFUSALS = (ValueError, TypeError, AttributeError)


def linear_kernel(A, B):
    return A @ B.T


def estimators(family):
    if family == "bayes":
        mixed = margrave.NaiveBayes(likelihoods={0: "categorical", 1: "bernoulli", 2: "multinomial"})
        weighted = margrave.GaussianNB(class_weight={0: 3, 1: 1, 2: 0.5})
        return [mixed, weighted, *(getattr(margrave.bayes, name)() for name in margrave.bayes.__all__)]
    if family == "linear":
        classifier = partial(margrave.LinearSVC, warm_start=True)
        return [
            classifier(probability=True),
            margrave.LinearSVR(),
            classifier("l1"),
            classifier(multi_class="crammer_singer"),
        ]
    grid = {"C": [1, 4]}
    return [
        *(
            kind()
            for kind in (margrave.SVC, margrave.NuSVC, margrave.SVR, margrave.NuSVR, margrave.OneClassSVM)
        ),
        margrave.SVC(kernel="linear"),
        margrave.SVC(kernel=linear_kernel),
        margrave.SVC(probability=True, random_state=0),
        margrave.AutoSVC(param_grid=grid, cv=2),
        margrave.AutoSVR(param_grid=grid, cv=2),
    ]


def is_same(a, b):
    a, b = np.asarray(a), np.asarray(b)
    are_floats = a.dtype.kind == b.dtype.kind == "f"
    return a.shape == b.shape and (
        np.allclose(a, b, 1e-5, 1e-5, True) if are_floats else a.tolist() == b.tolist()
    )


def answers(model, rows):
    """Return the answer of each prediction method that does not refuse."""
    found = {}
    for method in METHODS:
        with suppress(*REFUSALS):
            found[method] = getattr(model, method)(rows)
    return found


# Editing a fitted model.

REPLACEMENTS = {
    "longer": lambda value: np.arange(100),
    "shorter": lambda value: value[:1],
    "reversed": lambda value: value[::-1],
    "larger": lambda value: value + 1000,
    "smaller": lambda value: value - 1,
    "text": lambda value: np.asarray(value).astype(str),
    "nested": lambda value: np.asarray(value)[None],
    "none": lambda value: None,
}
IN_PLACE = {
    "filled": lambda array: array.fill(10**6),
    "negated": lambda array: np.negative(array, out=array),
    "reshaped": lambda array: setattr(array, "shape", (-1, 1)),
}
PARAMETERS = [0, 1, -1, 0.5, 1000, True, None, "linear", "poly", "precomputed", "uniform", "ovo", [0.5, 0.5]]


def fields(owner):
    """Return the public values that can be reached from an object in one step, by name or key."""
    if isinstance(owner, dict | list):
        return dict(owner.items() if isinstance(owner, dict) else enumerate(owner))
    if sparse.issparse(owner):
        return {name: getattr(owner, name) for name in ("data", "indices", "indptr")}
    if not type(owner).__module__.startswith("margrave"):
        return {}
    is_model = hasattr(owner, "get_params")
    names = [name for name in dir(owner) if name[0] != "_" and (name[-1] == "_" or not is_model)]
    return {name: value for name in names if not callable(value := getattr(owner, name, len))}


def edit(model, rng):
    """Draw an edit. Return the path to what it changes, a description, and a function that makes it."""
    if rng.random() < 0.15:
        name, value = rng.choice(sorted(model.get_params(deep=False))), rng.choice(PARAMETERS)
        return "parameters", f"{name}={value!r}", partial(model.set_params, **{name: value})
    owner, path = model, []
    while True:
        name, value = rng.choice(list(fields(owner).items()))
        path.append(name)
        if not fields(value) or rng.random() < 0.2:
            break
        owner = value
    how = rng.choice([*REPLACEMENTS, *IN_PLACE, "deleted"])

    def apply():
        if how in IN_PLACE:
            IN_PLACE[how](value)
        elif isinstance(owner, dict | list):
            owner[name] = REPLACEMENTS.get(how, REPLACEMENTS["none"])(value)
        elif how == "deleted":
            delattr(owner, name)
        else:
            setattr(owner, name, REPLACEMENTS[how](value))

    return path, f"{path} {how}", apply


def reloaded(model, folder):
    margrave.save(model, Path(folder) / "m.margrave")
    return margrave.load(Path(folder) / "m.margrave")


def check_edits(family, rng, folder):
    forms = [X, sparse.csr_matrix(X), pd.DataFrame(X).add_prefix("x")]
    fitted = [(clone(model).fit(rows, Y), rows) for model in estimators(family) for rows in forms[:2]]
    fitted += [(clone(model).fit(forms[2], Y), forms[2]) for model in estimators(family)[:2]]
    for _ in range(CASES):
        original, rows = rng.choice(fitted)
        model, expected = copy.deepcopy(original), answers(original, rows)
        if rng.random() < 0.5:
            model.predict(rows)  # What a model caches for prediction must not go stale either.
        path, description, apply = edit(model, rng)
        yield f"{original!r} on {type(rows).__name__}: {description}"
        is_edited = False
        with suppress(*REFUSALS, LookupError, NotImplementedError):
            apply()
            is_edited = True
        if "feature_names_in_" in path and np.shape(getattr(model, "feature_names_in_", 0)) == (6,):
            rows = rows.set_axis(model.feature_names_in_, axis=1)  # The columns have been renamed.
        live = answers(model, rows)
        assert is_edited or live.keys() == expected.keys() >= {"predict"}, "A refused edit broke the model."
        if "classes_" in path and "predict" in live:
            holder = model.best_estimator_ if path[0] == "best_estimator_" else model
            expected["predict"] = np.asarray(holder.classes_)[expected["predict"]]
        are_weights = family == "linear" and path[0] in ("coef_", "intercept_")  # These may be assigned.
        if path != "parameters" and not are_weights:
            assert all(is_same(live[name], expected[name]) for name in live), "An answer changed."
        for restore in partial(reloaded, folder=folder), lambda model: pickle.loads(pickle.dumps(model)):
            saved = {}
            with suppress(*REFUSALS):
                saved = answers(restore(model), rows)
            assert all(is_same(saved[name], live[name]) for name in saved if name in live), (
                "The copy differs."
            )
        # These must not crash either: rows as wide as the edited model claims, and more learning.
        with suppress(*REFUSALS):
            answers(model, np.ones((3, min(model.n_features_in_, 2000))))
        with suppress(*REFUSALS):
            answers(model.merge(original).partial_fit(rows, Y), rows)
        with suppress(*REFUSALS):
            if family == "linear":  # A warm start must not trust the last fit's sizes.
                model.fit(rows[: rng.choice([12, 24])], Y[: rng.choice([12, 24])])


# Damaging a sparse matrix.


def put(array, value, at=-1):
    array = array.astype(np.int64)
    array[at] = value
    return array


def strided(array):
    return np.repeat(array, 2, axis=-1)[..., ::2]


def read_only(array):
    array.flags.writeable = False
    return array


HARMLESS = {
    "strided": strided,
    "reversed in memory": lambda array: array[::-1].copy()[::-1],
    "byte-swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "int64": lambda array: array.astype(np.int64),
    "int16": lambda array: array.astype(np.int16),
    "read-only": read_only,
}
HARMFUL = {
    "cut short": lambda array: array[:-1],
    "emptied": lambda array: array[:0],
    "nested": lambda array: array[None],
    "text": lambda array: np.full(array.shape, "x"),
    "none": lambda array: None,
}
HARMFUL_TO_INDICES = {
    "negative": lambda array: put(array, -1),
    "too large": lambda array: put(array, 10**6),
    "too large inside": lambda array: put(array, 10**6, 1),
    "wrapping to 0 in int32": lambda array: put(array, 2**32),
    "fractional": lambda array: array + 0.5,
}


def damage(matrix, rng):
    """Alter a matrix in place. Return a description, and whether it still holds the same values."""
    form = matrix.format
    if rng.random() < 0.1 and form in ("csr", "csc", "bsr", "coo", "lil", "dok"):
        matrix._shape = rng.choice([(matrix.shape[0], 2), (2, matrix.shape[1]), (-1, -1)])
        return f"shape {matrix._shape}", False
    if form == "dok":
        key = rng.choice([(10**6, 0), (0, 10**6), (-1, 0), (0.5, 0), (1, 2, 3), "key"])
        matrix._dict[key] = 1.0
        return f"key {key}", False
    if form == "lil":
        part, extra = rng.choice([("rows", 1), ("data", 1.0), ("both", 10**6), ("both", -1), ("both", "x")])
        for name in ("rows", "data") if part == "both" else [part]:
            getattr(matrix, name)[-1].extend([extra] * 500)
        return f"{part} extended by {extra}", False
    parts = {"coo": ["data", 0, 1], "dia": ["data", "offsets"]}.get(form, ["data", "indices", "indptr"])
    part = rng.choice(parts)
    changes = HARMLESS | HARMFUL | ({} if part in ("data", "offsets") else HARMFUL_TO_INDICES)
    how = rng.choice(list(changes))
    if part in (0, 1):
        matrix.coords = tuple(
            changes[how](own) if at == part else own for at, own in enumerate(matrix.coords)
        )
    else:
        setattr(matrix, part, changes[how](getattr(matrix, part)))
    return f"{part} {how}", how in HARMLESS


def entry_points(model):
    """Return each call that takes rows, and each that must refuse a sparse y or sparse weights."""
    calls = {name: getattr(model, name) for name in METHODS if hasattr(model, name)}
    calls["fit"] = lambda rows: clone(model).fit(rows, Y).predict(X)
    vectors = {"fit weights": lambda values: clone(model).fit(X, Y, sample_weight=values)}
    if hasattr(model, "score"):
        calls["score"] = lambda rows: model.score(rows, Y)
        vectors["fit y"] = lambda values: clone(model).fit(X, values)
        vectors["score y"] = lambda values: model.score(X, values)
        vectors["score weights"] = lambda values: model.score(X, Y, values)
    if hasattr(model, "partial_fit"):
        calls["partial_fit"] = lambda rows: copy.copy(model).partial_fit(rows, Y).predict_proba(X)
        vectors["partial_fit classes"] = lambda values: copy.copy(model).partial_fit(X, Y, values)
        vectors["partial_fit weights"] = lambda values: copy.copy(model).partial_fit(X, Y, None, values)
    if hasattr(model, "explain"):
        calls["explain"] = lambda rows: model.explain(rows).log_odds
    return [(f"{model!r}.{name}", call, name in calls) for name, call in (calls | vectors).items()]


def check_sparse(family, rng, _):
    points = [point for model in estimators(family) for point in entry_points(model.fit(X, Y))]
    if family == "bayes":
        gaussians = FullGaussians.from_covariances(X[:2], np.eye(6)[None])
        points += [
            ("measure", lambda rows: measure(rows, Y, 3).scatter, True),
            ("measure, full", lambda rows: measure(rows, Y, 3, full=True).scatter, True),
            ("measure weights", lambda values: measure(X, weights=values), False),
            ("log_density", gaussians.log_density, True),
        ] * 2
    elif family == "svm":
        points += [("a kernel's result", None, True)] * 4
        table = TableModel(margrave.SVC()).fit(sparse.csr_matrix(X), Y)
        points += [
            ("TableModel.fit", lambda rows: clone(table).fit(rows, Y).predict(X), True),
            ("TableModel.predict", table.predict, True),
        ] * 2
    for _ in range(CASES):
        name, call, takes_rows = rng.choice(points)
        form = rng.choice(["csr", "csc", "coo", "bsr", "dia", "lil", "dok"]) + rng.choice(
            ["_matrix", "_array"]
        )
        values = X if takes_rows else Y[:, None] + 1.0
        if call is None:
            values, call = X @ X.T, lambda K: margrave.SVC(kernel=lambda *_: K).fit(X, Y).intercept_
        matrix = getattr(sparse, form)(values)
        description, is_sound = damage(matrix, rng)
        yield f"{name} on a {form}: {description}"
        if not takes_rows or not is_sound:
            with pytest.raises(ValueError if takes_rows else REFUSALS):
                call(matrix)
        else:
            assert is_same(call(matrix), call(sparse.csr_matrix(values))), "The answer is wrong."


PARTS = {
    f"{family}-{kind}": partial(check, family)
    for family in ("bayes", "svm", "linear")
    for kind, check in (("edits", check_edits), ("sparse", check_sparse))
}


@pytest.mark.parametrize("part", PARTS)
def test_the_answer_is_right_or_the_error_clean(part):
    done = subprocess.run(
        [sys.executable, "-X", "faulthandler", __file__, part], capture_output=True, text=True
    )
    cases = done.stdout.splitlines()
    assert done.returncode == 0, f"{cases[-1:]}\n{done.stderr[-3000:]}"
    assert len(cases) == CASES


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        for case in PARTS[sys.argv[1]](random.Random(0), scratch):
            print(" ".join(case.split()), flush=True)
