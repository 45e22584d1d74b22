"""Normal Bayes between the object and every other box of the window, with one covariance for both.

A box's features v are the 16 channels' means in each of its tiles. With one covariance the log-likelihood
ratio is linear: ln p(v | object) - ln p(v | background) is wᵀv + constant, with

    w = (Σ + Λ)⁻¹ μ.

The features are centred on the background, μ is the object's mean, and Λ is a diagonal prior.

The background is taken to be stationary: the covariance of two tiles depends only on the step between
them. So Σ, of about 2,500 features, is held as one 16 x 16 matrix S(f) = E[X(f) X(f)ᴴ] for each spatial
frequency f, and every box of every frame is a sample of it. Conjugate gradients then improve the last
frame's w, and one product of spectra scores all the boxes. This is the discriminant of Hariharan, Malik
and Ramanan (2012), and in effect a correlation filter of bounded support.
"""

import numpy as np

from margrave.runtime.jit import jit
from margrave.runtime.simd import aligned_empty, fma, item, load16, store, total
from margrave.tracking.channels import CHANNELS, DIRECTIONS
from margrave.tracking.fourier import Fourier
from margrave.tracking.rectangles import channel_means, tiles
from margrave.tracking.settings import Settings
from margrave.tracking.window import Window

# Tiles lie this many cells apart. They overlap by half, so that features change smoothly as a box moves.
PITCH, _TILE = 2, 3.0
# A gradient's feature is its square root, so that a few strong edges do not outweigh the rest.
# The floor keeps the root's slope finite, and the gain keeps the gradients in balance with the colours.
_ROOT_FLOOR, _ROOT_GAIN = 0.02, 0.8
# Steps of conjugate gradients, on the first frame and on each later one.
_FIRST_STEPS, _LATER_STEPS = 30, 2
# The least summed square of a channel, for a window with no variance at all. It is usually about 10.
_LEAST_ENERGY = 1e-3
_SOLVED = 1e-12  # A squared residual that is only rounding.
_PAIR = 2 * CHANNELS  # The numbers of one frequency in a spectrum.


