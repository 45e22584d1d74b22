"""From a window's pixels to the integral image of 16 channels, on cells of 2 x 2 pixels.

    0-11   gradient strength in 12 directions, divided by the local contrast
    12     gradient strength in any direction, plus the colour model's P(object | colour)
    13-15  brightness, and two opponent colours

A cell's channels are one vector, so every channel is the same arithmetic with its own coefficients.
"""

import numpy as np

from margrave.runtime.jit import jit, jit_helper
from margrave.runtime.simd import fma, item, load16, maximum, store

CHANNELS = 16
DIRECTIONS = 12
# A cell's bin, for the colour model, is these bits of each colour and then two bits of roughness.
_COLOUR_BITS = 4
BINS = 4 << 3 * _COLOUR_BITS
# The mean gradients that part the levels of roughness, in grey levels across two pixels.
_ROUGHNESS = 4.0, 10.0, 25.0
_DIRECTION_CUT = 0.7  # A direction responds to gradients within about 45° of it.
# The other channels' weights, where a direction's is 1.
_STRENGTH_GAIN, _POSTERIOR_GAIN, _BRIGHTNESS_GAIN = 0.15, 0.6, 0.3
# Contrast is measured over this many cells to each side.
_CONTRAST_RADIUS = 4
# Grey levels added to the contrast, so that noise in flat regions is not amplified.
_CONTRAST_FLOOR = 8.0
_COS, _SIN, _CUT, _GAIN, _BLUE, _GREEN, _RED, _POSTERIOR = range(0, 8 * CHANNELS, CHANNELS)


def coefficients() -> np.ndarray:
    """The table that `integrate` takes.

    Direction u responds to a gradient g with max(0, g·u - cut·|g|), which needs no arctangent.
    """
    cos, sin, cuts, gain, blue, green, red, posteriors = table = np.zeros((8, CHANNELS), np.float32)
    angles = np.arange(DIRECTIONS) * 2 * np.pi / DIRECTIONS
    cos[:DIRECTIONS], sin[:DIRECTIONS] = np.cos(angles), np.sin(angles)
    cuts[:DIRECTIONS], gain[:DIRECTIONS] = _DIRECTION_CUT, 1 / (4 * (1 - _DIRECTION_CUT))
    cuts[12], gain[12], posteriors[12] = -1, _STRENGTH_GAIN / 4, _POSTERIOR_GAIN
    mixes = [
        np.full(3, _BRIGHTNESS_GAIN / 3),
        np.array([-0.5, -0.5, 1]),
        np.array([0.87, -0.87, 0]),
    ]
    blue[13:], green[13:], red[13:] = np.transpose(mixes) / 128
    return table


@jit_helper
def _gradients(planes: np.ndarray, row: int, out: np.ndarray) -> None:
    """x, y and length of the gradient in two rows of pixels, from the colour in which it is longest."""
    _, rows, stride = planes.shape
    for k in range(2):
        for j in range(out.shape[2]):
            best_x = best_y = longest = np.float32(0)
            for colour in range(3):
                at = (colour * rows + row + k) * stride + j + 1
                x = item(planes, at + 1) - item(planes, at - 1)
                y = item(planes, at + stride) - item(planes, at - stride)
                if x * x + y * y > longest:
                    best_x, best_y, longest = x, y, x * x + y * y
            out[0, k, j], out[1, k, j], out[2, k, j] = best_x, best_y, np.sqrt(longest)


@jit_helper
def _inverse_contrast(energy: np.ndarray, row: int, line: np.ndarray, out: np.ndarray) -> None:
    """1 / (floor + √energy) along one row, with the energy smoothed by a triangular kernel."""
    rows, columns = energy.shape
    reach = _CONTRAST_RADIUS
    for j in range(columns):
        summed = np.float32(0)
        for d in range(-reach, reach + 1):
            summed += np.float32(reach + 1 - abs(d)) * item(
                energy, min(max(row + d, 0), rows - 1) * columns + j
            )
        line[0, j + reach] = summed
    for j in range(reach):
        line[0, j], line[0, columns + reach + j] = line[0, reach], line[0, columns + reach - 1]
    for j in range(columns):
        summed = np.float32(0)
        for d in range(-reach, reach + 1):
            summed += np.float32(reach + 1 - abs(d)) * item(line, j + reach + d)
        out[0, j] = np.float32(1) / (
            np.sqrt(summed) / np.float32((reach + 1) ** 2) + np.float32(_CONTRAST_FLOOR)
        )


