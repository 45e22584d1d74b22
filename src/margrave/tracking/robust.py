"""The default tracker's control loop: where to search, which match to accept, and when to learn.

A match's confidence is its evidence over the evidence that this object has usually given. Below
`lost` the tracker looks elsewhere too. If nothing there reaches `regain`, it reports a loss and stops
learning.

The window is a grid of cells, and `zoom` is the frame's pixels in one cell along x and y. The object always
covers the same cells, so its box grows and shrinks with the zoom.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from margrave.runtime.threads import serial_blas
from margrave.tracking.appearance import Appearance, Match
from margrave.tracking.boxes import LEAST_SIDE, Sighting
from margrave.tracking.motion import Camera, Ground
from margrave.tracking.scenery import Scenery
from margrave.tracking.settings import TUNED, Settings

# The box shrinks to no fewer pixels a side than this, and grows to no more than this times the frame.
_SMALLEST_SIDE, _LARGEST_SHARE = 5.0, 1.5
# A longer box is squeezed to this shape in the window, which bounds the window's size.
_LONGEST_SHAPE = 4.0
# Later frames give about this share of the evidence in the first, which the models fit exactly.
_LATER_EVIDENCE = 0.7
# The floor on the usual evidence, which keeps a weak match from earning a high confidence.
_LEAST_USUAL = 0.1
# Scores of `Ground`. An object that usually scores the first or more gets the whole `motion_weight`.
# The second is its usual score until that has been measured.
_MOVING, _FIRST_MOTION = 0.2, 0.3
_LEAST_TRUST = 0.1  # The share of the usual rates at which the least sure match is learnt.
# After this many sure matches with no unsure one between them, the scene is remembered afresh.
_SCENERY_PERIOD = 10
# A match that only just fell short draws the search this share of the way towards it.
_COAST_PULL = 0.8
# Other sizes at which a lost object is looked for. Each search tolerates about 15% either way.
_RETURN_SIZES = 0.75, 1.33
_HINT = 0.7  # They are tried where a match has this share of the confidence `lost`.
_DIAGONALS = np.array([(-1, -1), (1, -1), (-1, 1), (1, 1)])
# The neighbourhood of a lost object, in search radii each way.
_NEIGHBOURHOOD = 4
# Multiples of these, modulo 1, spread evenly over a square however many are taken (the R2 sequence).
_SWEEP = np.array([0.7548776662466927, 0.5698402909980532])


class _Candidate(NamedTuple):
    """A window's best match, with its centre in the frame and the window's zoom."""

    match: Match
    centre: np.ndarray
    zoom: np.ndarray
    confidence: float


class RobustMethod:
    def __init__(
        self,
        frame: np.ndarray,
        centre: np.ndarray,
        size: np.ndarray,
        rng: np.random.Generator,
        settings: Settings = TUNED,
    ) -> None:
        self._settings = settings
        self._frame_size = np.array(frame.shape[1::-1], float)
        self._centre, self._growth = centre, np.ones(2)
        self._prepare(size, rng)
        self._start(frame)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A tracker pickled by 0.2.0 holds other features, so it learns afresh from the next frame."""
        vars(self).update(state)
        if "_growth" not in state:
            self._settings, self._growth = TUNED, self._zoom / self._first_zoom
            self._centre = self._centre + self._velocity
            self._prepare(self._cells * self._zoom, np.random.default_rng(0))

    def _prepare(self, size: np.ndarray, rng: np.random.Generator) -> None:
        """Lay out the window for an object of this size, which has grown by `_growth` since the first box."""
        s, region = self._settings, np.maximum(size, LEAST_SIDE)
        shape = math.sqrt(_clamped(region[0] / region[1], 1 / _LONGEST_SHAPE, _LONGEST_SHAPE))
        self._cells = cells = s.side * np.array([shape, 1 / shape])
        self._zoom = region / cells  # Pixels in a cell, along x and y.
        self._first_zoom = self._zoom / self._growth
        self._zoom_limits = (
            _SMALLEST_SIDE / cells,
            np.maximum(_LARGEST_SHARE * self._frame_size, region) / cells,
        )
        self._appearance = Appearance(cells / 2, np.maximum(size / self._zoom / 2, 1), s, rng)
        self._velocity = np.zeros(2)  # Against the ground.
        self._sure_zoom = self._zoom
        self._seen, self._missed = 2, 0  # The first estimate of `_usual` counts as two frames.
        self._usual_motion = _FIRST_MOTION
        self._is_started = False

    def _start(self, frame: np.ndarray) -> None:
        """Learn the first box. A blank frame teaches nothing, so the next one is then tried."""
        appearance = self._appearance
        with serial_blas():
            appearance.look(frame, self._centre, self._zoom)
            if not appearance.window.is_blank:
                appearance.start(frame, self._centre, self._zoom)
                self._usual = _LATER_EVIDENCE * appearance.search().evidence
                self._camera = Camera(frame)
                self._ground = Ground(appearance.window, self._cells / 2, self._centre, self._zoom)
                self._remember(frame)
                self._is_started = True

    def _remember(self, frame: np.ndarray) -> None:
        self._scenery, self._sure_frames = Scenery(frame, self._centre, self._cells * self._zoom), 0

    def update(self, frame: np.ndarray) -> Sighting:
        if not self._is_started:
            self._start(frame)
            return Sighting(self._is_started, self._centre, self._growth, float(self._is_started))
        s = self._settings
        # The longer the object has been away, the likelier a middling match is something else.
        needed = s.lost + (s.regain - s.lost) * min(self._missed / s.patience, 1)
        with serial_blas():  # The matrices are too small to gain from threads.
            lead = self._search_ahead(frame)
            if lead.confidence < needed:
                lead = self._reconsider(frame, lead)
            if found := lead.confidence >= needed:
                self._follow(lead)
                self._sure_frames = self._sure_frames + 1 if lead.confidence >= s.sure else 0
                if self._sure_frames >= _SCENERY_PERIOD:
                    self._remember(frame)
            else:
                self._coast(lead)
        return Sighting(found, self._centre, self._growth, lead.confidence)

    def _search_ahead(self, frame: np.ndarray) -> _Candidate:
        """Search where the object's motion and the camera's should have taken it."""
        s, appearance, zoom = self._settings, self._appearance, self._zoom
        shift = self._camera.shift(frame)
        self._centre = self._centre + shift
        place = self._centre + s.inertia * self._velocity
        appearance.look(frame, place, zoom)
        self._ground.see(appearance.window, place, zoom, shift)
        # A tiny object looks much like the ground in its box, so if it usually moves, boxes that move gain.
        smallness = 1 - math.sqrt(zoom[0] * zoom[1]) * s.side / s.tiny
        if smallness <= 0:
            return self._judge(frame, appearance.search(appearance.prior), place, zoom)
        motion = self._ground.score(appearance.candidates).reshape(appearance.prior.shape)
        weight = s.motion_weight * min(2 * smallness, 1) * _clamped(self._usual_motion / _MOVING, 0, 1)
        match = appearance.search(appearance.prior, 1 + weight * np.maximum(motion, 0))
        moved = self._ground.score(appearance.window.boxes(match.offset[None])).item()
        self._usual_motion += s.motion_rate * (moved - self._usual_motion)
        return self._judge(frame, match, place, zoom)

    def _search(
        self, frame: np.ndarray, place: np.ndarray, zoom: np.ndarray, near_centre: bool = True
    ) -> _Candidate:
        self._appearance.look(frame, place, zoom)
        match = self._appearance.search(self._appearance.prior if near_centre else 1.0)
        return self._judge(frame, match, place, zoom)

    def _judge(self, frame: np.ndarray, match: Match, place: np.ndarray, zoom: np.ndarray) -> _Candidate:
        centre = place + match.offset * zoom
        is_possible = not self._appearance.window.is_blank and self._is_in_view(centre)
        confidence = match.evidence / max(self._usual, _LEAST_USUAL) if is_possible else 0.0
        if confidence >= self._settings.lost and self._scenery.holds(frame, centre, self._cells * zoom):
            confidence = 0.0
        return _Candidate(match, centre, zoom, confidence)

    def _is_in_view(self, centre: np.ndarray) -> bool:
        """Whether about a quarter of the object, at least, would be in the frame."""
        slack = self._settings.side * self._zoom.min() / 4
        return bool(centre.min() >= -slack and (centre - self._frame_size).max() <= slack)

    def _reconsider(self, frame: np.ndarray, lead: _Candidate) -> _Candidate:
        """Search more windows. Return a convincing match, with the window left on it, or else `lead`."""
        s = self._settings
        rivals = [self._search(frame, place, self._zoom, near_centre=False) for place in self._other_places()]
        best = max(lead, *rivals, key=lambda each: each.confidence)
        if self._missed and best.confidence > _HINT * s.lost:  # The object may return nearer or farther.
            zooms = [(self._zoom * factor).clip(*self._zoom_limits) for factor in _RETURN_SIZES]
            rivals += [self._search(frame, best.centre, zoom) for zoom in zooms]
        rival = max(rivals, key=lambda each: each.confidence)
        return self._search(frame, rival.centre, rival.zoom) if rival.confidence > s.regain else lead

    def _other_places(self) -> np.ndarray:
        """By turns: all round the usual window, in its neighbourhood, and anywhere in the frame."""
        reach = self._settings.radius * self._zoom
        rounds, turn = divmod(self._missed, 3)
        if turn == 0:
            return self._centre + _DIAGONALS * reach
        low, high = np.zeros(2), self._frame_size
        if turn == 1:
            low = np.maximum(self._centre - _NEIGHBOURHOOD * reach, low)
            high = np.minimum(self._centre + _NEIGHBOURHOOD * reach, high)
        return low + (0.5 + np.outer(4 * rounds + np.arange(4), _SWEEP)) % 1 * (high - low)

    def _follow(self, lead: _Candidate) -> None:
        """Move to the match, resize and learn, each more cautiously where confidence is low."""
        s = self._settings
        trust = _clamped((lead.confidence - s.wary) / (s.sure - s.wary), _LEAST_TRUST, 1)
        caution = (1 + trust) / 2
        move, larger, wider = self._appearance.correct(lead.match.offset, trust)
        move, larger = caution * move, caution * larger
        wider = caution * wider - s.shape_pull * math.log(self._growth[0] / self._growth[1]) / 2
        zoom = (lead.zoom * np.exp([larger + wider, larger - wider])).clip(*self._zoom_limits)
        self._appearance.learn(lead.match.offset + move, zoom / lead.zoom, trust)
        self._seen += 1
        self._usual += max(s.usual_rate, 1 / self._seen) * (lead.match.evidence - self._usual)
        if not self._missed:
            self._velocity = self._velocity + caution * s.velocity_rate * (
                lead.centre - self._centre - self._velocity
            )
        self._centre, self._missed = lead.centre + move * lead.zoom, 0
        self._zoom, self._growth = zoom, zoom / self._first_zoom
        if lead.confidence >= s.whole:
            self._sure_zoom = zoom

    def _coast(self, lead: _Candidate) -> None:
        """Carry the search on as the object was moving, drawn towards a match that only just fell short."""
        s = self._settings
        self._missed += 1
        self._zoom = self._sure_zoom  # The box shrank to what was left in view, but the object did not.
        self._velocity = s.coast * self._velocity
        expected = self._centre + self._velocity
        pull = _COAST_PULL * _clamped(2 * lead.confidence / s.lost - 1, 0, 1)
        self._centre = (expected + pull * (lead.centre - expected)).clip(0, self._frame_size)


def _clamped(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
