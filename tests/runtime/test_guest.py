"""Importing and using Margrave leaves other libraries' global state as it was.

The test runs this file as a program. That imports the other libraries first, since what their own imports
change is not Margrave's doing, and then compares snapshots taken around each step.
"""

import csv
import decimal
import gc
import importlib
import locale
import logging
import multiprocessing
import os
import pkgutil
import random
import signal
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import numpy as np

OTHER_LIBRARIES = """
    chardet cv2 dask.array dask.dataframe distributed joblib matplotlib.pyplot narwhals typer
    numba.experimental onnx pandas pyarrow.compute pyarrow.csv pyarrow.dataset pyarrow.json pyarrow.parquet
    python_calamine rich.progress scipy.linalg scipy.ndimage scipy.optimize scipy.sparse.linalg scipy.special
    scipy.stats sklearn.calibration sklearn.feature_extraction.text sklearn.metrics sklearn.model_selection
""".split()  # noqa: SIM905


def snapshot():
    import cv2
    import dask
    import matplotlib
    import numba
    import pandas
    import pyarrow
    import sklearn
    from numba.core import event
    from numba.core.bytecode import FunctionIdentity
    from scipy import special
    from threadpoolctl import threadpool_info

    state = {
        "Numba's listeners": {kind: listeners for kind, listeners in event._registered.items() if listeners},
        "Numba's settings": {
            name: getattr(numba.config, name) for name in dir(numba.config) if name.isupper()
        },
        "Numba's symbol counter": id(FunctionIdentity._unique_ids),
        "thread pools": sorted((pool["filepath"], pool["num_threads"]) for pool in threadpool_info()),
        "warnings": (warnings.filters, warnings.showwarning),
        "signal handlers": [signal.getsignal(number) for number in signal.valid_signals()],
        "random states": (random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2:]),  # noqa: NPY002
        "working folder": Path.cwd(),
        "NumPy": (np.geterr(), np.get_printoptions(), special.geterr()),
        "Matplotlib": (list(dict.items(matplotlib.rcParams)), matplotlib.pyplot.get_fignums()),
        "OpenCV": (cv2.getNumThreads(), cv2.utils.logging.getLogLevel(), cv2.useOptimized()),
        "scikit-learn": sklearn.get_config(),
        "Dask": dask.config.config,
        "pandas": [pandas.get_option(name) for name in ("display.width", "future.infer_string")],
        "PyArrow": (
            pyarrow.cpu_count(),
            pyarrow.io_thread_count(),
            pyarrow.default_memory_pool().backend_name,
        ),
        "csv": (csv.field_size_limit(), csv.list_dialects()),
        "logging": (logging.root.level, logging.root.handlers, logging.root.manager.disable),
        "locale": (locale.setlocale(locale.LC_ALL), decimal.getcontext().prec),
        "interpreter": (sys.getswitchinterval(), sys.getrecursionlimit(), gc.get_threshold(), gc.isenabled()),
        "hooks": (sys.excepthook, threading.excepthook, sys.path, sys.meta_path, sys.stdout, sys.stderr),
        "start method": multiprocessing.get_start_method(allow_none=True),
    }
    # Values are hashed, so that a failure does not print them into a public log.
    state |= {f"the variable {name}": hash(value) for name, value in os.environ.items()}
    return {name: repr(value) for name, value in state.items()}


def import_everything():
    import margrave

    for module in pkgutil.walk_packages(margrave.__path__, "margrave."):
        if module.name != "margrave.__main__":
            importlib.import_module(module.name)


def use_the_estimators():
    import margrave

    X = np.random.default_rng(0).normal(size=(1500, 40))
    y = (X[:, 0] > 0) * 1
    for model in (
        margrave.SVC(probability=True, random_state=0),
        margrave.NormalBayes(),
        margrave.GaussianNB(),
    ):
        margrave.save(model.fit(X, y), "model.margrave")
        margrave.load("model.margrave").predict_proba(X)
    margrave.AutoSVC().fit(X[:60], y[:60])
    for name in "model.xml", "svm.model", "model.onnx":
        margrave.save(margrave.SVC().fit(X[:60], y[:60]), name)
    margrave.load("model.xml")


def use_tables_and_plots():
    from matplotlib.figure import Figure

    from margrave import plots
    from margrave.tables import TableModel, read_table

    rows = (f"{row % 7},{row % 11 / 4},{'ab'[row % 7 > 3]}\n" for row in range(60))
    Path("table.csv").write_text("x,z,kind\n" + "".join(rows))
    table = read_table("table.csv")
    plots.confusion(TableModel(target="kind").fit(table), table, ax=Figure().subplots())


def use_the_tracker():
    from margrave.tracking import CompressiveTracker, video

    frame = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)
    with video.video_writer(Path("clip.avi"), 25, frame.shape) as write:
        write(frame)
    with video.open_video("clip.avi") as clip:
        tracker = CompressiveTracker()
        tracker.init(frame, (20, 20, 30, 30))
        tracker.update(next(clip.frames))


def use_cv2ml():
    from margrave import cv2ml

    rows, labels = np.float32([[0], [1], [2], [7], [8], [9]]), np.int32([0, 0, 0, 1, 1, 1])
    data = cv2ml.TrainData_create(rows, cv2ml.ROW_SAMPLE, labels)
    data.setTrainTestSplit(5)
    cv2ml.SVM_create().train(data)


def use_numba_for_something_else():
    import numba

    @numba.experimental.jitclass([("count", numba.int64)])
    class Counter:
        def __init__(self):
            self.count = 2 * 3 + 1

    assert Counter().count == 7


def test_global_state_is_left_as_it_was(tmp_path):
    # -P keeps this folder out of sys.path.
    result = subprocess.run([sys.executable, "-P", __file__], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "done\n"), result.stdout + result.stderr


if __name__ == "__main__":
    for library in OTHER_LIBRARIES:
        importlib.import_module(library)
    sys.modules["numba"].njit(lambda: 0)()  # Numba finishes setting itself up when it first compiles.
    before = snapshot()
    for step in [
        import_everything,
        use_the_estimators,
        use_tables_and_plots,
        use_the_tracker,
        use_cv2ml,
        use_numba_for_something_else,
    ]:
        step()
        after = snapshot()
        for name in before | after:
            if after.get(name) != before.get(name):
                print(
                    f"{step.__name__} changed {name}: {before.get(name)!s:.300} -> {after.get(name)!s:.300}"
                )
        before = after
    print("done")
