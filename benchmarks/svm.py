"""Time the SVM tasks beside the peers: `python -m benchmarks.svm [TASK ... | --no-avx512]`.

A run of every task also rewrites the tables and the chart in docs/benchmarks-svm.md.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy import sparse

import margrave
from benchmarks.harness import (
    ROOT,
    duration,
    in_fresh_process,
    machine,
    peak_megabytes,
    publish,
    switch_off_avx512,
    table,
)
from benchmarks.svm_peers import lead, leads, measure, summary, tasks

LIBRARIES = ("Margrave", "scikit-learn", "intelex", "OpenCV")


def memory(name):
    """The data's megabytes, and the peaks above it in fit and in predict."""
    task = tasks.load(name)
    X, model = task.X_train, getattr(margrave, task.estimator)(**task.params)
    model.fit(X[:600], task.y_train[:600]).predict(X[:600])  # Loads the compiled code.
    size = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
    fit = peak_megabytes(lambda: model.fit(X, task.y_train))
    return size / 1e6, fit, peak_megabytes(lambda: model.predict(task.X_test))


def times(runs, call):
    cells = [duration(getattr(runs[library], call)) if library in runs else "" for library in LIBRARIES]
    return [*cells, f"{lead(runs, call):.1f}x"]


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
    columns = ["Task", "Training rows × columns", "Score", "scikit-learn's", "Same answers"]
    sections = {
        "summary": summary(results),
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


def without_avx512():
    switch_off_avx512()
    print(text := summary({name: measure(tasks.load(name), 0.8)[0] for name in tasks.SVM_TASKS}))
    publish("docs/benchmarks-svm.md", "avx2", text)


if __name__ == "__main__":
    if sys.argv[1:] == ["--no-avx512"]:
        without_avx512()
    else:
        main(sys.argv[1:])
