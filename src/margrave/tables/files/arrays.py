"""NumPy's .npz and .npy files."""

import io
from tokenize import TokenError

import numpy as np
import pyarrow as pa

from margrave.runtime.errors import InputError
from margrave.tables.files.limits import require_shape
from margrave.tables.files.streams import DAMAGE, damaged
from margrave.tables.files.values import array_column
from margrave.tables.table import Source, Table, listed, numbered_names


def read_arrays(stream: io.BufferedReader, source: Source) -> Table:
    """`X` holds the rows, `y` their targets and `feature_names` the columns' names. Only `X` is needed."""
    try:
        loaded = np.load(stream, allow_pickle=False)
        arrays = (
            {"x": loaded} if isinstance(loaded, np.ndarray) else {key.lower(): loaded[key] for key in loaded}
        )
    except (*DAMAGE, ValueError, MemoryError, SyntaxError, TokenError) as error:
        raise damaged(source.name, error) from error
    X, y = arrays.get("x", arrays.get("arr_0")), arrays.get("y", arrays.get("arr_1"))
    if X is None or X.ndim < 2 or not X.size or (y is not None and y.size != len(X)):
        held = listed([f"{key} {array.shape}" for key, array in arrays.items()])
        raise InputError(f"{source.name} holds {held}. Save a 2D array as X, and a target for each row as y.")
    X = X.reshape(len(X), -1)
    require_shape(source.name, X.shape[1])
    names = arrays.get("feature_names", np.empty(0)).astype(str).ravel().tolist()
    source.has_header = len(set(names) - {"y"}) == len(names) == X.shape[1]
    columns = dict(zip(names if source.has_header else numbered_names(X.shape[1]), X.T, strict=True))
    if y is not None:
        source.target, columns["y"] = "y", y.ravel()
    frame = pa.table({name: array_column(cells) for name, cells in columns.items()})
    return Table(frame, source, np.arange(1, len(X) + 1))
