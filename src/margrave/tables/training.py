"""The one way to train: choose the features that an estimator takes, encode a dataset, and fit."""

from dataclasses import replace
from functools import partial
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from margrave.inputs.estimator import Estimator
from margrave.inputs.parameters import require_choice, require_number
from margrave.runtime.aliases import ArrayLike
from margrave.runtime.errors import InputError
from margrave.tables.columns.schema import MATRIX
from margrave.tables.columns.statistics import Summary
from margrave.tables.columns.target import CLASSIFICATION, OUTLIERS, REGRESSION, Target, find_class
from margrave.tables.dataset import Dataset, Examples
from margrave.tables.encoding.encoder import Encoder
from margrave.tables.encoding.fitting import fit_encoder, holds_only_counts, scaled_part
from margrave.tables.encoding.parts import NumberPart, SparsePart
from margrave.tables.evaluation.metrics import (
    ACCURACY,
    BALANCED_ACCURACY,
    LOG_LOSS,
    METRICS,
    Outcomes,
    metric_for,
    rarer_class,
)
from margrave.tables.evaluation.scorecard import class_positions
from margrave.tables.evaluation.splits import Selection, Splitter
from margrave.tables.fitted import DecisionRule, TargetScale, Trained, best_of
from margrave.tables.partitions import stacked

INNER_FOLDS = 5
_ONE_FOLD_ROWS = 10_000  # With more rows, one fold is enough to place a boundary.
SCALINGS = ("standard", "range", "none")
_TASKS = {"classifier": CLASSIFICATION, "regressor": REGRESSION, "outlier_detector": OUTLIERS}
_STYLES = {"table": "frame", "categories": "binned", "measurements": "plain", "counts": "counts"}


@runtime_checkable
class PartitionLearner(Protocol):
    """A classifier that can learn each partition on its own, as the Bayes models can."""

    input_kind: str  # A key of _STYLES.

    def merge(self, other: Self) -> Self: ...


def task_of(estimator: BaseEstimator) -> str:
    if (kind := get_tags(estimator).estimator_type) not in _TASKS:
        raise InputError(
            f"{type(estimator).__name__} is no classifier, regressor or outlier detector. Use one."
        )
    return _TASKS[kind]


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


def fit_rule(dataset: Dataset, metric: str | None, positive: object) -> DecisionRule:
    """Check the metric and the positive class, or choose them. The class is a position in the dataset's."""
    target, metric = dataset.target, metric_for(dataset.target.task, metric, dataset.totals)
    if target.task == CLASSIFICATION:
        return DecisionRule(
            metric, rarer_class(dataset.totals) if positive is None else find_class(positive, target.classes)
        )
    if positive is not None:
        raise InputError("Only a classifier is trained with a positive class. Leave out --positive.")
    return DecisionRule(metric)


def train(
    estimator: BaseEstimator,
    scaling: str,
    dataset: Dataset,
    rows: Selection,
    rule: DecisionRule,
    outlier_share: float | None = None,
) -> Trained:
    """Fit the preprocessing and a copy of the estimator to the chosen rows."""
    if rule.metric == LOG_LOSS and not hasattr(estimator, "predict_proba"):
        raise InputError("The log loss needs probabilities. Add --probability, or choose another --metric.")
    if outlier_share is not None:
        require_number("outlier_share", outlier_share, above=0, most=0.5)
        if dataset.target.task != OUTLIERS or not isinstance(estimator, Estimator):
            raise InputError("outlier_share is for a OneClassSVM. Leave it out.")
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
    models, scale = _models(estimator, encoder, dataset), TargetScale()
    label = None if rule.positive is None else dataset.target.classes[rule.positive]
    if isinstance(estimator, PartitionLearner) and dataset.partitions.fold(lambda _: 1) > 1:
        found = dataset.fold(partial(_learn_partition, models, encoder), rows)
        models = [found[at].set_params(n_jobs=each.n_jobs) for at, each in enumerate(models)]
        count = found["rows"]
        for each in models:
            _ = each.class_prior_  # Merging puts off the last checks of `fit` until first use.
    else:
        examples = dataset.gather(rows, ())
        answers, count = examples.target.values, len(examples.ranks)
        if dataset.target.task == REGRESSION and scaling != "none":
            part = scaled_part("", Summary.of(answers), "standard")
            answers = (scale := TargetScale(part.shift, part.scale)).apply(answers)
        y = _labels(replace(dataset.target, values=answers), isinstance(estimator, PartitionLearner))
        for model, X in zip(models, features_of(encoder, dataset, rows), strict=True):
            _fit(
                model,
                X,
                y,
                examples,
                dataset.splitter,
                partial(_tuning_score, rule.metric, label),
                outlier_share,
            )
    classes = list(getattr(models[0], "classes_", ()))
    rule = DecisionRule(rule.metric, classes.index(label) if label is not None and label in classes else None)
    return Trained(encoder, models[0], count, scale, models[1] if len(models) > 1 else None, rule)


