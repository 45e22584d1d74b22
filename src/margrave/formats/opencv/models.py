"""Which of OpenCV's models a file holds."""

import os
from typing import Any

from margrave.formats.opencv.reading import Fields, read_tree
from margrave.formats.sources import blaming, text_blocks


def read_file(path: str | os.PathLike[str], name: str = "") -> tuple[Fields, bytes]:
    """The model's fields, and the text that they came from."""
    text = b"".join(text_blocks(path))
    return read_tree(text, name), text


def load(path: str | os.PathLike[str], sigmoid_sign: int | None) -> Any:
    with blaming(path, "OpenCV model"):
        fields, text = read_file(path)
        if "cls_labels" in fields:
            from margrave.formats.opencv.bayes import read_bayes, widened

            return widened(*read_bayes(fields))
        if "svmType" not in fields and "svm_type" not in fields:
            raise ValueError("it holds neither an SVM nor a NormalBayesClassifier, the two that Margrave has")
        from margrave.formats.estimators import as_estimator
        from margrave.formats.opencv.svm import read_svm

        return as_estimator(read_svm(fields, text, sigmoid_sign))
