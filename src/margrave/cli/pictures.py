"""The picture files that `plot` and `track` write."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from margrave.runtime.errors import InputError
from margrave.runtime.extras import require
from margrave.runtime.files import replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".webp")
DOTS_AN_INCH = 150


def check_picture(path: Path) -> None:
    if path.suffix.lower() not in PICTURES:
        raise InputError(f"Cannot draw a picture as {path.name}. End its name in .png, .svg, .pdf or .jpg.")
    require("matplotlib", "plot", "Plotting")


@contextmanager
def picture(path: Path) -> Iterator["Axes"]:
    """Yield axes, and save what is drawn on them."""
    from margrave.plots.canvas import SIZE, Figure

    figure = Figure(SIZE, layout="constrained")
    yield figure.subplots()
    # Matplotlib's PDF writer hides a full disk behind an error of its own.
    figure.savefig(contents := io.BytesIO(), format=path.suffix.lower()[1:], dpi=DOTS_AN_INCH)
    with replacing(path) as draft:
        draft.write_bytes(contents.getbuffer())
