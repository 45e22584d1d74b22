"""Resampling, channels and rectangle means, each against a slow and plain computation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from margrave.tracking import classic
from margrave.tracking.fourier import Fourier
from margrave.tracking.rectangles import channel_means, plain_means, scattered
from margrave.tracking.resampling import resample
from margrave.tracking.window import Window

FRAME = np.random.default_rng(0).integers(0, 256, (60, 90, 3), np.uint8)
FRAME[:30] //= np.arange(1, 91, dtype=np.uint8)[
    :, None
]  # Smoother to the right, for every level of roughness.
POSTERIOR = np.random.default_rng(1).random(1 << 14, np.float32)


def coverage(low, high, count):
    """How much of each unit interval lies between low and high."""
    return np.clip(np.minimum(np.arange(count) + 1, high) - np.maximum(np.arange(count), low), 0, None)


def sampled(frame, corner, zoom, shape=(10, 12)):
    planes = np.empty((3, *shape), np.float32)
    resample(frame, np.array(corner, float), np.array(zoom, float), planes)
    return planes


def cells_of(sums):
    return np.diff(np.diff(sums.astype(float), axis=0), axis=1)


@pytest.fixture(scope="module")
def window():
    window = Window(np.array([14.0, 11.0]))
    window.look(FRAME, np.array([40.0, 30.0]), np.array([2.0, 2.0]), POSTERIOR)
    return window


@given(st.floats(-60, 110), st.floats(-60, 80), st.floats(0.1, 4), st.floats(0.1, 4))
def test_a_sample_is_the_mean_of_its_area(x, y, zoom_x, zoom_y):
    padded = np.pad(FRAME, ((100, 100), (100, 100), (0, 0)), mode="edge")

    def averages(start, zoom, count, length):
        centres, width = 100 + start + (np.arange(count) + 0.5) * zoom, max(zoom, 1)
        return np.array([coverage(c - width / 2, c + width / 2, length) / width for c in centres])

    expected = averages(y, zoom_y, 10, 260) @ padded.transpose(2, 0, 1) @ averages(x, zoom_x, 12, 290).T
    assert_allclose(sampled(FRAME, (x, y), (zoom_x, zoom_y)), expected, atol=1e-3)


@given(st.floats(-200, 200), st.floats(-200, 200), st.floats(0.1, 30))
def test_a_strided_frame_gives_the_same_samples(x, y, zoom):
    strided = np.asfortranarray(FRAME)
    assert_allclose(sampled(strided, (x, y), (zoom, zoom)), sampled(FRAME, (x, y), (zoom, zoom)), atol=1e-3)


def test_a_far_zoom_keeps_positions():
    ramp = np.broadcast_to(np.arange(256, dtype=np.uint8)[:, None], (200, 256, 1)).copy()
    assert_allclose(sampled(ramp, (5, 0), (18.5, 18.5))[1, 0], 4.5 + 18.5 * (np.arange(12) + 0.5), atol=1)


def test_channels_follow_their_definition(window):
    pixels = FRAME[7:53, 11:69].astype(float)
    x, y = pixels[1:-1, 2:] - pixels[1:-1, :-2], pixels[2:, 1:-1] - pixels[:-2, 1:-1]
    strongest = (x * x + y * y).argmax(axis=2)[..., None]
    x, y = (np.take_along_axis(each, strongest, 2) for each in (x, y))
    length = np.hypot(x, y)

    def pooled(values):
        return values.reshape(22, 2, 28, 2, -1).mean(axis=(1, 3))

    kernel = np.array([1, 2, 3, 4, 5, 4, 3, 2, 1]) / 25
    contrast = (
        np.sqrt(ndimage.convolve(pooled(length) ** 2, np.outer(kernel, kernel)[..., None], mode="nearest"))
        + 8
    )
    directions = (
        length * np.clip(np.cos(np.arctan2(y, x) - np.radians(30 * np.arange(12))) - 0.7, 0, None) / 0.3
    )
    colours = pooled(pixels[1:-1, 1:-1])
    bins = (colours + 0.5).astype(int) // 16 @ [1024, 64, 4] + np.digitize(
        pooled(length)[..., 0], [4, 10, 25]
    )
    blue, green, red = np.moveaxis(colours - 128, 2, 0) / 128
    expected = np.dstack(
        [
            pooled(directions) / contrast,
            0.15 * pooled(length) / contrast + 0.6 * POSTERIOR[bins][..., None],
            0.3 * (blue + green + red) / 3,
            red - (blue + green) / 2,
            0.87 * (blue - green),
        ]
    )
    assert_array_equal(window.bins, bins)
    assert_allclose(cells_of(window.sums), expected, atol=1e-4)
    assert_allclose(cells_of(window.posterior_sums), POSTERIOR[bins], atol=1e-4)


@given(x=st.floats(-12, 12), y=st.floats(-9, 9), stretch=st.floats(0.7, 1.4))
def test_rectangles_may_cut_through_cells(window, x, y, stretch):
    rectangles = np.array([(-4, -3, 2, 1), (0.5, -1, 3.25, 4)], np.float32)
    box = window.boxes(np.array([[x, y]]), np.array([stretch, 1 / stretch]))
    means = channel_means(window.sums, rectangles, box).reshape(2, 16)
    plain = plain_means(window.posterior_sums, rectangles, box)[0]
    for r, (left, top, right, bottom) in enumerate(
        rectangles * np.tile(box[0, 2:], 2) + np.tile(box[0, :2], 2)
    ):
        share = np.outer(coverage(top, bottom, 22), coverage(left, right, 28)) / (
            (right - left) * (bottom - top)
        )
        assert_allclose(means[r], np.tensordot(share, cells_of(window.sums)), atol=1e-4)
        assert_allclose(plain[r], np.tensordot(share, cells_of(window.posterior_sums)), atol=1e-4)


@given(st.integers(1, 9), st.integers(1, 9))
def test_the_fourier_transform_is_numpys(across, down):
    maps = np.random.default_rng(0).normal(size=(2 * down + 1, 2 * across + 1, 3)).astype(np.float32)
    size, x, y = np.array(maps.shape[1::-1]), np.arange(-across, across + 1), np.arange(-down, down + 1)
    spectrum = Fourier(size, x, y).forward(maps)
    expected = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(maps, (0, 1)), axes=(0, 1)), 1)[: down + 1]
    assert_allclose(spectrum[:, 0] + 1j * spectrum[:, 1], expected.reshape(-1, 3), atol=1e-4)
    assert_allclose(Fourier(size, x[1:], y[::2]).inverse(spectrum), maps[::2, 1:], atol=1e-5)


@given(st.integers(0, 1000), st.integers(6, 22), st.integers(6, 22))
def test_scattered_rectangles_cover_the_box(seed, across, down):
    half = np.array([across, down])
    rectangles = scattered(half, 25, np.random.default_rng(seed)).round().astype(int) + np.tile(half, 2)
    covered = np.zeros(2 * half, bool)
    for left, top, right, bottom in rectangles.clip(0):
        covered[left:right, top:bottom] = True
    assert len(rectangles) == 25 and covered.mean() > 0.85


def test_classic_features_are_signed_sums_of_two_to_four_rectangles():
    rectangles, weights = classic.random_projection(np.array([20, 14]), np.random.default_rng(0))
    assert set(np.count_nonzero(weights, axis=1)) == {2, 3, 4}
    assert_allclose(np.square(weights).sum(axis=1), 1)
    sums = np.zeros((61, 91))
    assert classic.integrate_grey(FRAME[:, :, :1].copy(), -5, 3, sums)
    grey = np.pad(FRAME[:, :, 0], ((0, 3), (5, 0)), mode="edge")[3:]
    corners = np.array([(0, 0), (1, 0), (2, 0), (3, 1), (70, 46), (9, 9)])
    features = np.empty((len(corners), 50))
    classic.project(sums, rectangles, weights, corners, features)
    for (x, y), values in zip(corners, features, strict=True):
        totals = [[grey[y + b : y + d, x + a : x + c].sum() for a, b, c, d in each] for each in rectangles]
        assert_allclose(values, (weights * totals).sum(axis=1), atol=1e-9)
