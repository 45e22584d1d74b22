"""How far the slowest SVM tasks are from the machine's limit: `python -m benchmarks.svm_limits`.

The limit is the arithmetic of the kernel values that no solver can avoid, at BLAS's rate on large matrices.
"""

from itertools import combinations

import numpy as np
from scipy import sparse

import margrave
from benchmarks.harness import duration, median_seconds, publish, switch_off_avx512, table
from benchmarks.svm_peers import tasks

SLOWEST = 5
# The multiplications and additions of one exponential, to float32's precision and to float64's.
EXPONENTIAL = {np.float32: 14, np.float64: 24}


def blas_rate(dtype):
    A = np.ones((3000, 3000), dtype)
    B = A.copy()
    return 2 * len(A) ** 3 / median_seconds(lambda: A @ B, 2)


def needed_values(model, y):
    """To prove its optimum, a problem needs each support vector against each of its rows, less symmetry."""
    if not hasattr(model, "classes_"):
        return len(model.support_) * (len(y) - len(model.support_) / 2)
    own, sizes, total = y[model.support_], np.bincount(y), 0
    coefficients = model.machine_.coefficients
    for i, j in combinations(range(len(sizes)), 2):
        total += np.count_nonzero(coefficients[j - 1, own == i]) * sizes[j]
        total += np.count_nonzero(coefficients[i, own == j]) * sizes[i]
        total -= np.count_nonzero(coefficients[j - 1, own == i]) * np.count_nonzero(coefficients[i, own == j])
    # The pairs have the values within a class in common.
    return total + (model.n_support_ * (sizes - model.n_support_ / 2)).sum()


def measure(name, rates):
    task = tasks.load(name)
    X, model = task.X_train, getattr(margrave, task.estimator)(**task.params)
    model.fit(X, task.y_train).predict(task.X_test)
    fit = median_seconds(lambda: model.fit(X, task.y_train), 1.5)
    predict = median_seconds(lambda: model.predict(task.X_test), 0.4)

    def cells(seconds, values, dtype):
        terms = X.nnz / X.shape[0] if sparse.issparse(X) else X.shape[1]
        limit = values * (2 * terms + EXPONENTIAL[dtype] * (model.kernel == "rbf")) / rates[dtype]
        return duration(seconds), duration(limit), f"{seconds / limit:.1f}x"

    fitting = cells(fit, needed_values(model, task.y_train), np.float32)
    if model.kernel == "linear":  # It predicts from weight vectors, with no kernel values.
        return fit, [name, *fitting, duration(predict), "", ""]
    dtype = np.float32 if hasattr(model, "classes_") and model.kernel == "rbf" else np.float64
    return fit, [name, *fitting, *cells(predict, len(model.support_) * len(task.y_test), dtype)]


if __name__ == "__main__":
    switch_off_avx512()
    rates = {dtype: blas_rate(dtype) for dtype in EXPONENTIAL}
    rows = [row for _, row in sorted((measure(name, rates) for name in tasks.SVM_TASKS), reverse=True)]
    header = ["Task", "Fit", "Limit", "Times the limit", "Predict", "Limit", "Times the limit"]
    speeds = "BLAS multiplies at {:.0f} GFLOP/s in float32 and {:.0f} in float64."
    print(text := f"{table(header, rows[:SLOWEST])}\n\n{speeds.format(*(r / 1e9 for r in rates.values()))}")
    publish("docs/benchmarks-svm.md", "limits", text)
