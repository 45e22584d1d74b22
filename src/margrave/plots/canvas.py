"""What the plots share: axes, colours, users' text, and reading the rows to show."""

from typing import Any, NamedTuple

import numpy as np

from margrave.runtime.extras import require
from margrave.tables.bare import as_table_model
from margrave.tables.examples import take_values
from margrave.tables.frames import as_table
from margrave.tables.model import TableModel
from margrave.tables.targets import CLASSIFICATION, OUTLIERS, label_text, match_target

mpl = require("matplotlib", "plot", "Plotting")
Figure = require("matplotlib.figure", "plot", "Plotting").Figure

SIZE = 6.4, 4.8  # Inches.
LEGEND_CLASSES = 12
LONGEST_LABEL = 32

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"]


class Rows(NamedTuple):
    model: TableModel
    values: dict[str, Any]
    truth: Any  # A Target, or None.


def read_rows(model: Any, X: Any, y: Any, target: str | None, *, needs_truth: bool = True) -> Rows:
    """The rows of X that have an answer; or all, if it holds no answers and none are needed."""
    model = as_table_model(model)
    table = model.as_table(X)
    if y is not None and model.task_ != OUTLIERS:
        answers = as_table({"y": np.ravel(y)}, table.source.options)
        if len(answers) != len(table):
            raise ValueError(
                f"X has {len(table)} rows and y has {len(answers)}. Give an answer for each row."
            )
        truth = match_target(answers, "y", model.classes_ if model.task_ == CLASSIFICATION else None)
        known = truth.known(answers, "y")
    else:
        try:
            truth, known = model.truth(table, target)
        except ValueError:
            if needs_truth or (target is not None and model.task_ != OUTLIERS):
                raise
            return Rows(model, model.values(table), None)
    if model.task_ == OUTLIERS or not (known.any() or needs_truth):
        return Rows(model, model.values(table), None)
    if not known.any():
        raise ValueError("No row has an answer to compare with. Fill in the target column.")
    return Rows(model, take_values(model.values(table), known), truth.take(known))


def require_task(model: Any, task: str, plot: str) -> None:
    if (own := as_table_model(model).task_) != task:
        raise ValueError(f"The {plot} plot is for {task}, and this model is for {own}. Plot its regions.")


def axes(ax: Any) -> Any:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=SIZE, layout="constrained")[1]
    return ax


def colours(count: int) -> np.ndarray:
    if count <= len(_COLOURS):
        return mpl.colors.to_rgba_array(_COLOURS[:count])
    return (
        mpl.colormaps["tab20"](np.arange(count))
        if count <= 20
        else mpl.colormaps["turbo"](np.linspace(0, 1, count))
    )


def plain(value: Any) -> str:
    """Users' text as a label: short, and neither mathematics nor hidden from the legend."""
    text = "".join(char if char.isprintable() else " " for char in label_text(value))
    text = text if len(text) <= LONGEST_LABEL else text[: LONGEST_LABEL - 1] + "…"
    return " " * text.startswith("_") + text.replace("$", r"\$")


def class_name(model: TableModel, label: Any) -> str:
    """A number alone says little, so it follows the target's name."""
    return plain(label if isinstance(label, str) else f"{model.target_ or 'class'} {label_text(label)}")


def heat_map(
    ax: Any, shades: np.ndarray, texts: Any, down: list[str], across: list[str], **style: Any
) -> Any:
    """A grid of shaded cells, with `texts` written in them if there is room."""
    image = ax.imshow(shades, aspect="auto", **style)
    size = min(10, 110 / max(shades.shape))
    for axis, labels in ((ax.yaxis, down), (ax.xaxis, across)):
        step = 1 + len(labels) // 40
        axis.set_ticks(range(0, len(labels), step), labels[::step], fontsize=max(size, 7))
    if max(map(len, across)) * len(across) > 55:
        mpl.artist.setp(ax.get_xticklabels(), rotation=45, ha="right", rotation_mode="anchor")
    if size >= 4:
        for (row, column), shade in np.ndenumerate(shades):
            is_dark = np.isfinite(shade) and np.dot(image.to_rgba(shade)[:3], [0.3, 0.6, 0.1]) < 0.5
            colour = "white" if is_dark else "black"
            ax.text(column, row, texts[row][column], ha="center", va="center", color=colour, fontsize=size)
    return image
