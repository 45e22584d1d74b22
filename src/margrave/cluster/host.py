"""A worker's side of one large problem: its own rows, their gradients, and the rows that visit."""

import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from margrave.cluster.partitions import stacked
from margrave.kernels.functions import EXP, Kernel
from margrave.kernels.gram import FeatureGram, Gram, feature_gram
from margrave.runtime.threads import Team
from margrave.solver.problem import VERDICT, Settings, Variables
from margrave.solver.shard import Shard

# Under this verdict every variable that can move is a violator: another shard may hold its partner.
_OPEN = np.zeros(1, VERDICT)[0]
_OPEN["top"], _OPEN["bottom"] = np.inf, -np.inf


class Recipe(NamedTuple):
    """How every machine builds the same kernel. `origin` is a typical row of the whole data."""

    kernel: Kernel
    origin: np.ndarray
    zero_sum: bool

    def exact(self, team: Team, X: Any) -> FeatureGram:
        return feature_gram(team, self.kernel, X, zero_sum=self.zero_sum, origin=self.origin)

    def fast(self, exact: FeatureGram) -> FeatureGram:
        """Only these kernels have rounding bounds that do not depend on the other shards' rows."""
        return exact.coarse() if exact.formula.link == EXP else exact


class Travelling(NamedTuple):
    """Settings on their way to another machine, whose monotonic clock has another zero."""

    settings: Settings
    deadline: float

    @classmethod
    def of(cls, settings: Settings) -> "Travelling":
        return cls(settings, settings.deadline - time.monotonic() + time.time())

    def arrived(self) -> Settings:
        return replace(self.settings, deadline=self.deadline - time.time() + time.monotonic())


class Offer(NamedTuple):
    """A shard's verdict, and its candidates for the next working set with their rows of X."""

    verdict: np.ndarray
    places: np.ndarray
    variables: Variables
    X: Any
    active: int


class _VisitedGram(Gram):
    """Targets are this worker's rows. Sources are numbers in the whole data, and come with their rows."""

    def __init__(self, own: FeatureGram, host: "Host") -> None:
        super().__init__(own.team)
        self._own, self._host = own, host
        self.diagonal, self.rounding, self.dtype = own.diagonal, own.rounding, own.dtype
        self.cost, self.is_coarse = own.cost, own.is_coarse

    def product(self, targets: np.ndarray, sources: np.ndarray, weights: np.ndarray) -> np.ndarray:
        numbers, X = self._host.visitors
        return self._own.product_with(self._own.adopt(X), targets, numbers.searchsorted(sources), weights)


class Host:
    """A Dask actor. `places` are its variables' places in the whole problem."""

    def __init__(
        self,
        recipe: Recipe,
        pieces: list[Any],
        places: np.ndarray,
        linear: np.ndarray,
        variables: Variables,
        split: int,
        settings: Travelling,
        threads: int,
    ) -> None:
        self._X, self._places, self._turn, self._team = stacked(*pieces), places, 0, Team(threads)
        exact = recipe.exact(self._team, self._X)
        grams = _VisitedGram(exact, self), _VisitedGram(recipe.fast(exact), self)
        variables = Variables(*(values.copy() for values in variables))  # What came by wire may be read-only.
        self._shard = Shard(*grams, linear, variables, split, settings.arrived())

    def call(self, turn: int, calls: list[tuple[Any, ...]], visitors: tuple[np.ndarray, Any]) -> Any:
        """Make several calls for the price of one round trip, and return the last one's result."""
        if turn != self._turn:
            raise ConnectionError("Dask built this shard anew, without its state.")
        self._turn, self.visitors, result = turn + 1, visitors, None
        for name, *arguments in calls:
            result = (getattr(self, name, None) or getattr(self._shard, name))(*arguments)
        return result

    def coarse(self) -> bool:
        return self._shard.is_coarse

    def has_doubts(self, verdict: np.void, slack: float) -> bool:
        return len(self._shard.doubtful(verdict, slack)) > 0

    def go_exact(self) -> None:
        self._shard.use_exact(cached=False)

    def move(
        self, places: np.ndarray, beta: np.ndarray, sources: np.ndarray, weights: np.ndarray, kept: np.ndarray
    ) -> None:
        own, is_own = self._find(places)
        self._shard.move(own, beta[is_own], sources, weights, self._find(kept)[0])

    def offer(self, count: int) -> Offer:
        verdict = self._shard.assess()
        chosen = self._shard.take(self._shard.worst(_OPEN, count))
        X = self._X[chosen.variables.rows]
        return Offer(
            np.array([verdict]), self._places[chosen.places], chosen.variables, X, len(self._shard.places)
        )

    def close(self) -> None:
        self._team.__exit__()

    def _find(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shard's own places for those of these variables that it holds, and which those are."""
        own = self._places.searchsorted(places).clip(max=len(self._places) - 1)
        is_own = self._places[own] == places
        return own[is_own], is_own
