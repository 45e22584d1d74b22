"""The default tracker's control loop: where to search, which match to accept, and when to learn.

A match's confidence is its evidence over the evidence that this object has usually given. Below
`doubt` the tracker looks elsewhere too. Below `lost`, or after a sudden fall, it reports a loss and
stops learning.
"""

import math
from typing import NamedTuple

import numpy as np

from margrave.runtime.threads import serial_blas
from margrave.tracking.appearance import Appearance, Match
from margrave.tracking.boxes import LEAST_SIDE, Sighting
from margrave.tracking.scenery import Scenery
from margrave.tracking.settings import TUNED, Settings

# The box shrinks to no fewer pixels a side than this, and grows to no more than this times the frame.
_SMALLEST_SIDE, _LARGEST_SHARE = 6.0, 1.5
# A longer box is squeezed to this shape in the window, which bounds the window's size.
_LONGEST_SHAPE = 4.0
# Later frames give about this share of the evidence in the first, which the models fit exactly.
_LATER_EVIDENCE = 0.8
# The floor on the usual evidence, which keeps a weak match from earning a high confidence.
_LEAST_USUAL = 0.5
# Other sizes at which a lost object is looked for. Each search tolerates about 15% either way.
_RETURN_SIZES = 0.75, 1.33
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
        region = np.maximum(size, LEAST_SIDE)
        shape = math.sqrt(_clamped(region[0] / region[1], 1 / _LONGEST_SHAPE, _LONGEST_SHAPE))
        cells = settings.side * np.array([shape, 1 / shape])
        self._centre, self._velocity, self._cells = centre, np.zeros(2), cells
        self._zoom = self._first_zoom = region / cells  # Pixels in a cell, along x and y.
        self._zoom_limits = (
            _SMALLEST_SIDE / cells,
            np.maximum(_LARGEST_SHARE * self._frame_size, region) / cells,
        )
        self._appearance = Appearance(cells / 2, np.maximum(size / self._zoom / 2, 1), settings, rng)
        self._start(frame)
        self._seen, self._missed = 2, 0  # The first estimate of `_usual` counts as two frames.
        self._last_confidence = 0.0  # Of the last match that was followed.

    def _start(self, frame: np.ndarray) -> None:
        """Learn the first box. A blank frame teaches nothing, so the next one is then tried."""
        with serial_blas():
            self._appearance.look(frame, self._centre, self._zoom)
            self._is_started = not self._appearance.window.is_blank
            if self._is_started:
                self._appearance.start(frame, self._centre, self._zoom)
                self._usual = _LATER_EVIDENCE * self._appearance.search().evidence
                self._remember(frame)

    def _remember(self, frame: np.ndarray) -> None:
        self._scenery, self._sure_frames = Scenery(frame, self._centre, self._cells * self._zoom), 0

    def update(self, frame: np.ndarray) -> Sighting:
        if not self._is_started:
            self._start(frame)
            return Sighting(self._is_started, self._centre, np.ones(2), float(self._is_started))
        s = self._settings
        # The longer the object has been away, the likelier a middling match is something else.
        needed = s.lost + (s.regain - s.lost) * min(self._missed / s.patience, 1)
        needed = max(needed, s.fall * self._last_confidence)
        with serial_blas():  # The matrices are too small to gain from threads.
            lead = self._search(frame, self._centre + s.inertia * self._velocity, self._zoom)
            if lead.confidence < max(s.doubt, needed):
                lead = self._reconsider(frame, lead, needed)
            if found := lead.confidence >= needed:
                self._follow(lead)
                self._sure_frames = self._sure_frames + 1 if lead.confidence >= s.sure else 0
                if self._sure_frames >= s.scenery_period:
                    self._remember(frame)
            else:
                self._coast(lead)
        return Sighting(found, self._centre, self._zoom / self._first_zoom, lead.confidence)

    def _search(
        self, frame: np.ndarray, place: np.ndarray, zoom: np.ndarray, near_centre: bool = True
    ) -> _Candidate:
        self._appearance.look(frame, place, zoom)
        match = self._appearance.search(near_centre)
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

    def _reconsider(self, frame: np.ndarray, lead: _Candidate, needed: float) -> _Candidate:
        """Search four more windows. If the best candidate will be followed, leave the window on it."""
        s = self._settings
        rivals = [self._search(frame, place, self._zoom, near_centre=False) for place in self._other_places()]
        rival = max(rivals, key=lambda each: each.confidence)
        is_long_gone = self._missed >= s.patience
        if is_long_gone and rival.confidence > s.lost:  # It may return nearer or farther.
            zooms = [(self._zoom * factor).clip(*self._zoom_limits) for factor in _RETURN_SIZES]
            rivals = [rival, *(self._search(frame, rival.centre, zoom) for zoom in zooms)]
            rival = max(rivals, key=lambda each: each.confidence)
        if rival.confidence > max(needed if is_long_gone else s.far, lead.confidence + s.margin):
            lead = rival
        return self._search(frame, lead.centre, lead.zoom) if lead.confidence >= needed else lead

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
        trust = _clamped((lead.confidence - s.wary) / (s.sure - s.wary), s.least_trust, 1)
        caution = (1 + trust) / 2
        larger, wider = self._appearance.resize(lead.match.offset)
        growth = lead.zoom / self._first_zoom
        larger *= caution * s.size_rate
        wider = caution * s.shape_rate * wider - s.shape_pull * math.log(growth[0] / growth[1]) / 2
        zoom = (lead.zoom * np.exp([larger + wider, larger - wider])).clip(*self._zoom_limits)
        self._appearance.learn(lead.match.offset, zoom / lead.zoom, trust)
        self._seen += 1
        self._usual += max(s.usual_rate, 1 / self._seen) * (lead.match.evidence - self._usual)
        if not self._missed:
            self._velocity = self._velocity + caution * s.velocity_rate * (
                lead.centre - self._centre - self._velocity
            )
        self._centre, self._zoom, self._missed = lead.centre, zoom, 0
        self._last_confidence = min(lead.confidence, 1)

    def _coast(self, lead: _Candidate) -> None:
        """Carry the search on as the object was moving, drawn towards a match that only just fell short."""
        s = self._settings
        self._missed += 1
        self._velocity = s.coast * self._velocity
        expected = self._centre + self._velocity
        pull = s.coast_pull * _clamped(2 * lead.confidence / s.lost - 1, 0, 1)
        self._centre = (expected + pull * (lead.centre - expected)).clip(0, self._frame_size)


def _clamped(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
