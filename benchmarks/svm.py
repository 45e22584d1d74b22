"""Time the SVM tasks beside the peers: `python -m benchmarks.svm [shared | held-out | TASK ...] [--avx512]`.

Every library is held to AVX2 unless `--avx512` is given. A run of a whole set of tasks rewrites its tables in
docs/benchmarks-svm.md, and the held-out set also the chart and the README.
"""

import argparse
import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy import sparse

import margrave
from benchmarks import svm_held_out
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


SETS = {"shared": list(tasks.SVM_TASKS), "held-out": list(svm_held_out.HELD_OUT)}
PAGE = "docs/benchmarks-svm.md"


def load(name):
    return (svm_held_out if name in SETS["held-out"] else tasks).load(name)


def memory(name):
    """The data's megabytes, and the peaks above it in fit and in predict."""
    task = load(name)
    X, model = task.X_train, getattr(margrave, task.estimator)(**task.params)
    model.fit(X[:600], task.y_train[:600]).predict(X[:600])  # Loads the compiled code.
    size = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
    fit = peak_megabytes(lambda: model.fit(X, task.y_train))
    return size / 1e6, fit, peak_megabytes(lambda: model.predict(task.X_test))


def times(runs, call):
    cells = [duration(getattr(runs[library], call)) if library in runs else "" for library in LIBRARIES]
    return [*cells, f"{lead(runs, call):.1f}x"]


def draw(results):
    figure, axes = plt.subplots(figsize=(7, 3.8), layout="constrained")
    names = list(leads(results, "fit"))
    for call, shift, colour in ("fit", -0.2, "#1f5fa8"), ("predict", 0.2, "#e8902a"):
        ratios = leads(results, call)
        bars = axes.barh(
            [names.index(n) + shift for n in ratios], ratios.values(), 0.4, color=colour, label=call
        )
        axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=7)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Times as fast as the task's fastest peer")
    axes.spines[["top", "right"]].set_visible(False)
    axes.invert_yaxis()
    axes.legend(frameon=False)
    figure.savefig(ROOT / "docs" / "images" / "svm-speed.png", dpi=100)


def tables(names):
    """Measure the tasks. Return the results, and a table for each section of the page."""
    results, checks = {}, []
    for name in names:
        task = load(name)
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
    }
    for call in "fit", "predict", "one_row":
        sections[call] = table(
            ["Task", *LIBRARIES, "Lead"], [[n, *times(r, call)] for n, r in results.items()]
        )
    return results, sections


def run_set(name, has_avx512):
    if has_avx512:
        sections = {"avx512": summary({task: measure(load(task))[0] for task in SETS[name]})}
    else:
        results, sections = tables(SETS[name])
        publish(
            PAGE, "machine", machine("scikit-learn", "scikit-learn-intelex", "opencv-contrib-python-headless")
        )
    for section, text in sections.items():
        publish(PAGE, f"{name}-{section}", text)
    print(headline := sections["avx512" if has_avx512 else "summary"])
    if name == "held-out":
        publish("README.md", "svm-avx512" if has_avx512 else "svm", headline)
        if not has_avx512:
            draw(results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SETS))
    parser.add_argument("--avx512", action="store_true")
    arguments = parser.parse_args()
    if not arguments.avx512:
        switch_off_avx512()
    for name in arguments.names:
        run_set(name, arguments.avx512) if name in SETS else tables([name])
