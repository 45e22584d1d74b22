"""The `.margrave` file: an uncompressed ZIP archive of `model.json` and plain `.npy` arrays.

A model is stored as its class name, its constructor parameters and the dict from its `export_state`.
Loading builds the class, which must be one of Margrave's own, and hands that dict to `import_state`.
That method validates the state, because compiled loops trust their arrays.
"""

import json
import math
import zipfile
from pathlib import Path

import numpy as np
from sklearn.utils.validation import check_is_fitted

from margrave.formats.native.values import ValueReader, ValueWriter
from margrave.inputs.estimator import FORMAT_VERSION, Estimator
from margrave.runtime.aliases import FilePath
from margrave.runtime.errors import InputError
from margrave.runtime.files import replacing

HEADER = "model.json"
_EXPANSION = 20  # A later version might compress its header, which is then read up to this many file sizes.


def require_savable(model: object) -> None:
    """Refuse another library's model, and one that is not fitted."""
    if not isinstance(model, Estimator):
        raise InputError(
            f"Only Margrave's own models can be saved, and {type(model).__module__.partition('.')[0]}'s "
            f"{type(model).__name__} is not one. Fit one such as margrave.SVC, or for a pipeline "
            "margrave.tables.TableModel. To keep any other, use joblib.dump."
        )
    check_is_fitted(model)


def write_archive(model: Estimator, path: FilePath) -> None:
    """Write a fitted model, replacing `path` atomically."""
    writer = ValueWriter()
    header = {"format": "margrave", "version": FORMAT_VERSION, "model": writer.encode(model)}
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER), json.dumps(header, allow_nan=False))
        for name, array in writer.arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


def read_archive(path: FilePath) -> Estimator:
    """Read a model. No code from the file is run."""
    with Path(path).open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise InputError(f"{path} is cut short: its end is missing. Copy or save it again.")
        try:
            with zipfile.ZipFile(file) as archive:
                version, model = _read_members(archive, Path(path).stat().st_size)
        except ImportError:
            raise
        except Exception as error:  # Whatever a parser or a model raises here, the file is the cause.
            raise InputError(
                f"{path} is damaged or is not a Margrave model file ({error}). Copy or save it again."
            ) from error
    if model is None:
        raise InputError(
            f"{path} is newer than this Margrave: it has format version {version}, "
            f"and this release reads up to {FORMAT_VERSION}. Upgrade Margrave."
        )
    return model


def _read_members(archive: zipfile.ZipFile, size: int) -> tuple[int, Estimator | None]:
    """Return the format version and, unless that is too new, the model."""
    with archive.open(HEADER) as stream:
        header = json.loads(stream.read(_EXPANSION * size))
    if header["format"] != "margrave" or header["version"] < 1:
        raise InputError("its header names another format")
    if header["version"] > FORMAT_VERSION:
        return header["version"], None
    members = archive.infolist()
    if any(member.compress_type for member in members) or sum(member.file_size for member in members) > size:
        raise InputError("its contents claim more bytes than the file has, or are compressed")
    arrays = {
        member.filename: _read_array(archive, member) for member in members if member.filename != HEADER
    }
    model = ValueReader(arrays, header["version"]).decode(header["model"])
    check_is_fitted(model)
    return header["version"], model


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(member) as stream:
        np.lib.format.read_magic(stream)
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        # This comes before allocating. It also ensures that the read reaches the checksum, at the end.
        if not dtype.itemsize or stream.tell() + math.prod(shape) * dtype.itemsize != member.file_size:
            raise InputError(f"{member.filename} is not the size that its header states")
        stream.seek(0)
        array = np.lib.format.read_array(stream, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)
