"""Track a ball through a generated clip. Needs the `vision` extra.

    python examples/track_ball.py [FOLDER]

Writes ball.mp4 and ball.csv, the true boxes, for `margrave track`, and tracking.jpg, a picture of the result.
"""

import sys
from pathlib import Path

import numpy as np

from margrave.tracking import CompressiveTracker, score_track
from margrave.tracking.demo import demo_clip
from margrave.tracking.video import annotated, video_writer

try:
    import cv2
except ImportError:
    sys.exit('This example needs the vision extra. From a copy of Margrave, run: pip install ".[vision]"')

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)
frames, truth = demo_clip()

tracker = CompressiveTracker()
tracker.init(frames[0], truth[0])
boxes, pictures = [truth[0]], []
for frame in frames[1:]:
    found, box = tracker.update(frame)
    boxes.append(box)
    pictures.append(annotated(frame, box, found, tracker.confidence))

with video_writer(folder / "ball.mp4", 30, frames[0].shape) as write:
    for frame in frames:
        write(frame)
np.savetxt(folder / "ball.csv", np.nan_to_num(truth), "%d", ",", header="x,y,w,h", comments="")
strip = [np.pad(pictures[at], ((2, 2), (2, 2), (0, 0)), constant_values=255) for at in (20, 60, 110)]
cv2.imwrite(str(folder / "tracking.jpg"), np.hstack(strip), [cv2.IMWRITE_JPEG_QUALITY, 80])
print(f"Success AUC {score_track(boxes, truth).auc:.2f}. See {folder / 'tracking.jpg'}")
