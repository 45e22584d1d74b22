"""Kernel values that the fits of a search share, where reading them is quicker than computing them."""

from typing import Any

import numpy as np

from margrave.kernels.cache import from_table, tabulate
from margrave.kernels.functions import IDENTITY, Formula, Kernel, link_in_place
from margrave.kernels.gram import FeatureGram, Gram, LinearGram, TableGram, feature_gram
from margrave.runtime.threads import Team, spans


class SharedValues:
    """float32 tables over all rows: one of the metric, for every γ, and one of the current kernel."""

    def __init__(self, team: Team, X: Any, budget: int) -> None:
        self._team, self._X = team, X
        self.bytes = 8 * X.shape[0] * (X.shape[0] + 64)
        self._fits = self.bytes <= budget
        self._metric: int | None = None
        self._metrics = self._values = np.zeros((0, 0), np.float32)

    def source(self, kernel: Kernel) -> FeatureGram | None:
        """The float32 Gram matrix of this kernel, if a table of it would help."""
        if not self._fits:
            return None
        with np.errstate(all="ignore"):
            exact = feature_gram(self._team, kernel, self._X, zero_sum=True)
        # Each fold would take another centre off a linear kernel's rows.
        if exact.cost < 4 * TableGram.cost or (isinstance(exact, LinearGram) and exact.centre.any()):
            return None
        coarse = exact.coarse()
        return coarse if coarse.is_coarse else None

    def load(self, source: FeatureGram) -> None:
        """Fill the table for a kernel, in place of the last."""
        formula, self._source = source.formula, source
        if formula.metric != self._metric:
            self._metrics = self._values = np.zeros((0, 0), np.float32)
            self._metrics = tabulate(FeatureGram(self._team, Formula(formula.metric, IDENTITY), source.rows))
            self._metric, self._values = formula.metric, np.empty_like(self._metrics)

        def link(span: slice) -> None:
            self._values[span] = self._metrics[span]
            link_in_place(formula, self._values[span].ravel())

        self._team.map(link, spans(len(self._values), 32))

    def gram(self, rows: np.ndarray) -> Gram:
        """The loaded kernel among these rows."""
        return from_table(self._source, self._values, rows)
