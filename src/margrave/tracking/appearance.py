"""What the default tracker knows of the object's looks, and the search of one window for it."""

from typing import NamedTuple

import numpy as np

from margrave.tracking.channels import coefficients
from margrave.tracking.colours import ColourModel
from margrave.tracking.discriminant import Discriminant
from margrave.tracking.rectangles import channel_means, lattice, scan, scattered
from margrave.tracking.settings import Settings
from margrave.tracking.template import Template
from margrave.tracking.window import Window

_COARSE_STEP = 2
_NEIGHBOURS = lattice(np.arange(-1.0, 2), np.arange(-1.0, 2))
_CENTRE = 4  # Of the neighbours.
# Log-stretches to try: none, smaller, larger, narrower, wider.
_STRETCHES = np.array([(0, 0), (-1, -1), (1, 1), (-1, 1), (1, -1)])
# Negatives lie from this many cells away out to nearly the corners of the search area.
_NEAREST_NEGATIVE, _FARTHEST_NEGATIVE = 1.5, 1.3
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))
# The first frame must describe the background alone, so it gives this many times the usual negatives.
_FIRST_BATCHES = 4


class Match(NamedTuple):
    """The best box of a window: its offset in cells, and the models' evidence that it is the object."""

    offset: np.ndarray
    evidence: float


class Appearance:
    """Three models of an object that is ±`half` cells in size. All look through `self.window`."""

    def __init__(
        self, half: np.ndarray, core: np.ndarray, settings: Settings, rng: np.random.Generator
    ) -> None:
        self._settings = s = settings
        self._rng = rng
        reach = np.ceil(half + s.context)
        self.window = Window(
            reach + s.radius, coefficients(s.cut, s.strength, s.posterior, s.brightness, s.chroma)
        )
        self._rectangles = scattered(reach, s.rectangles, s.overlap, s.jitter, rng)
        self._colours = ColourModel(core, s.surround, s.rim)
        self._template = Template(half + s.template_context, s.pitch, s.taper, s.template_anchor)
        steps = np.arange(-s.radius, s.radius + 1.0, _COARSE_STEP)
        self._coarse = lattice(steps, steps)
        self._coarse_boxes, self._coarse_prior = self.window.boxes(self._coarse), self._prior(self._coarse)
        self._lessons = 0

    def start(self, frame: np.ndarray, centre: np.ndarray, zoom: np.ndarray) -> None:
        """Learn everything from one frame, on which the window is already centred."""
        s, box = self._settings, self.window.boxes(np.zeros((1, 2)))[0]
        self._colours.learn(self.window, box, 1.0)
        self.look(frame, centre, zoom)  # One channel depends on the colour model.
        self._template.learn(self.window, box, 1.0)
        negatives = self._negatives(box, _FIRST_BATCHES * s.negatives)
        self._discriminant = Discriminant(self._features(box[None])[0], negatives, s.ridge, s.object_anchor)

    def look(self, frame: np.ndarray, centre: np.ndarray, zoom: np.ndarray) -> None:
        self.window.look(frame, centre, zoom, self._colours.posterior)

    def search(self, near_centre: bool = True) -> Match:
        """Find the best box: on a coarse lattice, then cell by cell, then between cells."""
        s, model = self._settings, self._discriminant
        scores = (
            scan(self.window.sums, self._rectangles, model.weights, self._coarse_boxes)[:, 0] - model.offset
        )
        scores += s.colour_weight * self._colours.score(self.window, self._coarse_boxes)
        offset = self._coarse[(scores * self._coarse_prior if near_centre else scores).argmax()]
        for is_last in False, False, True:
            boxes = self.window.boxes(offset + _NEIGHBOURS)
            parts = (
                model.score(self._features(boxes)),
                self._template.score(self.window, boxes),
                self._colours.score(self.window, boxes),
            )
            fine = (parts[0] + s.template_weight * parts[1] + s.colour_weight * parts[2]).tolist()
            if is_last or fine[_CENTRE] >= max(fine):
                break
            offset = offset + _NEIGHBOURS[fine.index(max(fine))]
        between = _peak(*fine[3:6]), _peak(*fine[1::3])
        layout, detail, colour = (float(part[_CENTRE]) for part in parts)
        return Match(offset + between, detail + s.discriminant_evidence * layout + s.colour_evidence * colour)

    def resize(self, offset: np.ndarray) -> tuple[float, float]:
        """By how much the object at `offset` looks larger, and wider for its height, as logarithms."""
        s = self._settings
        boxes = self.window.boxes(
            offset[None].repeat(len(_STRETCHES), axis=0), np.exp(s.size_step * _STRETCHES)
        )
        scores = self._template.score(self.window, boxes) + s.size_colour * self._colours.score(
            self.window, boxes
        )
        same, smaller, larger, narrower, wider = scores.tolist()
        return s.size_step * _peak(smaller, same, larger), s.size_step * _peak(narrower, same, wider)

    def learn(self, offset: np.ndarray, stretch: np.ndarray, trust: float) -> None:
        """Learn that the object is in this box, at `trust` times the usual rates."""
        s, box = self._settings, self.window.boxes(offset[None], stretch)[0]
        self._lessons += 1
        if self._lessons % s.background_period == 0:
            self._discriminant.learn_background(self._negatives(box, s.negatives), s.background_rate)
        self._discriminant.learn_object(self._features(box[None])[0], trust * s.object_rate)
        self._template.learn(self.window, box, trust * s.template_rate)
        self._colours.learn(self.window, box, trust * s.colour_rate)

    def _prior(self, offsets: np.ndarray) -> np.ndarray:
        return np.exp(-self._settings.stay * np.square(offsets / self._settings.side).sum(axis=1))

    def _features(self, boxes: np.ndarray) -> np.ndarray:
        return channel_means(self.window.sums, self._rectangles, boxes)

    def _negatives(self, box: np.ndarray, count: int) -> np.ndarray:
        """Features of boxes on a randomly turned sunflower spiral, which covers the search area evenly."""
        s, (shift, turn) = self._settings, self._rng.random(2)
        span = _FARTHEST_NEGATIVE * s.radius - _NEAREST_NEGATIVE
        distances = _NEAREST_NEGATIVE + span * ((np.arange(count) + shift) / count) ** s.spread
        points = distances * np.exp(1j * (_GOLDEN_ANGLE * np.arange(count) + 2 * np.pi * turn))
        offsets = box[:2] - self.window.middle + np.column_stack([points.real, points.imag])
        return self._features(self.window.boxes(offsets.clip(-s.radius, s.radius), box[2:]))


def _peak(before: float, middle: float, after: float) -> float:
    """Where, from -1 to 1, the parabola through three evenly spaced scores is highest."""
    bend = 2 * middle - before - after
    if bend <= 0:
        return float(np.sign(after - before))
    return min(max((after - before) / (2 * bend), -1.0), 1.0)
