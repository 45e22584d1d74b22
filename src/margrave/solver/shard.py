"""The part of a solve that grows with the number of variables: their gradients, and choosing among them.

In one process a problem is a single shard. On a cluster each worker holds one, and `Shards` is what the
solver needs of them all together. A variable is named by its place in the problem.
"""

import math
import time
from typing import NamedTuple, Protocol

import numpy as np

from margrave.kernels.cache import RowCache
from margrave.kernels.gram import Gram
from margrave.runtime.simd import POSITIONS
from margrave.solver.optimality import StoppingRule, assess, in_play
from margrave.solver.problem import Settings, Variables
from margrave.solver.selection import working_set
from margrave.solver.smo import ALL_ROWS

# The smallest size of a working set. Its block stays in the second-level cache, yet few rounds are needed.
WORKING_SET = 1024
_SHRINK_AT = 0.8  # Shrinking copies the variables, which pays when no more than this share stays in play.
_SHRINK_EVERY = 3  # Rounds.
# The worst violators tend to be neighbours, so that moving a few settles them all. A working set is
# therefore sampled from a pool of the worst. While less than `_MOVING_SHARE` of the set moves, the pool
# grows, up to `_LARGEST_POOL` times the set's size. A `Request` has a pool of a fixed ratio.
_MOVING_SHARE, _LARGEST_POOL, _REQUEST_POOL = 0.3, 128.0, 4.0
# A round on cached rows is slow. So the variables in play form one set once their block fits in these bytes.
_CACHED_BLOCK = 2**26
_GRACE = 0.2  # Seconds past the deadline in which gradients may still be brought up to date.
_PIECE_COST = 100e6  # Nanoseconds between looks at the clock.


def largest_block(gram: Gram, settings: Settings) -> int:
    """The most variables whose block fits the cache, and is computed in a few tenths of a second."""
    entries = min(settings.cache_bytes / gram.dtype.itemsize, 2.5 * _PIECE_COST / gram.cost)
    return min(max(64, int(math.sqrt(entries))), POSITIONS)


def working_set_size(count: int) -> int:
    """A larger set makes each step dearer, but spares products over all `count` variables."""
    return min(max(WORKING_SET, int(9 * math.sqrt(count))), POSITIONS)


class Request(NamedTuple):
    """A working set of the free variables at the places `kept`, and about `more` violators."""

    kept: np.ndarray
    more: int


class WorkingSet(NamedTuple):
    places: np.ndarray
    variables: Variables  # A copy, whose rows are numbered as in `gram`.
    split: int
    gram: Gram
    left_out: int  # How many variables in play it does not have.


class Shards(Protocol):
    """`sources` and `weights` are kernel rows and their coefficients, over the whole problem."""

    is_float32: bool

    def refresh(self, sources: np.ndarray, weights: np.ndarray) -> None:
        """Compute every gradient from scratch."""

    def assess(self) -> np.void:
        """Check the optimality conditions on the variables that are not set aside."""

    def choose(self, status: np.void, request: Request | None = None) -> WorkingSet:
        """Pick the worst violators, by default as suits SMO, and perhaps set aside what is out of play."""

    def move(
        self, places: np.ndarray, beta: np.ndarray, sources: np.ndarray, weights: np.ndarray, kept: np.ndarray
    ) -> None:
        """Set these variables, which changes Kβ by K·weights. The next working set starts from `kept`."""

    def catch_up(self) -> None:
        """Bring back what was set aside."""

    def use_exact(self, *, cached: bool) -> None:
        """Go on in float64. Every gradient is unconfirmed until `confirm` has computed it again."""

    def confirm(self, status: np.void, slack: float, sources: np.ndarray, weights: np.ndarray) -> int:
        """Compute the unconfirmed gradients that are within `slack` of mattering. Return how many."""

    def objective(self) -> float:
        """NaN if the deadline left some gradient unknown."""


