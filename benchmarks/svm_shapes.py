"""Time SVMs on other settings, kernels and forms of input: `python -m benchmarks.svm_shapes [CASE ...]`.

A run of every case also rewrites their table in docs/benchmarks-svm.md.
"""

import sys

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks.harness import duration, publish, switch_off_avx512, table
from benchmarks.svm_peers import TABLES, TINY, fastest_peer, lead, measure, summary, tasks


def variant(name, rows, estimator=None, *, times_gamma=1, **parameters):
    """One of the main tasks, on its first rows and with other settings."""
    task = tasks.load(name)
    own = {**task.params} if estimator is None else {"gamma": task.params["gamma"]}
    own["gamma"] *= times_gamma
    X, y = (task.X_train[:rows], task.X_test[: rows // 4]), (task.y_train[:rows], task.y_test[: rows // 4])
    return tasks.Task(estimator or task.estimator, own | parameters, X[0], y[0], X[1], y[1])


def with_rows(task, change):
    return task._replace(X_train=change(task.X_train), X_test=change(task.X_test))


def with_labels(task, change):
    return task._replace(y_train=change(task.y_train), y_test=change(task.y_test))


def new(X, y, estimator="SVC", **parameters):
    X = X if sparse.issparse(X) else np.asarray(X, float)
    return tasks.prepare(X, np.asarray(y), None, estimator, parameters)


def csv(file, target, rows, estimator="SVC", **parameters):
    frame = pd.read_csv(TABLES / file).sample(frac=1, random_state=0)[:rows]
    return new(pd.get_dummies(frame.drop(columns=target)), frame[target], estimator, **parameters)


def messages():
    lines = (TABLES / "sms_spam.tsv").read_text(encoding="utf-8").splitlines()
    labels, texts = zip(*(line.split("\t", 1) for line in lines), strict=True)
    return new(TfidfVectorizer().fit_transform(texts), labels, kernel="linear")


def duplicates():
    task = variant("magic", 8000)
    return task._replace(X_train=task.X_train[:200].repeat(40, 0), y_train=task.y_train[:200].repeat(40))


def precomputed():
    task = variant("magic", 5000)
    task = with_rows(task, lambda X: rbf_kernel(X, task.X_train, gamma=task.params["gamma"]))
    return task._replace(params={"kernel": "precomputed", "C": 10})


def genes():
    X, y = datasets.make_classification(400, 10_000, n_informative=50, class_sep=4, random_state=0)
    return new(X, y)


CASES = {
    "iris": lambda: new(*datasets.load_iris(return_X_y=True)),
    "breast cancer": lambda: new(*datasets.load_breast_cancer(return_X_y=True)),
    "digits": lambda: new(*datasets.load_digits(return_X_y=True)),
    "abalone, SVR": lambda: csv("abalone.csv", "rings", 5000, "SVR"),
    "diamonds, SVR": lambda: csv("diamonds.csv.gz", "price", 12_000, "SVR"),
    "adult": lambda: csv("adult.csv.gz", "income", 10_000),
    "mushroom": lambda: csv("mushroom.csv", "edibility", 10_000),
    "SMS spam, sparse linear": messages,
    "C = 0.001": lambda: variant("magic", 5000, C=1e-3),
    "C = 10,000": lambda: variant("magic", 3000, C=1e4),
    "γ / 1,000": lambda: variant("magic", 5000, C=100, times_gamma=1e-3),
    "γ × 300": lambda: variant("magic", 5000, C=1, times_gamma=300),
    "ν = 0.25": lambda: variant("magic", 5000, "NuSVC", nu=0.25),
    "one class, ν = 0.5": lambda: variant("magic", 5000, "OneClassSVM"),
    "100 classes": lambda: new(*datasets.make_blobs(6250, 20, centers=100, cluster_std=6, random_state=0)),
    "1 row in 1,100 positive": lambda: with_labels(variant("shuttle", 40_000), lambda y: (y == 3) * 1),
    "40 copies of each row": duplicates,
    "probability, 2 classes": lambda: variant("magic", 4000, probability=True),
    "probability, 26 classes": lambda: variant("letter", 4000, probability=True),
    "class weights": lambda: variant("magic", 6000, class_weight={0: 1, 1: 4}),
    "row weights": lambda: variant("magic", 6000, sample_weight=np.random.default_rng(0).gamma(2, size=6000)),
    "sigmoid": lambda: variant("magic", 5000, kernel="sigmoid", coef0=-1, times_gamma=0.2),
    "poly": lambda: variant("magic", 5000, kernel="poly", C=1, coef0=1),
    "chi2, narrow": lambda: with_rows(variant("magic", 4000, kernel="chi2"), abs),
    "chi2, wide": lambda: variant("usps", 3000, kernel="chi2", gamma=0.02),
    "intersection, narrow": lambda: with_rows(variant("magic", 4000, kernel="intersection", C=1), abs),
    "intersection, wide": lambda: variant("usps", 3000, kernel="intersection"),
    "precomputed": precomputed,
    "linear, wide": lambda: variant("usps", 6000, kernel="linear", C=1),
    "linear SVR": lambda: variant("california", 5000, kernel="linear", C=1),
    "linear, sparse": lambda: variant("a9a-sparse", 6000, kernel="linear"),
    "linear, text, 2 classes": lambda: with_labels(variant("news20-linear", 4800), lambda y: y % 2),
    "RBF, text": lambda: variant("news20-linear", 2000, kernel="rbf"),
    "2 classes, wide": lambda: with_labels(variant("fashion", 12_000), lambda y: (y < 3) * 1),
    "SVR, wide": lambda: with_labels(variant("usps", 3000, "SVR"), lambda y: y / 3),
    "10,000 columns": genes,
    "float32": lambda: with_rows(variant("covertype", 6000), np.float32),
    "column-major": lambda: with_rows(variant("usps", 4000), np.asfortranarray),
    "data frame": lambda: with_rows(variant("letter", 6000), lambda X: pd.DataFrame(X).add_prefix("x")),
}


def cells(runs, call):
    peer = fastest_peer(runs, call)
    mark = "†" * (getattr(runs[peer], call) < TINY)
    return duration(getattr(runs["Margrave"], call)), f"{lead(runs, call):.1f}x{mark} {peer}"


def main(names):
    results, rows = {}, []
    for name in names or CASES:
        task = CASES[name]()
        runs = results[name] = measure(task)[0]
        shape = "{:,} × {:,}".format(*task.X_train.shape)
        rows.append([name, shape, *cells(runs, "fit"), *cells(runs, "predict")])
        print(*rows[-1], sep=" | ", flush=True)
    print(text := summary(results))
    if not names:
        header = ["Case", "Training rows × columns", "Fit", "Lead", "Predict", "Lead"]
        publish("docs/benchmarks-svm.md", "shapes", f"{text}\n\n{table(header, rows)}")


if __name__ == "__main__":
    switch_off_avx512()
    main(sys.argv[1:])
