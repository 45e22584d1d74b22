"""A pipeline that converted with scikit-learn's estimator converts with ours, to outputs of the same form."""

import numpy as np
import onnxruntime
import pytest
from skl2onnx import to_onnx
from sklearn import naive_bayes, svm
from sklearn.base import is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.ensemble import VotingRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import margrave
import margrave.skl2onnx

X, CLASS = load_iris(return_X_y=True)
X = np.float32(X + np.random.default_rng(0).normal(0, 0.01, X.shape))
NAMES, QUERIES = np.array(["b", "c", "a"])[CLASS], (X[:-1:3] + X[1::3]) / 2
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")  # skl2onnx reads deprecated attributes.


def converted(model, queries=QUERIES, **options):
    session = onnxruntime.InferenceSession(to_onnx(model, queries[:1], **options).SerializeToString())
    results = session.run(None, {"X": queries})
    return {each.name: value for each, value in zip(session.get_outputs(), results, strict=True)}


def as_array(value):
    return np.array([list(row.values()) for row in value]) if isinstance(value, list) else value


@pytest.mark.parametrize(
    ("build", "y", "options"),
    [
        (lambda lib: lib.SVC(gamma=1, tol=1e-7), NAMES, {}),
        (lambda lib: lib.SVC(gamma=1, tol=1e-7), CLASS == 2, {"target_opset": 12}),
        (lambda lib: lib.NuSVC(gamma=1, tol=1e-7), CLASS // 2, {"options": {"raw_scores": True}}),
        (lambda lib: lib.SVR(gamma=1, tol=1e-7), CLASS * 1.5, {"target_opset": 15}),
        (lambda lib: lib.OneClassSVM(gamma=1, tol=1e-7), None, {}),
        (lambda lib: lib.GaussianNB(), NAMES, {}),
        (lambda lib: lib.MultinomialNB(), CLASS, {"options": {"zipmap": False}, "target_opset": 12}),
        (lambda lib: GridSearchCV(lib.GaussianNB(), {"var_smoothing": [1e-9]}, cv=2), CLASS, {}),
        (lambda lib: OneVsRestClassifier(lib.GaussianNB()), CLASS, {}),
        (lambda lib: CalibratedClassifierCV(lib.LinearSVC(tol=1e-7), cv=2), CLASS // 2, {}),
        (lambda lib: CalibratedClassifierCV(lib.SVC(gamma=1, tol=1e-7), cv=2), CLASS // 2, {}),
        (lambda lib: VotingRegressor([(name, lib.SVR(gamma=1, tol=1e-7)) for name in "ab"]), CLASS * 1.5, {}),
    ],
)
def test_the_outputs_are_those_of_scikit_learns_pipeline(build, y, options):
    peer = type("peer", (), vars(svm) | vars(naive_bayes))
    model, original = (make_pipeline(MinMaxScaler(), build(lib)).fit(X, y) for lib in (margrave, peer))
    found, expected = converted(model, **options), converted(original, **options)
    assert list(found) == list(expected)
    for name, value in found.items():
        assert type(value) is type(expected[name])
        ours, theirs = as_array(value), as_array(expected[name])
        if ours.shape[1:] == (2,) and not hasattr(model, "predict_proba"):
            theirs = -theirs  # skl2onnx gives the higher of a two-class SVC's scores to the class that loses.
        if ours.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, atol=5e-3, strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize(
    "model",
    [
        margrave.SVC(probability=True),
        margrave.AutoSVC(param_grid={"C": [1, 9]}, cv=2),
        margrave.NormalBayes(),
        margrave.LinearSVC(),
        margrave.LinearSVC(probability=True),
        margrave.LinearSVR(),
        OneVsRestClassifier(margrave.SVC()),
        margrave.NuSVR(kernel="chi2"),
    ],
    ids=repr,
)
@pytest.mark.parametrize(("dtype", "opset"), [(np.float32, None), (np.float64, 12)])
def test_the_answers_are_the_models_own(model, dtype, opset):
    # Wrong labels give so many support vectors that the graph works in blocks.
    model.fit(np.tile(X, (3, 1)), np.concatenate([CLASS, CLASS, (CLASS + 1) % 3]))
    options = None if is_regressor(model) else {"zipmap": False}
    first, *rest = converted(model, QUERIES.astype(dtype), target_opset=opset, options=options).values()
    np.testing.assert_allclose(first.ravel(), model.predict(QUERIES), atol=1e-4 * is_regressor(model))
    if hasattr(model, "predict_proba"):
        np.testing.assert_allclose(as_array(rest[0]), model.predict_proba(QUERIES), atol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        margrave.GaussianNB(),
        margrave.NaiveBayes(),
        margrave.NormalBayes(),
        margrave.SVC(gamma=50, probability=True),
    ],
    ids=repr,
)
@pytest.mark.parametrize("copies", [1, 3])
def test_a_graph_runs_after_a_scaler_that_loses_its_shape(model, copies):
    rows = np.vstack([X + 0.1 * copy for copy in range(copies)])
    pipeline = make_pipeline(StandardScaler(), model).fit(rows, np.tile(CLASS, copies))
    np.testing.assert_array_equal(converted(pipeline, X)["output_label"], pipeline.predict(X))


def test_a_model_that_float32_would_spoil_works_in_float64_inside():
    model = margrave.SVC(kernel="linear").fit(np.round(X * 10) + 1e7, CLASS == 2)
    queries = np.round(QUERIES * 10) + np.float32(1e7)
    scores = converted(model, queries, options={"zipmap": False})["probabilities"][:, 1]
    np.testing.assert_allclose(np.abs(scores), np.abs(model.decision_function(queries)), atol=1e-4)
