"""Small jobs that between them run all the compiled code, so that `margrave compile` can fill the cache.

Numba compiles a function for each combination of argument types. Which functions run, and on which types,
depends on the model, the layout and precision of X, and the size of the job. So each rehearsal uses the
public interface on made-up data, at sizes that reach each method. `benchmarks/cold_starts.py` lists the code
that real jobs still have to compile afterwards.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import sparse

import margrave
from margrave.runtime.aliases import ArrayLike, Matrix

Layout = Callable[[np.ndarray], Matrix]
Rehearsal = Callable[[], None]

_FLOAT64: Layout = partial(np.asarray, dtype=np.float64)
_FLOAT32: Layout = partial(np.asarray, dtype=np.float32)
_SPARSE: Layout = sparse.csr_matrix
_LAYOUTS = _FLOAT64, _FLOAT32, _SPARSE
_CLASS_COUNTS = 2, 4, 8, 16, 24, 32  # One for each of the lengths that `simd.span_of` gives.


def rehearsals(family: str) -> Iterator[Rehearsal]:
    """The jobs for "svm", "linear", "bayes" or "tracker". Each can run in a process of its own."""
    if family == "svm":
        yield from (partial(_svm, *form) for form in [(_SPARSE, 100), (_FLOAT64, 100), (_FLOAT64, 10)])
        yield _stored_kernels
    elif family == "linear":
        yield from (partial(_linear, layouts) for layouts in ([_FLOAT64, _FLOAT32], [_SPARSE]))
    elif family == "bayes":
        yield from (_gaussians, _counts, _categories)
    else:
        yield _tracker


def perform(rehearsal: Rehearsal) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some fits are cut short on purpose.
        rehearsal()


def _data(rows: int, columns: int, classes: int = 2, filled: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Positive features, of which a share is `filled`, and labels that they half predict."""
    generator, y = np.random.default_rng(0), np.arange(rows) % classes
    X = generator.random((rows, columns)) + 0.5 * generator.random((classes, columns))[y]
    return X * (generator.random(X.shape) < filled), y


def _unsorted(X: sparse.csr_matrix) -> sparse.csr_matrix:
    """X with its columns reversed, so that each row's indices are out of order, as in vectorised text."""
    return sparse.csr_matrix((X.data, X.shape[1] - 1 - X.indices, X.indptr), X.shape)


def _long_indices(X: np.ndarray) -> sparse.csr_matrix:
    """X with the int64 indices that scikit-learn's reader of LIBSVM files gives."""
    rows = sparse.csr_matrix(X)
    rows.indices, rows.indptr = rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
    return rows


def _use(model: ArrayLike, X: Matrix, y: np.ndarray) -> None:
    """Fit, and ask each kind of question about one row, a few and all."""
    model.fit(X, y)
    for method in "predict", "predict_proba", "decision_function":
        for rows in (X[:1], X[:3], X) if hasattr(model, method) else ():
            getattr(model, method)(rows)


