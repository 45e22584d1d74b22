"""Folds as OpenCV and LIBSVM draw them: shuffled, the same on every run, and as many as are asked for."""

import numpy as np

_SEED = 0


def shuffled_folds(y: np.ndarray, folds: int, *, stratified: bool) -> list[tuple[np.ndarray, np.ndarray]]:
    """Deal the rows out, class by class if `stratified`. Return each fold's training and held-out rows."""
    rows, folds = np.random.default_rng(_SEED).permutation(len(y)), min(folds, len(y))
    if stratified:
        rows = rows[y[rows].argsort(kind="stable")]
    fold_of = rows.argsort() % folds
    return [(np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)) for fold in range(folds)]
