"""Columns' values as the features that a kind of model takes."""

from collections.abc import Sequence
from dataclasses import dataclass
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
                parts += _fit_parts(style, scaling, column, own[column.name])
        if not (parts := [part for part in parts if part.width]):
            raise ValueError(
                "The training rows hold nothing to learn from. Give more rows with values in them."
            )
        return cls(style, parts)

    def transform(self, values: dict[str, Any]) -> Any:
        """A matrix; or for naive Bayes on a table, a frame or None, and a sparse matrix or None."""
        if self.style in ("frame", "binned"):
            series = {
                self.label(part): part.series(values[part.column])
                for part in self.parts
                if not isinstance(part, SparsePart)
            }
            if self.style == "binned":
                return pl.DataFrame(series)
            counts = [part.block(values[part.column]) for part in self.parts if isinstance(part, SparsePart)]
            return pl.DataFrame(series) if series else None, sparse.hstack(
                counts, format="csr"
            ) if counts else None
        blocks: list[Any] = [part.block(values[part.column]) for part in self.parts]
        rows, width = blocks[0].shape[0], sum(part.width for part in self.parts)
        thin = [block for block in blocks if sparse.issparse(block)]
        thin_width = sum(block.shape[1] for block in thin)
        is_narrow = thin_width <= WIDEST_DENSE_LEVELS and not any(
            isinstance(part, SparsePart) for part in self.parts
        )
        if not is_narrow and 4 * sum(block.nnz for block in thin) < rows * thin_width:
            return sparse.hstack([sparse.csr_matrix(block) for block in blocks], format="csr")
        matrix = np.empty((rows, width), order="F")
        for block, start in zip(blocks, self.starts(), strict=True):
            matrix[:, start : start + block.shape[1]] = block.toarray() if sparse.issparse(block) else block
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
        return {"style": self.style, "parts": [[forms[type(part)], vars(part)] for part in self.parts]}

    @classmethod
    def restore(cls, state: dict[str, Any], columns: Sequence[Column]) -> "Encoder":
        encoder = cls(state["style"], [PARTS[form](**fields) for form, fields in state["parts"]])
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


def _fit_parts(style: str, scaling: str, column: Column, values: Any) -> Sequence[Part]:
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
