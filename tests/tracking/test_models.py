"""The default tracker's models of appearance and motion, and the scores of a track."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage, signal

from margrave.tracking import overlap, score_track
from margrave.tracking.colours import ColourModel
from margrave.tracking.demo import texture
from margrave.tracking.discriminant import Discriminant
from margrave.tracking.motion import Camera, Ground
from margrave.tracking.settings import TUNED
from margrave.tracking.template import Template
from margrave.tracking.window import Window

WORLD = texture(np.random.default_rng(0), 200, 200, 8, 50)
MIDDLE, ZOOM, HALF = np.array([50.0, 50.0]), np.array([2.0, 2.0]), np.array([10.0, 10.0])


def window_on(frame, centre=MIDDLE, zoom=ZOOM, reach=(20.0, 20.0), model=None):
    window = Window(np.array(reach))
    window.look(frame, centre, zoom, (model or ColourModel(HALF)).posterior)
    return window


def test_the_discriminant_solves_the_normal_equations_of_every_box():
    """Σ and μ are summed box by box here, from two frames, and the system is solved directly."""
    half, settings = np.array([5.0, 3.0]), replace(TUNED, radius=6, context=0)
    model = Discriminant(half, settings)
    windows = [window_on(WORLD, MIDDLE + shift, reach=model.reach) for shift in (0, 60)]
    model.learn(windows[0], windows[0].central_box, 1.0)
    model.learn(windows[1], windows[1].central_box, 0.25)
    model._solve(200)

    steps = np.array([(y, x) for y in range(-4, 5) for x in range(-5, 6)])
    closeness = np.exp(-np.square(2 * steps / settings.blur).sum(axis=1) / 2)
    covariance = mean = energy = 0
    for window, share in zip(windows, (0.75, 0.25), strict=True):
        grid = model._features(window, window.central_box, model._taper)[0].astype(float)
        boxes = np.array([np.roll(grid, -step, (0, 1))[3:6, 3:8].ravel() for step in steps])
        covariance, mean = covariance + share * boxes.T @ boxes, mean + share * closeness @ boxes
        energy += share * np.square(grid).sum() / 16
    y, x = np.mgrid[-2:3:2, -4:5:2]
    prior = settings.ridge * (energy + 1e-3) * (1 + settings.edge_ridge * ((x / 5) ** 2 + (y / 3) ** 2) ** 2)
    weights = np.linalg.solve(covariance + np.diag(prior.repeat(16)), mean).reshape(3, 5, 16)
    assert_allclose(model.weights, weights, atol=1e-4)

    grid = model._features(windows[0], windows[0].central_box, np.ones((9, 11), np.float32))[0]
    scores = model.scores(windows[0])
    assert_allclose(scores[::2, ::2], signal.correlate(grid, weights, "valid")[:, :, 0], atol=1e-3)
    assert scores.argmax() == scores.size // 2


def test_colours_are_told_apart_and_forgotten():
    frame = np.full((100, 100, 3), (200, 0, 0), np.uint8)
    frame[38:62, 38:62] = 0, 0, 200
    window, model = window_on(frame), ColourModel(np.array([5.0, 5.0]))
    red, blue, green = 12 << 2, 12 << 10, 12 << 6
    model.learn(window, window.central_box, 1.0, 1.0)
    assert_allclose(model.posterior[[red, blue, green]], [1, 0, 0.3], atol=1e-3)
    model.learn(window_on(frame[:, :, ::-1]), window.central_box, 0.25, 0.0)
    # The object is now 0.6·0.75 + 0.4 red, and its surroundings are 0.25 red.
    assert_allclose(model.posterior[[red, blue, green]], [0.85 / 1.1, 0.15 / 0.9, 0.3], atol=1e-3)


def test_the_silhouette_moves_and_stretches_with_the_object():
    model, silhouettes = ColourModel(HALF), []
    for left, right in (30, 70), (42, 70):
        frame = np.full((100, 100, 3), (200, 0, 0), np.uint8)
        frame[30:70, left:right] = 0, 0, 200
        if not silhouettes:
            model.learn(window := window_on(frame), window.central_box, 1.0, 1.0)
        silhouettes.append(model.silhouette(window_on(frame, model=model), window.central_box))
    first, second = silhouettes
    assert_allclose(second.centre - first.centre, [0.3, 0], atol=0.03)
    assert_allclose(second.log_spread - first.log_spread, [np.log(0.7), 0], atol=0.05)
    assert first.clarity > 0.7


@pytest.mark.parametrize("growth", [-0.06, 0, 0.06])
def test_the_template_measures_growth_and_noise_does_not_swell_it(growth):
    template, rng = Template(HALF, 0.2, np.random.default_rng(0)), np.random.default_rng(1)
    template.learn(window := window_on(WORLD), window.central_box, 1.0)
    noisy = ((WORLD + rng.normal(0, 12, WORLD.shape)).clip(0, 255).astype(np.uint8) for _ in range(8))
    windows = (window_on(frame, zoom=ZOOM / np.exp(growth)) for frame in noisy)
    larger, likeness = np.mean([template.measure(each, window.central_box) for each in windows], axis=0)
    # The ladder's taper damps the estimate, so the box catches up over a few frames.
    assert larger == pytest.approx(0.6 * growth, abs=0.003 + 0.3 * abs(growth)) and likeness > 0.3
    assert template.measure(window_on(np.zeros_like(WORLD)), window.central_box)[1] == pytest.approx(
        0, abs=0.1
    )


@pytest.mark.parametrize(("x", "y"), [(0, 0), (13, -7), (-30, 21)])
def test_the_cameras_shift_is_measured(x, y):
    camera = Camera(WORLD[40:160, 40:160])
    assert_allclose(camera.shift(WORLD[40 - y : 160 - y, 40 - x : 160 - x]), (x, y), atol=0.4)
    assert_allclose(camera.shift(np.zeros((120, 120, 3), np.uint8)), (0.8 * x, 0.8 * y), atol=0.4)


def test_only_what_moves_against_turning_ground_scores():
    centre, reach = np.array([100.0, 100.0]), (30.0, 30.0)
    ground = Ground(window_on(WORLD, centre, reach=reach), HALF, centre, ZOOM)
    later = ndimage.shift(ndimage.rotate(WORLD, 1.5, reshape=False, order=1), (1, -2, 0), order=1)
    later[80:120, 80:120] = WORLD[80:120, 74:114]
    ground.see(window := window_on(later, centre, reach=reach), centre, ZOOM, np.zeros(2))
    moving, still = ground.score(window.boxes(np.array([(0, 0), (-20, 20)]), np.array([[1], [0.4]])))
    assert moving > 0.3 and abs(still) < 0.1


def test_overlap():
    others = [(0, 0, 4, 4), (2, 0, 4, 4), (1, 1, 2, 2), (9, 9, 4, 4), (0, 0, 0, 0)]
    assert_allclose(overlap((0, 0, 4, 4), others), [1, 1 / 3, 1 / 4, 0, 0])


def test_a_score_counts_frames_strictly_above_each_threshold_and_skips_unlabelled_ones():
    truth = [(0, 0, 40, 40)] * 3 + [(0, 0, 0, 0), (np.nan,) * 4]
    score = score_track([(0, 0, 40, 40), (20, 0, 40, 40), (50, 0, 40, 40), (1, 1, 1, 1), (1, 1, 1, 1)], truth)
    assert (score.auc, score.precision, score.frames) == pytest.approx(((20 + 7) / 63, 2 / 3, 3))
    with pytest.raises(ValueError, match="Both must be"):
        score_track([(0, 0, 1, 1)], truth)
    with pytest.raises(ValueError, match="no box"):
        score_track(truth[3:], truth[3:])
