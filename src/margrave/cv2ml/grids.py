"""The values that `trainAuto` tries."""

from dataclasses import dataclass
from numbers import Real

from margrave.cv2ml.errors import error

# (minVal, maxVal, logStep), in the order of SVM_C, SVM_GAMMA, SVM_P, SVM_NU, SVM_COEF and SVM_DEGREE.
DEFAULT_GRIDS = {
    "C": (0.1, 500, 5),
    "gamma": (1e-5, 0.6, 15),
    "p": (0.01, 100, 7),
    "nu": (0.01, 0.2, 3),
    "coef0": (0.1, 300, 14),
    "degree": (0.01, 4, 7),
}
MOST_POINTS = 100_000  # In all the grids together. Each point takes a cross-validation.


@dataclass
class ParamGrid:
    """The values that `SVM.trainAuto` tries for one parameter: minVal·logStepᵏ, while below maxVal.

    Parameters
    ----------
    minVal, maxVal : float, default=0.0
        The first value, which must be positive, and the limit.
    logStep : float, default=1.0
        The ratio of one value to the one before. With 1, the parameter keeps its current value.

    Examples
    --------
    >>> import margrave.cv2ml as ml
    >>> ml.ParamGrid_create(1, 1000, 10)  # 1, 10 and 100
    ParamGrid(minVal=1.0, maxVal=1000.0, logStep=10.0)
    """

    minVal: float = 0.0
    maxVal: float = 0.0
    logStep: float = 1.0

    @staticmethod
    def create(minVal: float = 0.0, maxVal: float = 0.0, logstep: float = 1.0) -> "ParamGrid":
        """Return a new grid.

        Parameters
        ----------
        minVal, maxVal : float, default=0.0
            The limits, in either order.
        logstep : float, default=1.0
            The ratio of one value to the one before. A ratio under 1 counts as 1.
        """
        low, high = sorted([float(minVal), float(maxVal)])
        return ParamGrid(low, high, max(float(logstep), 1.0))


def grid_values(grid: ParamGrid, name: str, current: float) -> list[float]:
    """minVal·logStepᵏ while below maxVal, and at least minVal. A step of 1 keeps the current value."""
    if not all(isinstance(getattr(grid, key, None), Real) for key in ("minVal", "maxVal", "logStep")):
        raise error(f"The grid for {name} must be a ParamGrid of numbers. Use ParamGrid_create.")
    if grid.logStep <= 1:
        return [current]
    if not (0 < grid.minVal <= grid.maxVal and grid.logStep > 1):
        raise error(
            f"The grid for {name} must have 0 < minVal <= maxVal, or a logStep of 1 to leave it alone."
        )
    values = [grid.minVal]
    while values[-1] * grid.logStep < grid.maxVal:
        values.append(values[-1] * grid.logStep)
        if len(values) > MOST_POINTS:
            raise error(f"The grid for {name} has over {MOST_POINTS:,} values. Use a larger logStep.")
    return values
