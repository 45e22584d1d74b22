"""Reading an OpenCV file as an estimator, whichever of the two models it holds."""

from margrave.formats.opencv.reading import read_file
from margrave.formats.sources import blaming
from margrave.inputs.estimator import Estimator
from margrave.runtime.aliases import FilePath
from margrave.runtime.errors import InputError


def read_estimator(path: FilePath, sigmoid_sign: int | None) -> Estimator:
    with blaming(path, "OpenCV model"):
        fields, text = read_file(path)
        if "cls_labels" in fields:
            from margrave.formats.opencv.bayes import read_bayes, with_unused_columns

            return with_unused_columns(*read_bayes(fields))
        if "svmType" not in fields and "svm_type" not in fields:
            raise InputError("it holds neither an SVM nor a NormalBayesClassifier, the two that Margrave has")
        from margrave.formats.estimators import as_estimator
        from margrave.formats.opencv.svm import read_svm

        return as_estimator(read_svm(fields, text, path, sigmoid_sign)[0])
