"""What the default tracker knows of the object's looks, and the search of one window for it."""

from typing import NamedTuple

import numpy as np

from margrave.tracking.colours import ColourModel
from margrave.tracking.discriminant import Discriminant
from margrave.tracking.peaks import summit
from margrave.tracking.rectangles import lattice
from margrave.tracking.settings import Settings
from margrave.tracking.template import Template
from margrave.tracking.window import Window

# The first frame counts as this many in a model's mean, until that is older than its rate allows.
_FIRST_WEIGHT = 3
# The prior may pull the best box this many cells towards the window's centre. A climb undoes that.
_CLIMB = 2


class Match(NamedTuple):
    """The best box of a window: its offset in cells, and the models' evidence that it is the object."""

    offset: np.ndarray
    evidence: float


class Correction(NamedTuple):
    """How to fit a box better: a move in cells, and logarithms by which to make it larger and wider."""

    move: np.ndarray
    larger: float
    wider: float


class Appearance:
    """Three models of an object that is ±`half` cells in size. All look through `self.window`.

    A thin box is widened to `half` so that it has enough to describe, and `core` is its own half size.
    """

    def __init__(
        self, half: np.ndarray, core: np.ndarray, settings: Settings, rng: np.random.Generator
    ) -> None:
        self._settings, self._core = settings, core
        self._discriminant = Discriminant(half, settings)
        self._colours = ColourModel(core)
        self._template = Template(half, settings.anchor, rng)
        self.window = Window(self._discriminant.reach)
        steps = np.arange(-settings.radius, settings.radius + 1.0)
        self.candidates = self.window.boxes(lattice(steps, steps))
        nearness = np.exp(-settings.stay * np.square(steps / settings.side))
        self.prior = np.outer(nearness, nearness).astype(np.float32)
        self._lessons = float(_FIRST_WEIGHT)

    def start(self, frame: np.ndarray, centre: np.ndarray, zoom: np.ndarray) -> None:
        """Learn everything from one frame, on which the window is already centred."""
        box = self.window.central_box
        self._colours.learn(self.window, box, 1.0, 1.0)
        self.look(frame, centre, zoom)  # One channel depends on the colour model.
        self._discriminant.learn(self.window, box, 1.0)
        self._template.learn(self.window, box, 1.0)
        self._first_centre, self._usual_spread, _ = self._colours.silhouette(self.window, box)

    def look(self, frame: np.ndarray, centre: np.ndarray, zoom: np.ndarray) -> None:
        self.window.look(frame, centre, zoom, self._colours.posterior)

    def search(self, prior: np.ndarray | float = 1.0, gain: np.ndarray | float = 1.0) -> Match:
        """Find the best of the `candidates`, to a fraction of a cell.

        Both `prior` and `gain` multiply their scores, but `prior` only chooses among the peaks.
        """
        s = self._settings
        layout = self._discriminant.scores(self.window)
        colour = self._colours.score(self.window, self.candidates).reshape(layout.shape)
        scores = (layout + s.colour_weight * colour) * gain
        inner = scores[1:-1, 1:-1]  # Each of these has four neighbours.
        row, column = _highest((scores * prior)[1:-1, 1:-1])
        top, left = max(row - _CLIMB, 0), max(column - _CLIMB, 0)
        row, column = _highest(inner[top : row + _CLIMB + 1, left : column + _CLIMB + 1])
        row, column = top + row + 1, left + column + 1
        offset = summit(scores, row, column) + np.array([column, row]) - s.radius
        return Match(offset, layout.item(row, column) + s.colour_evidence * colour.item(row, column))

    def correct(self, offset: np.ndarray, trust: float) -> Correction:
        """Fit the box at `offset` to the object, by the template and by the silhouette.

        The template is exact for a rigid object, but it learns its own errors. The silhouette is rough, but
        it knows where the object ends. It counts for more when it is clear, and when the template fits badly.
        """
        s, box = self._settings, self.window.boxes(offset[None])[0]
        larger, likeness = self._template.measure(self.window, box)
        centre, spread, clarity = self._colours.silhouette(self.window, box)
        weight = s.silhouette_rate * clarity * max(s.rigid - likeness, 0)
        excess = spread - self._usual_spread
        # A part of a larger thing always seems to spill out of its box. Growing used to that stops a runaway.
        self._usual_spread = self._usual_spread + s.spread_rate * excess
        # Shrinking is held back. A part left outside is soon learnt as background, and a hidden one returns.
        across, down = (weight * excess * np.where(excess > 0, 1, s.shrinking * trust**2) / 2).tolist()
        move = s.centring * weight * (centre - self._first_centre / 2) * self._core
        return Correction(move, larger + across + down, across - down)

    def learn(self, offset: np.ndarray, stretch: np.ndarray, trust: float) -> None:
        """Learn that the object is in this box, at `trust` times the usual rates."""
        s, box = self._settings, self.window.boxes(offset[None], stretch)[0]
        self._lessons += trust
        rate = trust * max(s.rate, 1 / self._lessons)
        self._discriminant.learn(self.window, box, rate)
        self._template.learn(self.window, box, rate)
        self._colours.learn(self.window, box, trust * s.colour_rate, trust / self._lessons)


def _highest(scores: np.ndarray) -> tuple[int, int]:
    return divmod(int(scores.argmax()), scores.shape[1])
