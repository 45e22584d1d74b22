"""Time the SVM tasks beside the peers: `python -m benchmarks.svm [TASK ...]`.

A run of every task also rewrites the tables and the chart in docs/benchmarks-svm.md.
"""

import sys
from statistics import geometric_mean
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from scipy import sparse
from sklearn.metrics import r2_score

import margrave
from benchmarks.harness import (
    ROOT,
    SHARED,
    duration,
    in_fresh_process,
    machine,
    median_seconds,
    peak_megabytes,
    publish,
    table,
)
from benchmarks.svm_peers import contenders

sys.path.insert(0, str(SHARED))
import tasks

LIBRARIES = ("Margrave", "scikit-learn", "intelex", "OpenCV")
SAME_SCORE = 0.003  # Solutions within tol of each other differ on a few borderline rows.
TINY = 2e-3  # Calls this short measure overhead, and are left out of the means.


class Run(NamedTuple):
    fit: float
    predict: float
    one_row: float
    score: float
    answers: np.ndarray


def run(way, task):
    X, queries = way.convert(task.X_train), way.convert(task.X_test)
    fit = median_seconds(lambda: way.fit(X, task.y_train), 1.5)
    answers, row = way.predict(queries), queries[:1]
    if task.estimator == "OneClassSVM":
        score = np.mean(answers < 0)
    else:
        score = r2_score(task.y_test, answers) if "SVR" in task.estimator else np.mean(answers == task.y_test)
    predict = median_seconds(lambda: way.predict(queries), 0.4)
    return Run(fit, predict, median_seconds(lambda: way.predict(row), 0.05), score, answers)


def measure(task):
    """Return each library's run, and the share of test rows that Margrave answers as scikit-learn does."""
    ways = contenders(task.estimator, task.params, task.X_train)
    runs = {"scikit-learn": run(ways.pop("scikit-learn")[0], task)}
    reference = runs["scikit-learn"]
    for library, options in ways.items():
        right = (r for way in options if abs((r := run(way, task)).score - reference.score) <= SAME_SCORE)
        if result := next(right, None):
            runs[library] = result
    model = ways["Margrave"][0].model
    if "SVC" in task.estimator:
        model.set_params(break_ties=False)  # scikit-learn's rule for a tied vote.
    agreement = np.mean(np.abs(model.predict(task.X_test) - reference.answers) < 0.01)
    if "Margrave" not in runs or agreement < 0.995:
        raise SystemExit(f"Margrave agrees with scikit-learn on only {agreement:.2%} of the rows.")
    return runs, agreement


def memory(name):
    """The data's megabytes, and the peaks above it in fit and in predict."""
    task = tasks.load(name)
    X, model = task.X_train, getattr(margrave, task.estimator)(**task.params)
    model.fit(X[:600], task.y_train[:600]).predict(X[:600])  # Loads the compiled code.
    size = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
    fit = peak_megabytes(lambda: model.fit(X, task.y_train))
    return size / 1e6, fit, peak_megabytes(lambda: model.predict(task.X_test))


def fastest_peer(runs, call):
    return min(getattr(run, call) for library, run in runs.items() if library != "Margrave")


def lead(runs, call):
    return fastest_peer(runs, call) / getattr(runs["Margrave"], call)


def times(runs, call):
    cells = [duration(getattr(runs[library], call)) if library in runs else "" for library in LIBRARIES]
    return [*cells, f"{lead(runs, call):.1f}x"]


def leads(results, call):
    return {name: lead(runs, call) for name, runs in results.items() if fastest_peer(runs, call) >= TINY}


def draw(results):
    figure, axes = plt.subplots(figsize=(7, 5.5), layout="constrained")
    names = list(leads(results, "fit"))
    for call, shift, colour in ("fit", -0.2, "#1f5fa8"), ("predict", 0.2, "#e8902a"):
        ratios = leads(results, call)
        bars = axes.barh(
            [names.index(n) + shift for n in ratios], ratios.values(), 0.4, color=colour, label=call
        )
        axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=7)
    axes.set_yticks(range(len(names)), names)
    axes.set(xscale="log", xlim=(1, None), xlabel="Times as fast as the task's fastest peer")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.invert_yaxis()
    axes.legend(frameon=False)
    figure.savefig(ROOT / "docs" / "images" / "svm-speed.png", dpi=100)


def main(names):
    results, checks = {}, []
    for name in names or tasks.SVM_TASKS:
        task = tasks.load(name)
        results[name], agreement = measure(task)
        megabytes = in_fresh_process(memory, name) if sys.platform == "linux" else [np.nan] * 3
        scores = [f"{results[name][library].score:.4f}" for library in LIBRARIES[:2]]
        shape = "{:,} × {:,}".format(*task.X_train.shape)
        checks.append([name, shape, *scores, f"{agreement:.2%}", *(f"{size:.0f}" for size in megabytes)])
        print(
            *checks[-1], *times(results[name], "fit"), *times(results[name], "predict"), sep=" | ", flush=True
        )
    summary = [
        [call, len(ratios), f"{geometric_mean(ratios.values()):.1f}x", f"{ratios[worst]:.1f}x ({worst})"]
        for call in ("fit", "predict")
        if (ratios := leads(results, call)) and (worst := min(ratios, key=ratios.get))
    ]
    columns = ["Task", "Training rows × columns", "Score", "scikit-learn's", "Same answers"]
    sections = {
        "summary": table(["Against the fastest peer", "Tasks", "Geometric mean", "Worst"], summary),
        "checks": table([*columns, "Data, MB", "Fit, MB", "Predict, MB"], checks),
        "machine": machine("scikit-learn", "scikit-learn-intelex", "opencv-contrib-python-headless"),
    }
    for call in "fit", "predict", "one_row":
        sections[call] = table(
            ["Task", *LIBRARIES, "Lead"], [[n, *times(r, call)] for n, r in results.items()]
        )
    print(sections["one_row"], sections["summary"], sep="\n\n")
    if not names:
        for section, text in sections.items():
            publish("docs/benchmarks-svm.md", section, text)
        publish("README.md", "svm", sections["summary"])
        draw(results)


if __name__ == "__main__":
    main(sys.argv[1:])
