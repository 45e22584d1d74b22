"""Write models.pickle.gz: pickles and model files, with their answers. Run it under Margrave 0.2.0."""

import gzip
import pickle
import tempfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import KFold

import margrave

METHODS = "predict", "decision_function", "predict_proba"
ATTRIBUTES = (
    "support_ support_vectors_ n_support_ dual_coef_ intercept_ coef_ gamma_ n_iter_ objective_ "
    "optimality_gap_ stop_reason_ classes_ class_weight_ probA_ probB_ n_features_in_ feature_names_in_ "
    "best_params_ best_score_ best_index_ n_splits_"
)

y = np.arange(24) % 3
X = np.abs(np.random.default_rng(0).normal(size=(24, 3)) + 2 * np.eye(3)[y]).round(2)
frame, names = pd.DataFrame(X, columns=["a", "b", "c"]), np.array(["x", "y", "z"])[y]
cases = {
    "svc": (margrave.SVC(probability=True, class_weight={"x": 2}), frame, names),
    "sparse-linear": (margrave.SVC(kernel="linear"), sparse.csr_matrix(X), y),
    "precomputed": (margrave.NuSVC(kernel="precomputed"), X @ X.T, y > 0),
    "function": (margrave.SVC(kernel=laplacian_kernel), X.tolist(), y),
    "object-labels": (margrave.SVC(), X, np.array([Fraction(int(label), 3) for label in y])),
    "svr": (margrave.SVR(kernel="poly"), X, X[:, 0]),
    "nu-svr": (margrave.NuSVR(kernel="chi2"), X, X[:, 0]),
    "one-class": (margrave.OneClassSVM(), X, None),
    "auto-svc": (margrave.AutoSVC({"C": [1, 9]}, cv=KFold(2), probability=True), frame, names),
    "auto-svr": (margrave.AutoSVR({"nu": [0.3, 0.6]}, cv=2), X, X[:, 0]),
}
models = {name: (model.fit(rows, target), rows) for name, (model, rows, target) in cases.items()}
records = {}
with tempfile.TemporaryDirectory() as folder:
    margrave.save(margrave.SVC(probability=True).fit(X, y), Path(folder, "svc.model"))
    models["imported"] = margrave.load(Path(folder, "svc.model")), X
    for name, (model, rows) in models.items():
        path = Path(folder, f"{name}.margrave")
        if name not in ("function", "object-labels"):
            margrave.save(model, path)
        records[name] = {
            "rows": frame.to_dict("list") if rows is frame else rows,
            "answers": {each: getattr(model, each)(rows) for each in METHODS if hasattr(model, each)},
            "attributes": {each: getattr(model, each) for each in ATTRIBUTES.split() if hasattr(model, each)},
            "pickle": pickle.dumps(model),
            "file": path.read_bytes() if path.exists() else None,
        }
unfitted = pickle.dumps([margrave.SVC(C=3), margrave.AutoSVR(C=3)])
Path(__file__).with_name("models.pickle.gz").write_bytes(gzip.compress(pickle.dumps((records, unfitted))))
