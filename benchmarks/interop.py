"""Time `cv2ml`, the foreign model files and the LIBSVM commands against OpenCV and LIBSVM.

    python -m benchmarks.interop [calls] [files] [commands] [--publish]

The commands need LIBSVM's own svm-train, svm-predict and svm-scale on the PATH.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import cv2
import joblib
import numpy as np
from libsvm import svmutil
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, make_blobs

import margrave
import margrave.cv2ml
from benchmarks.harness import SHARED, duration, machine, median_seconds, publish, table
from margrave.formats.estimators import as_estimator
from margrave.formats.svm_record import assemble
from margrave.kernels.functions import Kernel

sys.path.insert(0, str(SHARED))
import tasks

MODULES = cv2.ml, margrave.cv2ml
CRITERIA = (cv2.TERM_CRITERIA_EPS, 0, 1e-3)  # The same tolerance for both, and no cap on steps.
TYPES = {"SVC": 100, "NuSVC": 101, "OneClassSVM": 102, "SVR": 103, "NuSVR": 104}
KERNELS = {"linear": 0, "poly": 1, "rbf": 2}


def cell(theirs, ours):
    ratio = f"{theirs / ours:.2g}x" if theirs < 10 * ours else f"{theirs / ours:.0f}x"
    return f"{duration(theirs)} / {duration(ours)} ({ratio})"


def race(theirs, ours, budget):
    ours()  # Importing and compiling are not timed.
    return cell(median_seconds(theirs, budget), median_seconds(ours, budget))


def new_svm(ml, task):
    model, parameters = ml.SVM_create(), {"C": 1, "nu": 0, "epsilon": 0, "coef0": 0} | task.params
    model.setType(TYPES[task.estimator]), model.setKernel(KERNELS[parameters.get("kernel", "rbf")])
    model.setC(parameters["C"]), model.setNu(parameters["nu"]), model.setP(parameters["epsilon"])
    model.setGamma(parameters["gamma"]), model.setCoef0(parameters["coef0"]), model.setDegree(3)
    model.setTermCriteria(CRITERIA)
    return model


def float32_task(name, rows=None):
    task = tasks.load(name)
    y = task.y_train[:rows].astype(np.float32 if "SVR" in task.estimator else np.int32)
    return task, np.float32(task.X_train[:rows]), y


def calls(folder):
    rows = []
    cases = [(name, name, new_svm) for name in ("heart", "letter-2k", "letter", "magic", "usps", "kin8nm-nu")]
    cases += [
        (f"NormalBayes, {name}", name, lambda ml, _: ml.NormalBayesClassifier_create())
        for name in ("letter", "usps")
    ]
    for title, name, create in cases:
        task, X, y = float32_task(name)
        queries, models = np.float32(task.X_test), [create(ml, task) for ml in MODULES]
        rows.append([f"{title} ({X.shape[0]:,} x {X.shape[1]})"])
        for method, arguments in ("train", (X, 0, y)), ("predict", (queries,)), ("predict", (queries[:1],)):
            rows[-1].append(race(*(partial(getattr(model, method), *arguments) for model in models), 0.3))
    for name, count in ("heart", None), ("letter-2k", 1000), ("usps", 600):
        task, X, y = float32_task(name, count)
        searches = (partial(new_svm(ml, task).trainAuto, X, 0, y, 5) for ml in MODULES)
        rows.append(
            [f"`trainAuto`, 5 folds, {name} ({len(X):,} x {X.shape[1]})", race(*searches, 0.6), "", ""]
        )
    for name in "heart", "shuttle":
        _, X, y = float32_task(name)
        splits = (partial(split, ml, X, y) for ml in MODULES)
        rows.append([f"`TrainData`, {name} ({len(X):,} x {X.shape[1]})", race(*splits, 0.2), "", ""])
    return table(["OpenCV / Margrave", "train", "predict the test rows", "predict one row"], rows)


def split(ml, X, y):
    data = ml.TrainData_create(X, 0, y)
    data.setTrainTestSplitRatio(0.8)
    return data.getTrainSamples(), data.getTrainResponses(), data.getTestSamples(), data.getTestResponses()


def large_model():
    """20,000 vectors x 784 columns: Fashion-MNIST's pictures, scaled to six digits as svm-scale does."""
    with np.load(SHARED / "data/tables/fashion_mnist_30k.npz") as arrays:
        vectors = (arrays["X"][:20_000] / 127.5 - 1).round(6)
    coefficients = np.random.default_rng(0).random(20_000) * np.repeat([1, -1], 10_000)
    functions, labels = sparse.csr_matrix(coefficients), np.array([0, 1])
    return as_estimator(assemble("c_svc", Kernel("rbf", 1 / 784), vectors, functions, np.zeros(1), labels))