class Discriminant:
    """Scores the boxes within `settings.radius` cells of the window's centre. The object scores about ½."""

    def __init__(self, half: np.ndarray, settings: Settings) -> None:
        """`half` is half the object's size, in cells."""
        box = np.round((half + settings.context) / PITCH - 0.5).astype(int)  # In tiles from the middle one.
        grid = box + settings.radius // PITCH
        self.reach = np.ceil(grid * PITCH + _TILE / 2)  # The window must reach this many cells each way.
        across, down = (np.arange(-count, count + 1) for count in grid)
        box_across, box_down = (np.arange(-count, count + 1) for count in box)
        steps = np.arange(-settings.radius, settings.radius + 1) / PITCH
        self._of_grid = Fourier(2 * grid + 1, across, down)
        self._of_box = Fourier(2 * grid + 1, box_across, box_down)
        self._of_scores = Fourier(2 * grid + 1, steps, steps)
        self._tiles = tiles(across * PITCH, down * PITCH, np.full(2, _TILE))
        self._taper = np.outer(_tukey(down), _tukey(across)).astype(np.float32)
        self._no_taper = np.ones_like(self._taper)

        # Boxes count as the object with a Gaussian weight of their distance from it.
        closeness = np.exp(-(down[:, None] ** 2 + across**2) * (PITCH / settings.blur) ** 2 / 2)
        self._closeness = self._of_grid.forward(closeness[:, :, None].astype(np.float32))[:, 0, 0].copy()
        # The prior holds the weights nearer to zero towards the edge, where more of a box is background.
        outwards = (box_down[:, None] * PITCH / half[1]) ** 2 + (box_across * PITCH / half[0]) ** 2
        self._ridge = (settings.ridge * (1 + settings.edge_ridge * outwards**2))[:, :, None].astype(
            np.float32
        )

        count = len(self._closeness)
        self._covariance = aligned_empty(count * CHANNELS * _PAIR, np.float32)
        self._covariance.fill(0)
        self._mean, self._spectrum = np.zeros((2, count, 2, CHANNELS), np.float32)
        self._energy = np.zeros(CHANNELS, np.float32)
        self.weights = np.zeros((len(box_down), len(box_across), CHANNELS), np.float32)

    def scores(self, window: Window) -> np.ndarray:
        """wᵀv for the box at each whole offset, of shape (2·radius + 1, 2·radius + 1)."""
        features, _ = self._features(window, window.central_box, self._no_taper)
        return self._of_scores.inverse(_correlate(self._spectrum, self._of_grid.forward(features)))[:, :, 0]

    def learn(self, window: Window, box: np.ndarray, rate: float) -> None:
        """Replace this share of the statistics with the window's, in which the object is in `box`."""
        # The transform wraps the grid around. Fading its edges keeps the seam out of the covariance.
        features, energy = self._features(window, box, self._taper)
        sample = self._of_grid.forward(features)
        _blend(self._covariance, self._mean, sample, self._closeness, np.float32(rate))
        self._energy += rate * (energy - self._energy)
        self._solve(_FIRST_STEPS if rate == 1 else _LATER_STEPS)

    def _features(self, window: Window, box: np.ndarray, taper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The grid of tiles around a box, and each channel's sum of squares."""
        means = channel_means(window.sums, self._tiles, box[None]).reshape(*taper.shape, CHANNELS)
        return means, _standardise(means, taper)

    def _solve(self, steps: int) -> None:
        """Conjugate gradients on (Σ + Λ)w = μ, preconditioned by about the diagonal."""
        energy = float(self._energy.sum()) / CHANNELS + _LEAST_ENERGY
        prior = self._ridge * np.full(CHANNELS, energy, np.float32)
        preconditioner = 1 / (prior + energy / 2)
        residual = self._of_box.inverse(self._mean - _multiply(self._covariance, self._spectrum))
        residual -= prior * self.weights
        direction, last_size = np.zeros_like(residual), 1.0
        for _ in range(steps):
            scaled = preconditioner * residual
            size = float(np.vdot(residual, scaled))
            if size < _SOLVED:
                break
            direction, last_size = scaled + size / last_size * direction, size
            product = self._of_box.inverse(_multiply(self._covariance, self._of_box.forward(direction)))
            product += prior * direction
            length = size / float(np.vdot(direction, product))
            self.weights += length * direction
            residual -= length * product
        self._spectrum = self._of_box.forward(self.weights)


def _tukey(positions: np.ndarray) -> np.ndarray:
    """1 over the middle half of the positions, and falling smoothly to 0 just past their ends."""
    return np.cos(np.pi / 2 * np.clip(2 * np.abs(positions) / (positions[-1] + 1) - 1, 0, 1)) ** 2


@jit
def _standardise(means: np.ndarray, taper: np.ndarray) -> np.ndarray:
    """Take the gradients' roots, centre each channel, and taper. Return each channel's sum of squares."""
    rows, columns, _ = means.shape
    energy = np.zeros(CHANNELS, np.float32)
    centre = squares = load16(energy, 0)
    for i in range(rows):
        for j in range(columns):
            for c in range(DIRECTIONS):
                floored = max(means[i, j, c], np.float32(0)) + np.float32(_ROOT_FLOOR)
                means[i, j, c] = np.float32(_ROOT_GAIN) * np.sqrt(floored)
    for tile in range(taper.size):
        centre = centre + load16(means, tile * CHANNELS)
    centre = centre / np.float32(taper.size)
    for tile in range(taper.size):
        value = (load16(means, tile * CHANNELS) - centre) * item(taper, tile)
        store(means, tile * CHANNELS, value)
        squares = fma(value, value, squares)
    store(energy, 0, squares)
    return energy


@jit
def _blend(
    covariance: np.ndarray, mean: np.ndarray, sample: np.ndarray, closeness: np.ndarray, rate: np.float32
) -> None:
    """At each frequency, S ← (1 - rate)·S + rate·X Xᴴ and M ← (1 - rate)·M + rate·closeness·X.

    S is stored column by column, each as its real and then its imaginary parts.
    """
    keep = np.float32(1) - rate
    for f in range(len(sample)):
        real, imaginary = load16(sample, f * _PAIR) * rate, load16(sample, f * _PAIR + CHANNELS) * rate
        store(mean, f * _PAIR, fma(real, closeness[f], load16(mean, f * _PAIR) * keep))
        at = f * _PAIR + CHANNELS
        store(mean, at, fma(imaginary, closeness[f], load16(mean, at) * keep))
        for c in range(CHANNELS):
            a, b, at = sample[f, 0, c], sample[f, 1, c], (f * CHANNELS + c) * _PAIR
            store(covariance, at, fma(real, a, fma(imaginary, b, load16(covariance, at) * keep)))
            at += CHANNELS
            store(covariance, at, fma(imaginary, a, fma(real, -b, load16(covariance, at) * keep)))


@jit
def _multiply(covariance: np.ndarray, spectrum: np.ndarray) -> np.ndarray:
    """S·W at each frequency."""
    out = np.empty(spectrum.shape, np.float32)
    for f in range(len(spectrum)):
        real_real = real_imaginary = imaginary_real = imaginary_imaginary = load16(spectrum, 0) * np.float32(
            0
        )
        for c in range(CHANNELS):
            a, b, at = spectrum[f, 0, c], spectrum[f, 1, c], (f * CHANNELS + c) * _PAIR
            real, imaginary = load16(covariance, at), load16(covariance, at + CHANNELS)
            real_real, real_imaginary = fma(real, a, real_real), fma(real, b, real_imaginary)
            imaginary_real = fma(imaginary, a, imaginary_real)
            imaginary_imaginary = fma(imaginary, b, imaginary_imaginary)
        store(out, f * _PAIR, real_real - imaginary_imaginary)
        store(out, f * _PAIR + CHANNELS, real_imaginary + imaginary_real)
    return out


@jit
def _correlate(weights: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """WᴴX at each frequency, as a spectrum of one channel."""
    out = np.empty((len(sample), 2, 1), np.float32)
    for f in range(len(sample)):
        a, b = load16(weights, f * _PAIR), load16(weights, f * _PAIR + CHANNELS)
        real, imaginary = load16(sample, f * _PAIR), load16(sample, f * _PAIR + CHANNELS)
        out[f, 0, 0], out[f, 1, 0] = total(fma(a, real, b * imaginary)), total(a * imaginary - b * real)
    return out
