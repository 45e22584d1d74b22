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
import numpy as np
from libsvm import svmutil
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import margrave
import margrave.cv2ml
from benchmarks.harness import SHARED, duration, machine, median_seconds, publish, table
from margrave.formats.estimators import as_estimator
from margrave.formats.pairwise import PairwiseSVM
from margrave.kernels.functions import Kernel

sys.path.insert(0, str(SHARED))
import tasks

CRITERIA = (cv2.TERM_CRITERIA_EPS, 0, 1e-3)  # The same tolerance for both, and no cap on steps.
TYPES = {"SVC": 100, "NuSVC": 101, "OneClassSVM": 102, "SVR": 103, "NuSVR": 104}
KERNELS = {"linear": 0, "poly": 1, "rbf": 2}


def row(title, theirs, ours):
    return [
        title,
        duration(theirs),
        duration(ours),
        f"{theirs / ours:.2g}x" if theirs < 10 * ours else f"{theirs / ours:.0f}x",
    ]


def new_svm(ml, task):
    model, parameters = ml.SVM_create(), {"C": 1, "nu": 0, "epsilon": 0, "coef0": 0} | task.params
    model.setType(TYPES[task.estimator]), model.setKernel(KERNELS[parameters.get("kernel", "rbf")])
    model.setC(parameters["C"]), model.setNu(parameters["nu"]), model.setP(parameters["epsilon"])
    model.setGamma(parameters["gamma"]), model.setCoef0(parameters["coef0"]), model.setDegree(3)
    model.setTermCriteria(CRITERIA)
    return model


def calls(folder):
    rows = []
    cases = [(name, name, new_svm) for name in ("heart", "letter-2k", "letter", "magic", "usps", "kin8nm-nu")]
    cases += [
        (f"NormalBayes, {name}", name, lambda ml, _: ml.NormalBayesClassifier_create())
        for name in ("letter", "usps")
    ]
    for title, name, create in cases:
        task = tasks.load(name)
        X, queries = np.float32(task.X_train), np.float32(task.X_test)
        y = task.y_train.astype(np.float32 if "SVR" in task.estimator else np.int32)
        models = [create(ml, task) for ml in (cv2.ml, margrave.cv2ml)]
        cells = [f"{title} ({X.shape[0]:,} x {X.shape[1]})"]
        for method, arguments in ("train", (X, 0, y)), ("predict", (queries,)), ("predict", (queries[:1],)):
            getattr(models[1], method)(*arguments)  # Compiling is not timed.
            times = [median_seconds(partial(getattr(model, method), *arguments), 0.4) for model in models]
            cells.append("{1} / {2} ({3})".format(*row("", *times)))
        rows.append(cells)
    task = tasks.load("letter-2k")
    X, y = np.float32(task.X_train[:1000]), np.int32(task.y_train[:1000])
    searches = [partial(new_svm(ml, task).trainAuto, X, 0, y, 5) for ml in (cv2.ml, margrave.cv2ml)]
    searches[1]()
    rows.append(
        [
            "`trainAuto`, letter (1,000 x 16), 5 folds",
            "{1} / {2} ({3})".format(*row("", *map(median_seconds, searches))),
            "",
            "",
        ]
    )
    return table(["OpenCV / Margrave", "train", "predict the test rows", "predict one row"], rows)


def large_model():
    """20,000 vectors x 784 columns: Fashion-MNIST's pictures, scaled to six digits as svm-scale does."""
    with np.load(SHARED / "data/tables/fashion_mnist_30k.npz") as arrays:
        vectors = (arrays["X"][:20_000] / 127.5 - 1).round(6)
    coefficients = np.random.default_rng(0).random(20_000) * np.repeat([1, -1], 10_000)
    functions, labels = sparse.csr_matrix(coefficients), np.array([0, 1])
    return as_estimator(PairwiseSVM("c_svc", Kernel("rbf", 1 / 784), vectors, functions, np.zeros(1), labels))


def files(folder):
    model, rows, clock = large_model(), [], partial(median_seconds, budget=2.5)
    for suffix in ".model", ".margrave", ".xml":
        theirs, ours = str(folder / f"theirs{suffix}"), str(folder / f"ours{suffix}")
        margrave.save(margrave.SVC().fit([[0], [1]], [0, 1]), ours)  # Importing is not timed.
        margrave.load(ours)
        saving = clock(partial(margrave.save, model, ours))
        if suffix == ".model":
            peer, loaded = "LIBSVM", svmutil.svm_load_model(ours)
            peer_saving = clock(partial(svmutil.svm_save_model, theirs, loaded))
            peer_loading = clock(partial(svmutil.svm_load_model, theirs))
        elif suffix == ".xml":
            peer, peer_saving = "OpenCV", clock(partial(cv2.ml.SVM_load(ours).save, theirs))
            peer_loading = clock(partial(cv2.ml.SVM_load, theirs))
        loading = clock(partial(margrave.load, ours if suffix == ".margrave" else theirs))
        rows.append(row(f"Save `{suffix}`, against {peer}", peer_saving, saving))
        rows.append(row(f"Load `{suffix}`, against {peer}", peer_loading, loading))
    return table(["", "Peer", "Margrave", "Speed-up"], rows)


def commands(folder):
    if not shutil.which("svm-train"):
        raise SystemExit("Install LIBSVM's commands: libsvm-tools on Debian, libsvm on conda-forge.")
    # Keep Python's bytecode, as an installed package does, even where the environment forbids writing it.
    environment = os.environ | {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(folder / "bytecode"),
    }
    rows, run = [], partial(subprocess.run, cwd=folder, env=environment, check=True, capture_output=True)
    for name, flags in ("heart", ""), ("magic", "-c 10"), ("usps", "-c 10"), ("california", "-s 3"):
        task = tasks.load(name)
        dump_svmlight_file(task.X_train.round(6), task.y_train.round(6), str(folder / name), zero_based=False)
        lines = [
            f"svm-train -q {flags} -g {task.params['gamma']:.3g} {name}",
            f"svm-predict {name} {name}.model out",
        ]
        for line in lines + [f"svm-scale {name}"] * (name in ("heart", "usps")):
            ours = [str(Path(sys.executable).with_name("margrave")), *line.split()]
            run(ours)  # Compiling is not timed.
            times = [median_seconds(partial(run, command), 2.5) for command in (line.split(), ours)]
            rows.append(
                row(f"`{line.split()[0]}`, {name} ({len(task.y_train):,} x {task.X_train.shape[1]})", *times)
            )
    return table(["", "LIBSVM", "Margrave", "Speed-up"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=["calls", "files", "commands"])
    parser.add_argument("--publish", action="store_true")
    arguments = parser.parse_args()
    sections = {"calls": calls, "files": files, "commands": commands}
    sections["machine"] = lambda _: machine("opencv-contrib-python-headless", "libsvm-official", "polars")
    for name in "machine", *arguments.sections:
        with tempfile.TemporaryDirectory() as folder:
            print(text := sections[name](Path(folder)), end="\n\n", flush=True)
        if arguments.publish:
            publish("docs/benchmarks-interop.md", name, text)


if __name__ == "__main__":
    main()
