"""Why a model is as it is, and why it answers as it does."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from margrave.plots.canvas import PARAMETERS, axes, class_name, colours, heat_map, legible, plain
from margrave.runtime.aliases import ArrayLike
from margrave.runtime.docstrings import substitute
from margrave.runtime.errors import InputError
from margrave.tables.bare import as_table_model
from margrave.tables.columns.target import REGRESSION
from margrave.tables.evaluation.explanations import Explainer
from margrave.tables.fitted import best_of
from margrave.tables.model import TableModel

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from sklearn.base import BaseEstimator

MOST_BARS = 14


@substitute(PARAMETERS)
def tuning(model: BaseEstimator, *, ax: Axes | None = None) -> Axes:
    """Draw the cross-validated score over the two parameters with the most values, at the best of the rest.

    Parameters
    ----------
    %(model)s
    %(ax)s

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from margrave import AutoSVC, plots
    >>> X, y = load_iris(return_X_y=True)
    >>> plots.tuning(AutoSVC(param_grid={"C": [0.1, 10]}).fit(X, y)).figure.savefig("tuning.png")
    """
    search = model.estimator_ if isinstance(model, TableModel) else model
    if best_of(search) is search:
        raise InputError("This model was not tuned. Train it with --tune, or use AutoSVC or AutoSVR.")
    candidates, scores = search.cv_results_["params"], search.cv_results_["mean_test_score"]
    tried = {name: _ordered([each.get(name) for each in candidates]) for name in search.best_params_}
    down, across = [*sorted(tried, key=lambda name: -len(tried[name])), "", ""][:2]
    down, across = (across, down) if across in ("C", "") else (down, across)
    tried[""] = [None]
    grid = np.full((len(tried[down]), len(tried[across])), np.nan)

    def cell(candidate: dict[str, Any]) -> tuple[int, int]:
        return tried[down].index(candidate.get(down)), tried[across].index(candidate.get(across))

    for candidate, score in zip(candidates, scores, strict=True):
        grid[cell(candidate)] = np.fmax(grid[cell(candidate)], score)
    ax = axes(ax)
    texts = [["" if np.isnan(score) else f"{score:.3f}" for score in row] for row in grid]
    ticks = [[_tick(value) for value in tried[name]] for name in (down, across)]
    # The hopeless corner of a grid would otherwise leave all the good cells one colour.
    floor = np.nanquantile(grid, 0.25)
    image = heat_map(ax, grid, texts, *ticks, cmap="viridis", vmin=floor, origin="lower")
    ax.figure.colorbar(image, ax=ax, label="Mean cross-validated score", extend="min")
    row, column = cell(search.best_params_)
    ax.plot(
        column + np.array([-1, 1, 1, -1, -1]) / 2,
        row + np.array([-1, -1, 1, 1, -1]) / 2,
        color="red",
        clip_on=False,
    )
    best = ", ".join(f"{name} {_tick(value)}" for name, value in search.best_params_.items())
    ax.set(xlabel=across, ylabel=down, title=f"Best: {best}")
    return legible(ax)


def _ordered(values: list[Any]) -> list[Any]:
    distinct = list({repr(value): value for value in values}.values())
    return sorted(distinct) if all(isinstance(value, int | float) for value in distinct) else distinct


def _tick(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else "" if value is None else plain(value)


@substitute(PARAMETERS)
def contributions(model: BaseEstimator, X: ArrayLike, *, row: int = 0, ax: Axes | None = None) -> Axes:
    """Draw what each column or word adds to a row's prediction, or to its class's lead over the next.

    Parameters
    ----------
    %(model)s
    %(X)s
    row : int, default=0
        The position of the row to explain.
    %(ax)s

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from margrave import GaussianNB, plots
    >>> X, y = load_iris(return_X_y=True)
    >>> plots.contributions(GaussianNB().fit(X, y), X, row=70).figure.savefig("contributions.png")
    """
    model = as_table_model(model)
    table = model.as_table(X)
    if not 0 <= row < len(table):
        raise InputError(f"There is no such row: the table has {len(table):,}. Choose one of them.")
    values, explainer = model.values(table.take(np.arange(len(table)) == row)), Explainer(model)
    reasons = explainer.by_term(values)
    terms = reasons.contributions
    ranked = sorted(
        zip(explainer.describe(values, 0, terms.indices), terms.data, strict=True),
        key=lambda bar: -abs(bar[1]),
    )
    bars = [(plain(name), share) for name, share in ranked[:MOST_BARS]]
    if rest := ranked[MOST_BARS:]:
        bars.append((f"{len(rest):,} more", sum(share for _, share in rest)))
    base = float(reasons.base[0])
    total = base + terms.sum()
    # An amount's base would dwarf the bars, so it stands in the title.
    if model.task_ != REGRESSION:
        bars.append(("prior" if hasattr(best_of(model.estimator_), "explain") else "the average row", base))
    names, shares = zip(*bars or [("no column", 0.0)], strict=True)
    # Without smoothing, one column can rule a class out.
    longest = 1.5 * max((abs(share) for share in shares if np.isfinite(share)), default=1) or 1
    ax, (towards, away) = axes(ax), colours(2)
    lengths = np.nan_to_num(shares, posinf=longest, neginf=-longest)
    drawn = ax.barh(range(len(names)), lengths, color=[towards if share > 0 else away for share in shares])
    ax.bar_label(drawn, [_amount(share, "+") for share in shares], padding=3, fontsize=8)
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_yticks(range(len(names)), names)
    ax.invert_yaxis()
    ax.use_sticky_edges = False
    ax.margins(x=0.2, y=0.02)
    if reasons.against is not None:
        label, against = class_name(model, reasons.prediction[0]), class_name(model, reasons.against[0])
        unit = "log-odds" if hasattr(model, "predict_proba") else "score"
        ax.set(
            xlabel=f"← for {against}     {unit}     for {label} →",
            title=f"{label} rather than {against}: {unit} {total:.2f}",
        )
    elif model.task_ == REGRESSION:
        name = plain(model.target_ or "prediction")
        ax.set(
            xlabel=f"Change in {name}",
            title=f"{name} {_amount(total)}, against {_amount(base)} for the average row",
        )
    else:
        ax.set(
            xlabel="← outside     decision value     inside →",
            title=f"{'Inside' if total > 0 else 'Outside'}: decision value {_amount(total)}",
        )
    return legible(ax)


def _amount(value: float, sign: str = "") -> str:
    return f"{value:{sign},.0f}" if 1000 <= abs(value) < 1e15 else f"{value:{sign}.3g}"
