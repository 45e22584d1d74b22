"""The Fourier transform of real maps on a small grid, as two matrix products.

Unlike an FFT, a product can read a part of the grid, or write a finer one, and pays only for those points.
A spectrum is float32, of shape (frequencies, 2, channels), with the real parts before the imaginary ones.
"""

import numpy as np


class Fourier:
    """Transforms maps that are sampled at the positions `across` and `down` of a grid of period `size`.

    Both sides of `size` are odd. Real maps need only the frequencies that are not negative down the grid.
    """

    def __init__(self, size: np.ndarray, across: np.ndarray, down: np.ndarray) -> None:
        columns, rows = size.tolist()
        along_y = 2 * np.pi / rows * np.outer(np.arange(rows // 2 + 1), down)
        along_x = 2 * np.pi / columns * np.outer(np.arange(columns) - columns // 2, across)
        cos, sin = np.cos(along_x), np.sin(along_x)
        self._down = _interleaved(np.cos(along_y), -np.sin(along_y))
        self._across = _interleaved(np.hstack([cos, sin]), np.hstack([-sin, cos]))
        # Each frequency but the first also stands for its mirror image.
        counts = np.where(np.arange(rows + 1) < 2, 1, 2)
        self._back_down = np.ascontiguousarray(self._down.T * counts / (rows * columns), np.float32)
        self._back_across = self._across.T.copy()
        self._shape, self._frequency_rows = (len(down), len(across)), rows // 2 + 1

    def forward(self, maps: np.ndarray) -> np.ndarray:
        """The spectrum of maps of shape (down, across, channels), which are zero everywhere else."""
        half_done = self._down @ maps.reshape(self._shape[0], -1)
        spectrum = self._across @ half_done.reshape(self._frequency_rows, 2 * self._shape[1], -1)
        return spectrum.reshape(-1, 2, maps.shape[2])

    def inverse(self, spectrum: np.ndarray) -> np.ndarray:
        """The maps with this spectrum, of shape (down, across, channels)."""
        half_done = self._back_across @ spectrum.reshape(self._frequency_rows, -1, spectrum.shape[2])
        return (self._back_down @ half_done.reshape(2 * self._frequency_rows, -1)).reshape(*self._shape, -1)


def _interleaved(real: np.ndarray, imaginary: np.ndarray) -> np.ndarray:
    return np.stack([real, imaginary], axis=1).reshape(-1, real.shape[1]).astype(np.float32)
