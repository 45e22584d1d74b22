"""A plane through a table's numbers, on which a model can be drawn."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from margrave.plots.canvas import Rows
from margrave.runtime.errors import InputError
from margrave.tables.cells.categories import NO_CODE
from margrave.tables.cells.words import split_words
from margrave.tables.columns import MATRIX
from margrave.tables.columns.target import CLASSIFICATION, Target
from margrave.tables.encoding.parts import NumberPart, SparsePart
from margrave.tables.table import find_column, numbered_names

WIDEST = 2000
_COMMON_LEVELS = 10
_PAIRS_AMONG = 40  # The pair is sought among this many of the columns that do best alone.


class Plane:
    """Two numeric columns span it. The other numbers and the categories follow their least-squares trend in
    those two, so that it passes through the data. Dates stay at their median, and text is empty.
    """

    def __init__(self, rows: Rows, columns: Sequence[str | int] | None) -> None:
        self.model, self._values, truth = rows
        if MATRIX in self._values and sparse.issparse(matrix := self._values[MATRIX]):
            if matrix.shape[1] > WIDEST:
                raise InputError(
                    f"No two of {matrix.shape[1]:,} sparse features show a model. Plot its confusion or roc."
                )
            self.names, self._numbers = numbered_names(matrix.shape[1]), matrix.toarray()
        else:
            self.names = [column.name for column in self.model.columns_ if column.kind == "number"]
            self._numbers = np.array([self._values[name] for name in self.names]).T
        if len(self.names) < 2:
            raise InputError(
                "Regions are drawn over two numeric columns, which this model lacks. Choose another plot."
            )
        present = ~np.isnan(self._numbers)
        self._mean = np.nansum(self._numbers, axis=0) / np.maximum(present.sum(axis=0), 1)
        self._centred = np.where(present, self._numbers - self._mean, 0)
        if columns is None:
            self.pair = self._most_telling(truth)
        else:
            wanted = [str(name + 1) if isinstance(name, int) else name for name in columns]
            self.pair = [
                self.names.index(find_column(name, self.names, "The model's numeric part")) for name in wanted
            ]
            if len(set(self.pair)) != 2 or len(self.pair) != 2:
                raise InputError("Name two different columns to plot, as in --columns height,weight.")
        self.points = self._numbers[:, self.pair]

    def _most_telling(self, truth: Target | None) -> list[int]:
        """The pair from which a straight line best predicts the answers, or else the first that vary."""
        spread = self._centred.std(axis=0)
        # A column of a few values would pile the points on a few lines.
        is_varied = np.array([len(np.unique(column[:500])) > 10 for column in self._centred.T])
        usable = np.flatnonzero(is_varied if is_varied.sum() >= 2 else spread > 0)
        if truth is None or len(usable) <= 2:
            return usable[:2].tolist() if len(usable) >= 2 else [0, 1]
        answers = truth.values[:, None]
        answers = answers == np.unique(answers) if truth.task == CLASSIFICATION else answers
        links = (self._centred[:, usable] / spread[usable]).T @ (answers - answers.mean(axis=0))
        best = np.sort(np.argsort(-(links**2).sum(axis=1), kind="stable")[:_PAIRS_AMONG])
        usable, shared = usable[best], links[best] @ links[best].T
        # Columns with links a and b, and correlation r, explain (a·a + b·b - 2r a·b) / (1 - r²).
        r, alone = np.corrcoef(self._centred[:, usable].T), shared.diagonal()
        explained = (alone + alone[:, None] - 2 * r * shared) / np.maximum(1 - r**2, 1e-6)
        first, second = np.triu_indices(len(usable), 1)
        at = explained[first, second].argmax()
        return usable[[first[at], second[at]]].tolist()

    def _trend(self, columns: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The least-squares estimates of some columns at points of the plane."""
        spread, mean = self._centred[:, self.pair].std(axis=0), columns.mean(axis=0)
        spread[spread == 0] = 1
        slopes = np.linalg.lstsq(self._centred[:, self.pair] / spread, columns - mean)[0]
        return mean + (points - self._mean[self.pair]) / spread @ slopes

    def _usual(self, kind: str, values: Any, points: np.ndarray) -> Any:
        if kind == "text":
            return split_words(pa.nulls(len(points), pa.string()))
        if kind == "category":
            common = (
                np.bincount(values.clip(NO_CODE) - NO_CODE).argsort(kind="stable")[-_COMMON_LEVELS:] + NO_CODE
            )
            return common[self._trend((values[:, None] == common).astype(float), points).argmax(axis=1)]
        return np.full(len(points), np.nan if np.isnan(values).all() else np.nanmedian(values))

    def features(self, points: np.ndarray) -> Any:
        """What the model takes, at points of the plane."""
        numbers = self._mean + self._trend(self._centred, points)
        numbers = numbers.clip(self._mean + self._centred.min(axis=0), self._mean + self._centred.max(axis=0))
        # Counts and histograms cannot be negative, even in the plot's margin.
        numbers[:, self.pair] = np.where(np.fmin.reduce(self.points) >= 0, points.clip(0), points)
        if sparse.issparse(self._values.get(MATRIX)):
            return self.model.encode({MATRIX: sparse.csr_matrix(numbers)})
        values = dict(zip(self.names, numbers.T, strict=True))
        for column in self.model.columns_:
            if column.name in self._values and column.kind != "number":
                values[column.name] = self._usual(column.kind, self._values[column.name], points)
        return self.model.encode({name: values[name] for name in self._values})

    def placements(self) -> list[tuple[int, Callable[[np.ndarray], np.ndarray]]] | None:
        """For each of the pair: its feature's index, and the function that turns that back into it."""
        found, encoder = {}, self.model.encoder_
        for part, span in encoder.spans():
            weights = np.ones(part.width) if encoder.weights is None else encoder.weights[span]
            if isinstance(part, NumberPart) and weights[0]:
                found[part.column] = span.start, partial(_unscaled, part, weights[0])
            elif isinstance(part, SparsePart) and part.kept is not None and not part.tf_idf:
                weights = weights * (1 if part.weights is None else part.weights)
                for at in np.flatnonzero(weights).tolist():
                    found[self.names[part.kept[at]]] = at, partial(_unscaled, NumberPart(""), weights[at])
        names = [self.names[at] for at in self.pair]
        return [found[name] for name in names] if set(names) <= set(found) else None


def _unscaled(part: NumberPart, weight: float, features: np.ndarray) -> np.ndarray:
    scaled = np.sinh(features / weight) if part.softened else features / weight
    return scaled * np.nan_to_num(part.scale, posinf=0) + part.shift
