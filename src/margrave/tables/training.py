"""The one way to train: choose the features that an estimator takes, encode a dataset, and fit."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
import pyarrow as pa
from scipy.special import softmax
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags

from margrave.inputs.parameters import require_choice
from margrave.runtime.aliases import ArrayLike
from margrave.runtime.errors import InputError
from margrave.tables.columns.schema import MATRIX
from margrave.tables.columns.statistics import Summary
from margrave.tables.columns.target import CLASSIFICATION, OUTLIERS, REGRESSION, Target
from margrave.tables.dataset import Dataset, Examples, Selection
from margrave.tables.encoding.encoder import Encoder
from margrave.tables.encoding.fitting import fit_encoder, holds_only_counts, scaled_part
from margrave.tables.encoding.parts import NumberPart, SparsePart
from margrave.tables.partitions import stacked

SCALINGS = ("standard", "range", "none")
_TASKS = {"classifier": CLASSIFICATION, "regressor": REGRESSION, "outlier_detector": OUTLIERS}
_STYLES = {"table": "frame", "categories": "binned", "measurements": "plain", "counts": "counts"}


@runtime_checkable
class PartitionLearner(Protocol):
    """A classifier that can learn each partition on its own, as the Bayes models can."""

    input_kind: str  # A key of _STYLES.

    def merge(self, other: Self) -> Self: ...


class Trained(NamedTuple):
    encoder: Encoder
    target_scale: NumberPart
    estimator: BaseEstimator
    word_model: BaseEstimator | None
    rows: int


class TextBayes(NamedTuple):
    """Naive Bayes with free text: ln P(class, row) = ln P(class, other columns) + ln P(words | class)."""

    columns: BaseEstimator
    words: BaseEstimator

    def predict_joint_log_proba(self, X: list[Any]) -> np.ndarray:
        return self.columns.predict_joint_log_proba(X[0]) + X[1] @ self.words.feature_log_prob_.T

    def predict_proba(self, X: list[Any]) -> np.ndarray:
        return softmax(self.predict_joint_log_proba(X), axis=1)

    def predict(self, X: list[Any]) -> np.ndarray:
        return self.columns.classes_[self.predict_joint_log_proba(X).argmax(axis=1)]


def task_of(estimator: BaseEstimator) -> str:
    if (kind := get_tags(estimator).estimator_type) not in _TASKS:
        raise InputError(
            f"{type(estimator).__name__} is no classifier, regressor or outlier detector. Use one."
        )
    return _TASKS[kind]


def best_of(estimator: BaseEstimator) -> BaseEstimator:
    """The model that a fitted search chose, or any other estimator itself."""
    return getattr(estimator, "best_estimator_", estimator)


def _innermost(estimator: BaseEstimator) -> BaseEstimator:
    inner = estimator.get_params(deep=False).get("estimator")
    return _innermost(inner) if isinstance(inner, BaseEstimator) else estimator


def style_for(estimator: BaseEstimator) -> str:
    """The features that an estimator declares, by `input_kind` or else by its scikit-learn tags."""
    inner = _innermost(estimator)
    if isinstance(inner, PartitionLearner):
        # A search hands its input on as it is, whereas an ensemble needs a matrix.
        passes_tables = inner is estimator or "refit" in estimator.get_params(deep=False)
        style = _STYLES[inner.input_kind]
        return style if passes_tables or style not in ("frame", "binned") else "scaled"
    tags = get_tags(inner).input_tags
    if tags.positive_only and "kernel" not in inner.get_params(deep=False):
        return "binned" if tags.categorical else "counts"
    return "scaled"


def suited(dataset: Dataset, estimator: BaseEstimator) -> Dataset:
    """Words are neither Gaussians nor categories, and thousands of them would swamp the other columns."""
    takes_text = style_for(estimator) not in ("plain", "binned")
    return dataset if takes_text else replace(dataset, schema=dataset.schema.without_text())


def shuffle_folds(search: BaseEstimator, seed: int) -> None:
    """A search cuts its folds in row order unless it is told otherwise, and tables are often sorted."""
    from sklearn.model_selection import KFold, StratifiedKFold

    if isinstance(search.cv, int | None):
        splitter = StratifiedKFold if task_of(search) == CLASSIFICATION else KFold
        search.set_params(cv=splitter(5 if search.cv is None else search.cv, shuffle=True, random_state=seed))


def train(estimator: BaseEstimator, scaling: str, dataset: Dataset, rows: Selection) -> Trained:
    """Fit the preprocessing and a copy of the estimator to the chosen rows."""
    require_choice("scaling", scaling, SCALINGS)
    inner, style = _innermost(estimator), style_for(estimator)
    kernel, tags = inner.get_params(deep=False).get("kernel"), get_tags(inner).input_tags
    if kernel == "precomputed":
        raise InputError("A precomputed kernel takes no table. Name a kernel, or use the estimator alone.")
    # The histogram kernels need values of at least zero.
    numbers = "positive" if scaling != "none" and kernel in ("chi2", "intersection") else scaling
    encoder = fit_encoder(dataset, rows, style, numbers, style == "counts" and tags.positive_only)
    if style == "counts" and not tags.allow_nan:
        encoder.parts = [
            replace(each, fill=0.0) if isinstance(each, NumberPart) else each for each in encoder.parts
        ]
    models, scale = _models(estimator, encoder, dataset), NumberPart("")
    if isinstance(estimator, PartitionLearner) and dataset.partitions.fold(lambda _: 1) > 1:
        found = dataset.fold(partial(_learn_partition, models, encoder), rows)
        models = [found[at].set_params(n_jobs=each.n_jobs) for at, each in enumerate(models)]
        count = found["rows"]
        for each in models:
            _ = each.class_prior_  # Merging puts off the last checks of `fit` until first use.
    else:
        answers = np.concatenate(dataset.fold(lambda examples: [examples.target.values], rows, ()))
        if dataset.target.task == REGRESSION and scaling != "none":
            scale = scaled_part("", Summary.of(answers), "standard")
        target, count = replace(dataset.target, values=scale.scale_values(answers)), len(answers)
        y = _labels(target, isinstance(estimator, PartitionLearner))
        models = [model.fit(X, y) for model, X in zip(models, _features(encoder, dataset, rows), strict=True)]
    return Trained(encoder, scale, models[0], models[1] if len(models) > 1 else None, count)


def _features(encoder: Encoder, dataset: Dataset, rows: Selection) -> list[ArrayLike]:
    """The encoder's outputs for all the chosen rows. On a cluster, a matrix stays with the workers."""
    if encoder.style in ("frame", "binned"):
        pieces = dataset.fold(lambda examples: [encoder.transform(examples.values)], rows)
        outputs = zip(*pieces, strict=True)
        return [pa.concat_tables(own) if isinstance(own[0], pa.Table) else stacked(own) for own in outputs]
    partitions, fetch = dataset.partitions, dataset.reader(rows)
    return [partitions.workers.stack(lambda own: encoder.transform(fetch(own).values)[0], partitions.files)]


