"""Each library's SVM behind one `fit` and `predict`, set up to be as fast as it can be."""

import warnings
from importlib.util import find_spec

import cv2
import numpy as np
from scipy import sparse
from sklearn import svm

import margrave


class Estimator:
    """Anything with scikit-learn's interface. Data are converted ahead of the clock."""

    def __init__(self, model, dtype=np.float64):
        self.model, self.dtype = model, dtype

    def convert(self, X):
        return X.astype(self.dtype)

    def fit(self, X, y):
        with warnings.catch_warnings(action="ignore"):
            self.model.fit(X, y)

    def predict(self, X):
        return self.model.predict(X)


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

    def convert(self, X):
        return np.ascontiguousarray(X, np.float32)

    def fit(self, X, y):
        self.model.train(X, cv2.ml.ROW_SAMPLE, y.astype(np.float32 if "SVR" in self.name else np.int32))

    def predict(self, X):
        answers = self.model.predict(X)[1].ravel()
        return 2 * answers - 1 if self.name == "OneClassSVM" else answers


def contenders(name, parameters, X):
    """Each library's ways to run a task, the fastest first. The first to give the right answer counts."""
    ways = {
        "Margrave": [Estimator(getattr(margrave, name)(**parameters))],
        "scikit-learn": [Estimator(getattr(svm, name)(**parameters, cache_size=2000))],
    }
    has_kernel = parameters.get("kernel") not in ("chi2", "intersection")
    if not has_kernel:
        del ways["scikit-learn"]
    if find_spec("sklearnex") and has_kernel and name != "OneClassSVM":
        from sklearnex import svm as intelex

        model = getattr(intelex, name)
        # In float64, a 2 GB cache kept it on w8a for over six minutes.
        ways["intelex"] = [
            Estimator(model(**parameters, cache_size=2000), np.float32),
            Estimator(model(**parameters)),
        ]
    if not sparse.issparse(X):
        ways["OpenCV"] = [OpenCV(name, parameters)]
    return ways
