"""Nothing that a user does to a fitted model can crash it, or part it from a saved copy."""

import copy
import gzip
import pickle
import pickletools
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

import margrave
from margrave import SVC, SVR, AutoSVC, AutoSVR, NuSVC, OneClassSVM
from margrave.kernels.functions import Kernel
from margrave.kernels.rows import dense
from margrave.runtime.errors import InputError
from margrave.svm import base
from margrave.svm.machine import Machine

X, y = load_iris(return_X_y=True)
X, y = X[::3], y[::3]
CASES = {
    "rbf": (SVC(probability=True), X),
    "sparse linear": (SVC(kernel="linear"), sparse.csr_matrix(X)),
    "sparse rbf": (SVR(), sparse.csr_matrix(X)),
    "precomputed": (NuSVC(kernel="precomputed"), X @ X.T),
    "function": (SVC(kernel=laplacian_kernel), X.tolist()),
    "one class": (OneClassSVM(), X),
    "search": (AutoSVC({"C": [1, 10]}, cv=2), X),
}
RECORDS, UNFITTED = pickle.loads(
    gzip.decompress((Path(__file__).parent / "saved_by_0_2_0" / "models.pickle.gz").read_bytes())
)


@pytest.fixture(params=CASES)
def fitted(request):
    model, rows = CASES[request.param]
    return clone(model).fit(copy.deepcopy(rows), y), rows


def answers(model, rows):
    names = "predict", "decision_function", "predict_proba"
    return [getattr(model, name)(rows).tolist() for name in names if hasattr(model, name)]


def reloaded(model):
    return pickle.loads(pickle.dumps(model))


def public_attributes(model):
    names = [name for name in dir(model) if name.endswith("_") and name[0] != "_"]
    return {name: getattr(model, name) for name in names if hasattr(model, name)}


def spoil(value):
    """Make every edit in place that the value allows."""
    if isinstance(value, np.ndarray):
        with suppress(ValueError):
            value[...] = 10**6
        value.shape = (1, *value.shape)
    elif sparse.issparse(value):
        spoil([value.data, value.indices, value.indptr])
        value.indices = np.full(value.indices.size, 10**9)
    elif isinstance(value, Machine):
        spoil([getattr(value, field.name) for field in fields(value)])
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            spoil(item)
        if not isinstance(value, tuple):
            value.clear()


@pytest.mark.parametrize("has_predicted", [False, True])
def test_edits_in_place_reach_neither_the_live_nor_the_saved_model(fitted, has_predicted):
    model, rows = fitted
    expected = answers(model if has_predicted else reloaded(model), rows)
    svm = getattr(model, "best_estimator_", model)
    machine, state = svm.machine_, svm.export_state()
    for values in public_attributes(model), public_attributes(svm), state:
        spoil([value for name, value in values.items() if not name.startswith("classes")])
    spoil(machine)
    assert answers(model, rows) == answers(reloaded(model), rows) == expected
    assert not hasattr(machine, "predictor")


def test_fitted_arrays_refuse_an_edit(fitted):
    model, _ = fitted
    for name, value in public_attributes(model).items():
        if name not in ("classes_", "n_features_in_"):
            with pytest.raises(AttributeError):
                setattr(model, name, value)
            if isinstance(value, np.ndarray) or sparse.issparse(value):
                assert not (value.data if sparse.issparse(value) else value).flags.writeable, name


def test_a_later_edit_of_the_training_rows_changes_nothing(fitted):
    model, rows = fitted
    model.fit(training := copy.deepcopy(rows), labels := y.copy())
    expected = answers(reloaded(model), rows)
    spoil([training, labels])
    assert answers(model, rows) == expected


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("classes_", value) for value in (np.arange(100), np.arange(2), np.eye(3), None)),
        *(("n_features_in_", value) for value in (1, 4000, None)),
        ("feature_names_in_", np.array(["a"])),
    ],
)
def test_an_attribute_of_another_size_is_refused(fitted, name, value):
    model, rows = fitted
    if name == "classes_" and not hasattr(model, name):
        value, name = 0, "n_features_in_"
    setattr(model, name, value)
    for call in lambda: model.predict(rows), lambda: pickle.dumps(model):
        with pytest.raises(InputError, match=f"{name} was changed"):
            call()


