"""The base of every estimator: its saved state, its pickles, and the guard on its fitted attributes.

Compiled loops do not check bounds, so they are given only private fitted state, which `fit` or
`import_state` built. What a user can reach is either read-only or checked against that state.
"""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from margrave.runtime.aliases import State
from margrave.runtime.errors import InputError

# The version of the saved state, in `.margrave` files and in pickles alike.
FORMAT_VERSION = 2

Class = TypeVar("Class", bound=type)
Value = TypeVar("Value")


class Estimator(BaseEstimator):
    """An estimator whose fitted state can be written as plain data and rebuilt from it."""

    # The attributes that `import_state` rebuilds, and caches. A pickle keeps all others as they are.
    _fitted_attributes: ClassVar[frozenset[str]] = frozenset()

    def __sklearn_is_fitted__(self) -> bool:
        raise NotImplementedError

    def export_parameters(self) -> State:
        """Return the constructor's arguments, as a model file stores them."""
        return dict(self.get_params(deep=False))

    def export_state(self) -> State:
        """Return the fitted state as plain data, in the current format version."""
        raise NotImplementedError

    def import_state(self, state: State) -> None:
        """Take the result of `export_state`. A state that does not hang together raises an error."""
        raise NotImplementedError

    def migrate_state(self, state: State, version: int) -> State:
        """Bring a state from format `version` to the current one."""
        return state

    def _take_old_pickle(self, attributes: dict[str, Any]) -> State | None:
        """Remove the fitted part of a 0.2.0 pickle's attributes, and return it in format version 1."""
        raise NotImplementedError

    def __getstate__(self) -> State:
        kept = {name: value for name, value in vars(self).items() if name not in self._fitted_attributes}
        state = self.export_state() if self.__sklearn_is_fitted__() else None
        return {"format_version": FORMAT_VERSION, "attributes": kept, "state": state}

    def __setstate__(self, pickled: State) -> None:
        if "format_version" in pickled:
            version, attributes, state = pickled["format_version"], pickled["attributes"], pickled["state"]
        else:
            attributes = {name: value for name, value in pickled.items() if name != "_sklearn_version"}
            version, state = 1, self._take_old_pickle(attributes)
        if version > FORMAT_VERSION:
            raise InputError(
                f"This pickle has format version {version}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade Margrave."
            )
        # A parameter that is newer than the pickle takes its default.
        self.__dict__.update((type(self).__init__.__kwdefaults__ or {}) | attributes)
        if state is not None:
            self.import_state(self.migrate_state(state, version))

    def _require_intact(self, n_features: int, n_classes: int | None = None) -> None:
        """Refuse a model whose public attributes were edited to contradict the sizes that it was fitted to.

        Every prediction, update and export calls this first. Renaming classes or columns is allowed.
        """
        width = vars(self).get("n_features_in_")
        if not (isinstance(width, int | np.integer) and width == n_features):
            raise self._edited("n_features_in_", f"{n_features}")
        if "feature_names_in_" in vars(self):
            self._require_labels("feature_names_in_", n_features)
        if n_classes is not None:
            self._require_labels("classes_", n_classes)

    def _require_labels(self, name: str, count: int) -> None:
        labels = vars(self).get(name)
        if isinstance(labels, list | tuple) and all(map(np.isscalar, labels)):
            labels = np.array(labels, None if name == "classes_" else object)
            setattr(self, name, labels)
        if not (isinstance(labels, np.ndarray) and labels.shape == (count,)):
            raise self._edited(name, f"an array of {count} labels")

    def _edited(self, name: str, expected: str) -> InputError:
        return InputError(
            f"{name} was changed after this {type(self).__name__} was fitted, and must be {expected}. "
            "Restore it, or fit the model again."
        )


def exported_by(package: str) -> Callable[[Class], Class]:
    """Name a class after its public package, so that pickles do not depend on the file that defines it."""

    def rename(public_class: Class) -> Class:
        public_class.__module__ = package
        return public_class

    return rename


def read_only(value: Value) -> Value:
    """Return a fitted array or CSR matrix in a form that cannot be edited in place.

    Numbers are viewed through a read-only buffer, whose flag cannot be cleared. Other arrays are copied.
    """
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "biuf":
            return cast(Value, np.asarray(value.data.toreadonly()))
        array = value.copy()
        array.flags.writeable = False
        return cast(Value, array)
    if isinstance(value, sparse.csr_matrix):
        matrix = sparse.csr_matrix(value.shape, dtype=value.dtype)
        matrix.data, matrix.indices, matrix.indptr = map(read_only, (value.data, value.indices, value.indptr))
        return cast(Value, matrix)
    return value
