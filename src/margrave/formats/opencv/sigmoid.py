"""Which sigmoid kernel an OpenCV file needs: -tanh before 3.4.6 and in 4.0, or +tanh since. No field says."""

import re

import numpy as np

from margrave.formats.opencv.fields import Fields
from margrave.formats.pairwise import PairwiseSVM

# A real as OpenCV has written it since 4.10. Before, every one that was not whole had an exponent.
# Only the model's own numbers count, and not those of a comment or of another node.
_SHORT_REAL = re.compile(
    rb"\b(?:gamma|coef0|support_vectors|rho|alpha)\b[-+.\deE\s,:\"\[\]<>/_]*?"
    rb"[\s>:,\[-]\d++\.0*+[1-9]\d*+(?![eE])"
)
_FUNCTIONS, _VECTORS = 16, 64  # As many as it takes to see a wrong sign.
# A margin this far off is within a solver's tolerance, and one that far off is not.
_CONVERGED, _WRONG = 0.01, 0.1


class UnknownSignError(ValueError):
    pass


def find_sign(svm: PairwiseSVM, fields: Fields, text: bytes) -> int:
    """Go by the style of the file's `text`, and then by the model's optimality."""
    is_yaml, head = text.lstrip().startswith(b"%"), text[:200]
    if "svm_type" in fields or (is_yaml and not re.search(rb"\n---", head)):
        return -1
    if b"%YAML 1.2" in head or _SHORT_REAL.search(text):
        return 1
    if not svm.kind.endswith("svr"):  # A regressor's conditions need its targets.
        errors = _margin_errors(svm)
        for sign, error in errors.items():
            if error < _CONVERGED and errors[-sign] > _WRONG:
                return sign
    raise UnknownSignError(
        "OpenCV's sigmoid kernel changed sign in 3.4.6 and 4.1, and nothing in the file shows which one it "
        "needs. Load it with sigmoid_sign=1 if one of those or a later version trained it, and otherwise "
        "with -1 (margrave convert: --sigmoid-sign)"
    )


def _margin_errors(svm: PairwiseSVM) -> dict[int, float]:
    """For each sign, how far the model is from its optimum.

    There y·f ≤ 1 on every support vector (f ≤ 0 for one class), with equality where α is below its bound.
    """
    errors = {1: 0.0, -1: 0.0}
    for number in range(min(len(svm.rho), _FUNCTIONS)):
        function = svm.functions[number]
        alpha, sides = np.abs(function.data), np.sign(function.data)
        bounds = np.where(sides > 0, *(alpha[sides == side].max(initial=0) for side in (1, -1)))
        is_free = alpha < 0.999 * bounds
        chosen = np.argsort(~is_free, kind="stable")[:_VECTORS]
        sums = (function @ svm.kernel_values(svm.vectors[function.indices[chosen]]))[0]
        for sign in errors:
            excess = sides[chosen] * (sign * sums - svm.rho[number]) - (svm.labels is not None)
            errors[sign] = max(errors[sign], np.where(is_free[chosen], np.abs(excess), excess).max(initial=0))
    return errors