@pytest.mark.parametrize("model", [SVC(), SVC(probability=True), AutoSVC({"C": [1]})], ids=str)
def test_classes_can_be_renamed(model, tmp_path):
    names = np.array(["z", "a", "m"])
    expected = names[model.fit(X, y).predict(X)]
    model.classes_ = names
    margrave.save(model, tmp_path / "model.margrave")
    for each in model, reloaded(model), margrave.load(tmp_path / "model.margrave"):
        assert_array_equal(each.predict(X), expected)


@pytest.mark.parametrize(
    "changes",
    [
        {"kernel": "precomputed", "gamma": 9, "degree": 1},
        {"kernel": "chi2", "probability": False},
        {"decision_function_shape": "ovo", "break_ties": False},
    ],
)
def test_parameters_set_after_a_fit_affect_live_and_saved_models_alike(fitted, changes):
    model, rows = fitted
    labels = model.predict(rows)
    model.set_params(**{name: changes[name] for name in changes.keys() & model.get_params()})
    assert_array_equal(model.predict(rows), labels)
    assert answers(reloaded(model), rows) == answers(model, rows)


def with_entry(matrix, part, position, value):
    matrix = matrix.copy()
    getattr(matrix, part)[position] = value
    return matrix


DAMAGE = {
    "column": ("vectors", lambda vectors: with_entry(vectors, "indices", 0, 4)),
    "negative column": ("weights", lambda weights: with_entry(weights, "indices", 0, -1)),
    "row start": ("vectors", lambda vectors: with_entry(vectors, "indptr", 2, 0)),
    "last row": ("weights", lambda weights: with_entry(weights, "indptr", -1, 10**6)),
    "not a number": ("vectors", lambda vectors: with_entry(vectors, "data", 0, np.nan)),
    "format": ("vectors", sparse.csc_matrix),
    "no weights": ("weights", lambda _: None),
    "weights of another kernel": ("kernel", lambda kernel: kernel | {"name": "rbf"}),
    "text for gamma": ("kernel", lambda kernel: kernel | {"gamma": "1"}),
    "text for a kernel": ("kernel", lambda _: "rbf"),
    "sparse coefficients": ("coefficients", sparse.csr_matrix),
    "float32": ("intercepts", np.float32),
    "counts": ("counts", lambda counts: counts + 1),
    "negative count": ("counts", lambda counts: counts + np.array([-99, 99, 0])),
    "support": ("support", lambda support: support[1:]),
}


