"""The object's mean appearance at a ladder of wrong sizes, which measures its growth.

A box's features are the channels' means in random rectangles. Along the ladder they form a signal, and a
change of size shifts it. The shift is found by naive Bayes in the Fourier domain, where each frequency f
has its own variance: the score of a shift s is Σ_f closeness(f) Re[M(f)ᴴ X(f) exp(ifs)] / variance(f).
This is the scale filter of Danelljan, Häger, Khan and Felsberg (2014).

Comparing ladder with ladder favours no size. Comparing boxes with a single template would favour the
larger ones, whose larger rectangles average away more noise, and the box would swell.
"""

import numpy as np

from margrave.tracking.channels import CHANNELS
from margrave.tracking.rectangles import channel_means, scattered
from margrave.tracking.window import Window

# The ladder has these rungs, each `_STEP` of log-size apart.
_RUNGS, _STEP = np.arange(-6, 7), 0.045
_STRETCHES = np.exp(_STEP * _RUNGS[:, None])
_SHIFTS = np.linspace(-3, 3, 121)  # Those that are scored, in rungs.
_FREQUENCIES = 2 * np.pi / len(_RUNGS) * np.arange(1, len(_RUNGS) // 2 + 1)
_CLOSENESS = np.exp(-(_FREQUENCIES**2) / 2)  # The spectrum of a Gaussian one rung wide.
_RECTANGLES, _CONTEXT = 49, 1.0  # They reach this many cells past the box.
_RIDGE = 0.02  # This share of the largest variance is added to each.
_EVEN = np.full((1, _RECTANGLES), 1 / _RECTANGLES, np.float32)
_FLAT = 0.01  # Features shorter than this are those of a flat patch.
_TINY = 1e-9  # It keeps a flat patch from dividing by zero.


def _transform() -> np.ndarray:
    """The Fourier transform along the ladder, tapered, and blind to a constant."""
    taper = np.hanning(len(_RUNGS) + 2)[1:-1]
    waves = np.exp(-1j * np.outer(_FREQUENCIES, _RUNGS))
    waves = (waves - (waves @ taper / taper.sum())[:, None]) * taper
    return np.vstack([waves.real, waves.imag]).astype(np.float32)


_FORWARD, _INVERSE = _transform(), np.exp(1j * np.outer(_FREQUENCIES, _SHIFTS))


class Template:
    def __init__(self, half: np.ndarray, anchor: float, rng: np.random.Generator) -> None:
        """The first appearance keeps a share `anchor` for good, which slows the size's drift."""
        self._rectangles = scattered(half + _CONTEXT, _RECTANGLES, rng)
        self._anchor = anchor

    def measure(self, window: Window, box: np.ndarray) -> tuple[float, float]:
        """The logarithm of how much larger than `box` the object looks, and its likeness to the template.

        The likeness is a correlation. It is about 0.8 for a rigid object, and 0.4 for one that deforms.
        """
        seen = self._spectrum(window, box)
        weights = _CLOSENESS / (self._variance + _RIDGE * self._variance.max() + _TINY)
        (real_real, real_imaginary), (imaginary_real, imaginary_imaginary) = np.vecdot(
            self._mean[:, None], seen
        )
        products = weights * (real_real + imaginary_imaginary + 1j * (real_imaginary - imaginary_real))
        # A flat patch scores all shifts alike, and then the smallest wins.
        shift = _SHIFTS[((products @ _INVERSE).real - _TINY * _SHIFTS**2).argmax()]
        lengths = (weights @ _power(seen)) * (weights @ _power(self._mean))
        return float(_STEP * shift), float(products.real.sum() / (lengths**0.5 + _TINY))

    def learn(self, window: Window, box: np.ndarray, rate: float) -> None:
        """Replace this share of the template. The first call's rate must be 1."""
        seen = self._spectrum(window, box)
        if rate == 1:
            self._first, self._mean, self._variance = self._anchor * seen, seen.copy(), _power(seen)
        self._variance += rate * (_power(seen) - self._variance)
        self._mean += rate * (self._first + (1 - self._anchor) * seen - self._mean)

    def _spectrum(self, window: Window, box: np.ndarray) -> np.ndarray:
        """Of shape (real and imaginary, frequencies, features)."""
        boxes = np.empty((len(_RUNGS), 4), np.float32)
        boxes[:, :2], boxes[:, 2:] = box[:2], box[2:] * _STRETCHES
        means = channel_means(window.sums, self._rectangles, boxes).reshape(len(_RUNGS), -1, CHANNELS)
        # Each rung is centred and scaled, or a background of high contrast would pull at the outer ones.
        features = (means - _EVEN @ means).reshape(len(_RUNGS), -1)
        lengths = np.sqrt(np.vecdot(features, features)) + _FLAT
        return ((_FORWARD / lengths) @ features).reshape(2, len(_FREQUENCIES), -1)


def _power(spectrum: np.ndarray) -> np.ndarray:
    """The squared length at each frequency."""
    real, imaginary = np.vecdot(spectrum, spectrum)
    return real + imaginary
