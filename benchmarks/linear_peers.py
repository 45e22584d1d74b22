"""The linear tasks, the peers, and the search for each task's quickest peer that reaches the optimum."""

import json
import signal
import sys
import time
import warnings
from multiprocessing import get_context

import joblib
import numpy as np
import pandas as pd
from liblinear import liblinearutil
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import OneHotEncoder, scale

import margrave
from benchmarks.harness import ROOT, SHARED

sys.path.insert(0, str(SHARED))
import linear_tasks

TUNED = linear_tasks.LINEAR_TASKS
# These were set aside before the solvers were tuned, and guided no choice.
HELD_OUT = ["news20", "reviews", "a9a", "w8a", "covertype", "usps", "diamonds", "housing"]
TENFOLD = ["wordnet-2 x10", "flights-dense x10", "flights-sparse x10"]
SETTINGS = ROOT / "benchmarks" / "linear_peers.json"  # What `search` found.
ACCURACY = 1e-4
_TOLERANCES = 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5
_PATIENCE = 40  # Seconds for one run of the search.


def load(name):
    tables, prepare = linear_tasks.DATA / "tables", linear_tasks.prepare
    if name in TUNED:
        return linear_tasks.load(name)
    if name in TENFOLD:
        return tenfold(linear_tasks.load(name.split()[0]))
    if name == "reviews":
        return prepare(*linear_tasks.terms(linear_tasks.DATA / "texts" / "app_reviews.csv.gz", "word"))
    if name in ("news20", "a9a", "w8a"):
        X, y = load_svmlight_file(tables / f"{name}.svm.gz")
        X = sparse.csr_matrix((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape)
        return prepare(TfidfTransformer().fit_transform(X) if name == "news20" else X, y.astype(int))
    if name == "diamonds":
        frame = pd.read_csv(tables / "diamonds.csv.gz")
        y, numbers = scale(np.log(frame.pop("price"))), frame.select_dtypes("number")
        codes = OneHotEncoder(sparse_output=False).fit_transform(frame.drop(columns=numbers.columns))
        return prepare(np.hstack([scale(numbers), codes]), y, is_classification=False)
    file = {"covertype": "covertype_15k", "housing": "california_housing"}.get(name, name)
    with np.load(tables / f"{file}.npz") as arrays:
        X, y = scale(arrays["X"].astype(float)), arrays["y"]
    if name == "housing":
        return prepare(X, scale(y.astype(float)), is_classification=False)
    return prepare(X, np.unique(y, return_inverse=True)[1])


def tenfold(task):
    """Ten copies of each row, with every value scaled at random by up to 20%, so that none repeats."""
    generator, order = np.random.default_rng(0), np.tile(np.arange(len(task.y_train)), 10)
    X = task.X_train[order]
    values = X.data if sparse.issparse(X) else X
    values *= generator.uniform(0.8, 1.2, values.shape)
    return task._replace(X_train=X, y_train=task.y_train[order])


def objective(task, weights):
    """The default objective, summed over the outputs. The last row of `weights` holds the intercepts."""
    outputs, y = task.X_train @ weights[:-1] + weights[-1], task.y_train[:, None]
    if task.is_classification:
        signs = np.where(y == np.unique(y)[-weights.shape[1] :], 1, -1)
        return np.square(weights).sum() / 2 + np.square(np.maximum(1 - signs * outputs, 0)).sum()
    return np.square(weights).sum() / 2 + np.abs(y - outputs).sum()


def fit_estimator(library, task, **parameters):
    model = (library.LinearSVC if task.is_classification else library.LinearSVR)(**parameters)
    with warnings.catch_warnings(action="ignore"):
        return model.fit(task.X_train, task.y_train)


def weights_of(model):
    return np.vstack([np.atleast_2d(model.coef_).T, model.intercept_])


def run_peer(task, peer, solver, tolerance, clock=time.perf_counter):
    """Return a fit's seconds and weights. `peer` is "scikit-learn", or LIBLINEAR's number of threads."""
    if peer == "scikit-learn":
        dual = "auto" if solver is None else solver != 2
        start = clock()
        model = fit_estimator(svm, task, dual=dual, tol=tolerance, random_state=0)
        return clock() - start, weights_of(model)
    X, y = sparse.csr_matrix(task.X_train), task.y_train.astype(float)  # Its own way with an array is slow.
    threads = f"-m {peer}" if peer > 1 else ""
    start = clock()
    model = liblinearutil.train(y, X, f"-s {solver} -e {tolerance} -p 0 -B 1 -q {threads}")
    seconds, labels = clock() - start, np.array(model.get_labels() if task.is_classification else [1, 0])
    weights = np.ctypeslib.as_array(model.w, (X.shape[1] + 1, len(labels) if len(labels) > 2 else 1))
    return seconds, weights[:, labels.argsort()] if len(labels) > 2 else weights * np.sign(
        labels[0] - labels[1]
    )


def _try(limit, pipe, task, *setting):
    signal.setitimer(signal.ITIMER_VIRTUAL, limit + 0.2)  # The signal ends the process.
    seconds, weights = run_peer(task, *setting, clock=time.process_time)
    pipe.send((seconds, objective(task, weights)))


def _within(seconds, task, *setting):
    """Return a peer's CPU seconds and objective, or None if it takes too long."""
    context = get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=_try, args=(seconds, theirs, task, *setting))
    child.start()
    theirs.close()
    try:
        return ours.recv()
    except EOFError:
        return None
    finally:
        child.join()


def search(name):
    """Find, on one thread, each library's quickest solver and loosest tolerance that reach the optimum.

    A library is left out if it needs over twice the other's time. If neither reaches the optimum, the
    setting that came nearest is kept, which flatters the peer.
    """
    task = load(name)
    best = objective(task, weights_of(fit_estimator(margrave, task, tol=1e-6)))
    rows, columns = task.X_train.shape
    solvers = ((1, 2) if rows < columns else (2, 1)) if task.is_classification else (13,)
    found, nearest, limit = {}, (np.inf, None), _PATIENCE
    for solver in solvers:
        for peer in 1, "scikit-learn":
            for tolerance in _TOLERANCES[3 if solver == 2 else 0 :: 1 if task.is_classification else 3]:
                if (result := _within(limit, task, peer, solver, tolerance)) is None:
                    break
                seconds, excess = result[0], result[1] / best - 1
                print(
                    f"{name}: {peer}, -s {solver} -e {tolerance}: {seconds:.3g} s, {excess:.1e}", flush=True
                )
                if excess > 0.9 * nearest[0] and nearest[1][:2] == [peer, solver] and solver != 2:
                    break  # It has reached its limit on iterations.
                nearest = min(nearest, (excess, [peer, solver, tolerance]), key=lambda pair: pair[0])
                if excess <= ACCURACY:
                    found[peer] = min(found.get(peer, (np.inf,)), (seconds, [peer, solver, tolerance]))
                    limit = min(limit, 2 * seconds)
                    break
    known = json.loads(SETTINGS.read_text()) if SETTINGS.exists() else {}
    known[name] = [setting for seconds, setting in found.values() if seconds <= limit] or [nearest[1]]
    lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in known.items())
    SETTINGS.write_text(f"{{\n{lines}\n}}\n")


def settings_for(name):
    """The peers to time. LIBLINEAR runs on every core too, where its solver can."""
    settings = json.loads(SETTINGS.read_text())[name.split()[0]]
    on_all_cores = [[joblib.cpu_count(), *rest] for peer, *rest in settings if peer == 1 and rest[0] != 13]
    return on_all_cores + settings
