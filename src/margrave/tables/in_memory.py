"""Training and scoring a `TableModel` on a table in memory, by the calls that `Spread` takes."""

from functools import cached_property
from typing import Any

import numpy as np

from margrave.tables.examples import Examples
from margrave.tables.model import TableModel
from margrave.tables.scores import Scorecard, usual_answer
from margrave.tables.validation import held_out_rows, score_held_out


class InMemory:
    """Here `layout` has the rows too, so `missing`, the count of each column's gaps, is left empty."""

    def __init__(self, examples: Examples, holdout: float, seed: int) -> None:
        self.layout, self._holdout, self._seed = examples, holdout, seed
        self.missing: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.layout)

    @cached_property
    def _held(self) -> np.ndarray:
        return held_out_rows(self.layout.target, self._holdout, self._seed)

    @property
    def held_out_count(self) -> int:
        return int(self._held.sum())

    def shuffle(self) -> None:
        self.layout = self.layout.shuffled(self._seed)

    def usual_answer(self) -> Any:
        return usual_answer(self.layout.target)

    def sample(self, most: float) -> Examples:
        return self.layout.take(held_out_rows(self.layout.target, most / len(self)))

    def score_held_out(self, model: TableModel) -> Scorecard:
        return score_held_out(model, self.layout, self._held)

    def fit(self, model: TableModel) -> TableModel:
        return model.fit_examples(self.layout)
