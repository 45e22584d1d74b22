"""The Bayes classifiers against scikit-learn and OpenCV: `python -m benchmarks.bayes [--publish] [WORD ...]`.

Words select the tasks whose names contain them. `--publish` writes the tables into the docs.
"""

import argparse
import statistics
import tracemalloc
from functools import cache, partial

import cv2
import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn import naive_bayes
from sklearn.datasets import load_svmlight_file
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.preprocessing import OrdinalEncoder

import margrave
from benchmarks.harness import SHARED, duration, machine, median_seconds, publish, table

TABLES = SHARED / "data" / "tables"
TASKS = [
    *((model, data) for model in ("GaussianNB", "NormalBayes") for data in ("synthetic", "letter", "usps")),
    ("MultinomialNB", "news20"),
    ("BernoulliNB", "news20"),
    ("CategoricalNB", "mushroom"),
]
# Other shapes and forms, which are not in the geometric mean.
OTHER_TASKS = [
    ("GaussianNB", "covertype_15k"),
    ("NormalBayes", "magic"),
    ("NormalBayes", "shuttle"),
    ("NormalBayes", "magic-1k"),
    ("GaussianNB", "1000-classes"),
    ("NormalBayes", "1000-classes"),
    ("MultinomialNB", "1000-classes"),
    ("ComplementNB", "news20"),
    ("MultinomialNB", "fashion_mnist_30k"),
    ("BernoulliNB", "w8a"),
    ("CategoricalNB", "letter"),
]


@cache
def load(name):
    if name == "synthetic":
        rng = np.random.default_rng(0)
        y = rng.integers(10, size=1_000_000)
        return rng.normal(size=(len(y), 32)) + rng.normal(size=(10, 32))[y], y
    if name == "1000-classes":
        rng, y = np.random.default_rng(0), np.arange(20_000) % 1000
        return rng.gamma(rng.uniform(1, 9, (1000, 8))[y]), y
    if name == "magic-1k":
        return tuple(part[::19].copy() for part in load("magic"))
    if name == "mushroom":
        codes = OrdinalEncoder(dtype=np.int64).fit_transform(pd.read_csv(TABLES / "mushroom.csv"))
        return np.ascontiguousarray(np.tile(codes[:, 1:], (100, 1))), np.tile(codes[:, 0], 100)
    if name in ("news20", "w8a"):
        X, y = load_svmlight_file(TABLES / f"{name}.svm.gz")
        return sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape), y.astype(int)
    with np.load(TABLES / f"{name}.npz") as arrays:
        return np.ascontiguousarray(arrays["X"], np.float64), np.unique(arrays["y"], return_inverse=True)[1]


def peer_of(model, data):
    if model != "NormalBayes":
        return getattr(naive_bayes, model)()
    # scikit-learn refuses a singular covariance unless it is told to regularise.
    return QuadraticDiscriminantAnalysis(reg_param=0.01 * (data in ("usps", "shuttle")))


def opencv_calls(X, y):
    X, y, model = X.astype(np.float32), y.astype(np.int32), cv2.ml.NormalBayesClassifier_create()
    return partial(model.train, X, cv2.ml.ROW_SAMPLE, y), partial(model.predict, X)


def peak_megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 1e6:.1f} MB"


def compare(clock, ours, *peers):
    """Return cells for our time, the fastest peer's and the ratio, and the ratio itself."""
    own, times = clock(ours), [clock(peer) for peer in peers]
    name = " (OpenCV)" if np.argmin(times) else ""
    return [duration(own), duration(min(times)) + name, f"**{min(times) / own:.1f}x**"], min(times) / own


def batch_table(tasks, clock):
    rows, ratios = [], []
    for name, data in tasks:
        X, y = load(data)
        ours, peer = getattr(margrave, name)(), peer_of(name, data)
        calls = [(partial(model.fit, X, y), partial(model.predict, X)) for model in (ours, peer)]
        calls += [opencv_calls(X, y)] if name == "NormalBayes" else []
        (fit, fit_ratio), (predict, predict_ratio) = (
            compare(clock, *step) for step in zip(*calls, strict=True)
        )
        ratios += fit_ratio, predict_ratio
        shape = f"{data}, {X.shape[0]:,} x {X.shape[1]:,}"
        rows.append([name, shape, *fit, *predict, peak_megabytes(partial(ours.fit, X, y))])
    header = ["Model", "Data", "Fit", "Peer", "Ratio", "Predict", "Peer", "Ratio", "Fit's peak memory"]
    summary = f"Geometric mean {statistics.geometric_mean(ratios):.1f}x; lowest {min(ratios):.1f}x."
    return f"{table(header, rows)}\n\n{summary}"


