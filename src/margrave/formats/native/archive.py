"""The `.margrave` file: an uncompressed ZIP archive of `model.json` and plain `.npy` arrays.

A model is stored as its class name, its constructor parameters and the dict from its `export_state`.
Loading builds the class, from the list below and no other, and hands that dict to `import_state`,
which must raise on a state that does not hang together: compiled loops trust their arrays.
"""

import json
import math
import os
import zipfile
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from margrave.formats.native.values import Decoder, Encoder
from margrave.inputs.estimator import FORMAT_VERSION
from margrave.runtime.files import replacing

VERSION = FORMAT_VERSION
HEADER = "model.json"
MAGIC = b"PK\x03\x04"
_EXPANSION = 20  # A later version might compress its header, which must still be read, within reason.

# The classes that a file may name, by the module that exports them.
_MODELS = {
    "margrave.svm": ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "AutoSVC", "AutoSVR"],
    "margrave.bayes": [
        "GaussianNB",
        "CategoricalNB",
        "MultinomialNB",
        "BernoulliNB",
        "ComplementNB",
        "NaiveBayes",
        "NormalBayes",
    ],
    "margrave.tables": ["TableModel"],
}
_HOMES = {name: module for module, names in _MODELS.items() for name in names}


def _model_class(name: str) -> Any:
    return getattr(import_module(_HOMES[name]), name) if name in _HOMES else None


def not_ours(model: Any) -> ValueError:
    return ValueError(
        f"Only Margrave's own models can be saved, and {type(model).__module__.partition('.')[0]}'s "
        f"{type(model).__name__} is not one. Fit one such as margrave.SVC, or for a pipeline "
        "margrave.tables.TableModel. To keep any other, use joblib.dump."
    )


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model, replacing `path` atomically."""
    if _model_class(type(model).__name__) is not type(model):
        raise not_ours(model)
    check_is_fitted(model)
    encoder = Encoder(_model_class)
    header = {"format": "margrave", "version": VERSION, "model": encoder.encode(model)}
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER), json.dumps(header, allow_nan=False))
        for name, array in encoder.arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model. No code from the file is run."""
    with Path(path).open("rb") as file:
        if not MAGIC.startswith(file.read(len(MAGIC))):
            raise ValueError(f"{path} is not a Margrave model file.")
        if not zipfile.is_zipfile(file):
            raise ValueError(f"{path} is cut short: its end is missing. Copy or save it again.")
        try:
            with zipfile.ZipFile(file) as archive:
                version, model = _read_archive(archive, Path(path).stat().st_size)
        except ImportError:
            raise
        except Exception as error:  # Whatever a parser or a model raises, the cause is the same.
            raise ValueError(
                f"{path} is damaged or is not a Margrave model file ({error}). Copy or save it again."
            ) from error
    if version > VERSION:
        raise ValueError(
            f"{path} is newer than this Margrave: it has format version {version}, "
            f"and this release reads up to {VERSION}. Upgrade Margrave."
        )
    return model


def _read_archive(archive: zipfile.ZipFile, size: int) -> tuple[int, Any]:
    """Return the format version and, if it is known, the model."""
    with archive.open(HEADER) as stream:
        header = json.loads(stream.read(_EXPANSION * size))
    if header["format"] != "margrave" or header["version"] < 1:
        raise ValueError("its header names another format")
    if header["version"] > VERSION:
        return header["version"], None
    members = archive.infolist()
    if any(member.compress_type for member in members) or sum(member.file_size for member in members) > size:
        raise ValueError("its contents claim more bytes than the file has, or are compressed")
    arrays = {
        member.filename: _read_array(archive, member) for member in members if member.filename != HEADER
    }
    model = Decoder(_model_class, arrays, header["version"]).decode(header["model"])
    check_is_fitted(model)
    return header["version"], model


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(member) as stream:
        np.lib.format.read_magic(stream)
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        # Checked before allocating. It also makes the read reach the end, where the checksum is tested.
        if stream.tell() + math.prod(shape) * dtype.itemsize != member.file_size:
            raise ValueError(f"{member.filename} is not the size that its header states")
        stream.seek(0)
        return np.lib.format.read_array(stream, allow_pickle=False)
