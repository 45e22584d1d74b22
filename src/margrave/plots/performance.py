"""How well a model does on rows with known answers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.metrics import auc, precision_recall_curve, roc_curve

from margrave.plots.canvas import (
    LEGEND_CLASSES,
    PARAMETERS,
    Rows,
    axes,
    class_name,
    colours,
    heat_map,
    legible,
    plain,
    read_rows,
    require_task,
)
from margrave.runtime.aliases import ArrayLike
from margrave.runtime.docstrings import substitute
from margrave.runtime.errors import InputError
from margrave.tables.bare import as_table_model
from margrave.tables.columns.target import CLASSIFICATION, OUTLIERS, REGRESSION
from margrave.tables.dataset import Examples
from margrave.tables.evaluation.predictions import positive_class, require_probabilities
from margrave.tables.evaluation.scorecard import OUTLIER, Scorecard
from margrave.tables.model import TableModel

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from sklearn.base import BaseEstimator

CALIBRATION_BINS = 10
MOST_POINTS = 20_000
_MARK: dict[str, Any] = {"s": 45, "edgecolors": "black", "zorder": 3, "clip_on": False}


@substitute(PARAMETERS)
def confusion(
    model: BaseEstimator,
    X: ArrayLike,
    y: ArrayLike = None,
    *,
    target: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how many rows of each true class went to each predicted one.

    Parameters
    ----------
    %(model)s
    %(X)s
    %(answers)s
    %(ax)s

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from margrave import GaussianNB, plots
    >>> X, y = load_iris(return_X_y=True)
    >>> plots.confusion(GaussianNB().fit(X, y), X, y).figure.savefig("confusion.png")
    """
    require_task(model, CLASSIFICATION, "confusion")
    card = _scorecard(read_rows(model, X, y, target))
    counts, labels = card.confusion.astype(int), list(map(plain, card.labels))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax = axes(ax)
    texts = [
        [f"{count:,}" if count or len(labels) <= LEGEND_CLASSES else "" for count in row] for row in counts
    ]
    image = heat_map(ax, shares, texts, labels, labels, cmap="Blues", vmin=0, vmax=1)
    ax.figure.colorbar(image, ax=ax, label="Share of the true class")
    ax.set(
        xlabel="Predicted class",
        ylabel="True class",
        title=f"Accuracy {card.score:.3f} on {card.rows:,} rows",
    )
    return legible(ax)


@substitute(PARAMETERS)
def roc(
    model: BaseEstimator,
    X: ArrayLike,
    y: ArrayLike = None,
    *,
    target: str | None = None,
    positive: object = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the ROC curve of the positive class, or of each against the rest. A dot marks the model's rule.

    Parameters
    ----------
    %(model)s
    %(X)s
    %(answers)s
    %(positive)s
    %(ax)s

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from margrave import GaussianNB, plots
    >>> X, y = load_iris(return_X_y=True)
    >>> plots.roc(GaussianNB().fit(X, y), X, y).figure.savefig("roc.png")
    """
    curves = _curves("roc", model, X, y, target, positive)
    ax, areas = _unit_square(ax, "Chance"), []
    for name, colour, is_own, scores, is_given in curves:
        false, true, _ = roc_curve(is_own, scores)
        areas.append(auc(false, true))
        ax.plot(false, true, color=colour, label=f"{name} (area {areas[-1]:.3f})")
        ax.scatter(is_given[~is_own].mean(), is_given[is_own].mean(), color=colour, **_MARK)
    title = f"ROC curve{'s, mean' if len(curves) > 1 else ','} area {np.mean(areas):.3f}"
    ax.set(xlabel="False positive rate", ylabel="True positive rate", title=title)
    if len(curves) <= LEGEND_CLASSES:
        ax.scatter([], [], color="white", label="The model's rule", **_MARK)
        ax.legend(loc="lower right")
    return legible(ax)


@substitute(PARAMETERS)
def precision_recall(
    model: BaseEstimator,
    X: ArrayLike,
    y: ArrayLike = None,
    *,
    target: str | None = None,
    positive: object = None,
    threshold: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw precision against recall for the positive class, or for each. A dot marks the model's rule.

    Parameters
    ----------
    %(model)s
    %(X)s
    %(answers)s
    %(positive)s
    threshold : float, default=None
        Mark this probability of the positive class, in place of the model's rule.
    %(ax)s

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from margrave import GaussianNB, plots
    >>> X, y = load_iris(return_X_y=True)
    >>> plots.precision_recall(GaussianNB().fit(X, y), X, y).figure.savefig("precision-recall.png")
    """
    model, rule = as_table_model(model), "The model's rule"
    if threshold is not None:
        require_probabilities(model)
        positive, rule = model.classes_[positive_class(model, positive)], f"Threshold {threshold:.3g}"
    elif model.rule_.weights is not None and len(model.classes_) == 2 and positive is None:
        rule += f" (threshold {model.rule_.threshold:.3g})"
    curves = _curves("precision-recall", model, X, y, target, positive)
    ax, means = axes(ax), []
    for name, colour, is_own, scores, is_given in curves:
        precision, recall, _ = precision_recall_curve(is_own, scores)
        means.append(-np.diff(recall) @ precision[:-1])
        ax.step(recall, precision, where="post", color=colour, label=f"{name} (average {means[-1]:.3f})")
        if (is_given := is_given if threshold is None else expit(scores) >= threshold).any():
            ax.scatter(is_given[is_own].mean(), is_own[is_given].mean(), color=colour, **_MARK)
    if len(curves) == 1:
        ax.axhline(curves[0].is_own.mean(), color="grey", linestyle=":", label="Chance")
    title = f"Precision and recall, average precision {np.mean(means):.3f}"
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel="Recall", ylabel="Precision", title=title)
    if len(curves) <= LEGEND_CLASSES:
        ax.scatter([], [], color="white", label=rule, **_MARK)
        ax.legend(loc="lower left" if np.mean(means) > 0.6 else "upper right")
    return legible(ax)


