"""Each library's SVM behind one `fit` and `predict`, as fast as it can be, and a race between them."""

import sys
import warnings
from importlib.util import find_spec
from statistics import geometric_mean
from typing import NamedTuple

import cv2
import numpy as np
from scipy import sparse
from sklearn import svm
from sklearn.metrics import r2_score

import margrave
from benchmarks.harness import SHARED, median_seconds, table

sys.path.insert(0, str(SHARED))
import tasks

TABLES = tasks.TABLES
SAME_SCORE = 0.003  # Solutions within tol of each other differ on a few borderline rows.
TINY = 2e-3  # Calls this short measure overhead, and are left out of the means.


class Estimator:
    """Anything with scikit-learn's interface. Given a `dtype`, data are converted ahead of the clock."""

    def __init__(self, model, weights, dtype=None):
        self.model, self.weights, self.dtype = model, weights, dtype
        self.gives_probabilities = getattr(model, "probability", False) is True

    def convert(self, X):
        if self.dtype is None:
            return X
        return X.astype(self.dtype) if sparse.issparse(X) else np.ascontiguousarray(X, self.dtype)

    def fit(self, X, y):
        with warnings.catch_warnings(action="ignore"):
            self.model.fit(X, y, sample_weight=self.weights)

    def predict(self, X):
        return (
            self.model.predict_proba(X).argmax(axis=1) if self.gives_probabilities else self.model.predict(X)
        )


class OpenCV:
    TYPES = ("SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR")
    KERNELS = ("linear", "poly", "rbf", "sigmoid", "chi2", "intersection")

    def __init__(self, name, parameters):
        self.name, self.model = name, cv2.ml.SVM_create()
        self.model.setType(cv2.ml.SVM_C_SVC + self.TYPES.index(name))
        self.model.setKernel(self.KERNELS.index(parameters.get("kernel", "rbf")))
        self.model.setTermCriteria((cv2.TERM_CRITERIA_EPS, 0, 1e-3))
        defaults = {
            "C": 1,
            "Gamma": 1,
            "Coef0": 0,
            "Degree": 3,
            "Nu": 0.5,
            "P": parameters.get("epsilon", 0.1),
        }
        for key, default in defaults.items():
            getattr(self.model, f"set{key}")(parameters.get(key if key == "C" else key.lower(), default))
        if weights := parameters.get("class_weight"):
            self.model.setClassWeights(np.array([weights[label] for label in sorted(weights)], np.float64))

    def convert(self, X):
        return np.ascontiguousarray(X, np.float32)

    def fit(self, X, y):
        self.model.train(X, cv2.ml.ROW_SAMPLE, y.astype(np.float32 if "SVR" in self.name else np.int32))

    def predict(self, X):
        answers = self.model.predict(X)[1].ravel()
        return 2 * answers - 1 if self.name == "OneClassSVM" else answers


def contenders(name, parameters, X):
    """Each library's ways to run a task, the fastest first. The first to give the right answer counts."""
    parameters = dict(parameters)
    weights, kernel = parameters.pop("sample_weight", None), parameters.get("kernel")
    ways = {}
    if kernel not in ("chi2", "intersection"):
        ways["scikit-learn"] = [Estimator(getattr(svm, name)(**parameters, cache_size=2000), weights, float)]
    ways["Margrave"] = [Estimator(getattr(margrave, name)(**parameters), weights)]
    if find_spec("sklearnex") and "scikit-learn" in ways and name != "OneClassSVM":
        from sklearnex import svm as intelex

        model = getattr(intelex, name)
        # In float64, a 2 GB cache kept it on w8a for over six minutes.
        ways["intelex"] = [
            Estimator(model(**parameters, cache_size=2000), weights, np.float32),
            Estimator(model(**parameters), weights, float),
        ]
    is_plain = weights is None and kernel != "precomputed" and "probability" not in parameters
    if is_plain and not sparse.issparse(X):
        ways["OpenCV"] = [OpenCV(name, parameters)]
    return ways


class Run(NamedTuple):
    fit: float
    predict: float
    one_row: float
    score: float
    answers: np.ndarray


def run(way, task, budget):
    X, queries = way.convert(task.X_train), way.convert(task.X_test)
    fit = median_seconds(lambda: way.fit(X, task.y_train), budget)
    answers, row = way.predict(queries), queries[:1]
    if task.estimator == "OneClassSVM":
        score = np.mean(answers < 0)
    else:
        score = r2_score(task.y_test, answers) if "SVR" in task.estimator else np.mean(answers == task.y_test)
    predict = median_seconds(lambda: way.predict(queries), budget / 4)
    return Run(fit, predict, median_seconds(lambda: way.predict(row), 0.05), score, answers)


def measure(task, budget=0.8):
    """Return each library's run, and the share of test rows that Margrave answers as the reference does.

    The reference is scikit-learn, or OpenCV for the kernels that only it has.
    """
    ways = contenders(task.estimator, task.params, task.X_train)
    first = "scikit-learn" if "scikit-learn" in ways else "OpenCV"
    runs = {first: (reference := run(ways.pop(first)[0], task, budget))}
    ours = ways.pop("Margrave")[0]
    ours.fit(task.X_train, task.y_train)  # Loads or compiles the code.
    runs["Margrave"] = run(ours, task, budget)
    margin = max(SAME_SCORE, 2.5 / len(task.y_test))
    for library, options in ways.items():
        right = (r for way in options if abs((r := run(way, task, budget)).score - reference.score) <= margin)
        if result := next(right, None):
            runs[library] = result
    if "SVC" in task.estimator:
        ours.model.set_params(break_ties=False)  # The reference's rule for a tied vote.
    agreement = np.mean(np.abs(ours.predict(task.X_test) - reference.answers) < 0.01)
    # Each library draws its own folds for probabilities, and a sigmoid kernel has many local optima.
    if agreement < (0.97 if ours.gives_probabilities or task.params.get("kernel") == "sigmoid" else 0.995):
        raise SystemExit(f"Margrave agrees with {first} on only {agreement:.2%} of the rows.")
    return runs, agreement


def fastest_peer(runs, call):
    return min(runs.keys() - {"Margrave"}, key=lambda library: getattr(runs[library], call))


def lead(runs, call):
    return getattr(runs[fastest_peer(runs, call)], call) / getattr(runs["Margrave"], call)


def leads(results, call):
    return {
        name: lead(runs, call)
        for name, runs in results.items()
        if getattr(runs[fastest_peer(runs, call)], call) >= TINY
    }


def summary(results):
    rows = [
        [call, len(ratios), f"{geometric_mean(ratios.values()):.1f}x", f"{ratios[worst]:.1f}x ({worst})"]
        for call in ("fit", "predict")
        if (ratios := leads(results, call)) and (worst := min(ratios, key=ratios.get))
    ]
    return table(["Against the fastest peer", "Tasks", "Geometric mean", "Worst"], rows)
