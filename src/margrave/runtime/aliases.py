"""Type aliases that several packages share. Importing them loads neither SciPy nor Numba."""

import os
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from scipy import sparse

# Rows that have passed validation: a two-dimensional float array, or a CSR matrix with sorted indices.
Matrix: TypeAlias = "np.ndarray | sparse.csr_matrix"
# An argument as a user gave it, such as a list, an array or a frame. Validation narrows it.
ArrayLike: TypeAlias = Any
FilePath: TypeAlias = str | os.PathLike[str]
# A model as plain data: dicts, lists, numbers, strings, arrays, CSR matrices and other models.
State: TypeAlias = dict[str, Any]
