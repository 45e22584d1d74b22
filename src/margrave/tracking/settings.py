"""The default tracker's tuned numbers: one setting for all videos.

Lengths are in cells of the search window, each 2 x 2 resampled pixels. A rate is the share of a model
that one frame replaces. docs/benchmarks-tracking.md says what they were tuned on.
"""

import math
from dataclasses import dataclass

from margrave.runtime.errors import InputError


@dataclass(frozen=True)
class Settings:
    # The window.
    side: float = 20  # The square root of the object's area.
    radius: int = 20  # How far the search reaches each way. Even, so that it is a whole number of tiles.
    stay: float = 0.5  # A step of one side multiplies a score by exp(-stay).

    # The models.
    rate: float = 0.04  # Of the discriminant and the template.
    context: float = 2.0  # How far the discriminant's tiles reach past the box.
    blur: float = 1.6  # How far off a box may be and still teach the object's mean.
    ridge: float = 0.3  # The prior's precision, as a share of the features' mean variance.
    edge_ridge: float = 4.0  # How many times that is added at the box's edge.
    colour_rate: float = 0.12
    colour_weight: float = 0.35  # In a search, where the discriminant's weight is 1.
    colour_evidence: float = 0.3  # In a match's evidence, likewise.

    # Size and shape.
    anchor: float = 0.2  # The first frame's lasting share of the template.
    shape_pull: float = 0.025  # Back towards the first box's shape.
    silhouette_rate: float = 1.4
    rigid: float = 0.9  # At this likeness to the template, the silhouette no longer counts.
    centring: float = 1.15  # The silhouette's pull on the centre, where that on the size is 1.
    shrinking: float = 0.5  # Its pull on the size inwards, where that outwards is 1.
    spread_rate: float = 0.05

    # Motion.
    inertia: float = 0.85  # The share of the velocity by which the window leads.
    velocity_rate: float = 0.6
    coast: float = 0.93  # The share of the velocity that survives each frame of a loss.
    tiny: float = 32.0  # An object of fewer pixels a side is sought by its motion too.
    motion_weight: float = 20.0
    motion_rate: float = 0.04

    # Levels of confidence.
    usual_rate: float = 0.015
    lost: float = 0.42
    regain: float = 0.62  # What `lost` rises to, over `patience` frames of a loss. A far match needs it.
    patience: int = 12
    whole: float = 0.9  # A lost object is sought at the size that it last had with this confidence.
    wary: float = 0.3  # From here to `sure`, learning rises from a tenth of its rates to all.
    sure: float = 0.75

    def __post_init__(self) -> None:
        """Refuse a geometry that would take the unchecked loops outside the window."""
        if not all(0 <= value < math.inf for value in vars(self).values()):
            raise InputError("Every setting of the tracker must be a finite number, and not negative.")
        if self.radius % 2 or min(self.side, self.radius) < 2:
            raise InputError("The side and the radius must be at least 2, and the radius even.")


TUNED = Settings()