def _svm(layout: Layout, columns: int) -> None:
    """Sparse, wide and narrow rows each have a form of their own."""
    filled = 0.05 if layout is _SPARSE else 1.0
    for rows, classes in (30, 3), (200, 3), (2400, 2), (900, 30):
        X, y = _data(rows, columns, classes, filled)
        _use(model := margrave.SVC(probability=rows < 900), layout(X), y)
        model.predict(layout(np.resize(X, (20_000, columns))))  # With many classes, this guesses the winners.
        if layout is not _SPARSE:
            _use(model, _FLOAT32(X), y)
        if classes < 30:
            _use(margrave.SVC(kernel="linear", C=0.01, probability=rows < 100), layout(X), y)
    X, y = _data(300, columns, 2, filled)
    for other in margrave.SVR(), margrave.NuSVR(kernel="poly"), margrave.OneClassSVM(), margrave.NuSVC():
        _use(other, layout(X), y)
    # Repeated rows are merged, zeros are skipped, and costly rows are cached.
    X, y = _data(2400, 4 * columns, 2, 0.2)
    _use(margrave.SVC(C=30), layout(np.ceil(np.vstack([X, X]))), np.append(y, y))
    X, y = _data(2400, columns, 2, filled)
    # With these labels every row is a support vector, and then even one query repays float32.
    _use(margrave.SVC(), layout(np.vstack([X, X + 0.1 * X, X - 0.1 * X])), np.arange(3 * len(X)) // 2 % 3)
    if columns < 100:
        _hard_svm()
    elif layout is _FLOAT64:
        _expanded_svm()


def _expanded_svm() -> None:
    """Small models whose vectors have the 2¹⁶ cells that `kernels.expanded` asks for.

    The labels are unrelated to the rows, so that at least half the rows are support vectors.
    """
    for filled in 1.0, 0.2:
        X, y = _data(400, 400, 1, filled)[0], np.arange(400)
        for classes in 2, 3:
            _use(model := margrave.SVC(probability=True), X, y % classes)
            model.predict(np.resize(X, (20_000, 400)))
            _use(margrave.SVC(), _FLOAT32(X), y % classes)
        for other in margrave.SVR(), margrave.OneClassSVM(), margrave.NuSVC():
            _use(other, X, y % 2)


def _stored_kernels() -> None:
    for rows in 30, 2400:
        X, y = _data(rows, 20, 2)
        for layout in _FLOAT64, _FLOAT32:
            _use(margrave.SVC(kernel="precomputed", C=0.01), layout(X @ X.T), y)
    _use(margrave.AutoSVC(kernel="precomputed", param_grid={"C": [0.01]}, cv=2), X @ X.T, y)
    # A search shares its kernel tables from 400 rows, and the smaller job takes the other way.
    for rows, tol in (30, 1e-3), (500, 1e-3), (500, 1e-8):
        for layout, filled in (_FLOAT64, 1.0), (_SPARSE, 0.1):
            X, y = _data(rows, 200, 2, filled)
            _use(margrave.AutoSVC(param_grid={"C": [1, 2]}, cv=2, tol=tol), layout(X), y)


def _hard_svm() -> None:
    """Fits on which SMO crawls, so that the interior-point and active-set methods take over."""
    X, y = _data(600, 2)
    margrave.SVC(kernel="linear", C=1e4).fit(X, y)
    margrave.SVC(C=1e7, gamma=30).fit(X, y)


def _linear(layouts: list[Layout]) -> None:
    for layout in layouts:
        for rows, columns in (60, 5), (60, 200), (2000, 200):
            X, y = _data(rows, columns, 3, 0.05 if layout is _SPARSE and columns > 5 else 1.0)
            for model in (
                margrave.LinearSVC(probability=rows < 100),
                margrave.LinearSVC(loss="hinge", max_iter=3),
                margrave.LinearSVC(penalty="l1", max_iter=3),
                margrave.LinearSVC(multi_class="crammer_singer", max_iter=3),
                margrave.LinearSVR(max_iter=3),
            ):
                _use(model, layout(X), y)
            _use(margrave.LinearSVC(), layout(X), y % 2)
    if _SPARSE in layouts:
        X, y = _data(9000, 2100, 2, 0.003)  # Too wide for a Gram matrix.
        for penalty in "l1", "l2":
            _use(margrave.LinearSVC(penalty, C=1e3, max_iter=12), _unsorted(_SPARSE(X)), y)


def _gaussians() -> None:
    for rows, columns in (60, 3), (2000, 100):
        X, y = _data(rows, columns, 3)
        gaps = np.where(np.eye(*X.shape), np.nan, X)
        constant = X * (np.arange(columns) > 0)
        for kind in margrave.GaussianNB, margrave.NormalBayes:
            for layout in (*_LAYOUTS, np.asfortranarray):
                for values in X, constant:
                    _use(model := kind(), layout(values), y)
                model.partial_fit(layout(X), y).predict(layout(gaps))
        _use(margrave.GaussianNB(), _SPARSE(_data(rows, columns, 3, 0.05)[0]), y)


def _counts() -> None:
    for classes in _CLASS_COUNTS:
        X, y = _data(64, 20, classes, 0.3)
        for dtype in np.float64, np.int64:
            _use(margrave.MultinomialNB(), _SPARSE(np.ceil(X).astype(dtype)), y)
    for rows, columns, classes in (64, 20, 2), (2000, 1000, 200):
        X, y = _data(rows, columns, classes, 0.05)
        for kind in margrave.MultinomialNB, margrave.ComplementNB, margrave.BernoulliNB:
            for layout in _LAYOUTS:
                _use(kind(), layout(X), y)
    for matrix in _unsorted(_SPARSE(X)), _long_indices(X):
        _use(margrave.BernoulliNB(), matrix, y)


def _categories() -> None:
    for classes in _CLASS_COUNTS:
        X, y = _data(64, 3, classes)
        for values in np.ceil(X), np.ceil(X).astype(np.int64), np.ceil(X).astype(str):
            _use(margrave.CategoricalNB(), values, y)
    _use(margrave.NaiveBayes(), X, y)


def _tracker() -> None:
    from margrave.tracking import CompressiveTracker
    from margrave.tracking.demo import demo_clip

    frames, boxes = demo_clip()
    for tracker in CompressiveTracker(), CompressiveTracker.classic():
        for clip in frames[:5], frames[:5, :, :, 0]:
            tracker.init(clip[0], boxes[0])
            # Blank frames make it lose the object, and search for it.
            for frame in [*clip[1:], *np.zeros_like(clip), *clip]:
                tracker.update(frame)
