"""Model files: Margrave's own, OpenCV's, LIBSVM's and ONNX. A format's module loads when it is first used."""

import os
from pathlib import Path
from typing import Any

from margrave.formats import sources

__all__ = ["format_of", "load", "save"]

EXTENSIONS = {
    ".margrave": "margrave",
    ".model": "libsvm",
    ".range": "range",
    ".xml": "xml",
    ".yml": "yaml",
    ".yaml": "yaml",
    ".json": "json",
    ".onnx": "onnx",
}
_OPENCV = ("xml", "yaml", "json")


def load(path: str | os.PathLike[str], *, sigmoid_sign: int | None = None) -> Any:
    """Read a Margrave, OpenCV or LIBSVM model, or an `svm-scale` range file, whatever its name.

    No code from the file is run. `sigmoid_sign` is for an OpenCV SVM with the sigmoid kernel whose file does
    not show its age: 1 if OpenCV 3.4.6, 4.1 or later trained it, and -1 if an earlier one did.
    """
    if sigmoid_sign not in (None, 1, -1):
        raise ValueError(f"sigmoid_sign must be None, 1 or -1, not {sigmoid_sign!r}.")
    match sources.recognise(path):
        case "margrave":
            from margrave.formats.native import archive as native

            return native.load(path)
        case "libsvm":
            from margrave.formats.estimators import as_estimator
            from margrave.formats.libsvm.models import read_model

            return as_estimator(read_model(path))
        case "range":
            from margrave.formats.libsvm.ranges import Ranges

            return Ranges.read(path)
    from margrave.formats.opencv import models as opencv

    return opencv.load(path, sigmoid_sign)


def save(model: Any, path: str | os.PathLike[str], *, format: str | None = None) -> None:
    """Write a fitted model in the format that the extension, or else `format`, names.

    `path` is replaced atomically. A model that the format cannot hold is refused with the reason.
    """
    format = format or format_of(path)
    if format not in EXTENSIONS.values():
        raise ValueError(
            f"format must be one of {', '.join(dict.fromkeys(EXTENSIONS.values()))}, not {format!r}."
        )
    if format == "margrave":
        from margrave.formats.native import archive as native

        native.save(model, path)
    else:
        from margrave.formats import exports

        exports.export(model, path, format)


def format_of(path: str | os.PathLike[str]) -> str:
    """The format that `save` chooses for this name. A name without an extension gets Margrave's own."""
    name = Path(path).name.lower()
    format = EXTENSIONS.get(Path(name.removesuffix(".gz")).suffix or ".margrave")
    if format is None or (name.endswith(".gz") and format not in _OPENCV):
        raise ValueError(
            f"The name {path} does not say which format to write. End it in .margrave, .model (LIBSVM), "
            ".xml, .yml or .json (OpenCV; .gz may follow) or .onnx."
        )
    return format
