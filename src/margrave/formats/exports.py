"""Writing a model for another program, so that it predicts there as it does here, or saying why it cannot."""

import os
import warnings
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from margrave.formats.libsvm.ranges import Ranges
from margrave.formats.native.archive import not_ours
from margrave.formats.preprocessing import Preprocessing, unwrap

_TOOLS = {"libsvm": "LIBSVM", "onnx": "ONNX", "range": "svm-scale"}


def export(model: Any, path: str | os.PathLike[str], format: str) -> None:
    if isinstance(model, Ranges) and format == "range":
        model.write(path)
        return
    if isinstance(model, Ranges) or format == "range":
        raise ValueError(
            f"Cannot write {path}: a .range file holds svm-scale's ranges, and a model file a model."
        )
    if not any(parent.__module__.startswith("margrave.") for parent in type(model).__mro__):
        raise not_ours(model)
    check_is_fitted(model)
    try:
        estimator, preprocessing = unwrap(model)
        if format == "onnx":
            from margrave.formats.onnx.models import write_onnx

            write_onnx(estimator, preprocessing, path)
        elif format == "libsvm":
            _write_libsvm(estimator, preprocessing, path)
        else:
            _write_opencv(estimator, preprocessing, path, format)
    except ValueError as error:
        tool = _TOOLS.get(format, "OpenCV")
        raise ValueError(f"Cannot write this model for {tool}: {str(error).rstrip('.')}.") from error


def _write_libsvm(model: Any, preprocessing: Preprocessing | None, path: str | os.PathLike[str]) -> None:
    if not hasattr(model, "machine_"):
        raise ValueError(
            f"it is a {type(model).__name__}, and LIBSVM has only SVMs. Write .onnx or .margrave"
        )
    from margrave.formats.estimators import describe
    from margrave.formats.folding import folded_into
    from margrave.formats.libsvm.models import exportable, write_model

    svm = describe(model)
    svm = svm if preprocessing is None else folded_into(preprocessing, svm)
    keeps_vote = getattr(model, "_voting_origin", None) is not None
    write_model(exportable(svm, keeps_vote), path)
    if svm.sigmoids is not None and svm.classes > 2 and not keeps_vote:
        warnings.warn(
            f"This model predicts its likeliest class. To get that from {path}, use svm-predict -b 1, or "
            "predict_proba after loading it: otherwise the pairs vote, which can choose another class.",
            stacklevel=4,
        )


def _write_opencv(
    model: Any, preprocessing: Preprocessing | None, path: str | os.PathLike[str], syntax: str
) -> None:
    from margrave.formats.opencv.writing import write_tree

    if not hasattr(model, "machine_"):
        from margrave.formats.opencv import bayes as opencv_bayes

        if preprocessing is not None and not preprocessing.is_identity():
            raise ValueError("its preprocessing drops columns, which OpenCV's model cannot. Write .onnx")
        write_tree(opencv_bayes.NAME, opencv_bayes.bayes_fields(model), path, syntax)
        return
    from margrave.formats.estimators import describe
    from margrave.formats.folding import folded_into
    from margrave.formats.opencv import svm as opencv_svm

    # With two classes, OpenCV's programs rely on a positive raw value meaning the smaller label.
    svm = describe(model, np.arange(2) if len(model.n_support_) == 2 else None)
    if svm.sigmoids is not None and model._voting_origin is None:
        raise ValueError(
            "it predicts by its probability calibration, which OpenCV lacks. "
            "Train with probability=False, or write .model or .onnx"
        )
    svm = svm if preprocessing is None else folded_into(preprocessing, svm)
    write_tree(opencv_svm.NAME, opencv_svm.svm_fields(svm, {"epsilon": float(model.tol)}), path, syntax)
    if svm.sigmoids is not None or any(
        svm.origin.get(key) is not None for key in ("density_marks", "laplace_scale")
    ):
        warnings.warn(
            f"{path} predicts as the model does, but OpenCV has no place for its probabilities.", stacklevel=4
        )
