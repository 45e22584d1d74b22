"""Following one object through a video with an online Bayes classifier.

Only `margrave.tracking.video` needs OpenCV.
"""

from margrave.tracking.scores import TrackScore, overlap, score_track
from margrave.tracking.tracker import CompressiveTracker

__all__ = ["CompressiveTracker", "TrackScore", "overlap", "score_track"]
