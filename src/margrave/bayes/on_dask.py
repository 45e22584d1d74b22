"""Learning from a Dask collection: a model for each partition, merged."""

import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from margrave.bayes.batches import placed
from margrave.bayes.classes import unite
from margrave.bayes.series import read_classes


class _Learnt(NamedTuple):
    model: Any  # None while no row has had any weight.
    classes: np.ndarray  # Those of weightless rows too.

    def merge(self, other: "_Learnt") -> "_Learnt":
        model = self.model.merge(other.model) if self.model and other.model else self.model or other.model
        return _Learnt(model, unite(self.classes, other.classes)[0])


def learn_partitions(like: Any, X: Any, y: Any, declared: Any, sample_weight: Any) -> Any:
    """A new model with the parameters of `like`."""
    from margrave.cluster.merging import learn_and_merge

    blank = type(like)(**like.get_params(deep=False))
    blank._settle()
    learnt = learn_and_merge(partial(_learn, blank, declared), X, y, sample_weight)
    if learnt is None or learnt.model is None:
        raise ValueError("X has no rows with a positive weight. Check its partitions.")
    model = learnt.model
    classes, positions, _ = unite(model.classes_, learnt.classes)
    totals = (placed(counts, positions, len(classes)) for counts in (model._seen, model._recent))
    model._remember(classes, model._statistics.placed(positions, len(classes)), *totals)
    return model


def _learn(blank: Any, declared: Any, X: Any, y: Any, weights: Any) -> _Learnt:
    if weights is not None and not np.any(weights):
        return _Learnt(None, read_classes(blank, y, X.shape[0])[0])
    model = copy.copy(blank).partial_fit(X, y, declared, weights)
    return _Learnt(model, model.classes_)