class _Curve(NamedTuple):
    name: str
    colour: np.ndarray
    is_own: np.ndarray  # The rows that are of the class.
    scores: np.ndarray
    is_given: np.ndarray  # The rows to which the model gives the class.


def _curves(
    plot: str, model: BaseEstimator, X: ArrayLike, y: ArrayLike, target: str | None, positive: object
) -> list[_Curve]:
    if (model := as_table_model(model)).task_ != OUTLIERS:
        require_task(model, CLASSIFICATION, plot)
    card = _scorecard(read_rows(model, X, y, target))
    if model.task_ == OUTLIERS:
        card, names, shown = card.against_labels(positive), {1: OUTLIER}, [1]
    else:
        shown = _shown_classes(model, positive)
        names = {at: class_name(model, model.classes_[at]) for at in shown}
    rows, palette = card.sample, colours(len(shown))
    curves = [
        _Curve(names[at], colour, rows.truth == at, rows.scores[:, at], rows.predicted == at)
        for at, colour in zip(shown, palette, strict=True)
        if 0 < (rows.truth == at).mean() < 1 and rows.scores.shape[1]
    ]
    if not curves:
        raise InputError(
            f"The {plot} plot needs scores for rows of at least two classes. Give a table that has them."
        )
    return curves


def _scorecard(rows: Rows) -> Scorecard:
    return rows.model.score_examples(
        Examples(rows.values, rows.truth, None, np.arange(len(rows.truth.values)))
    )


@substitute(PARAMETERS)
def calibration(
    model: BaseEstimator,
    X: ArrayLike,
    y: ArrayLike = None,
    *,
    target: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how often a class occurs among the rows that were given about the same probability of it.

    Parameters
    ----------
    %(model)s
    %(X)s
    %(answers)s
    %(ax)s

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from margrave import GaussianNB, plots
    >>> X, y = load_iris(return_X_y=True)
    >>> plots.calibration(GaussianNB().fit(X, y), X, y).figure.savefig("calibration.png")
    """
    require_task(model, CLASSIFICATION, "calibration")
    model, values, truth = read_rows(model, X, y, target)
    require_probabilities(model)
    probabilities = model.scorer_.predict_proba(model.encode(values))
    ax, shown = _unit_square(ax, "Perfect"), _shown_classes(model, None)
    palette = dict(zip(shown, colours(len(shown)), strict=True))
    for at in shown:
        bins = np.minimum(probabilities[:, at] * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
        rows = np.bincount(bins)
        given, found = (
            np.bincount(bins, each)[rows > 0] / rows[rows > 0]
            for each in (probabilities[:, at], truth.values == at)
        )
        ax.plot(given, found, color=palette[at], label=class_name(model, model.classes_[at]))
        ax.scatter(
            given, found, s=8 + 300 * rows[rows > 0] / len(bins), color=palette[at], clip_on=False, zorder=3
        )
    ax.set(
        xlabel="Predicted probability",
        ylabel="Share of rows in the class",
        title="Calibration (larger dots hold more rows)",
    )
    if len(shown) <= LEGEND_CLASSES:
        ax.legend(loc="upper left")
    return legible(ax)


@substitute(PARAMETERS)
def errors(
    model: BaseEstimator,
    X: ArrayLike,
    y: ArrayLike = None,
    *,
    target: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a regression's predictions against the true amounts.

    Parameters
    ----------
    %(model)s
    %(X)s
    %(answers)s
    %(ax)s

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from margrave import SVR, plots
    >>> X, y = load_diabetes(return_X_y=True)
    >>> plots.errors(SVR().fit(X, y), X, y).figure.savefig("errors.png")
    """
    require_task(model, REGRESSION, "errors")
    rows = read_rows(model, X, y, target)
    model, card = rows.model, _scorecard(rows)
    truth, predicted = card.sample.truth, card.sample.predicted
    ax, step = axes(ax), 1 + len(predicted) // MOST_POINTS
    opacity = min(0.8, max(0.15, 300 / len(predicted)))
    ax.scatter(
        truth[::step],
        predicted[::step],
        s=12,
        color=colours(1),
        alpha=opacity,
        linewidths=0,
        rasterized=True,
    )
    ax.axline((truth.mean(),) * 2, slope=1, color="grey", linestyle=":")
    limits = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.set(xlim=limits, ylim=limits)
    name = plain(target or model.target_ or "value")
    ax.set(
        xlabel=f"True {name}", ylabel=f"Predicted {name}", title=f"R² {card.score:.3f} on {card.rows:,} rows"
    )
    return legible(ax)


def _shown_classes(model: TableModel, positive: object) -> list[int]:
    if positive is None and model.rule_.positive is None and len(model.classes_) > 2:
        return list(range(len(model.classes_)))
    return [positive_class(model, positive)]


def _unit_square(ax: Axes | None, diagonal: str) -> Axes:
    ax = axes(ax)
    ax.plot([0, 1], [0, 1], color="grey", linestyle=":", label=diagonal)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return ax