def row_table(tasks, clock):
    rows = []
    for name, data in tasks:
        X, y = load(data)
        models = [
            model.fit(X[:20_000], y[:20_000]) for model in (getattr(margrave, name)(), peer_of(name, data))
        ]
        row, label = X[:1], y[:1]
        cells = compare(clock, *(partial(model.predict, row) for model in models))[0]
        learners = [
            partial(model.partial_fit, row, label) for model in models if hasattr(model, "partial_fit")
        ]
        for calls in learners, [lambda learn=learn, row=row: learn().predict(row) for learn in learners]:
            cells += (
                compare(clock, *calls)[0] if len(calls) > 1 else [duration(clock(calls[0])), "has none", ""]
            )
        rows.append([name, data, *cells])
    steps = [cell for step in ("Predict", "partial_fit", "Both") for cell in (step, "Peer", "Ratio")]
    return table(["Model", "Data", *steps], rows)


class HandMade:
    """What NaiveBayes replaces: an encoder and two of scikit-learn's models."""

    def fit(self, X, y):
        text, numbers = X.select_dtypes(exclude="number"), X.select_dtypes("number")
        self.encoder = OrdinalEncoder()
        self.categorical = naive_bayes.CategoricalNB().fit(self.encoder.fit_transform(text), y)
        self.gaussian = naive_bayes.GaussianNB().fit(numbers, y)

    def predict(self, X):
        joint = self.categorical.predict_joint_log_proba(
            self.encoder.transform(X.select_dtypes(exclude="number"))
        )
        joint += self.gaussian.predict_joint_log_proba(X.select_dtypes("number"))
        return self.gaussian.classes_[(joint - self.categorical.class_log_prior_).argmax(axis=1)]


def frame_table(clock):
    X = pd.read_csv(TABLES / "adult.csv.gz").sample(
        1_000_000, replace=True, random_state=0, ignore_index=True
    )
    y, peer = X.pop(X.columns[-1]), HandMade()
    theirs = [
        clock(call)
        for call in (partial(peer.fit, X, y), partial(peer.predict, X), partial(peer.predict, X[:1]))
    ]
    rows = [["scikit-learn, pandas", *map(duration, theirs)]]
    polars = pl.from_pandas(X)
    forms = {"pandas": (X, y), "Polars": (polars, pl.from_pandas(y)), "Arrow": (polars.to_arrow(), y)}
    for name, (frame, labels) in forms.items():
        model = margrave.NaiveBayes()
        calls = (
            partial(model.fit, frame, labels),
            partial(model.predict, frame),
            partial(model.predict, frame[:1]),
        )
        times = zip(map(clock, calls), theirs, strict=True)
        rows.append(
            [f"NaiveBayes, {name}", *(f"{duration(own)} (**{other / own:.1f}x**)" for own, other in times)]
        )
    return table(["", "Fit", "Predict", "Predict one row"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--publish", action="store_true")
    parser.add_argument("--budget", type=float, default=0.7, help="seconds for each timing")
    arguments = parser.parse_args()

    def clock(call):
        call()  # Compiling is not timed.
        return median_seconds(call, arguments.budget)

    def is_wanted(*names):
        return all(word in " ".join(names) for word in arguments.words)

    sections = {
        "machine": partial(machine, "scikit-learn", "opencv-contrib-python-headless", "pandas", "polars")
    }
    for section, make, tasks in (
        ("main", batch_table, TASKS),
        ("other", batch_table, OTHER_TASKS),
        ("rows", row_table, TASKS),
    ):
        if wanted := [task for task in tasks if is_wanted(section, *task)]:
            sections[section] = partial(make, wanted, clock)
    if is_wanted("frame NaiveBayes"):
        sections["frame"] = partial(frame_table, clock)
    for section, make in sections.items():
        print(text := make(), end="\n\n", flush=True)
        if arguments.publish:
            publish("docs/benchmarks-bayes.md", section, text)


if __name__ == "__main__":
    main()
