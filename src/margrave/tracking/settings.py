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
    radius: int = 20  # How far the search reaches each way. Even, so that the coarse lattice has a centre.
    stay: float = 1.1  # A step of one side multiplies a score by exp(-stay).

    # The channels, as `channels.coefficients` takes them.
    cut: float = 0.7
    strength: float = 0.15
    posterior: float = 0.6
    brightness: float = 0.15
    chroma: float = 1.0

    # The discriminant. More rectangles cost their cube, and did no better.
    rectangles: int = 25
    context: float = 1.5  # How far they reach past the box.
    overlap: float = 1.3  # A rectangle's side over its tile's.
    jitter: float = 0.2  # Its random shift, in tiles, and change of log-size.
    ridge: float = 1.3
    object_rate: float = 0.03
    object_anchor: float = 0.25
    background_period: int = 6  # Frames between updates of the covariance.
    background_rate: float = 0.13  # For each update.
    negatives: int = 256  # In each update.
    spread: float = 0.55  # ½ spreads them evenly, and more draws them towards the object.

    # The colour model.
    colour_weight: float = 1.1  # In a search, where the discriminant's weight is 1.
    colour_rate: float = 0.035
    surround: float = 8.0
    rim: float = 0.8  # How much the object's colours count against a box where they lie around it.

    # The template.
    template_weight: float = 1.2  # In the fine search.
    template_rate: float = 0.03
    template_context: float = 4.0
    pitch: float = 2.8
    taper: float = 0.6
    template_anchor: float = 0.35

    # Size and shape.
    size_step: float = 0.035  # The change of log-size that is tried each way.
    size_colour: float = 0.15  # The colour model's weight, where the template's is 1.
    size_rate: float = 0.6
    shape_rate: float = 0.15
    shape_pull: float = 0.02  # Back towards the first box's shape.

    # Motion.
    inertia: float = 0.7  # The share of the velocity by which the window leads.
    velocity_rate: float = 0.6
    coast: float = 0.87  # The share of the velocity that survives each frame of a loss.
    coast_pull: float = 0.5

    # Evidence: the template's correlation, plus these shares of the other two scores.
    discriminant_evidence: float = 0.5
    colour_evidence: float = 0.3
    usual_rate: float = 0.015

    # Levels of confidence.
    lost: float = 0.45
    regain: float = 0.72  # What `lost` rises to, over `patience` frames of a loss.
    patience: int = 12
    fall: float = 0.68  # A match also needs this share of the last one's confidence.
    doubt: float = 0.75
    far: float = 0.9  # A match in another window needs this, and `margin` more than the near one.
    margin: float = 0.45
    wary: float = 0.5  # From here to `sure`, learning rises from `least_trust` of its rates to all.
    sure: float = 0.8
    least_trust: float = 0.1
    scenery_period: int = 10  # After this many sure frames in a row, the scene is remembered afresh.

    def __post_init__(self) -> None:
        """Refuse a geometry that would take the unchecked loops outside the window."""
        if not all(0 <= value < math.inf for value in vars(self).values()):
            raise InputError("Every setting of the tracker must be a finite number, and not negative.")
        if self.radius % 2 or min(self.side, self.radius, self.rectangles) < 2:
            raise InputError("The side, radius and rectangles must be at least 2, and the radius even.")


TUNED = Settings()
