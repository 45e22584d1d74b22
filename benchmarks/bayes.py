"""The Bayes classifiers against scikit-learn and OpenCV: `python -m benchmarks.bayes [SECTION ...]`.

`--publish` writes the tables into the docs. Every library is held to AVX2, unless `--avx512` asks for a
summary with it.
"""

import argparse
import statistics
import time
from functools import partial

import cv2
import numpy as np
import pandas as pd
import polars as pl
from sklearn import naive_bayes
from sklearn.base import clone
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.preprocessing import OrdinalEncoder

import margrave
from benchmarks.bayes_data import TABLES, generate, load
from benchmarks.harness import duration, machine, median_seconds, publish, switch_off_avx512, table
from margrave.runtime.threads import Team

TASKS = [
    *((model, data) for model in ("GaussianNB", "NormalBayes") for data in ("synthetic", "letter", "usps")),
    ("MultinomialNB", "news20"),
    ("BernoulliNB", "news20"),
    ("CategoricalNB", "mushroom"),
]
OTHER_TASKS = [
    ("GaussianNB", "covertype_15k"),
    ("NormalBayes", "magic"),
    ("NormalBayes", "shuttle"),
    ("NormalBayes", "magic-1k"),
    ("ComplementNB", "news20"),
    ("MultinomialNB", "fashion_mnist_30k"),
    ("BernoulliNB", "w8a"),
    ("CategoricalNB", "letter"),
]
# These tables guided no tuning.
HELD_OUT_TASKS = [
    *(
        (model, data)
        for model in ("GaussianNB", "NormalBayes")
        for data in ("Fertility2", "DoctorContacts", "hotel_rates")
    ),
    ("MultinomialNB", "app_reviews"),
    ("BernoulliNB", "takeaway"),
    ("CategoricalNB", "MplsStops"),
]
MODELS = ["GaussianNB", "NormalBayes", "MultinomialNB", "BernoulliNB", "CategoricalNB"]
FORMS = ["", "99% in one class", "weights", "float32", "column-major", "pandas", "partial_fit"]
# Rows, columns, classes and form.
SHAPES = [
    (150, 4, 3, ""),
    (1000, 20, 3, ""),
    (1000, 20, 3, "pandas"),
    (200_000, 4, 2, ""),
    (2000, 5000, 4, ""),
    (20_000, 30, 100, ""),
    (10_000, 8, 1000, ""),
    (5000, 1000, 1000, ""),
    *((50_000, 40, 5, form) for form in FORMS),
    (100_000, 50_000, 2, "CSR"),
    (50_000, 2**20, 4, "CSR"),
    (10_000, 10_000, 1000, "CSR"),
    (50_000, 20_000, 10, "CSC"),
]
# OpenBLAS's threads spin for about this many seconds after a call, on cores that the next call needs.
SETTLING = 0.12


def peer_of(model, data=None):
    if model != "NormalBayes":
        return getattr(naive_bayes, model)()
    # scikit-learn refuses a singular covariance unless it is told to regularise.
    return QuadraticDiscriminantAnalysis(reg_param=0.01 * (data in ("usps", "shuttle", "hotel_rates")))


def opencv_calls(X, y):
    X, y = np.ascontiguousarray(X, np.float32), np.asarray(y, np.int32)
    model = cv2.ml.NormalBayesClassifier_create()
    return partial(model.train, X, cv2.ml.ROW_SAMPLE, y), partial(model.predict, X)


def compared(own, *peers):
    """Cells for our time, the fastest peer's and the ratio."""
    name = " (OpenCV)" if np.argmin(peers) else ""
    return [duration(own), duration(min(peers)) + name, f"**{min(peers) / own:.1f}x**"]


def summary(ratios):
    mean, under = statistics.geometric_mean(ratios), sum(ratio < 2 for ratio in ratios)
    return (
        f"Geometric mean {mean:.1f}x; lowest {min(ratios):.1f}x; {under} of {len(ratios)} timings under 2x."
    )


def batch_table(tasks, clock):
    rows, ratios, clock = [], [], partial(clock, rounds=3)
    for name, data in tasks:
        X, y = load(data)
        models = getattr(margrave, name)(), peer_of(name, data)
        calls = [(partial(model.fit, X, y), partial(model.predict, X)) for model in models]
        calls += [opencv_calls(X, y)] if name == "NormalBayes" else []
        time.sleep(SETTLING)
        fit, predict = zip(*[list(map(clock, own)) for own in calls], strict=True)
        ratios += (min(peers) / own for own, *peers in (fit, predict))
        rows.append([name, f"{data}, {X.shape[0]:,} x {X.shape[1]:,}", *compared(*fit), *compared(*predict)])
    header = ["Model", "Data", "Fit", "Peer", "Ratio", "Predict", "Peer", "Ratio"]
    return f"{table(header, rows)}\n\n{summary(ratios)}"


def stream(model, X, y):
    """Learn in 50 batches, up to a first prediction."""
    model, classes = clone(model), np.unique(y[:1000])
    for rows, labels in zip(np.split(X, 50), np.split(y, 50), strict=True):
        model.partial_fit(rows, labels, classes)
    model.predict(X[:1])


