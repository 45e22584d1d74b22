"""Time and peak memory of the Bayes classifiers as the data grow: `python -m benchmarks.bayes_growth`.

Needs Linux.
"""

from functools import partial

import margrave
from benchmarks.bayes_data import generate
from benchmarks.harness import duration, in_fresh_process, median_seconds, peak_megabytes, publish, table

# What grows: the models, and their (rows, columns, classes, form) at the usual size and at ten times that.
JOBS = {
    "rows": (
        ("GaussianNB", "NormalBayes", "MultinomialNB", "CategoricalNB"),
        (10**6, 16, 10, ""),
        (10**7, 16, 10, ""),
    ),
    "sparse columns": (
        ("GaussianNB", "MultinomialNB", "BernoulliNB"),
        (50_000, 10**5, 10, "CSR"),
        (50_000, 10**6, 10, "CSR"),
    ),
    "classes": (
        ("GaussianNB", "NormalBayes", "MultinomialNB", "CategoricalNB"),
        (100_000, 32, 100, ""),
        (100_000, 32, 1000, ""),
    ),
}


def measure(name, shape):
    """Seconds and megabytes of a fit, then of predicting the same rows."""
    X, y = generate(name, *shape)
    getattr(margrave, name)().fit(few := X[:5000, :2000].copy(), y[:5000] % 50).predict(
        few
    )  # Loads the compiled loops.
    model, figures = getattr(margrave, name)(), []
    for call in partial(model.fit, X, y), partial(model.predict, X):
        megabytes = peak_megabytes(call)
        figures += duration(median_seconds(call, 0.3)), str(round(max(megabytes, 0)))
    return figures


if __name__ == "__main__":
    rows = []
    for grows, (names, usual, large) in JOBS.items():
        sizes = next(f"{a:,} → {b:,} {grows}" for a, b in zip(usual, large, strict=True) if a != b)
        for name in names:
            figures = (in_fresh_process(measure, name, shape) for shape in (usual, large))
            rows.append([sizes, name, *map(" → ".join, zip(*figures, strict=True))])
    print(text := table(["Size", "Model", "Fit", "Peak, MB", "Predict", "Peak, MB"], rows))
    publish("docs/benchmarks-bayes.md", "growth", text)
