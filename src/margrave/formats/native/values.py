"""Python values as JSON plus plain arrays, and back.

None, booleans, integers, finite floats, strings and lists stand for themselves. Anything else is an
object with one key, which names its type.
"""

import datetime
import decimal
import enum
import math
import os
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from margrave.inputs.estimator import Estimator
from margrave.inputs.sparse import checked_sparse
from margrave.runtime.aliases import State
from margrave.runtime.errors import InputError

# Types that are written as text: how to write one and how to read it. A datetime is also a date.
_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
}

# The only classes that a file may name, by the package that exports them.
_MODELS = {
    "margrave.svm": "SVC NuSVC SVR NuSVR OneClassSVM AutoSVC AutoSVR AutoLinearSVC AutoLinearSVR",
    "margrave.bayes": "GaussianNB CategoricalNB MultinomialNB BernoulliNB ComplementNB "
    "NaiveBayes NormalBayes",
    "margrave.linear": "LinearSVC LinearSVR",
    "margrave.tables": "TableModel",
}
_PACKAGES = {name: package for package, names in _MODELS.items() for name in names.split()}


def model_class(name: str) -> type[Estimator] | None:
    return getattr(import_module(_PACKAGES[name]), name) if name in _PACKAGES else None


class ValueWriter:
    """Turns values into JSON's, and sets their arrays aside in `arrays`, by the name of a file."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}

    def encode(self, value: object) -> object:
        if isinstance(value, np.generic):
            return {"scalar": self.encode(np.asarray(value))}
        if (
            value is None
            or type(value) in (bool, int, str)
            or (type(value) is float and math.isfinite(value))
        ):
            return value
        if isinstance(value, list | range):
            return [self.encode(item) for item in value]
        if isinstance(value, enum.StrEnum | enum.IntEnum):
            return value.value
        if isinstance(value, np.random.RandomState):  # Fitting has advanced it, so it repeats nothing.
            return None
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, tuple):
            return {"tuple": self.encode(list(value))}
        if isinstance(value, Mapping):
            return {"dict": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        if isinstance(value, np.ndarray):
            if value.dtype.kind in "OT":
                return {"objects": [list(value.shape), self.encode(value.ravel().tolist())]}
            name = f"{len(self.arrays)}.npy"
            self.arrays[name] = value
            return {"array": name}
        if isinstance(value, sparse.spmatrix | sparse.sparray):
            rows = sparse.csr_matrix(value)
            return {"csr": self.encode([rows.data, rows.indices, rows.indptr, list(map(int, rows.shape))])}
        if isinstance(value, Estimator) and model_class(name := type(value).__name__) is type(value):
            state = value.export_state() if value.__sklearn_is_fitted__() else None
            return {"model": [name, self.encode(value.export_parameters()), self.encode(state)]}
        for tag, (kind, write, _) in _AS_TEXT.items():
            if isinstance(value, kind):
                return {tag: write(value)}
        raise InputError(
            f"The model is or holds {value!r}, and a model file stores only data and Margrave's own classes, "
            "never code. Use a named kernel, and numbers, strings or dates as labels, or pickle the model."
        )


class ValueReader:
    """Rebuilds what `ValueWriter` wrote in format `version`."""

    def __init__(self, arrays: dict[str, np.ndarray], version: int) -> None:
        self._version = version
        self._arrays = arrays

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        content = self.decode(content)
        match tag:
            case "scalar":
                return content[()]
            case "tuple":
                return tuple(content)
            case "dict":
                return dict(content)
            case "array":
                return self._arrays[content]
            case "objects":
                return np.fromiter(content[1], object).reshape(content[0])
            case "csr":
                return checked_sparse(
                    sparse.csr_matrix(tuple(content[:3]), shape=tuple(content[3])), "A matrix"
                )
            case "model":
                return self._build(*content)
        return _AS_TEXT[tag][2](content)

    def _build(self, name: str, parameters: State, state: State | None) -> Estimator:
        if (found := model_class(name)) is None:
            raise InputError(f"it names an unknown model, {name!r}")
        model = found(**parameters)
        if state is not None:
            model.import_state(model.migrate_state(state, self._version))
        return model