def shape_ratios(name, shape, clock):
    """The fastest peer's time over ours: to fit, to predict, for probabilities and for one row."""
    (X, y), form = generate(name, *shape), shape[-1]
    weights = [np.random.default_rng(0).random(len(y))] * (form == "weights")
    time.sleep(SETTLING)
    times = []
    for model in getattr(margrave, name)(), peer_of(name):
        calls = [
            partial(model.fit, X, y, *weights),
            partial(model.predict, X),
            partial(model.predict_proba, X),
        ]
        calls = (
            [partial(stream, model, X, y)]
            if form == "partial_fit"
            else [*calls, partial(model.predict, X[:1])]
        )
        times.append(np.array(list(map(clock, calls))))
    if name == "NormalBayes":
        times[1][:2] = np.minimum(times[1][:2], list(map(clock, opencv_calls(X, y))))
    return times[1] / times[0]


def has_peer(name, rows, width, classes, form):
    """Whether a peer takes this task, and finishes it within seconds."""
    if name == "NormalBayes":
        return rows > width * classes and form not in ("weights", "partial_fit", "CSR", "CSC")
    return name in ("MultinomialNB", "BernoulliNB") or (
        form not in ("CSR", "CSC") and width * classes < 10**6
    )


def shape_table(clock):
    rows, ratios, one_row = [], [], []
    for shape in SHAPES:
        rows.append([f"{shape[0]:,} x {shape[1]:,}, {shape[2]:,} classes", shape[3]])
        for name in MODELS:
            own = shape_ratios(name, shape, clock).tolist() if has_peer(name, *shape) else []
            rows[-1].append(" / ".join(f"{ratio:.{1 if ratio < 9.95 else 0}f}" for ratio in own))
            ratios, one_row = ratios + own[:3], one_row + own[3:]
    under = sum(ratio < 5 for ratio in one_row)
    last = f"{summary(ratios)} One row: lowest {min(one_row):.1f}x; {under} of {len(one_row)} under 5x."
    return f"{table(['Shape', 'Form', *MODELS], rows)}\n\n{last}"


def limit_table(clock):
    """The slowest tasks against the time that their bytes take to read, or their sums at BLAS's best rate."""
    numbers, square = np.ones((16, 1 << 22)), np.ones((3000, 3000))

    def read():
        with Team() as team:
            team.map(np.max, numbers)

    bandwidth, rate = numbers.nbytes / clock(read), 2 * len(square) ** 3 / clock(lambda: square @ square)
    time.sleep(SETTLING)
    rows = []
    for name, data, step in [
        ("NormalBayes", "synthetic", "predict"),
        ("NormalBayes", "synthetic", "fit"),
        ("NormalBayes", "usps", "predict"),
        ("NormalBayes", "usps", "fit"),
        ("GaussianNB", "synthetic", "predict"),
        ("GaussianNB", "synthetic", "fit"),
    ]:
        X, y = load(data)
        model, classes, width = getattr(margrave, name)().fit(X, y), y.max() + 1, X.shape[1]
        # A triangle of multiply-adds, or two products a value, which each take a multiply-add's place.
        each = (width + 1) * width if name == "NormalBayes" else 4 * width
        operations = each * len(X) * (classes if step == "predict" else 1)
        limit, kind = max((X.nbytes / bandwidth, "memory"), (operations / rate, "arithmetic"))
        own = clock(partial(model.fit, X, y) if step == "fit" else partial(model.predict, X))
        rows.append(
            [name, f"{data}, {step}", duration(own), f"{duration(limit)} ({kind})", f"{own / limit:.1f}x"]
        )
    last = f"Memory is read at {bandwidth / 1e9:.0f} GB/s, and BLAS multiplies at {rate / 1e9:.0f} GFLOP/s."
    return f"{table(['Model', 'Task', 'Time', 'Limit', 'Time over limit'], rows)}\n\n{last}"


def row_table(tasks, clock):
    rows = []
    for name, data in tasks:
        X, y = load(data)
        models = [
            model.fit(X[:20_000], y[:20_000]) for model in (getattr(margrave, name)(), peer_of(name, data))
        ]
        row, label = X[:1], y[:1]
        cells = compared(*(clock(partial(model.predict, row)) for model in models))
        learners = [
            partial(model.partial_fit, row, label) for model in models if hasattr(model, "partial_fit")
        ]
        for calls in learners, [lambda learn=learn, row=row: learn().predict(row) for learn in learners]:
            cells += (
                compared(*map(clock, calls))
                if len(calls) > 1
                else [duration(clock(calls[0])), "has none", ""]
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


SECTIONS = {
    "main": partial(batch_table, TASKS),
    "other": partial(batch_table, OTHER_TASKS),
    "held-out": partial(batch_table, HELD_OUT_TASKS),
    "shapes": shape_table,
    "rows": partial(row_table, TASKS),
    "frame": frame_table,
    "limits": limit_table,
    "machine": lambda _: machine("scikit-learn", "opencv-contrib-python-headless", "pandas", "polars"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--publish", action="store_true")
    parser.add_argument("--avx512", action="store_true")
    parser.add_argument("--budget", type=float, default=0.05, help="seconds for each timing")
    arguments = parser.parse_args()
    if not arguments.avx512:
        switch_off_avx512()

    def clock(call, rounds=1):
        """A round times a long call only once."""
        call()  # Compiling is not timed.
        return statistics.median(median_seconds(call, arguments.budget) for _ in range(rounds))

    for section in arguments.sections or list(SECTIONS)[: 3 if arguments.avx512 else None]:
        print(text := SECTIONS[section](clock), end="\n\n", flush=True)
        if arguments.avx512:
            section, text = f"{section}-avx512", f"With AVX-512: g{text.splitlines()[-1][1:]}"
        if arguments.publish:
            publish("docs/benchmarks-bayes.md", section, text)
        if arguments.publish and section.startswith("held-out"):
            publish("README.md", section.replace("held-out", "bayes"), text.splitlines()[-1])


if __name__ == "__main__":
    main()