def models():
    for name in "heart", "letter", "california":
        task = tasks.load(name)
        yield name, getattr(margrave, task.estimator)(**task.params).fit(task.X_train, task.y_train)
    yield "100 classes", margrave.SVC().fit(*make_blobs(4000, 12, centers=100, cluster_std=4, random_state=0))
    yield "fashion", large_model()


def files(folder):
    peers = {
        ".margrave": (joblib.load, lambda path, model: joblib.dump(model, path)),
        ".model": (svmutil.svm_load_model, svmutil.svm_save_model),
        ".xml": (cv2.ml.SVM_load, lambda path, model: model.save(path)),
    }
    rows = []
    for name, model in models():
        title = f"{name} ({len(model.support_):,} x {model.n_features_in_})"
        saving, loading = [f"Save {title}"], [f"Load {name}"]
        for suffix, (load, save) in peers.items():
            theirs, ours = str(folder / f"theirs{suffix}"), str(folder / f"ours{suffix}")
            margrave.save(model, ours)
            is_native = suffix == ".margrave"
            peer_model = model if is_native else load(ours)
            saving.append(race(partial(save, theirs, peer_model), partial(margrave.save, model, ours), 0.5))
            loading.append(
                race(partial(load, theirs), partial(margrave.load, ours if is_native else theirs), 0.5)
            )
        rows += saving, loading
    return table(
        [
            "Peer / Margrave",
            "`.margrave`, against joblib",
            "`.model`, against LIBSVM",
            "`.xml`, against OpenCV",
        ],
        rows,
    )


def commands(folder):
    if not shutil.which("svm-train"):
        raise SystemExit("Install LIBSVM's commands: libsvm-tools on Debian, libsvm on conda-forge.")
    # Keep Python's bytecode, as an installed package does, even where the environment forbids writing it.
    environment = os.environ | {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(folder / "bytecode"),
    }
    rows, run = [], partial(subprocess.run, cwd=folder, env=environment, check=True, capture_output=True)
    command = str(Path(sys.executable).with_name("margrave"))
    for name, flags in (
        ("heart", ""),
        ("magic", "-c 10"),
        ("usps", "-c 10"),
        ("california", "-s 3"),
        ("a9a-sparse", ""),
    ):
        task = tasks.load(name)
        X = task.X_train if sparse.issparse(task.X_train) else task.X_train.round(6)
        dump_svmlight_file(X, task.y_train.round(6), str(folder / name), zero_based=False)
        rows.append([f"{name} ({X.shape[0]:,} x {X.shape[1]})"])
        training = f"svm-train -q {flags} -g {task.params['gamma']:.3g} {name}"
        for line in training, f"svm-predict {name} {name}.model out", f"svm-scale {name}":
            rows[-1].append(race(partial(run, line.split()), partial(run, [command, *line.split()]), 1.3))
    return table(["LIBSVM / Margrave", "`svm-train`", "`svm-predict`", "`svm-scale`"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=["calls", "files", "commands"])
    parser.add_argument("--publish", action="store_true")
    arguments = parser.parse_args()
    sections = {"calls": calls, "files": files, "commands": commands}
    sections["machine"] = lambda _: machine("opencv-contrib-python-headless", "libsvm-official", "joblib")
    for name in "machine", *arguments.sections:
        with tempfile.TemporaryDirectory() as folder:
            print(text := sections[name](Path(folder)), end="\n\n", flush=True)
        if arguments.publish:
            publish("docs/benchmarks-interop.md", name, text)


if __name__ == "__main__":
    main()
