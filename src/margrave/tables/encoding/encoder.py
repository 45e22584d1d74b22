"""The parts of all the columns, side by side."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import compress
from numbers import Real
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin

import numpy as np
import pyarrow as pa
from scipy import sparse

from margrave.runtime.aliases import Matrix, State
from margrave.runtime.errors import InputError
from margrave.tables.columns.schema import Schema, Values
from margrave.tables.encoding.parts import PARTS, LevelsPart, Part, RampsPart, SparsePart

# "scaled" is finite numbers of like size. "plain" and "counts" leave numbers as they are, without and with
# words. "frame" is a table of numbers and categories beside a matrix of words, and "binned" all categories.
STYLES = ("scaled", "plain", "counts", "frame", "binned")
Record = TypeVar("Record")
WIDEST_DENSE_LEVELS = 300  # With more yes-or-no features than this, the matrix is sparse.


@dataclass
class Encoder:
    style: str
    parts: list[Part]
    weights: np.ndarray | None = None  # In the style "scaled", what each feature is multiplied by last.

    def transform(self, values: Values) -> "list[Matrix | pa.Table]":
        """Return one input for each model: a matrix or a table, and in the style "frame" also the words."""
        given: list[tuple[Any, Any]] = [(part, values[part.column]) for part in self.parts]
        if self.style in ("frame", "binned"):
            columns = {
                self.label(part): part.as_column(own)
                for part, own in given
                if not isinstance(part, SparsePart)
            }
            counts = [part.block(own) for part, own in given if isinstance(part, SparsePart)]
            return ([pa.table(columns)] if columns else []) + ([_side_by_side(counts)] if counts else [])
        return [weighted(self._matrix(given), self.weights)]

    def _matrix(self, given: list[tuple[Any, Any]]) -> Matrix:
        is_thin = [isinstance(part, LevelsPart | SparsePart) for part in self.parts]
        rows, thin = given[0][1].shape[0], list(compress(self.parts, is_thin))
        thin_width = sum(part.width for part in thin)
        if thin_width > WIDEST_DENSE_LEVELS or any(isinstance(part, SparsePart) for part in thin):
            joined = _side_by_side(blocks := [part.block(own) for part, own in given])
            filled = sum(block.nnz for block in compress(blocks, is_thin))
            return joined if 4 * filled < rows * thin_width else joined.toarray(order="F")
        matrix, start = np.zeros((rows, sum(part.width for part in self.parts)), order="F"), 0
        for part, own in given:
            part.write(own, matrix[:, start : (start := start + part.width)])
        return matrix

    def spans(self) -> Iterator[tuple[Part, slice]]:
        """Each part with the place of its features. In the style "frame", words come after the rest."""
        parts, start = self.parts, 0
        for part in sorted(parts, key=lambda part: self.style == "frame" and isinstance(part, SparsePart)):
            yield part, slice(start, start := start + self.width(part))

    def width(self, part: Part) -> int:
        """How many features a part makes. In a table, a category is one."""
        return 1 if self.style in ("frame", "binned") and isinstance(part, LevelsPart) else part.width

    @staticmethod
    def label(part: Part) -> str:
        is_cycle = isinstance(part, LevelsPart) and part.aspect not in ("category", "bin")
        return f"{part.column} ({part.aspect})" if is_cycle else part.column  # type: ignore[union-attr]

    def export(self) -> State:
        forms = {form: name for name, form in PARTS.items()}
        parts = [[forms[type(part)], fields_of(part)] for part in self.parts]
        return {"style": self.style, "parts": parts, "weights": self.weights}

    @classmethod
    def restore(cls, state: State, schema: Schema) -> "Encoder":
        encoder = cls(state["style"], [record_of(PARTS[form], own) for form, own in state["parts"]])
        columns = {column.name: column for column in schema.used}
        if encoder.style not in STYLES or not encoder.parts:
            raise InputError("its preprocessing is of an unknown kind")
        for part in encoder.parts:
            if part.column not in columns or not part.suits(columns[part.column]):
                raise InputError(f"its preprocessing of {part.column!r} does not suit that column")
            if isinstance(part, RampsPart) and encoder.style != "scaled":
                raise InputError("its preprocessing does not suit its model")
        if (weights := state.get("weights")) is not None:
            encoder.weights = np.array(weights, float)
            if encoder.weights.shape != (sum(part.width for part in encoder.parts),):
                raise InputError("its weights do not match its features")
        return encoder


def weighted(matrix: Matrix, weights: np.ndarray | None) -> Matrix:
    """Multiply each feature by its weight, in place."""
    if weights is None:
        return matrix
    if isinstance(matrix, np.ndarray):
        matrix *= weights
    else:
        matrix.data *= weights[matrix.indices]
    return matrix


def _side_by_side(blocks: list[sparse.csr_matrix]) -> sparse.csr_matrix:
    return blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, format="csr")


def record_of(kind: type[Record], given: State, *leading: object) -> Record:
    """The inverse of `fields_of`, which refuses a value of the wrong type. It trusts `leading` fields."""
    hints = kind.__annotations__
    for name, value in given.items():
        value = value.item() if isinstance(value, np.generic) else value
        options = get_args(hints[name]) if isinstance(hints[name], UnionType) else [hints[name]]
        allowed = tuple(Real if each is float else get_origin(each) or each for each in options)
        has_odd_item = isinstance(value, list) and not all(isinstance(item, str) for item in value)
        is_odd_array = isinstance(value, np.ndarray) and (value.ndim != 1 or value.dtype.kind not in "iuf")
        if not isinstance(value, allowed) or has_odd_item or is_odd_array:
            raise InputError(f"its {name} is of the wrong type")
    return kind(*leading, **given)


def fields_of(record: Any) -> State:
    """What a file keeps of a column or a part, which omits the look-up tables that it has cached."""
    return {each.name: getattr(record, each.name) for each in fields(record)}
