"""Time AutoSVC and AutoSVR beside GridSearchCV on the same grid and folds: `python -m benchmarks.tuning`."""

import sys

import numpy as np
from sklearn import svm
from sklearn.model_selection import GridSearchCV

import margrave
from benchmarks.harness import SHARED, duration, machine, median_seconds, publish, switch_off_avx512, table

sys.path.insert(0, str(SHARED))
import tasks

ROWS = {"letter-2k": 2000, "magic": 4000, "usps": 2000, "california": 2000}


def grid_for(task):
    gammas = task.params["gamma"] * 4.0 ** np.arange(-2, 3)
    return {"C": [0.1, 1, 10, 100, 1000], "gamma": gammas.tolist()}


def compare(name):
    task = tasks.load(name)
    X, y, grid = task.X_train[: ROWS[name]], task.y_train[: ROWS[name]], grid_for(task)
    if task.estimator == "SVC":
        # scikit-learn's default rule for a tied vote is also its quicker one.
        searches = margrave.AutoSVC(grid, break_ties=False), GridSearchCV(svm.SVC(), grid, n_jobs=-1)
    else:
        searches = margrave.AutoSVR(grid), GridSearchCV(svm.SVR(), grid, n_jobs=-1)
    for search in searches:
        search.fit(X[:500], y[:500])  # Loads the compiled code, and starts the workers.
    ours, theirs = (median_seconds(lambda search=search: search.fit(X, y), 3) for search in searches)
    difference = np.abs(np.subtract(*(search.cv_results_["mean_test_score"] for search in searches))).max()
    is_same = searches[0].best_params_ == searches[1].best_params_
    times = duration(ours), duration(theirs), f"{theirs / ours:.1f}x"
    return [name, "{:,} × {:,}".format(*X.shape), *times, f"{difference:.4f}", "yes" if is_same else "no"]


if __name__ == "__main__":
    switch_off_avx512()
    columns = ["Data", "Size", "Margrave", "GridSearchCV", "Lead", "Largest score difference", "Same winner"]
    print(text := table(columns, [compare(name) for name in sys.argv[1:] or ROWS]))
    if not sys.argv[1:]:
        publish("docs/tuning.md", "tuning", f"{text}\n\n{machine('scikit-learn')}")
