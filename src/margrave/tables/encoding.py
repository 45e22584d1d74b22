"""Columns' values as the features that a kind of model takes."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from margrave.tables.columns import Column
from margrave.tables.examples import MATRIX, Examples, take_values
from margrave.tables.parts import PARTS, LevelsPart, NumberPart, Part, SparsePart, date_parts

SCALINGS = ("standard", "range", "none")
WIDEST_DENSE_LEVELS = 300  # With more yes-or-no columns than this, the matrix is sparse.

# What each model takes. Any other is given "scaled": finite numbers of like size.
_STYLES = {
    "NaiveBayes": "frame",
    "CategoricalNB": "binned",
    "GaussianNB": "plain",
    "NormalBayes": "plain",
    "MultinomialNB": "counts",
    "ComplementNB": "counts",
    "BernoulliNB": "counts",
}


def style_for(estimator: Any) -> str:
    return _STYLES.get(type(estimator).__name__, "scaled")


def suited(examples: Examples, estimator: Any) -> Examples:
    """Words are no Gaussians and no categories: thousands of them would swamp the other columns."""
    return examples.without_text() if style_for(estimator) in ("plain", "binned") else examples


@dataclass
class Encoder:
    style: str
    parts: list[Part]

    @classmethod
    def fitted(
        cls,
        style: str,
        scaling: str,
        columns: Sequence[Column],
        values: dict[str, Any],
        rows: np.ndarray | None,
    ) -> "Encoder":
        """Fit on all of `values`, or on the `rows` marked."""
        parts: list[Part] = []
        for column in columns:
            if column.kind == "number" and style in ("frame", "plain", "counts"):
                parts.append(NumberPart(column.name))
            elif column.name in values:
                own = {column.name: values[column.name]}
                own = own if rows is None else take_values(own, rows)
                parts += fit_parts(style, scaling, column, own[column.name])
        return cls.of(style, parts)

    @classmethod
    def of(cls, style: str, parts: Sequence[Part]) -> "Encoder":
        """Of those parts that make any features."""
        if not (useful := [part for part in parts if part.width]):
            raise ValueError(
                "The training rows hold nothing to learn from. Give more rows with values in them."
            )
        return cls(style, useful)

    def transform(self, values: dict[str, Any]) -> Any:
        """A matrix; or for naive Bayes on a table, a frame or None, and a sparse matrix or None."""
        given: list[tuple[Any, Any]] = [(part, values[part.column]) for part in self.parts]
        if self.style in ("frame", "binned"):
            series = {
                self.label(part): part.series(own) for part, own in given if not isinstance(part, SparsePart)
            }
            frame = pl.DataFrame(series) if series else None
            counts = [part.block(own) for part, own in given if isinstance(part, SparsePart)]
            return frame if self.style == "binned" else (frame, _side_by_side(counts) if counts else None)
        rows, thin = given[0][1].shape[0], [part for part in self.parts if not isinstance(part, NumberPart)]
        thin_width = sum(part.width for part in thin)
        if thin_width > WIDEST_DENSE_LEVELS or any(isinstance(part, SparsePart) for part in thin):
            blocks = [part.block(own) for part, own in given]
            pairs = zip(self.parts, blocks, strict=True)
            filled = sum(block.nnz for part, block in pairs if not isinstance(part, NumberPart))
            joined = _side_by_side(blocks)
            return joined if 4 * filled < rows * thin_width else joined.toarray(order="F")
        matrix, start = np.zeros((rows, sum(part.width for part in self.parts)), order="F"), 0
        for part, own in given:
            part.write(own, matrix[:, start : (start := start + part.width)])
        return matrix

    def width(self, part: Part) -> int:
        """How many features a part makes. In a frame, a category is one."""
        return 1 if self.style in ("frame", "binned") and isinstance(part, LevelsPart) else part.width

    def starts(self) -> list[int]:
        """Where each part's features begin in the matrix."""
        return np.cumsum([0, *map(self.width, self.parts[:-1])]).tolist()

    @staticmethod
    def label(part: Part) -> str:
        if isinstance(part, LevelsPart) and part.aspect not in ("category", "bin"):
            return f"{part.column} ({part.aspect})"
        return part.column

    def export(self) -> dict[str, Any]:
        forms = {form: name for name, form in PARTS.items()}
        return {"style": self.style, "parts": [[forms[type(part)], fields_of(part)] for part in self.parts]}

    @classmethod
    def restore(cls, state: dict[str, Any], columns: Sequence[Column]) -> "Encoder":
        encoder = cls(state["style"], [PARTS[form](**own) for form, own in state["parts"]])
        levels = {column.name: len(column.levels) for column in columns}
        if encoder.style not in ("scaled", *_STYLES.values()) or not encoder.parts:
            raise ValueError("its preprocessing is of an unknown kind")
        for part in encoder.parts:
            if part.column not in levels:
                raise ValueError("its preprocessing names a column that it does not have")
            if (
                isinstance(part, LevelsPart)
                and not 0 <= part.seen.min() <= part.seen.max() < levels[part.column] + 24
            ):
                raise ValueError("its preprocessing names a category that it does not have")
            if (
                isinstance(part, SparsePart)
                and part.weights is not None
                and part.weights.shape != (part.width,)
            ):
                raise ValueError("its weights do not match its words")
        return encoder


def _side_by_side(blocks: list[sparse.csr_matrix]) -> sparse.csr_matrix:
    return blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, format="csr")


def fields_of(record: Any) -> dict[str, Any]:
    """What a file keeps of a column or a part: not the look-up tables that it has cached."""
    return {each.name: getattr(record, each.name) for each in fields(record)}


def fit_parts(style: str, scaling: str, column: Column, values: Any) -> Sequence[Part]:
    name = column.name
    if column.kind in ("text", MATRIX):
        if style == "binned":
            raise ValueError("categorical-nb takes no sparse features. Use naive-bayes or bernoulli-nb.")
        scaled = style == "scaled" and (scaling != "none" or column.kind == "text")
        return [SparsePart.fitted(name, values, scaled)]
    if column.kind == "category":
        return [LevelsPart.fitted(name, values)]
    cycles = date_parts(name, values) if column.kind == "date" else []
    if style == "binned" or (style == "counts" and column.kind == "date"):
        return [LevelsPart.fitted(name, values, "bin"), *cycles]
    if style == "scaled":
        return [NumberPart.scaled(name, values, scaling), *cycles]
    return [NumberPart(name), *cycles]
