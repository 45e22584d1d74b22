"""Time `margrave.svmutil` against LIBSVM's, and an exported ONNX graph against the model.

python -m benchmarks.python_interfaces [--publish]
"""

import gzip
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from libsvm import svmutil

import margrave
import margrave.svmutil
from benchmarks.harness import (
    SHARED,
    duration,
    in_fresh_process,
    median_seconds,
    peak_megabytes,
    publish,
    switch_off_avx512,
    table,
)
from benchmarks.interop import race, tasks

QUERIES = 20_000


def svmutil_calls(module, path):
    y, x = module.svm_read_problem(path)
    model = module.svm_train(y, x, "-q")
    return [
        lambda: module.svm_read_problem(path),
        lambda: module.svm_train(y, x, "-q"),
        lambda: module.svm_predict(y, x, model, "-q"),
        lambda: module.svm_predict(y[:1], x[:1], model, "-q"),
    ]


def svmutil_table(folder):
    with gzip.open(SHARED / "data/tables/a9a.svm.gz", "rt") as file:
        (folder / "a9a").write_text("".join(file.readlines()[:5000]))
    rows = []
    for name, path in (
        ("heart (270 x 13)", SHARED / "data/tables/heart_scale"),
        ("a9a (5,000 x 123)", folder / "a9a"),
    ):
        calls = (svmutil_calls(module, str(path)) for module in (svmutil, margrave.svmutil))
        rows.append([name, *(race(theirs, ours, 0.3) for theirs, ours in zip(*calls, strict=True))])
    return table(["LIBSVM / Margrave", "`svm_read_problem`", "`svm_train`", "`svm_predict`", "One row"], rows)


def measure_graph(path, X):
    session = onnxruntime.InferenceSession(path)
    megabytes = peak_megabytes(lambda: session.run(["label"], {"X": X}))
    times = [
        median_seconds(lambda rows=rows: session.run(["label"], {"X": rows}), 0.5) for rows in (X, X[:1])
    ]
    return [*map(duration, times), f"{megabytes:.0f} MB"]


def onnx_table(folder):
    task = tasks.load("magic")
    model = margrave.SVC(**task.params).fit(task.X_train, task.y_train)
    X = np.resize(task.X_test, (QUERIES, task.X_test.shape[1]))
    rows = [
        [
            "Margrave",
            *(duration(median_seconds(lambda rows=rows: model.predict(rows))) for rows in (X, X[:1])),
            "",
        ]
    ]
    for dtype in np.float64, np.float32:
        margrave.save(model, path := folder / "model.onnx", float32=dtype is np.float32)
        rows.append(
            [f"ONNX Runtime, {dtype.__name__}", *in_fresh_process(measure_graph, path, X.astype(dtype))]
        )
    return table(
        [f"magic, {len(model.support_):,} support vectors", f"{QUERIES:,} rows", "One row", "Peak memory"],
        rows,
    )


if __name__ == "__main__":
    switch_off_avx512()
    for name, section in ("svmutil", svmutil_table), ("onnx", onnx_table):
        with tempfile.TemporaryDirectory() as scratch:
            print(text := section(Path(scratch)), end="\n\n", flush=True)
        if "--publish" in sys.argv:
            publish("docs/benchmarks-interop.md", name, text)
