"""Class labels as OpenCV and LIBSVM store them."""

from numbers import Real

import numpy as np

from margrave.runtime.errors import InputError


def integer_labels(labels: np.ndarray) -> np.ndarray:
    """A model's distinct labels as int32, unless that would change one."""
    for label in labels.tolist():
        if not (isinstance(label, Real) and float(label).is_integer() and -(2**31) <= float(label) < 2**31):
            kind = "text label" if isinstance(label, str) else "label"
            raise InputError(
                f"the format's labels are 32-bit whole numbers, and it has the {kind} {label!r}. "
                "Train on numbered classes, or write .onnx"
            )
    if len(set(labels.tolist())) < len(labels):
        raise InputError("two of its classes have been given the same label. Rename one")
    return labels.astype(np.int32)
