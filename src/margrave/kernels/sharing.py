"""Kernel values that the fits of a search share, where reading them is quicker than computing them."""

import numpy as np

from margrave.kernels.cache import stored_gram, whole_matrix
from margrave.kernels.functions import IDENTITY, Formula, Kernel, link_in_place
from margrave.kernels.gram import Gram, StoredGram, feature_gram
from margrave.kernels.narrowing import narrowed, used_columns
from margrave.runtime.aliases import Matrix
from margrave.runtime.simd import whole_panels
from margrave.runtime.threads import Team, spans

_LEAST_ROWS = 400  # With fewer, the saving does not repay compiling the solver for a table.


class SharedValues:
    """float32 tables over all rows: one of the metric, for every γ, and one of the current kernel."""

    def __init__(self, team: Team, X: Matrix, budget: float) -> None:
        self._team, self._X, self._budget = team, narrowed(X, used_columns(X)), budget
        self._metric: int | None = None
        self.bytes = 0

    def load(self, kernel: Kernel) -> bool:
        """Replace the table by this kernel's, if a table of it would save time. Return whether it did."""
        size = self._X.shape[0]
        if size < _LEAST_ROWS or 8 * size * whole_panels(size, np.float32) > self._budget:
            return False
        with np.errstate(all="ignore"):
            exact = feature_gram(self._team, kernel, self._X, zero_sum=True)
        if (
            exact.cost < 4 * StoredGram.cost
            or _is_centred(exact)
            or not (source := exact.in_float32()).is_float32
        ):
            return False
        self._source, formula = source, source.formula
        if formula.metric != self._metric:
            self._metrics = self._values = np.zeros((0, 0), np.float32)  # Frees the old tables first.
            self._metrics = whole_matrix(source, Formula(formula.metric, IDENTITY))
            self._metric, self._values = formula.metric, np.empty_like(self._metrics)
            self.bytes = 2 * self._values.nbytes

        def link(span: slice) -> None:
            self._values[span] = self._metrics[span]
            link_in_place(formula, self._values[span].ravel())

        self._team.map(link, spans(size, 32))
        return True

    def stand_in(self, gram: Gram, rows: np.ndarray) -> Gram | None:
        """The table, in place of the loaded kernel's Gram matrix among these rows."""
        if _is_centred(gram):
            return None
        table = stored_gram(self._source, self._values, rows)
        table.team = gram.team
        return table


def _is_centred(gram: Gram) -> bool:
    """Each fold takes its own centre off a linear kernel's rows, and so has its own values."""
    return gram.centre is not None and bool(gram.centre.any())
