"""Writing a model for another program, so that it predicts there as it does here, or saying why it cannot."""

import warnings

from margrave.bayes.base import BayesClassifier
from margrave.formats.estimators import as_record, follows_calibration
from margrave.formats.folding import folded
from margrave.formats.labels import integer_labels
from margrave.formats.liblinear import models as liblinear
from margrave.formats.libsvm.models import write_model
from margrave.formats.opencv import bayes as opencv_bayes
from margrave.formats.opencv import svm as opencv_svm
from margrave.formats.opencv.writing import write_tree
from margrave.formats.preprocessing import Preprocessing, preprocessing_of, unwrap
from margrave.inputs.estimator import Estimator
from margrave.linear.base import LinearModel
from margrave.runtime.aliases import FilePath
from margrave.runtime.errors import InputError
from margrave.svm.base import BaseSVM

_TOOLS = {"libsvm": "LIBSVM", "liblinear": "LIBLINEAR", "onnx": "ONNX"}


def holds_linear_model(model: Estimator) -> bool:
    return isinstance(unwrap(model)[0], LinearModel)


def export(model: Estimator, path: FilePath, format: str, **onnx_options: bool) -> None:
    """Write a fitted model as "libsvm", "liblinear" or "onnx", or for OpenCV as "xml", "yaml" or "json"."""
    try:
        estimator, table_model = unwrap(model)
        if not isinstance(estimator, BaseSVM | LinearModel | BayesClassifier):
            raise InputError(f"it holds a {type(estimator).__name__}, which is not one of Margrave's models")
        if format == "onnx":
            from margrave.formats.onnx.models import write_onnx  # It needs an optional package.

            write_onnx(estimator, table_model, path, **onnx_options)
            return
        steps = None if table_model is None else preprocessing_of(table_model)
        if isinstance(estimator, LinearModel) and format == "liblinear":
            liblinear.write_model(estimator, steps, path)
        elif isinstance(estimator, LinearModel):
            raise InputError(f"it is a {type(estimator).__name__}. Write .liblinear, .onnx or .margrave")
        elif format == "liblinear":
            raise InputError("it is neither a LinearSVC nor a LinearSVR. Write .onnx or .margrave")
        elif isinstance(estimator, BaseSVM) and format == "libsvm":
            _write_libsvm(estimator, steps, path)
        elif isinstance(estimator, BaseSVM):
            _write_opencv_svm(estimator, steps, path, format)
        elif format == "libsvm":
            name = type(estimator).__name__
            raise InputError(f"it is a {name}, and LIBSVM has only SVMs. Write .onnx or .margrave")
        elif steps is None or steps.is_identity():
            write_tree(opencv_bayes.NAME, opencv_bayes.bayes_tree(estimator), path, format)
        else:
            raise InputError("its preprocessing drops columns, which OpenCV's model cannot. Write .onnx")
    except InputError as error:
        tool = _TOOLS.get(format, "OpenCV")
        raise InputError(f"Cannot write this model for {tool}: {str(error).rstrip('.')}.") from error


def _write_libsvm(model: BaseSVM, steps: Preprocessing | None, path: FilePath) -> None:
    svm = as_record(model) if steps is None else folded(as_record(model), steps)
    write_model(svm, path, at_even_odds=follows_calibration(model))
    if follows_calibration(model) and len(svm.machine.counts) > 2:
        warnings.warn(
            f"This model predicts its likeliest class. To get that from {path}, use svm-predict -b 1, or "
            "predict_proba after loading it: otherwise the pairs vote, which can choose another class.",
            stacklevel=4,
        )


def _write_opencv_svm(model: BaseSVM, steps: Preprocessing | None, path: FilePath, syntax: str) -> None:
    if follows_calibration(model):
        raise InputError(
            "it predicts by its probability calibration, which OpenCV lacks. "
            "Train with probability=False, or write .model or .onnx"
        )
    svm = as_record(model)
    # With two classes, OpenCV's programs rely on a positive raw value meaning the smaller label.
    if svm.classes is not None and len(svm.classes) == 2:
        svm = as_record(model, integer_labels(svm.classes).argsort())
    svm = svm if steps is None else folded(svm, steps)
    write_tree(opencv_svm.NAME, opencv_svm.svm_tree(svm, {"epsilon": float(model.tol)}), path, syntax)
    if svm.has_probabilities:
        warnings.warn(
            f"{path} predicts as the model does, but OpenCV has no place for its probabilities.", stacklevel=4
        )