def _models(estimator: BaseEstimator, encoder: Encoder, dataset: Dataset) -> list[BaseEstimator]:
    """An unfitted model for each of the encoder's outputs. Naive Bayes has a second for sparse features."""
    is_sparse = [isinstance(part, SparsePart) for part in encoder.parts]
    if encoder.style != "frame" or not any(is_sparse):
        return [clone(estimator)]
    from margrave.bayes import GaussianNB, MultinomialNB

    is_matrix = dataset.schema.used[0].kind == MATRIX
    are_counts = not is_matrix or holds_only_counts(dataset)
    model, inner = MultinomialNB() if are_counts else GaussianNB(), _innermost(estimator)
    model.set_params(
        **{name: value for name, value in clone(inner).get_params().items() if name in model.get_params()}
    )
    if not all(is_sparse):
        return [clone(estimator), model]
    return [model if inner is estimator else clone(estimator).set_params(estimator=model)]


def _learn_partition(
    models: list[BaseEstimator], encoder: Encoder, examples: Examples
) -> dict[int | str, Any]:
    """Each model uses one thread, because the partitions go side by side."""
    y = _labels(examples.target, True)
    found: dict[int | str, Any] = {"rows": len(y)}
    for at, X in enumerate(encoder.transform(examples.values)):
        found[at] = clone(models[at]).set_params(n_jobs=1).partial_fit(X, y, examples.target.classes)
    return found


def _labels(target: Target, takes_arrow: bool) -> ArrayLike:
    """An estimator's y. Arrow's dictionary spares a Python object for each row."""
    if target.task != CLASSIFICATION:
        return target.values if target.task == REGRESSION else None
    if takes_arrow and target.classes.dtype == object and isinstance(target.classes[0], str):
        return pa.chunked_array(
            [pa.DictionaryArray.from_arrays(target.values.astype(np.int32), target.classes.tolist())]
        )
    return target.classes[target.values]