def _fit(
    model: BaseEstimator,
    X: ArrayLike,
    y: ArrayLike,
    examples: Examples,
    splitter: Splitter,
    score: "partial[float]",
    outlier_share: float | None,
) -> None:
    """Have the table's splitter cut the model's own folds, and tune for the metric."""
    own, weights, task = model.get_params(deep=False), examples.weights, examples.target.task
    folds = partial(
        splitter.inner_folds, examples.ranks, examples.target.values if task == CLASSIFICATION else None
    )
    if weights is not None and not has_fit_parameter(_innermost(model), "sample_weight"):
        raise InputError(
            f"{type(_innermost(model)).__name__} takes no weights. Use another model, or no weights."
        )
    changed: dict[str, object] = {}
    if {"cv", "scoring"} <= own.keys() and task != OUTLIERS:
        # R² needs two rows in a fold.
        if (own["cv"] is None or (isinstance(own["cv"], int) and own["cv"] > 1)) and (
            cut := folds(min(own["cv"] or INNER_FOLDS, max(len(y) // 2, 2)))
        ):
            changed["cv"] = cut
        if own["scoring"] is None and score.args[0] not in (ACCURACY, "r2"):
            changed["scoring"] = score
    model.set_params(**changed).fit(X, y, **{} if weights is None else {"sample_weight": weights})
    model.set_params(**{key: own[key] for key in changed})
    is_grouped = (splitter.group or splitter.time) and getattr(
        best_of(model), "calibration_", None
    ) is not None
    if (is_grouped or outlier_share is not None) and (cut := folds(INNER_FOLDS)):
        from margrave.tables.evaluation.calibration import move_boundary, recalibrate

        weights = np.ones(len(examples.ranks)) if weights is None else weights
        if outlier_share is None:
            recalibrate(best_of(model), X, y, weights, cut)
        else:
            move_boundary(
                model, X, weights, cut[-1:] if len(weights) > _ONE_FOLD_ROWS else cut, outlier_share
            )


def _tuning_score(
    metric: str,
    positive: object,
    model: BaseEstimator,
    X: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike = None,
) -> float:
    """A scorer for scikit-learn's searches and ours, in which higher is better."""
    truth, predicted, scores, code = np.asarray(y), model.predict(X), (np.empty((len(y), 0)), False), None
    if METRICS[metric].task == CLASSIFICATION:
        truth, predicted = (class_positions(each, model.classes_) for each in (truth, predicted))
        code = model.classes_.tolist().index(positive) if positive in model.classes_.tolist() else None
        scores = scores if metric == BALANCED_ACCURACY else Trained(Encoder("", []), model).class_scores(X)
    weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight)
    value = Outcomes(truth, predicted, weights, np.arange(len(y)), *scores).value(metric, code)
    # A fold that lacks a class favours no candidate.
    return METRICS[metric].sign * float(np.nan_to_num(value))


def features_of(encoder: Encoder, dataset: Dataset, rows: Selection) -> list[ArrayLike]:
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
        found[at] = (
            clone(models[at])
            .set_params(n_jobs=1)
            .partial_fit(X, y, examples.target.classes, examples.weights)
        )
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
