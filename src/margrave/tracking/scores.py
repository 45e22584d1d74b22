"""How close a track is to the truth, as the Object Tracking Benchmark measures it."""

from typing import NamedTuple

import numpy as np

from margrave.runtime.aliases import ArrayLike
from margrave.runtime.errors import InputError

THRESHOLDS = np.linspace(0, 1, 21)
PRECISION_PIXELS = 20


class TrackScore(NamedTuple):
    """The scores of one run, as `score_track` returns them.

    Attributes
    ----------
    auc : float
        The mean of `success`. A perfect track scores 20/21.
    precision : float
        The share of frames whose centre is within 20 pixels of the true one.
    success : ndarray of shape (21,)
        For each threshold from 0 to 1, in steps of 0.05, the share of frames whose overlap is above it.
    frames : int
        How many frames were scored.

    Examples
    --------
    >>> from margrave.tracking import score_track
    >>> score = score_track([(0, 0, 10, 10)], [(0, 0, 10, 10)])
    >>> round(score.auc, 3), score.success.shape
    (0.952, (21,))
    """

    auc: float
    precision: float
    success: np.ndarray
    frames: int


def overlap(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    """Measure the intersection over union of boxes, pair by pair.

    Parameters
    ----------
    a, b : array-like of shape (..., 4)
        Boxes as (x, y, width, height). The two shapes are broadcast together.

    Returns
    -------
    ndarray
        For each pair, a number from 0 (apart) to 1 (the same box).

    Examples
    --------
    >>> from margrave.tracking import overlap
    >>> overlap([(0, 0, 10, 5), (20, 0, 10, 10)], (0, 0, 10, 10)).tolist()
    [0.5, 0.0]
    """
    a, b = np.asarray(a, float), np.asarray(b, float)
    sides = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(0).prod(axis=-1)
    union = a[..., 2:].prod(axis=-1) + b[..., 2:].prod(axis=-1) - shared
    return np.minimum(shared / np.where(union > 0, union, np.inf), 1)


def is_labelled(truth: np.ndarray) -> np.ndarray:
    """False where a row holds NaN or has no area, which is how data sets mark an object out of view."""
    return np.isfinite(truth).all(axis=-1) & (truth[..., 2:] > 0).all(axis=-1)


def score_track(boxes: ArrayLike, truth: ArrayLike) -> TrackScore:
    """Score a run against the true boxes, as the Object Tracking Benchmark does.

    Parameters
    ----------
    boxes : array-like of shape (n_frames, 4)
        The tracker's (x, y, width, height) in each frame.
    truth : array-like of shape (n_frames, 4)
        The true boxes. A row with NaN or no area marks a frame without the object, which is not scored.

    Returns
    -------
    TrackScore
        The success curve, its area, and the precision.

    Examples
    --------
    >>> from margrave.tracking import score_track
    >>> boxes = [(0, 0, 10, 10), (50, 0, 10, 10), (50, 0, 10, 10)]
    >>> truth = [(1, 0, 10, 10), (2, 0, 10, 10), (0, 0, 0, 0)]
    >>> score = score_track(boxes, truth)
    >>> score.precision, score.frames
    (0.5, 2)
    """
    boxes, truth = np.asarray(boxes, float), np.asarray(truth, float)
    if boxes.shape != truth.shape or truth.shape[1:] != (4,):
        raise InputError(
            f"The track has shape {boxes.shape} and the truth {truth.shape}. Both must be (frames, 4)."
        )
    known = is_labelled(truth)
    if not known.any():
        raise InputError("The truth has no box to score against. Give it at least one with an area.")
    boxes, truth = boxes[known], truth[known]
    success = (overlap(boxes, truth)[:, None] > THRESHOLDS).mean(axis=0)
    distances = np.hypot(*(boxes[:, :2] - truth[:, :2] + (boxes[:, 2:] - truth[:, 2:]) / 2).T)
    return TrackScore(
        float(success.mean()), float((distances <= PRECISION_PIXELS).mean()), success, len(truth)
    )
