"""How well a model does on rows with known answers."""

from typing import Any

import numpy as np
from sklearn.metrics import auc, roc_curve

from margrave.plots.canvas import (
    LEGEND_CLASSES,
    axes,
    class_name,
    colours,
    heat_map,
    plain,
    read_rows,
    require_task,
)
from margrave.tables.predictions import class_scores
from margrave.tables.scores import Scorecard
from margrave.tables.targets import CLASSIFICATION, REGRESSION

CALIBRATION_BINS = 10
MOST_POINTS = 20_000


def confusion(model: Any, X: Any, y: Any = None, *, target: str | None = None, ax: Any = None) -> Any:
    """How many rows of each true class went to each predicted one, shaded by the share of the true class."""
    require_task(model, CLASSIFICATION, "confusion")
    model, values, truth = read_rows(model, X, y, target)
    card = Scorecard(CLASSIFICATION)
    card.add(truth, model.predict_features(model.encode(values)))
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
    return ax


def roc(model: Any, X: Any, y: Any = None, *, target: str | None = None, ax: Any = None) -> Any:
    """The true against the false positive rate: of the second class, or of each against the rest."""
    require_task(model, CLASSIFICATION, "roc")
    model, values, truth = read_rows(model, X, y, target)
    scores = _ranking_scores(model, model.encode(values))
    curves = [at for at in _shown_classes(model) if 0 < (truth.values == at).mean() < 1]
    if not curves:
        raise ValueError("A ROC curve needs rows of at least two classes. Give a table that has them.")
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
    return ax


def _ranking_scores(model: Any, features: Any) -> np.ndarray:
    """For each class, something that rises with its odds and, unlike a probability, does not round to 1."""
    scores, count = class_scores(model, features), len(model.classes_)
    if scores.ndim == 1:
        return np.outer(scores, [-1, 1])
    if getattr(model.scorer_, "decision_function_shape", "") == "ovo":
        raise ValueError("A ROC curve needs a score for each class. Use decision_function_shape='ovr'.")
    if hasattr(model.scorer_, "decision_function"):
        return scores
    scores = np.maximum(scores, -1e300)
    rest = [np.logaddexp.reduce(np.delete(scores, at, axis=1), axis=1) for at in range(count)]
    return scores - np.column_stack(rest)


def calibration(model: Any, X: Any, y: Any = None, *, target: str | None = None, ax: Any = None) -> Any:
    """How often a class occurs among the rows that were given about the same probability of it."""
    require_task(model, CLASSIFICATION, "calibration")
    model, values, truth = read_rows(model, X, y, target)
    if not hasattr(model.scorer_, "predict_proba"):
        raise ValueError(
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
    return ax


def errors(model: Any, X: Any, y: Any = None, *, target: str | None = None, ax: Any = None) -> Any:
    """A regression's predictions against the true amounts."""
    require_task(model, REGRESSION, "errors")
    model, values, truth = read_rows(model, X, y, target)
    predicted = model.predict_features(model.encode(values))
    card = Scorecard(REGRESSION)
    card.add(truth, predicted)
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
    return ax


def _shown_classes(model: Any) -> range:
    return range(1, 2) if len(model.classes_) == 2 else range(len(model.classes_))


def _unit_square(ax: Any, diagonal: str) -> Any:
    ax = axes(ax)
    ax.plot([0, 1], [0, 1], color="grey", linestyle=":", label=diagonal)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return ax