@jit_helper
def _colour_bins(
    planes: np.ndarray, energy: np.ndarray, row: int, colours: np.ndarray, bins: np.ndarray
) -> None:
    """The mean colour, less mid-grey, and the histogram bin of each cell in a row."""
    _, rows, stride = planes.shape
    for j in range(bins.shape[1]):
        bins[row, j] = 0
    for colour in range(3):
        start = (colour * rows + 2 * row + 1) * stride + 1
        for j in range(bins.shape[1]):
            at = start + 2 * j
            upper = item(planes, at) + item(planes, at + 1)
            mean = (upper + item(planes, at + stride) + item(planes, at + stride + 1)) * np.float32(0.25)
            colours[colour, j] = mean - np.float32(128)
            # Rounding keeps a level at the edge of a bin from flickering between two.
            level = np.int32(mean + np.float32(0.5)) >> (8 - _COLOUR_BITS)
            # The masks keep the bin in range even if two threads misuse one tracker at once.
            bins[row, j] = ((bins[row, j] << _COLOUR_BITS) | level) & (BINS - 1)
    low, middle, high = _ROUGHNESS
    for j in range(bins.shape[1]):
        roughness = (energy[row, j] > low**2) + (energy[row, j] > middle**2) + (energy[row, j] > high**2)
        bins[row, j] = (bins[row, j] << 2 | roughness) & (BINS - 1)


@jit
def integrate(
    planes: np.ndarray,
    table: np.ndarray,
    posterior: np.ndarray,
    bins: np.ndarray,
    sums: np.ndarray,
    posterior_sums: np.ndarray,
) -> float:
    """Fill in the cells' colour `bins` and two integral images. Return the strongest gradient, squared.

    planes: (3, 2·rows + 2, 2·columns + 2), with a border of one pixel.
    posterior: P(object | colour) for each bin.
    sums, posterior_sums: (rows + 1, columns + 1, 16) and (rows + 1, columns + 1), whose first row and
        column hold zeros already.
    """
    rows, columns = bins.shape
    gradients, energy = np.empty((3, 2, 2 * columns), np.float32), np.empty((rows, columns), np.float32)
    cos, sin, cut, gain = load16(table, _COS), load16(table, _SIN), load16(table, _CUT), load16(table, _GAIN)
    zero, above, strongest = load16(sums, 0), (columns + 1) * CHANNELS, np.float32(0)
    for i in range(rows):  # The first pass leaves each cell's raw responses where its sums will go.
        _gradients(planes, 2 * i + 1, gradients)
        for j in range(columns):
            response, length = zero, np.float32(0)
            for k in range(4):
                at = k // 2 * 2 * columns + 2 * j + k % 2
                along = fma(cos, item(gradients, at), sin * item(gradients, at + 4 * columns))
                response = response + maximum(along - cut * item(gradients, at + 8 * columns), zero)
                length += item(gradients, at + 8 * columns)
            energy[i, j] = length * length * np.float32(1 / 16)
            strongest = max(strongest, energy[i, j])
            store(sums, (i + 1) * above + (j + 1) * CHANNELS, response * gain)

    line, scales = (
        np.empty((1, columns + 2 * _CONTRAST_RADIUS), np.float32),
        np.empty((1, columns), np.float32),
    )
    colours = np.empty((3, columns), np.float32)
    blue, green, red = load16(table, _BLUE), load16(table, _GREEN), load16(table, _RED)
    posterior_gain = load16(table, _POSTERIOR)
    for i in range(rows):
        _inverse_contrast(energy, i, line, scales)
        _colour_bins(planes, energy, i, colours, bins)
        running, running_posterior = zero, np.float32(0)
        for j in range(columns):
            at, chance = (i + 1) * above + (j + 1) * CHANNELS, item(posterior, bins[i, j])
            cell = fma(load16(sums, at), scales[0, j], posterior_gain * chance)
            cell = fma(blue, colours[0, j], fma(green, colours[1, j], fma(red, colours[2, j], cell)))
            running, running_posterior = running + cell, running_posterior + chance
            store(sums, at, running + load16(sums, at - above))
            posterior_sums[i + 1, j + 1] = posterior_sums[i, j + 1] + running_posterior
    return float(strongest)
