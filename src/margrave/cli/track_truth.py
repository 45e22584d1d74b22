"""The file of true boxes that `margrave track` scores a run against."""

from pathlib import Path

import numpy as np

from margrave.cli.console import tell
from margrave.runtime.errors import InputError
from margrave.tables.columns.reading import numbers_in
from margrave.tables.files.reading import read_table
from margrave.tables.table import Table, name_key
from margrave.tracking.scores import is_labelled

# As `name_key` leaves them. The last two of each are the MOT Challenge's and COCO's.
_SPELLINGS = (
    ("x", "left", "x0", "x1", "xmin", "bbleft", "bboxx"),
    ("y", "top", "y0", "y1", "ymin", "bbtop", "bboxy"),
    ("w", "width", "bbwidth", "bboxw", "bboxwidth"),
    ("h", "height", "bbheight", "bboxh", "bboxheight"),
)
# VOT's form: the four corners of a turned box.
_CORNERS = ["x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4"]


def read_truth(path: Path, needs_first: bool) -> np.ndarray:
    """One (x, y, width, height) for each frame: from the columns so named, or from columns with no names."""
    table = read_table(path, expected=[name for names in _SPELLINGS for name in names])
    columns = _box_columns(table, path)
    boxes = np.column_stack([_numbers(table, column) for column in columns])
    gaps = np.isnan(boxes)
    for row, at in np.argwhere(gaps & (boxes > 0).any(axis=1, keepdims=True))[:1].tolist():
        raise InputError(
            f"{table.place(columns[at], row)} has no number, unlike the rest of its box. "
            "Fill it in, or give 0,0,0,0 if the object is out of view."
        )
    if boxes.shape[1] == len(_CORNERS):
        boxes = _upright(boxes.reshape(-1, 4, 2), path)
    _require_frame_order(table)
    if needs_first and not is_labelled(boxes[0]):
        raise InputError(f"{path} has no box for the first frame. Give one with --box.")
    tell(*(note for note in table.source.notes if "no header" not in note))  # Most truth files have none.
    return boxes


def _box_columns(table: Table, path: Path) -> list[str]:
    """Other names may mean centres or far corners, so a header is never read by position."""
    columns = table.names
    if not table.source.has_header and len(columns) in (4, len(_CORNERS)):
        return columns
    by_key = {name_key(column): column for column in columns}
    if by_key.keys() >= set(_CORNERS):
        return [by_key[name] for name in _CORNERS]
    named = [[column for column in columns if name_key(column) in names] for names in _SPELLINGS]
    if all(len(matches) == 1 for matches in named):
        return [matches[0] for matches in named]
    if len(columns) == 4 and any(column[:1].isdigit() for column in columns):
        raise InputError(f"The first row of {path} is neither a header nor four numbers. Correct it.")
    raise InputError(
        f"Cannot tell the boxes in {path}. Give it one column each of x, y, width and height, "
        "where x and y are the top left corner."
    )


def _upright(corners: np.ndarray, path: Path) -> np.ndarray:
    """The smallest upright box around each (4, 2) set of corners."""
    sides = np.roll(corners, -1, axis=1) - corners
    following = np.roll(sides, -1, axis=1)
    turns = sides[..., 0] * following[..., 1] - sides[..., 1] * following[..., 0]
    # Eight numbers of another meaning, such as two boxes, seldom go round a convex shape.
    is_crossed = (turns > 0).any(axis=1) & (turns < 0).any(axis=1)
    if is_crossed.any():
        raise InputError(
            f"{path} has eight columns, but those of frame {is_crossed.argmax() + 1} are not a box's four "
            "corners in order. Correct them, or give a header that names x, y, width and height."
        )
    tell(f"Read {path} as four corners a row, and took the upright box around them.")
    return np.hstack([corners.min(axis=1), np.ptp(corners, axis=1)])


def _numbers(table: Table, column: str) -> np.ndarray:
    numbers = numbers_in(table, column)
    if numbers.is_stray.any():
        raise InputError(
            f"{table.place(column, int(numbers.is_stray.argmax()))} is not a number. Correct it."
        )
    return numbers.values


def _require_frame_order(table: Table) -> None:
    """Rows meet frames by position, so rows that were sorted some other way would score wrongly."""
    for column in table.names:
        if name_key(column) == "frame":
            backwards = np.flatnonzero(np.diff(numbers_in(table, column).values) <= 0)
            if len(backwards):
                raise InputError(
                    f"{table.place(column, backwards[0] + 1)} is out of order. "
                    "Give one row for each frame, sorted by the frames' numbers."
                )
