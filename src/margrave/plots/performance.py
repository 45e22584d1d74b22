"""How well a model does on rows with known answers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.metrics import auc, roc_curve

from margrave.plots.canvas import (
    LEGEND_CLASSES,
    PARAMETERS,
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
from margrave.tables.columns.target import CLASSIFICATION, REGRESSION
from margrave.tables.evaluation.metrics import Scorecard
from margrave.tables.evaluation.predictions import class_scores
from margrave.tables.model import TableModel

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from sklearn.base import BaseEstimator

CALIBRATION_BINS = 10
MOST_POINTS = 20_000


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
    model, values, truth = read_rows(model, X, y, target)
    card = Scorecard.of(truth, model.predict_features(model.encode(values)))
    summary = card.summary()
    counts, labels = np.array(summary["confusion"]), [plain(each["label"]) for each in summary["classes"]]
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
    ax: Axes | None = None,
) -> Axes:
    """Draw the ROC curve of the second class, or of each class against the rest.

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
    >>> plots.roc(GaussianNB().fit(X, y), X, y).figure.savefig("roc.png")
    """
    require_task(model, CLASSIFICATION, "roc")
    model, values, truth = read_rows(model, X, y, target)
    scores = _ranking_scores(model, model.encode(values))
    curves = [at for at in _shown_classes(model) if 0 < (truth.values == at).mean() < 1]
    if not curves:
        raise InputError("A ROC curve needs rows of at least two classes. Give a table that has them.")
    ax, palette, areas = _unit_square(ax, "Chance"), colours(len(model.classes_)), []
    for at in curves:
        false, true, _ = roc_curve(truth.values == at, scores[:, at])
        areas.append(auc(false, true))
        ax.plot(
            false,
            true,
            color=palette[at],
            label=f"{class_name(model, model.classes_[at])} (area {areas[-1]:.3f})",
        )
    title = f"ROC curve{'s, mean' if len(curves) > 1 else ','} area {np.mean(areas):.3f}"
    ax.set(xlabel="False positive rate", ylabel="True positive rate", title=title)
    if len(curves) <= LEGEND_CLASSES:
        ax.legend(loc="lower right")
    return legible(ax)


def _ranking_scores(model: TableModel, features: Any) -> np.ndarray:
    """For each class, something that rises with its odds and, unlike a probability, does not round to 1."""
    scores, count = class_scores(model, features), len(model.classes_)
    if scores.ndim == 1:
        return np.outer(scores, [-1, 1])
    if getattr(model.scorer_, "decision_function_shape", "") == "ovo":
        raise InputError("A ROC curve needs a score for each class. Use decision_function_shape='ovr'.")
    if hasattr(model, "decision_function"):
        return scores
    scores = np.maximum(scores, -1e300)
    rest = [np.logaddexp.reduce(np.delete(scores, at, axis=1), axis=1) for at in range(count)]
    return scores - np.column_stack(rest)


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
    if not hasattr(model, "predict_proba"):
        raise InputError(
            "This model gives no probabilities. Train it with --probability, or probability=True in Python."
        )
    probabilities = model.scorer_.predict_proba(model.encode(values))
    ax, palette = _unit_square(ax, "Perfect"), colours(len(model.classes_))
    for at in (shown := _shown_classes(model)):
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
    model, values, truth = read_rows(model, X, y, target)
    predicted = model.predict_features(model.encode(values))
    card = Scorecard.of(truth, predicted)
    ax, step = axes(ax), 1 + len(predicted) // MOST_POINTS
    opacity = min(0.8, max(0.15, 300 / len(predicted)))
    ax.scatter(
        truth.values[::step],
        predicted[::step],
        s=12,
        color=colours(1),
        alpha=opacity,
        linewidths=0,
        rasterized=True,
    )
    ax.axline((truth.values.mean(),) * 2, slope=1, color="grey", linestyle=":")
    limits = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.set(xlim=limits, ylim=limits)
    name = plain(target or model.target_ or "value")
    ax.set(
        xlabel=f"True {name}", ylabel=f"Predicted {name}", title=f"R² {card.score:.3f} on {card.rows:,} rows"
    )
    return legible(ax)


def _shown_classes(model: TableModel) -> range:
    return range(1, 2) if len(model.classes_) == 2 else range(len(model.classes_))


def _unit_square(ax: Axes | None, diagonal: str) -> Axes:
    ax = axes(ax)
    ax.plot([0, 1], [0, 1], color="grey", linestyle=":", label=diagonal)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return ax
