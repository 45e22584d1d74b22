"""A generated clip with known boxes, for trying the tracker without a video."""

import numpy as np
from scipy import ndimage

__all__ = ["demo_clip"]

WIDTH, HEIGHT, FRAMES = 400, 240, 120
_WALL = slice(165, 245)
_SKY, _GRASS = np.array([235, 205, 160]), np.array([80, 140, 90])
_PANELS = np.array([(40, 40, 220), (245, 245, 245), (190, 80, 20), (30, 200, 250), (245, 245, 245)])
_NOISE = 3  # Grey levels, either way.


def texture(rng: np.random.Generator, height: int, width: int, grain: float, contrast: float) -> np.ndarray:
    """A BGR picture of random blotches about `grain` pixels across, around mid-grey."""
    blotches = ndimage.gaussian_filter(rng.normal(size=(height, width, 3)), (grain / 2, grain / 2, 0))
    return np.clip(128 + blotches * (contrast / blotches.std()), 0, 255).astype(np.uint8)


def demo_clip(seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Generate a clip of a ball that bounces, turns, grows and passes behind a wall, while the camera pans.

    Parameters
    ----------
    seed : int, default=0
        Decides the scenery and the noise.

    Returns
    -------
    frames : ndarray of uint8, of shape (120, 240, 400, 3)
        The BGR frames.
    boxes : ndarray of shape (120, 4)
        The ball's (x, y, width, height). A row is NaN while the wall hides more than half of the ball.

    Examples
    --------
    >>> from margrave.tracking.demo import demo_clip
    >>> frames, boxes = demo_clip()
    >>> boxes[0].tolist()
    [20.0, 64.0, 36.0, 36.0]
    """
    rng = np.random.default_rng(seed)
    haze = texture(rng, HEIGHT, WIDTH + FRAMES, 9, 14).astype(int)[:, :, :1] - 128
    horizon = 140 + 20 * np.sin(np.arange(WIDTH + FRAMES) / 60)
    is_sky = (np.arange(HEIGHT)[:, None] < horizon)[:, :, None]
    scenery = np.where(is_sky, _SKY + haze // 2, _GRASS + haze).clip(0, 255)
    wall = texture(rng, HEIGHT, _WALL.stop - _WALL.start, 2, 8)[:, :, :1]
    frames, boxes = np.empty((FRAMES, HEIGHT, WIDTH, 3), np.uint8), np.empty((FRAMES, 4))
    for number, (frame, progress) in enumerate(zip(frames, np.linspace(0, 1, FRAMES), strict=True)):
        side = round(36 + 24 * progress)
        x, y = round(20 + 305 * progress), round(HEIGHT - 30 - side - 110 * abs(np.cos(7 * progress)))
        down, across = np.mgrid[:side, :side] - (side - 1) / 2
        turns = np.arctan2(down, across) / (2 * np.pi) + progress / 8
        panels, inside = np.floor(turns * len(_PANELS)).astype(int), np.hypot(down, across) < side / 2
        frame[:] = scenery[:, number : number + WIDTH]
        frame[y : y + side, x : x + side][inside] = _PANELS[panels[inside] % len(_PANELS)]
        frame[:, _WALL] = wall
        frame[:] = np.clip(frame + rng.integers(-_NOISE, _NOISE + 1, frame.shape, np.int16), 0, 255)
        boxes[number] = np.nan if _WALL.start < x + side / 2 < _WALL.stop else (x, y, side, side)
    return frames, boxes
