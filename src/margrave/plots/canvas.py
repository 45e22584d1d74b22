"""What the plots share: axes, colours, users' text, and reading the rows to show."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from margrave.runtime.aliases import ArrayLike
from margrave.runtime.errors import InputError
from margrave.runtime.extras import require
from margrave.tables.bare import as_table_model
from margrave.tables.cells.categories import label_text
from margrave.tables.columns.schema import Values, take_rows
from margrave.tables.columns.target import OUTLIERS
from margrave.tables.files.frames import as_table
from margrave.tables.model import TableModel
from margrave.tables.table import find_column

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.image import AxesImage
    from sklearn.base import BaseEstimator

mpl = require("matplotlib", "plot", "Plotting")
Figure = require("matplotlib.figure", "plot", "Plotting").Figure

SIZE = 6.4, 4.8  # Inches.
LEGEND_CLASSES = 12
LONGEST_LABEL = 32

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#f0e442", "#56b4e9"]


# The docstrings of the plots share these.
PARAMETERS = {
    "model": """model : estimator
    A fitted `TableModel`, or any of Margrave's fitted estimators.""",
    "X": """X : table
    The rows to show, in any form that a `TableModel` takes.""",
    "answers": """y : array-like of shape (n_samples,), default=None
    The right answers. Without them, they are read from X.
target : str, default=None
    The column of X that holds the answers, if it is not the one that the model was trained on.""",
    "positive": """positive : label, default=None
    The class to draw. None is the one that training took for positive, or each of more than two. For a model
    of outliers it is their label, and None is any but the commonest.""",
    "ax": """ax : matplotlib.axes.Axes, default=None
    Where to draw. None makes a new pyplot figure.

Returns
-------
matplotlib.axes.Axes
    The axes that were drawn on.""",
}


class Rows(NamedTuple):
    model: TableModel
    values: Values
    truth: Any  # A Target, which only `regions` can do without.


def read_rows(
    model: BaseEstimator, X: ArrayLike, y: ArrayLike, target: str | None, *, needs_truth: bool = True
) -> Rows:
    """Return the rows of X that have an answer; or all, if it holds no answers and none are needed."""
    model = as_table_model(model)
    answers = table = model.as_table(X)
    if target is not None:
        table.source.target = find_column(target, table.names, table.source.name)
    values = model.values(table)
    if model.task_ == OUTLIERS and not needs_truth:
        return Rows(model, values, None)
    if y is not None:
        answers = as_table({"y": np.ravel(y)}, table.source.options)
        answers.source.target = "y"
        if len(answers) != len(table):
            raise InputError(
                f"X has {len(table)} rows and y has {len(answers)}. Give an answer for each row."
            )
    try:
        truth, known = model.read_answers(answers)
        if not known.any():
            raise InputError("No row has an answer to compare with. Fill in the target column.")
    except InputError:
        if needs_truth or y is not None:
            raise
        return Rows(model, values, None)
    return Rows(model, take_rows(values, known), truth.take(known))


def legible(ax: Axes) -> Axes:
    """Let each label fall back on installed fonts for letters that its own lacks, such as Chinese ones."""
    for text in [*ax.get_xticklabels(), *ax.get_yticklabels(), *ax.findobj(mpl.text.Text)]:
        if not text.get_text().isascii():
            own = mpl.font_manager.findfont(text.get_fontproperties())
            lacking = [letter for letter in set(text.get_text()) if not _has_letter(own, letter)]
            families = dict.fromkeys([*text.get_fontfamily(), *sorted(filter(None, map(_font_for, lacking)))])
            text.set_fontfamily(list(families))
    return ax


def _has_letter(font_file: str, letter: str) -> bool:
    return bool(mpl.font_manager.get_font(font_file).get_char_index(ord(letter)))


@cache
def _font_for(letter: str) -> str | None:
    fonts = sorted(
        mpl.font_manager.fontManager.ttflist, key=lambda font: ("Sans" not in font.name, font.name)
    )
    # The font of last resort has only placeholders.
    usable = (
        font for font in fonts if not font.name.startswith("Last Resort") and Path(font.fname).is_file()
    )
    return next((font.name for font in usable if _has_letter(font.fname, letter)), None)


def require_task(model: BaseEstimator, task: str, plot: str) -> None:
    if (own := as_table_model(model).task_) != task:
        raise InputError(f"The {plot} plot is for {task}, and this model is for {own}. Plot its regions.")


def axes(ax: Axes | None) -> Axes:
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


def plain(value: object) -> str:
    """Users' text as a label: short, and neither mathematics nor hidden from the legend."""
    text = "".join(char if char.isprintable() else " " for char in label_text(value))
    text = text if len(text) <= LONGEST_LABEL else text[: LONGEST_LABEL - 1] + "…"
    return " " * text.startswith("_") + text.replace("$", r"\$")


def class_name(model: TableModel, label: object) -> str:
    """A number alone says little, so it follows the target's name."""
    return plain(label if isinstance(label, str) else f"{model.target_ or 'class'} {label_text(label)}")


def heat_map(
    ax: Axes,
    shades: np.ndarray,
    texts: Sequence[Sequence[str]],
    down: list[str],
    across: list[str],
    **style: Any,
) -> AxesImage:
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
