"""Which sigmoid kernel an OpenCV file needs: -tanh before 3.4.6 and in 4.0, or +tanh otherwise.

OpenCV records it in no field. Margrave adds one to the files that it writes, which OpenCV ignores.
"""

import re
import shlex

import numpy as np

from margrave.formats.fields import FieldMap
from margrave.formats.opencv.precision import kernel_values
from margrave.formats.svm_record import SVMRecord
from margrave.runtime.aliases import FilePath
from margrave.runtime.errors import InputError

SIGN_KEY = "sigmoid_sign"  # Margrave's field, in the kernel's map.
# A real as OpenCV has written it since 4.10. Before, every one that was not whole had an exponent.
# Only the model's own numbers count, and not those of a comment or of another node.
_SHORT_REAL = re.compile(
    rb"\b(?:gamma|coef0|support_vectors|rho|alpha)\b[-+.\deE\s,:\"\[\]<>/_]*?"
    rb"[\s>:,\[-]\d++\.0*+[1-9]\d*+(?![eE])"
)
_FUNCTIONS, _VECTORS = 16, 64  # Testing this many is enough to see a wrong sign.
# A margin that is off by less than the first is within a solver's tolerance. By over the second, it is wrong.
_CONVERGED, _WRONG = 0.01, 0.1


def find_sign(svm: SVMRecord, fields: FieldMap, text: bytes, path: FilePath) -> int:
    """Go by Margrave's field, then by the style of the file's `text`, and then by the model's optimality."""
    if SIGN_KEY in (described := fields.map("kernel")):
        if abs(stated := described.number(SIGN_KEY)) != 1:
            raise InputError(f"its {SIGN_KEY} is neither 1 nor -1")
        return int(stated)
    is_yaml, head = text.lstrip().startswith(b"%"), text[:200]
    if "svm_type" in fields or (is_yaml and not re.search(rb"\n---", head)):
        return -1
    if b"%YAML 1.2" in head or _SHORT_REAL.search(text):
        return 1
    if not svm.kind.endswith("svr"):  # A regressor's optimality cannot be tested without its targets.
        errors = _margin_errors(svm)
        for sign, error in errors.items():
            if error < _CONVERGED and errors[-sign] > _WRONG:
                return sign
    raise InputError(
        "OpenCV's sigmoid kernel changed sign in 3.4.6 and 4.1, and nothing in the file shows which one it "
        "needs. If one of those or a later version trained it, repair it with: "
        f"margrave convert --sigmoid-sign 1 {shlex.quote(str(path))} repaired.xml (and otherwise with -1). "
        "margrave.load takes the same as sigmoid_sign"
    )


def _margin_errors(svm: SVMRecord) -> dict[int, float]:
    """For each sign, how far the model is from its optimum.

    There y·f ≤ 1 on every support vector (f ≤ 0 for one class), with equality where α is below its bound.
    """
    assert svm.kernel is not None
    errors, (functions, rho), vectors = {1: 0.0, -1: 0.0}, svm.functions(), svm.machine.vectors
    for number in range(min(len(rho), _FUNCTIONS)):
        function = functions[number]
        alpha, sides = np.abs(function.data), np.sign(function.data)
        bounds = np.where(sides > 0, *(alpha[sides == side].max(initial=0) for side in (1, -1)))
        is_free = alpha < 0.999 * bounds
        chosen = np.argsort(~is_free, kind="stable")[:_VECTORS]
        sums = (function @ kernel_values(svm.kernel, vectors, vectors[function.indices[chosen]]))[0]
        for sign in errors:
            excess = sides[chosen] * (sign * sums - rho[number]) - (svm.classes is not None)
            errors[sign] = max(errors[sign], np.where(is_free[chosen], np.abs(excess), excess).max(initial=0))
    return errors
