"""Class labels as OpenCV and LIBSVM store them."""

from numbers import Real

import numpy as np


def integer_labels(labels: np.ndarray) -> np.ndarray:
    for label in labels.tolist():
        if not (isinstance(label, Real) and float(label).is_integer() and -(2**31) <= float(label) < 2**31):
            kind = "text label" if isinstance(label, str) else "label"
            raise ValueError(
                f"the format's labels are 32-bit whole numbers, and it has the {kind} {label!r}. "
                "Train on numbered classes, or write .onnx"
            )
    return labels.astype(np.int32)
