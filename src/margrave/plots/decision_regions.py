"""What a model answers across a plane, with the rows, and its margins and support vectors or its ellipses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from margrave.bayes import GaussianNB, NaiveBayes, NormalBayes
from margrave.kernels.rows import dense
from margrave.plots.canvas import (
    LEGEND_CLASSES,
    PARAMETERS,
    Rows,
    axes,
    class_name,
    colours,
    legible,
    mpl,
    plain,
    read_rows,
)
from margrave.plots.plane import Plane
from margrave.runtime.aliases import ArrayLike, Matrix
from margrave.runtime.docstrings import substitute
from margrave.svm.base import BaseSVM
from margrave.svm.pairs import class_pairs
from margrave.tables.columns.schema import take_rows
from margrave.tables.columns.target import CLASSIFICATION, OUTLIERS, REGRESSION, Target
from margrave.tables.evaluation.scorecard import class_positions
from margrave.tables.fitted import best_of
from margrave.tables.model import TableModel

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from sklearn.base import BaseEstimator

MOST_POINTS = 3000
MOST_RINGS = 600  # More support vectors would hide the rows.
TINT = 0.4  # The strength of a region's colour. In paler ones, blue and green look alike.
GRID_SIDE = 300
GRID_VALUES = 5_000_000  # A wide table gets a coarser grid.
ELLIPSE_RADIUS = np.sqrt(-2 * np.log(0.05))  # Holds 95% of a Gaussian in two dimensions.


@substitute(PARAMETERS)
def regions(
    model: BaseEstimator,
    X: ArrayLike,
    y: ArrayLike = None,
    *,
    columns: Sequence[str | int] | None = None,
    target: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw what the model answers over two columns, with the rows.

    Parameters
    ----------
    %(model)s
    %(X)s
    %(answers)s
    columns : pair of str or int, default=None
        The two columns, by name or index. The default is the two that say most about the answers.
    %(ax)s

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from margrave import SVC, plots
    >>> X, y = load_iris(return_X_y=True)
    >>> plots.regions(SVC().fit(X, y), X, y).figure.savefig("regions.png")
    """
    rows = _thinned(read_rows(model, X, y, target, needs_truth=False))
    model, plane = rows.model, Plane(rows, columns)
    low, high = np.nan_to_num([np.fmin.reduce(plane.points), np.fmax.reduce(plane.points)])
    margin = np.where(high > low, 0.07 * (high - low), 1)
    side = int(np.clip(np.sqrt(GRID_VALUES / model.estimator_.n_features_in_), 60, GRID_SIDE))
    grid = np.meshgrid(*np.linspace(low - margin, high + margin, side).T)
    features = plane.features(np.column_stack([axis.ravel() for axis in grid]))
    predicted = model.predict_features(features)
    truth = rows.truth or _as_target(model, model.predict_features(model.encode(rows.values)))
    ax, estimator = axes(ax), best_of(model.estimator_)
    if model.task_ == REGRESSION:
        _draw_amounts(ax, grid, predicted, plane.points, truth.values)
    else:
        winners, palette = _as_target(model, predicted).values, colours(len(truth.classes))
        _draw_classes(ax, grid, winners, plane.points, truth, palette)
        for label, colour in (
            zip(truth.classes, palette, strict=True) if len(palette) <= LEGEND_CLASSES else ()
        ):
            ax.scatter([], [], color=colour, s=24, label=class_name(model, label))
        if isinstance(estimator, BaseSVM) and model.task_ == CLASSIFICATION:
            _draw_margins(ax, grid, estimator, features, winners)
        _draw_ellipses(ax, plane, estimator, palette)
    # Nearly every row of a large regression is a support vector.
    if isinstance(estimator, BaseSVM) and (
        model.task_ != REGRESSION or estimator.n_support_[0] <= MOST_RINGS
    ):
        _draw_support(ax, plane, estimator.support_vectors_)
    names, others = (
        [plain(plane.names[at]) for at in plane.pair],
        len(rows.values) > 2 or len(plane.names) > 2,
    )
    title = type(estimator).__name__ + (
        ", with the other columns at their usual values for these two" if others else ""
    )
    ax.set(xlim=grid[0][0, [0, -1]], ylim=grid[1][[0, -1], 0], xlabel=names[0], ylabel=names[1])
    ax.set_title(title, fontsize=10)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(
            fontsize=8,
            loc="upper center",
            bbox_to_anchor=(0.5, -0.13),
            ncols=5,
            frameon=False,
            columnspacing=1,
        )
    return legible(ax)


def _as_target(model: TableModel, predicted: np.ndarray) -> Target:
    if model.task_ == OUTLIERS:
        return Target(OUTLIERS, (predicted != 1).astype(int), np.array(["inside", "outside"]))
    if model.task_ == REGRESSION:
        return Target(REGRESSION, predicted)
    return Target(CLASSIFICATION, class_positions(predicted, model.classes_), model.classes_)


def _thinned(rows: Rows) -> Rows:
    count = next(iter(rows.values.values())).shape[0]
    kept = np.random.default_rng(0).permutation(count) < MOST_POINTS
    return Rows(rows.model, take_rows(rows.values, kept), rows.truth and rows.truth.take(kept))


def _dot_size(points: np.ndarray) -> float:
    return float(np.clip(8000 / len(points), 6, 24))


