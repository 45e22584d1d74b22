"""Time the fits on which SMO alone converges slowly: `python -m benchmarks.svm_hard`."""

import time

import numpy as np

from benchmarks.harness import duration, publish, switch_off_avx512, table
from margrave import SVC, SVR, NuSVC

LIMIT = 30  # Seconds.
# Each case is a model, the rows, the columns, and the weight of the first column in the noisy target.
CASES = [
    (NuSVC(), 2000, 4, 0),
    (NuSVC(nu=0.1), 5000, 2, 1),
    (NuSVC(nu=0.1), 5000, 4, 1),
    (NuSVC(nu=0.1), 5000, 10, 1),
    (SVC(C=1e5), 20_000, 2, 1),
    (SVC(C=1e5), 20_000, 4, 1),
    (SVC(C=1e5), 20_000, 10, 1),
    (SVR(C=1e5), 5000, 4, 1),
]


def measure(model, rows, columns, signal):
    rng = np.random.default_rng(0)
    X, name = rng.normal(size=(rows, columns)), f"`{model}`"
    y = signal * X[:, 0] + rng.normal(size=rows)
    model.set_params(n_jobs=1, max_time=LIMIT)
    start = time.process_time()
    try:
        ending = model.fit(X, y if isinstance(model, SVR) else y > 0).stop_reason_
    except ValueError:
        ending = "refused: no margin"
    return [name, f"{rows:,} × {columns}", duration(time.process_time() - start), ending]


if __name__ == "__main__":
    switch_off_avx512()
    measure(NuSVC(), 2100, 4, 0)  # Loads the compiled code.
    print(
        text := table(["Model", "Rows × columns", "CPU time", "Ending"], [measure(*case) for case in CASES])
    )
    publish("docs/benchmarks-svm.md", "hard", text)