@pytest.mark.parametrize(("field", "damage"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_state_is_refused_and_changes_nothing(field, damage):
    model = SVC(kernel="linear").fit(sparse.csr_matrix(X), y)
    expected, pickled = answers(model, X), model.__getstate__()
    machine = pickled["state"]["machine"]
    machine[field] = damage(machine[field])
    with pytest.raises(InputError):
        model.import_state(pickled["state"])
    with pytest.raises(InputError):
        SVC().__setstate__(pickled)
    assert answers(model, X) == expected


@settings(max_examples=150)
@given(st.sampled_from(list(CASES)[:4]), st.data())
def test_a_state_with_any_index_changed_is_refused_or_predicts_as_its_arrays_say(name, data):
    model, rows = CASES[name]
    state = copy.deepcopy(clone(model).fit(rows, y).export_state())
    parts = state["machine"].values()
    arrays = [
        getattr(part, each) for part in parts if sparse.issparse(part) for each in ("indices", "indptr")
    ]
    array = data.draw(st.sampled_from([*arrays, state["machine"]["support"], state["machine"]["counts"]]))
    array[data.draw(st.integers(0, len(array) - 1))] = data.draw(st.integers(-2, 60) | st.just(2**31 - 1))
    try:
        (model := clone(model)).import_state(state)
    except InputError:
        return
    machine = model.machine_
    if machine.weights is not None:
        expected = X @ dense(machine.weights).T
    elif machine.kernel is None:
        expected = rows[:, machine.support] @ machine.by_output().T
    else:
        expected = rbf_kernel(X, machine.vectors, model.gamma_) @ machine.by_output().T
    assert_allclose(
        model._machine.predictor.evaluate(rows, np.transpose, 1), expected + model.intercept_, atol=1e-8
    )


def test_a_regressor_refuses_a_classifiers_state():
    with pytest.raises(InputError, match="number of classes"):
        SVR().import_state(SVC().fit(X, y).export_state())


def test_an_estimator_is_built_from_a_machine():
    vectors, counts = np.array([[0.0], [2]]), np.array([1, 1])
    machine = Machine(Kernel("rbf", 0.5), vectors, np.arange(2), counts, np.array([[-1.0, 1]]), np.zeros(1))
    model = SVC.from_machine(machine, 1, classes=np.array(["a", "b"]), C=3, class_weight={"b": 2})
    assert_allclose(model.decision_function([[2]]), 1 - np.exp(-2))
    assert model.predict([[0.9], [1.1]]).tolist() == ["a", "b"]
    assert (model.C, model.gamma, model.stop_reason_, *model.class_weight_) == (3, 0.5, "imported", 1, 2)
    with pytest.raises(InputError, match="vectors"):
        SVC.from_machine(machine, 2, classes=np.array(["a", "b"]))


def test_a_pickle_names_only_public_classes(fitted):
    words = {word for _, word, _ in pickletools.genops(pickle.dumps(fitted[0])) if isinstance(word, str)}
    assert {word for word in words if word.startswith("margrave")} == {"margrave"}


def shared_letters(A, B):
    return [[len(set(a) & set(b)) for b in B] for a in A]


def test_a_model_whose_rows_have_no_width_pickles():
    model = SVC(kernel=laplacian_kernel).fit(X, y).set_params(kernel=shared_letters)
    assert reloaded(model.fit(["aab", "abc", "xyz", "xxy"], [0, 0, 1, 1])).predict(["zx"]).tolist() == [1]


@pytest.mark.parametrize("name", RECORDS)
def test_what_0_2_0_saved_opens_whole(name, tmp_path):
    record = RECORDS[name]
    rows = pd.DataFrame(record["rows"]) if isinstance(record["rows"], dict) else record["rows"]
    models = [pickle.loads(record["pickle"])]
    if record["file"]:
        (path := tmp_path / "model.margrave").write_bytes(record["file"])
        models.append(margrave.load(path))
    for model in *models, reloaded(models[0]):
        for method, expected in record["answers"].items():
            if expected.dtype.kind == "f":
                assert_allclose(getattr(model, method)(rows), expected, rtol=1e-12, atol=1e-12)
            else:
                assert_array_equal(getattr(model, method)(rows), expected)
        for attribute, expected in record["attributes"].items():
            assert_array_equal(dense(getattr(model, attribute)), dense(expected), attribute)


def test_unfitted_pickles_of_0_2_0_open():
    svc, search = pickle.loads(UNFITTED)
    assert svc.get_params() == SVC(C=3, cache_size=2000).get_params()
    assert search.get_params() == AutoSVR(C=3, cache_size=2000).get_params()
    assert svc.fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("model", [SVC(), AutoSVC({"C": [1]}, cv=2)], ids=["fit", "search"])
@pytest.mark.parametrize(
    ("allowance", "threads", "cache_size", "expected"),
    [(64e9, 8, None, 2e9), (5e8, 8, None, 2.5e8), (8e9, 1, None, 5e8), (5e8, 8, 400, 4e8)],
    ids=["large machine", "container", "one of eight workers", "given"],
)
def test_the_default_cache_fits_in_memory(model, allowance, threads, cache_size, expected, monkeypatch):
    budgets, make_gram = [], base.make_gram
    monkeypatch.setattr(base, "available_bytes", lambda: allowance)
    monkeypatch.setattr(base, "thread_count", {None: threads, -1: 8}.get)
    monkeypatch.setattr(base, "make_gram", lambda *a, **k: budgets.append(a[-1]) or make_gram(*a, **k))
    clone(model).set_params(cache_size=cache_size).fit(X, y)
    assert set(budgets) == {expected}


def test_a_model_keeps_none_of_the_arrays_that_it_was_built_from():
    state = SVC().fit(X, y).export_state()
    coefficients = state["machine"]["coefficients"] = state["machine"]["coefficients"].copy()
    (model := SVC()).import_state(state)
    expected = model.predict(X)
    coefficients *= -1
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), expected)


def test_renaming_a_copy_in_place_leaves_the_original_alone():
    model = SVC().fit(X, y)
    copy.copy(model).classes_[:] = 7
    assert_array_equal(model.classes_, np.unique(y))


@pytest.mark.parametrize("weight", [1e-300, 1e300])
@pytest.mark.parametrize("model", [NuSVC(), OneClassSVM(), SVR()])
def test_weights_whose_squares_leave_float64_are_refused(model, weight):
    with pytest.raises(ValueError, match="rescale the weights"):
        model.fit(X, y, np.full(len(y), weight))