def _draw_amounts(
    ax: Axes, grid: Sequence[np.ndarray], predicted: np.ndarray, points: np.ndarray, amounts: np.ndarray
) -> None:
    style: dict[str, Any] = {"norm": mpl.colors.Normalize(amounts.min(), amounts.max()), "cmap": "viridis"}
    ax.pcolormesh(*grid, predicted.reshape(grid[0].shape), rasterized=True, **style)
    dots = ax.scatter(
        points[:, 0],
        points[:, 1],
        c=amounts,
        s=_dot_size(points),
        edgecolors="white",
        linewidths=_dot_size(points) / 50,
        **style,
    )
    ax.figure.colorbar(dots, ax=ax, label="Predicted (ground) and each row's amount (dots)")


def _draw_classes(
    ax: Axes,
    grid: Sequence[np.ndarray],
    winners: np.ndarray,
    points: np.ndarray,
    truth: Target,
    palette: np.ndarray,
) -> None:
    pale, winners = mpl.colors.ListedColormap(TINT * palette + 1 - TINT), winners.reshape(grid[0].shape)
    ax.pcolormesh(*grid, winners, cmap=pale, vmin=-0.5, vmax=len(palette) - 0.5, rasterized=True)
    # A white border parts two regions even for a reader to whom their tints look alike.
    is_border = (np.diff(winners, axis=0)[:, 1:] != 0) | (np.diff(winners, axis=1)[1:] != 0)
    ax.plot(
        *(axis[1:, 1:][is_border] for axis in grid),
        "s",
        color="white",
        markersize=1.3,
        markeredgewidth=0,
        zorder=1,
        rasterized=True,
    )
    size = _dot_size(points)
    ax.scatter(
        points[:, 0],
        points[:, 1],
        c=palette[truth.values],
        s=size,
        edgecolors="white",
        linewidths=0.3,
        zorder=3,
    )


def _draw_margins(
    ax: Axes, grid: Sequence[np.ndarray], estimator: BaseSVM, features: Matrix, winners: np.ndarray
) -> None:
    """The margin is where the closest of the winning class's duels has a raw score of 1."""
    if not 2 <= len(estimator.classes_) <= LEGEND_CLASSES:
        return
    queries = features if sparse.issparse(features) else np.ascontiguousarray(features, np.float64)
    machine = estimator.machine_.validated(queries.shape[1])
    duels = np.abs(machine.predictor.evaluate(queries, np.transpose, estimator.n_jobs))
    first, second = class_pairs(len(estimator.classes_))
    closest = np.where((first == winners[:, None]) | (second == winners[:, None]), duels, np.inf).min(axis=1)
    if closest.min() < 1 < closest.max():
        ax.contour(
            *grid, closest.reshape(grid[0].shape), [1], colors="dimgrey", linestyles="--", linewidths=0.8
        )
        ax.plot([], [], color="dimgrey", linestyle="--", linewidth=0.8, label="margin")


def _draw_support(ax: Axes, plane: Plane, vectors: Matrix) -> None:
    if (placements := plane.placements()) is None or not vectors.shape[0]:
        return
    step = 1 + (vectors.shape[0] - 1) // MOST_RINGS
    points = np.column_stack([restore(dense(vectors[::step][:, [index]])) for index, restore in placements])
    label = "support vectors" + (f" (1 in {step})" if step > 1 else "")
    size = 2.6 * _dot_size(plane.points)
    ax.scatter(
        points[:, 0],
        points[:, 1],
        s=size,
        facecolors="none",
        edgecolors="black",
        linewidths=0.5,
        zorder=4,
        label=label,
    )


def _draw_ellipses(ax: Axes, plane: Plane, estimator: BaseEstimator, palette: np.ndarray) -> None:
    if (gaussians := _gaussians(plane, estimator)) is None:
        return
    angles = np.linspace(0, 2 * np.pi, 200)
    circle = ELLIPSE_RADIUS * np.array([np.cos(angles), np.sin(angles)])
    for mean, covariance, colour in zip(*gaussians, palette, strict=False):
        variances, directions = np.linalg.eigh(np.nan_to_num(covariance))
        ax.plot(
            *(mean[:, None] + directions * np.sqrt(variances.clip(0)) @ circle), color=colour, linewidth=1.3
        )
    ax.plot([], [], color="dimgrey", linewidth=1.3, label="95% of a class")


def _gaussians(plane: Plane, estimator: BaseEstimator) -> tuple[np.ndarray, np.ndarray] | None:
    """Each class's mean and covariance in the plane's two columns, if the model has them."""
    if isinstance(estimator, NaiveBayes):
        own = estimator.distributions_
        pair = [own.get(plane.names[at], own.get(at, {})) for at in plane.pair]
        if not all("mean" in column for column in pair):
            return None
        means, variances = (np.column_stack([column[key] for column in pair]) for key in ("mean", "variance"))
        return means, variances[:, :, None] * np.eye(2)
    if (placements := plane.placements()) is None:
        return None
    chosen = [index for index, _ in placements]
    if isinstance(estimator, GaussianNB):
        return estimator.theta_[:, chosen], estimator.var_[:, chosen, None] * np.eye(2)
    if isinstance(estimator, NormalBayes):
        return estimator.means_[:, chosen], estimator.covariance_[:, chosen][:, :, chosen]
    return None
