"""Pictures of a model. Each function draws on `ax`, or on a new figure, and returns the axes.

A model is a `TableModel` or any of Margrave's estimators, and X is whatever a `TableModel` takes.
Where y is not given, the answers are X's own column: `target`, or the one that the model was trained on.
"""

from margrave.plots.decision_regions import regions
from margrave.plots.explanations import contributions, tuning
from margrave.plots.performance import calibration, confusion, errors, precision_recall, roc

__all__ = [
    "calibration",
    "confusion",
    "contributions",
    "errors",
    "precision_recall",
    "regions",
    "roc",
    "tuning",
]
