"""The scores and notices that LIBSVM prints. Scripts parse them, so the words and digits are its own."""

from typing import TYPE_CHECKING

import numpy as np

from margrave.libsvm_tools.flags import LibsvmError

if TYPE_CHECKING:
    from margrave.formats.svm_record import SVMRecord


def accuracy(predictions: np.ndarray, targets: np.ndarray) -> float:
    """The percentage of right labels."""
    return 100 * np.count_nonzero(predictions == targets) / len(targets) if len(targets) else np.nan


def regression_scores(predictions: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
    """The mean squared error and the squared correlation, which is NaN where either side is constant."""
    if not len(targets):
        return np.nan, np.nan
    ours, theirs = predictions - predictions.mean(), targets - targets.mean()
    with np.errstate(all="ignore"):
        correlation = (ours @ theirs) ** 2 / (ours @ ours) / (theirs @ theirs)
        return np.square(predictions - targets).mean(), correlation


def score_lines(kind: str, predictions: np.ndarray, targets: np.ndarray) -> list[str]:
    if kind.endswith("svr"):
        error, correlation = regression_scores(predictions, targets)
        return [
            f"Mean squared error = {error:g} (regression)",
            f"Squared correlation coefficient = {correlation:g} (regression)",
        ]
    right = np.count_nonzero(predictions == targets)
    return [f"Accuracy = {accuracy(predictions, targets):g}% ({right}/{len(targets)}) (classification)"]


def cross_validation_lines(kind: str, predictions: np.ndarray, targets: np.ndarray) -> list[str]:
    if kind.endswith("svr"):
        error, correlation = regression_scores(predictions, targets)
        return [
            f"Cross Validation Mean squared error = {error:g}",
            f"Cross Validation Squared correlation coefficient = {correlation:g}",
        ]
    return [f"Cross Validation Accuracy = {accuracy(predictions, targets):g}%"]


def probability_notices(svm: "SVMRecord", wants_probabilities: bool) -> list[str]:
    """What to say before predicting. Asking a plain model for probabilities is an error."""
    if wants_probabilities and not svm.has_probabilities:
        # Spelt as in LIBSVM.
        raise LibsvmError("Model does not support probabiliy estimates", "Train it with -b 1.")
    if svm.has_probabilities and not wants_probabilities:
        return ["Model supports probability estimates, but disabled in prediction."]
    return [] if svm.origin.laplace_scale is None else [laplace_notice(f"{svm.origin.laplace_scale:g}")]


def laplace_notice(scale: str) -> str:
    return (
        "Prob. model for test data: target value = predicted value + z,\n"
        f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={scale}"
    )
