"""How close a track is to the truth, as the Object Tracking Benchmark measures it."""

from typing import Any, NamedTuple

import numpy as np

THRESHOLDS = np.linspace(0, 1, 21)
PRECISION_PIXELS = 20


class TrackScore(NamedTuple):
    """success: for each of `THRESHOLDS`, the share of frames whose overlap is above it.

    auc: the mean of `success`.
    precision: the share of frames whose centre is within 20 pixels of the truth's.
    frames: how many were scored.
    """

    auc: float
    precision: float
    success: np.ndarray
    frames: int


def overlap(a: Any, b: Any) -> np.ndarray:
    """Intersection over union of (x, y, width, height) boxes, pair by pair."""
    a, b = np.asarray(a, float), np.asarray(b, float)
    sides = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(0).prod(axis=-1)
    union = a[..., 2:].prod(axis=-1) + b[..., 2:].prod(axis=-1) - shared
    return np.minimum(shared / np.where(union > 0, union, np.inf), 1)


def is_labelled(truth: np.ndarray) -> np.ndarray:
    """False where a row holds NaN or has no area, which is how data sets mark an object out of view."""
    return np.isfinite(truth).all(axis=-1) & (truth[..., 2:] > 0).all(axis=-1)


def score_track(boxes: Any, truth: Any) -> TrackScore:
    """Score one box for each frame against the true ones. Frames with no true box are left out."""
    boxes, truth = np.asarray(boxes, float), np.asarray(truth, float)
    if boxes.shape != truth.shape or truth.shape[1:] != (4,):
        raise ValueError(
            f"The track has shape {boxes.shape} and the truth {truth.shape}. Both must be (frames, 4)."
        )
    known = is_labelled(truth)
    if not known.any():
        raise ValueError("The truth has no box to score against. Give it at least one with an area.")
    boxes, truth = boxes[known], truth[known]
    success = (overlap(boxes, truth)[:, None] > THRESHOLDS).mean(axis=0)
    distances = np.hypot(*(boxes[:, :2] - truth[:, :2] + (boxes[:, 2:] - truth[:, 2:]) / 2).T)
    return TrackScore(
        float(success.mean()), float((distances <= PRECISION_PIXELS).mean()), success, len(truth)
    )