class Shard:
    """`variables` are updated in place. `exact` and `fast` are one matrix, the second perhaps in float32."""

    def __init__(
        self,
        exact: Gram,
        fast: Gram,
        linear: np.ndarray,
        variables: Variables,
        split: int,
        settings: Settings,
    ) -> None:
        self.exact, self.linear, self.variables, self.split = exact, linear, variables, split
        self._settings, self._pool_ratio = settings, 1.0
        self._is_unconfirmed = np.zeros(len(linear), bool)
        self._use(fast, cached=True)

    def _use(self, gram: Gram, *, cached: bool) -> None:
        self._gram = RowCache(gram, self._settings.cache_bytes) if cached and gram.is_worth_caching else gram
        self.is_float32 = gram.is_float32
        size = working_set_size(0 if gram.is_linear else len(self.linear))  # Linear products are cheap.
        whole = 2 * WORKING_SET if self._gram is gram else math.isqrt(_CACHED_BLOCK // gram.dtype.itemsize)
        self._largest = min(largest_block(gram, self._settings), max(size, whole))
        self._size = min(size, self._largest)
        self._activate_all()

    def _activate_all(self) -> None:
        """Until some are set aside, the active variables are the problem's own arrays."""
        self.places, self.active, self.active_split = np.arange(len(self.linear)), self.variables, self.split
        self.rule = StoppingRule(self._settings.tolerance, self._settings.per_margin, self.is_float32)
        self._targets: _Targets | None = None
        self._kept, self._rounds = self.places[:0], 0
        # Each batch that was set aside, with the moves made from then until the next batch.
        self._set_aside: list[tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]] = []

    def _focused(self) -> "_Targets":
        if self._targets is None:
            self._targets = _Targets(self.active.rows, self._gram)
            self._gram.focus(self._targets.rows)
        return self._targets

    def refresh(self, sources: np.ndarray, weights: np.ndarray) -> None:
        self._focused()
        self._recompute(self.places, sources, weights)

    def assess(self) -> np.void:
        return assess(self.active, self.active_split, self._gram.rounding, self.rule)

    def choose(self, status: np.void, request: Request | None = None) -> WorkingSet:
        self.shrink(status)
        self._focused()
        if request:
            self.keep(request.kept)
            return self.take(self.worst(status, request.more))
        if len(self.places) <= self._largest:
            return self.take(np.arange(len(self.places)))
        self._kept = self._kept[: self._size // 2]
        return self.take(self.worst(status, self._size - len(self._kept)))

    def keep(self, places: np.ndarray) -> None:
        """Make `worst` include these variables, as a `Request` asks."""
        self._kept, self._pool_ratio = places, _REQUEST_POOL

    def worst(self, status: np.void, count: int) -> np.ndarray:
        """Among the active variables, the positions of those kept and of about `count` more."""
        return working_set(
            self.active,
            self.active_split,
            status,
            self.places.searchsorted(self._kept),
            count,
            self._pool_ratio,
        )

    def take(self, chosen: np.ndarray) -> WorkingSet:
        split, left_out = int(chosen.searchsorted(self.active_split)), len(self.places) - len(chosen)
        return WorkingSet(self.places[chosen], self.active.take(chosen), split, self._gram, left_out)

    def shrink(self, status: np.void) -> None:
        """Now and then, set aside the variables that are out of play."""
        self._rounds += 1
        is_due = self._rounds % _SHRINK_EVERY == 0 or len(self.places) <= self._largest
        if not (self._settings.shrinking and is_due and len(self.places) > ALL_ROWS):
            return
        stays = in_play(self.active, self.active_split, status)
        if np.count_nonzero(stays) > _SHRINK_AT * len(stays):
            return
        gone, stay, whole = self.places[~stays], np.flatnonzero(stays), self.variables
        whole.gradient[gone] = self.active.gradient[~stays]
        errors = np.abs(whole.beta[gone]) * self._gram.rounding[whole.rows[gone]]
        self.rule = self.rule._replace(
            errors=self.rule.errors + float(errors.sum()),
            squares=self.rule.squares + float(np.square(errors).sum()),
        )
        self._kept = self._kept[stays[self.places.searchsorted(self._kept)]]
        self.places, self.active = self.places[stay], self.active.take(stay)
        self.active_split, self._targets = int(stay.searchsorted(self.active_split)), None
        self._set_aside.append((gone, []))

    def move(
        self, places: np.ndarray, beta: np.ndarray, sources: np.ndarray, weights: np.ndarray, kept: np.ndarray
    ) -> None:
        active, moved = self.active, self.places.searchsorted(places)
        active.gradient[moved] -= active.ridge[moved] * (beta - active.beta[moved])
        self.variables.beta[places] = active.beta[moved] = beta
        active.gradient[:] -= self._focused().product(*net_coefficients(sources, weights))
        self._kept = kept
        self._pool_ratio = min(
            max(1.0, self._pool_ratio * _MOVING_SHARE * self._size / len(sources)), _LARGEST_POOL
        )
        if self._set_aside:
            self._set_aside[-1][1].append((sources, weights))

    def missed(self) -> np.ndarray:
        """The kernel rows that `catch_up` will need."""
        return np.unique(
            np.concatenate([self.places[:0], *(s for _, moves in self._set_aside for s, _ in moves)])
        )

    def catch_up(self) -> None:
        self.variables.gradient[self.places] = self.active.gradient
        since = self.places[:0], np.zeros(0)
        for gone, moves in reversed(self._set_aside):
            since = net_coefficients(*map(np.concatenate, zip(since, *moves, strict=True)))
            self._subtract(gone, *since)
        self._activate_all()

    def use_exact(self, *, cached: bool) -> None:
        self._is_unconfirmed |= self.is_float32
        self._use(self.exact, cached=cached)

    def doubtful(self, status: np.void, slack: float) -> np.ndarray:
        return np.flatnonzero(self._is_unconfirmed & in_play(self.variables, self.split, status, slack))

    def confirm(self, status: np.void, slack: float, sources: np.ndarray, weights: np.ndarray) -> int:
        doubtful = self.doubtful(status, slack)
        self._recompute(doubtful, sources, weights)
        return len(doubtful)

    def restart(self, point: Variables) -> None:
        """Go on in float64 from another β, whose gradient is exact."""
        self.variables.beta[:], self.variables.gradient[:] = point.beta, point.gradient
        self._is_unconfirmed[:] = False
        self._use(self.exact, cached=True)

    def objective(self) -> float:
        return float(self.variables.objective_terms(self.linear).sum())

    def _recompute(self, places: np.ndarray, sources: np.ndarray, weights: np.ndarray) -> None:
        whole, self._is_unconfirmed[places] = self.variables, False
        whole.gradient[places] = self.linear[places] - whole.ridge[places] * whole.beta[places]
        self._subtract(places, sources, weights)

    def _subtract(self, places: np.ndarray, sources: np.ndarray, weights: np.ndarray) -> None:
        """Take K·weights from these gradients. Those that the deadline leaves no time for become NaN."""
        rows, _, gradient = self.variables[:3]
        if not (len(sources) and len(places)):
            return
        pieces = 1
        if self._settings.deadline < np.inf:
            pieces += int(min(len(places) / 64, len(places) * len(sources) * self.exact.cost / _PIECE_COST))
        for piece in range(pieces):
            some = places[piece::pieces]  # Every piece has its share of each class.
            if piece and time.monotonic() > self._settings.deadline + _GRACE:
                gradient[some] = np.nan
            else:
                gradient[some] -= _Targets(rows[some], self._gram).product(sources, weights)


class _Targets:
    """The kernel rows of some variables. A row that two of them share is computed once."""

    def __init__(self, rows: np.ndarray, gram: Gram) -> None:
        is_used = np.zeros(len(gram.diagonal), bool)
        is_used[rows] = True
        self._gram, self.rows = gram, np.flatnonzero(is_used)
        self._places = (np.cumsum(is_used) - 1)[rows]

    def product(self, sources: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if not (len(self.rows) and len(sources)):
            return np.zeros(len(self._places))
        return self._gram.product(self.rows, sources, weights)[self._places]


def net_coefficients(rows: np.ndarray, beta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows with a non-zero sum of β, and those sums."""
    sums = np.bincount(rows, beta)
    used = np.flatnonzero(sums != 0)
    return used, sums[used].astype(np.float64, copy=False)
