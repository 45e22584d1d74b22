"""Finding the top of a map of scores, between its points."""

import numpy as np


def summit(scores: np.ndarray, row: int, column: int) -> np.ndarray:
    """The (x, y) from a highest point to the top of the parabolas through it. The map's edges wrap around."""
    rows, columns = scores.shape
    middle = scores.item(row, column)
    return np.array(
        [
            _vertex(scores.item(row, column - 1), middle, scores.item(row, (column + 1) % columns)),
            _vertex(scores.item(row - 1, column), middle, scores.item((row + 1) % rows, column)),
        ]
    )


def _vertex(before: float, middle: float, after: float) -> float:
    """Where, from -1 to 1, the parabola through three evenly spaced scores is highest."""
    bend = 2 * middle - before - after
    if bend <= 0:
        return float(np.sign(after - before))
    return min(max((after - before) / (2 * bend), -1.0), 1.0)
