"""Model files: Margrave's own, OpenCV's, LIBSVM's, LIBLINEAR's and ONNX.

Each format has a folder, whose modules are imported on first use. See docs/model-files.md and
docs/exports.md.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from margrave.formats import sources
from margrave.formats.libsvm.ranges import Interval, Ranges
from margrave.runtime.aliases import FilePath
from margrave.runtime.errors import InputError
from margrave.runtime.old_pickles import PickledRecord, retire_module

if TYPE_CHECKING:
    from margrave.inputs.estimator import Estimator

__all__ = ["Ranges", "format_of", "load", "save"]

retire_module("margrave.formats.libsvm_ranges", Ranges=Ranges, Interval=Interval)
retire_module("margrave.formats.pairwise", PairwiseSVM=PickledRecord)

EXTENSIONS = {
    ".margrave": "margrave",
    ".model": "libsvm",
    ".liblinear": "liblinear",
    ".range": "range",
    ".xml": "xml",
    ".yml": "yaml",
    ".yaml": "yaml",
    ".json": "json",
    ".onnx": "onnx",
}
_OPENCV = ("xml", "yaml", "json")


def load(path: FilePath, *, sigmoid_sign: int | None = None) -> Any:
    """Read a Margrave, OpenCV, LIBSVM or LIBLINEAR model, or an `svm-scale` range file.

    The format is recognised by the file's content, whatever its name. No code from the file is run, and
    every array in it is validated.

    Parameters
    ----------
    path : str or path-like
        The file to read. The other tools' files may be gzipped.
    sigmoid_sign : {1, -1}, optional
        For an OpenCV SVM with the sigmoid kernel whose file does not show its age. Give 1 if OpenCV 3.4.6,
        4.1 or a later version trained it, and -1 if 4.0 or a version before 3.4.6 did.

    Returns
    -------
    model : estimator or Ranges
        A fitted estimator, whose class depends on the file. One from another tool answers as that tool
        did. A range file gives an object with `transform(X)` and `transform_targets(y)`.

    Raises
    ------
    InputError
        If the file is cut short, damaged, over a limit or from a newer release.

    Examples
    --------
    >>> import margrave
    >>> margrave.save(margrave.SVC().fit([[0.0], [1.0]], [3, 8]), "model.margrave")
    >>> margrave.load("model.margrave").predict([[0.9]]).tolist()
    [8]
    """
    if sigmoid_sign not in (None, 1, -1):
        raise InputError(f"sigmoid_sign must be None, 1 or -1, not {sigmoid_sign!r}.")
    match sources.recognise(path):
        case "margrave":
            from margrave.formats.native.archive import read_archive

            return read_archive(path)
        case "libsvm":
            from margrave.formats.estimators import as_estimator
            from margrave.formats.libsvm.models import read_model

            return as_estimator(read_model(path))
        case "liblinear":
            from margrave.formats.liblinear import models

            return models.read_model(path)
        case "range":
            return Ranges.read(path)
    from margrave.formats.opencv.models import read_estimator

    return read_estimator(path, sigmoid_sign)


def save(
    model: "Estimator | Ranges",
    path: FilePath,
    *,
    format: str | None = None,
    float32: bool = False,
    by_column: bool = False,
) -> None:
    """Write a fitted model for Margrave, LIBSVM, LIBLINEAR, OpenCV or an ONNX runtime.

    An existing file is replaced only once the new one is complete.

    Parameters
    ----------
    model : estimator or Ranges
        Any fitted Margrave estimator, or the ranges that `load` read from an `svm-scale` file.
    path : str or path-like
        The extension chooses the format: `.margrave` or none for Margrave's own, `.model` for LIBSVM,
        `.xml`, `.yml`, `.yaml` or `.json` for OpenCV (`.gz` may follow), `.onnx`, or `.range`.
        A `LinearSVC` or `LinearSVR` goes to LIBLINEAR's format by `.model` or `.liblinear`.
    format : {"margrave", "libsvm", "liblinear", "xml", "yaml", "json", "onnx", "range"}, optional
        The format to write, whatever the extension.
    float32 : bool, default=False
        For ONNX, whether the graph takes, computes and gives float32, for runtimes that have no float64.
    by_column : bool, default=False
        For ONNX, whether a `TableModel` whose columns are all numbers has an input for each, in place of the
        matrix `X`. One with categories or dates always has.

    Raises
    ------
    InputError
        If the format cannot hold the model, or the other tool would not answer as the model does. The
        message gives the reason, and a format that would serve.

    Examples
    --------
    >>> import margrave
    >>> model = margrave.SVC().fit([[0.0], [1.0]], [3, 8])
    >>> margrave.save(model, "svc.margrave")
    >>> margrave.save(model, "svc.txt", format="libsvm")
    >>> with open("svc.txt") as file:
    ...     file.readline()
    'svm_type c_svc\\n'
    """
    is_named, format = bool(format), format or format_of(path)
    if format not in EXTENSIONS.values():
        names = ", ".join(dict.fromkeys(EXTENSIONS.values()))
        raise InputError(f"format must be one of {names}, not {format!r}.")
    if (float32 or by_column) and format != "onnx":
        raise InputError(
            f"Cannot write {path}: only an ONNX file can be float32, or take its inputs by column."
        )
    if isinstance(model, Ranges) != (format == "range"):
        raise InputError(
            f"Cannot write {path}: a .range file holds svm-scale's ranges, and a model file a model."
        )
    if isinstance(model, Ranges):
        model.write(path)
        return
    from margrave.formats.native.archive import require_savable, write_archive

    require_savable(model)
    if format == "margrave":
        write_archive(model, path)
    else:
        from margrave.formats.exports import export, holds_linear_model

        if format == "libsvm" and not is_named and holds_linear_model(model):
            format = "liblinear"  # The two tools give their files the same extension.
        export(model, path, format, float32=float32, by_column=by_column)


def format_of(path: FilePath) -> str:
    """The format that `save` chooses for this name. A name without an extension gets Margrave's own."""
    name = Path(path).name.lower()
    format = EXTENSIONS.get(Path(name.removesuffix(".gz")).suffix or ".margrave")
    if format is None or (name.endswith(".gz") and format not in _OPENCV):
        raise InputError(
            f"The name {path} does not say which format to write. End it in .margrave, .model (LIBSVM or "
            "LIBLINEAR), .xml, .yml or .json (OpenCV; .gz may follow) or .onnx."
        )
    return format
