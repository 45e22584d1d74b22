"""A worker's side of one large problem: an actor that holds a share of the rows, and their gradients."""

import time
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from margrave.cluster.partitions import stacked
from margrave.kernels.expanded import Form
from margrave.kernels.functions import EXP, Kernel
from margrave.kernels.gram import FeatureGram, Gram, feature_gram
from margrave.runtime.aliases import Matrix
from margrave.runtime.memory import available_bytes
from margrave.runtime.threads import Team
from margrave.solver.problem import KKT_STATUS, Settings, Variables
from margrave.solver.shard import Shard

# With these limits every variable that can move counts as a violator. A shard cannot rule one out by
# itself, because the variable that it violates the conditions with may be on another shard.
_ALL_VIOLATE = np.zeros(1, KKT_STATUS)[0]
_ALL_VIOLATE["top"], _ALL_VIOLATE["bottom"] = np.inf, -np.inf

# These calls go straight to the `Shard`. The others name methods of the actor.
_FORWARDED = {"refresh", "shrink", "missed", "catch_up", "confirm", "objective"}

Call: TypeAlias = tuple[str, *tuple[object, ...]]  # The name of a method, and then its arguments.
SourceRows: TypeAlias = "tuple[np.ndarray, Matrix | None]"  # Row numbers in ascending order, and those rows.


class GramFactory(NamedTuple):
    """Builds the same kernel on every machine. `origin` is a typical row of the whole data."""

    kernel: Kernel
    origin: np.ndarray
    zero_sum: bool
    form: Form

    def exact(self, team: Team, X: Matrix) -> FeatureGram:
        return feature_gram(team, self.kernel, X, zero_sum=self.zero_sum, origin=self.origin, form=self.form)

    def fast(self, exact: FeatureGram) -> FeatureGram:
        """Use float32 for the exponential kernels. The others' error bounds depend on every shard's rows."""
        return exact.in_float32() if exact.formula.link == EXP else exact


class PortableSettings(NamedTuple):
    """Settings for another machine. The deadline is by the wall clock, as monotonic clocks differ."""

    settings: Settings
    deadline: float

    @classmethod
    def of(cls, settings: Settings) -> "PortableSettings":
        return cls(settings, settings.deadline - time.monotonic() + time.time())

    def local(self) -> Settings:
        """Return the settings by this machine's clock, with a cache that fits in its memory."""
        deadline = self.deadline - time.time() + time.monotonic()
        cache_bytes = min(self.settings.cache_bytes, available_bytes() // 2)
        return replace(self.settings, deadline=deadline, cache_bytes=cache_bytes)


class Candidates(NamedTuple):
    """A shard's status, and its candidates for the next working set with their rows of X."""

    status: np.ndarray
    places: np.ndarray
    variables: Variables
    X: Matrix
    active: int


class _ShardGram(Gram):
    """Targets are this worker's rows. Sources are numbered in the whole data, and the client sends them."""

    def __init__(self, own: FeatureGram, actor: "ShardActor") -> None:
        super().__init__(own.team)
        self._own, self._actor = own, actor
        self.diagonal, self.rounding, self.dtype = own.diagonal, own.rounding, own.dtype
        self.cost, self.is_float32 = own.cost, own.is_float32

    def product(self, targets: np.ndarray, sources: np.ndarray, weights: np.ndarray) -> np.ndarray:
        numbers, X = self._actor.source_rows
        assert X is not None
        return self._own.product_with(self._own.adopt(X), targets, numbers.searchsorted(sources), weights)


class ShardActor:
    """A Dask actor. `places` are its variables' places in the whole problem."""

    def __init__(
        self,
        grams: GramFactory,
        pieces: list[Matrix],
        places: np.ndarray,
        linear: np.ndarray,
        variables: Variables,
        split: int,
        settings: PortableSettings,
        threads: int,
    ) -> None:
        self._X, self._places, self._round, self._team = stacked(*pieces), places, 0, Team(threads)
        exact = grams.exact(self._team, self._X)
        both = _ShardGram(exact, self), _ShardGram(grams.fast(exact), self)
        variables = Variables(*(values.copy() for values in variables))  # Arrays may arrive read-only.
        self._shard = Shard(*both, linear, variables, split, settings.local())

    def call(self, round_number: int, calls: list[Call], source_rows: SourceRows) -> object:
        """Make several calls for the price of one round trip, and return the last one's result."""
        if round_number != self._round:
            raise ConnectionError("Dask built this shard anew, without its state.")
        self._round, self.source_rows, result = round_number + 1, source_rows, None
        for name, *arguments in calls:
            result = getattr(self._shard if name in _FORWARDED else self, name)(*arguments)
        return result

    def is_float32(self) -> bool:
        return self._shard.is_float32

    def has_doubts(self, status: np.void, slack: float) -> bool:
        return len(self._shard.doubtful(status, slack)) > 0

    def go_exact(self) -> None:
        self._shard.use_exact(cached=False)

    def move(
        self, places: np.ndarray, beta: np.ndarray, sources: np.ndarray, weights: np.ndarray, kept: np.ndarray
    ) -> None:
        own, is_own = self._find(places)
        self._shard.move(own, beta[is_own], sources, weights, self._find(kept)[0])

    def keep(self, places: np.ndarray) -> None:
        self._shard.keep(self._find(places)[0])

    def candidates(self, count: int) -> Candidates:
        status = self._shard.assess()
        chosen = self._shard.take(self._shard.worst(_ALL_VIOLATE, count))
        X = self._X[chosen.variables.rows]
        return Candidates(
            np.array([status]), self._places[chosen.places], chosen.variables, X, len(self._shard.places)
        )

    def close(self) -> None:
        self._team.__exit__()

    def _find(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the local places of the variables that this shard holds, and a mask that picks those."""
        own = self._places.searchsorted(places).clip(max=len(self._places) - 1)
        is_own = self._places[own] == places
        return own[is_own], is_own
