"""The default tracker's three models of appearance, and the scores of a track."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from margrave.tracking import overlap, score_track
from margrave.tracking.channels import coefficients
from margrave.tracking.colours import ColourModel
from margrave.tracking.demo import texture
from margrave.tracking.discriminant import Discriminant
from margrave.tracking.template import Template
from margrave.tracking.window import Window


def window_on(frame):
    window = Window(np.array([20.0, 20.0]), coefficients(0.7, 0.2, 0.0, 0.3, 0.9))
    window.look(frame, np.array([50.0, 50.0]), np.array([2.0, 2.0]), np.zeros(1 << 15, np.float32))
    return window


def test_the_discriminant_is_a_scaled_log_likelihood_ratio_that_forgets():
    rng = np.random.default_rng(0)
    old, new = (rng.normal(shift, 1, (200, 32)) @ rng.normal(size=(32, 32)) for shift in (0, 0.3))
    first, second, *queries = rng.normal(size=(12, 32)).astype(np.float32)
    model = Discriminant(first, old.astype(np.float32), ridge=0.5, anchor=0.2)
    model.learn_background(new.astype(np.float32), rate=0.2)
    model.learn_object(second, rate=0.1)

    rows, weights = np.vstack([old, new]), np.repeat([0.8, 0.2], 200)
    covariance = np.cov(rows.T, aweights=weights, ddof=0)
    covariance += 0.5 * covariance.diagonal().mean() * np.eye(32)
    means = 0.92 * first + 0.08 * second, np.average(rows, axis=0, weights=weights)
    on, off = (multivariate_normal(mean, covariance).logpdf([*means, *queries]) for mean in means)
    ratios = on - off
    assert_allclose(
        model.score(np.array(queries)), (ratios[2:] - ratios[1]) / (ratios[0] - ratios[1]), atol=1e-4
    )


def test_colours_are_told_apart_and_forgotten():
    frame = np.full((100, 100, 3), (200, 0, 0), np.uint8)
    frame[40:60, 40:60] = 0, 0, 200
    window, model = window_on(frame), ColourModel(np.array([5.0, 5.0]), 6.0, 0.7)
    box, red, blue, green = window.boxes(np.zeros((1, 2)))[0], 25, 25 << 10, 25 << 5
    model.learn(window, box, 1.0)
    assert_allclose(model.posterior[[red, blue, green]], [1, 0, 0.3], atol=1e-3)
    model.learn(window_on(frame[:, :, ::-1]), box, 0.25)
    assert_allclose(model.posterior[[red, blue, green]], [0.75, 0.25, 0.3], atol=1e-3)


def test_the_template_peaks_at_the_object():
    window = window_on(texture(np.random.default_rng(0), 100, 100, 8, 50))
    template = Template(np.array([10.0, 10.0]), 2.5, 0.6, 0.3)
    boxes = window.boxes(np.array([(0, 0), (0, 0), (0.5, 0), (9, 9)]), np.array([[1], [1.1], [1], [1]]))
    template.learn(window, boxes[0], 1.0)
    same, larger, beside, far = template.score(window, boxes)
    assert same == pytest.approx(1, abs=1e-5)
    assert far < 0.3 < min(larger, beside) and max(larger, beside) < 0.995
    assert_allclose(template.score(window_on(np.full((100, 100, 3), 9, np.uint8)), boxes), 0)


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
