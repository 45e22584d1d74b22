"""Sequential minimal optimisation on a block of the kernel matrix, in compiled code.

Each step raises the variable i with the largest gradient and lowers by as much the j that then gains
most, (gᵢ - gⱼ)² / (Kᵢᵢ + Kⱼⱼ - 2Kᵢⱼ): the second-order rule of Fan, Chen and Lin (JMLR 6, 2005).
A row of the block is computed when a step first needs it.

Steps work on a copy of the gradient in the block's own precision, centred on zero. Between runs of
steps the float64 gradient is brought up to date, so that their rounding never builds up.
"""

import threading
from typing import NamedTuple

import numpy as np

from margrave.kernels.gram import Block
from margrave.kernels.rows import Rows, SparseRows, values_of
from margrave.kernels.tiles import Panels, keep_panels, make_panels, panel_width, write_rows
from margrave.runtime.jit import index, jit, jit_helper, jit_inline
from margrave.runtime.simd import (
    POSITIONS,
    aligned_empty,
    best_position,
    fma,
    full,
    item,
    lanes,
    largest,
    load,
    load_wide,
    maximum,
    padded,
    store,
    track_best,
    whole_panels,
)
from margrave.solver.optimality import StoppingRule, check_kkt
from margrave.solver.problem import Variables

# A run of steps cuts the gap to no less than this share, which the float32 gradient can still resolve.
_RUN = 1e-4
# A step that ends this close to a bound, relative to the numbers involved, ends on it.
_SNAP = 1e-13
ALL_ROWS = 256  # A block this small is quicker to compute whole than row by row.
SMALL_BLOCK = 512  # Up to this many variables, a thread may hold a workspace in each precision.
# These name the rows of `Workspace.vectors`. RISE and FALL are masks of LIBSVM's sets I_up and I_low, with
# a row for each group: 0 where a variable of that group can move that way, and -inf elsewhere.
GRADIENT, DIAGONAL, PRIORITY, RISE, FALL = 0, 1, 2, 3, 5


class Workspace(NamedTuple):
    """One thread's memory for blocks of up to a given size, which is at most `simd.POSITIONS`."""

    values: np.ndarray  # The rows computed so far, end to end.
    starts: np.ndarray  # Where each variable's row starts in `values`, or -1.
    computed: np.ndarray  # One number: how many rows there are.
    panels: Panels
    vectors: np.ndarray
    requests: np.ndarray  # Rows about to be computed, and where they go.
    doubles: np.ndarray  # Two float64 rows: β as the gradient last saw it, and the change to that gradient.
    brackets: np.ndarray  # For each group, a gradient below those of its violators, and one above them.
    epsilon: float


def make_workspace(block: Block, size: int) -> Workspace:
    dtype = values_of(block.rows).dtype
    stride = whole_panels(size, dtype)
    return Workspace(
        aligned_empty(size * stride, dtype),
        np.empty(size, np.intp),
        np.zeros(1, np.intp),
        make_panels(block.rows, size),
        aligned_empty(7 * stride, dtype).reshape(7, stride),
        np.empty((2, size), np.intp),
        aligned_empty(2 * stride, np.float64).reshape(2, stride),
        np.empty((2, 2)),
        float(np.finfo(dtype).eps),
    )


class Workspaces(threading.local):
    """Each thread's workspace, which is made again when a block has another layout or is larger."""

    def __init__(self) -> None:
        self._made: dict[tuple[type, np.dtype], tuple[Rows, Workspace]] = {}

    def get(self, block: Block, size: int) -> Workspace:
        key = type(block.rows), values_of(block.rows).dtype
        rows, work = self._made.get(key, (None, None))
        # A sparse panel's size depends on the rows.
        if (
            work is None
            or len(work.starts) < size
            or (isinstance(rows, SparseRows) and rows is not block.rows)
        ):
            if size > SMALL_BLOCK:  # Only one large block is held at a time.
                self._made.clear()
            work = make_workspace(block, min(padded(size, np.float32) + 64, POSITIONS))
            self._made[key] = block.rows, work
        return work


@jit_helper
def _highest(values: np.ndarray, penalty: np.ndarray, floor: float) -> int:
    """The position of the highest value with no penalty, or -1 if none is above `floor`."""
    best = full(values, 0)
    for k in range(0, len(values), lanes(values)):
        best = track_best(best, load(values, k) - floor + load(penalty, k), k)
    return best_position(best)


@jit_inline
def _request(members: np.ndarray, work: Workspace, k: int, count: int) -> int:
    """Add row k to the `count` rows that are about to be computed, and return their new number."""
    stride = len(members) + -len(members) % panel_width(work.values)
    work.starts[k] = work.requests[1, count] = work.computed[0] * stride
    work.requests[0, count] = members[k]
    work.computed[0] += 1
    return count + 1


@jit_helper
def _compute(block: Block, members: np.ndarray, work: Workspace, count: int) -> None:
    sources, starts = work.requests[0, :count], work.requests[1, :count]
    write_rows(block.formula, block.rows, sources, members, work.panels, work.values, starts)


@jit_helper
def _fetch(block: Block, members: np.ndarray, work: Workspace, k: int, group: int, stride: int) -> None:
    """Compute row k, along with those of the group's worst violators where several cost little more."""
    count = _request(members, work, k, index(0))
    gradient, priority = work.vectors[GRADIENT, :stride], work.vectors[PRIORITY, :stride]
    for side in range(2 if block.rows_at_once > 1 else 0):
        sign, room = (-1.0, FALL) if side else (1.0, RISE)
        for other in range(len(members)):
            priority[other] = sign * item(gradient, other) if item(work.starts, other) < 0 else -np.inf
        while count < block.rows_at_once * (side + 1) // 2:
            other = _highest(priority, work.vectors[room + group], sign * work.brackets[side, group])
            if not 0 <= other < len(members):
                break
            priority[other] = -np.inf
            count = _request(members, work, other, count)
    _compute(block, members, work, count)


@jit_inline
def _mark_room(variables: Variables, k: int, rise: np.ndarray, fall: np.ndarray) -> None:
    rise[k] = 0 if item(variables.beta, k) < item(variables.high, k) else -np.inf
    fall[k] = 0 if item(variables.beta, k) > item(variables.low, k) else -np.inf


@jit_inline
def _moved(value: float, step: float, bound: float) -> float:
    return bound if abs(bound - value) - abs(step) <= _SNAP * (abs(value) + abs(step)) else value + step


@jit_helper
def _run(
    block: Block,
    members: np.ndarray,
    work: Workspace,
    variables: Variables,
    groups: int,
    target: float,
    most: int,
) -> int:
    """Take up to `most` steps, in each group in turn, until no group's gap is over `target`."""
    _, beta, _, low, high, ridge = variables
    values, vectors = work.values, work.vectors
    width = lanes(values)
    stride = (len(beta) + width - 1) // width * width
    gradient, diagonal = vectors[GRADIENT, :stride], vectors[DIAGONAL]
    steps = settled = group = index(0)
    i = _highest(gradient, vectors[RISE], work.brackets[0, 0])
    while steps < most and settled < groups:
        rise, fall = vectors[RISE + group], vectors[FALL + group]
        following = group + 1 if group + 1 < groups else 0
        j, gap, row_i = -1, 0.0, 0
        if 0 <= i < len(beta):  # After an overflow, NaN in the padding could come out highest.
            if item(work.starts, i) < 0:
                _fetch(block, members, work, i, group, stride)
            row_i, own, top = item(work.starts, i), item(diagonal, i), item(gradient, i)
            tau = full(values, work.epsilon * abs(own) + 1e-30)  # The floor on the curvature, as in LIBSVM.
            best = widest = full(values, 0)
            for k in range(0, stride, width):
                slope = maximum(top - load(gradient, k) + load(fall, k), 0)
                curvature = maximum(fma(load(values, row_i + k), -2, load(diagonal, k) + own), tau)
                best, widest = track_best(best, slope * slope / curvature, k), maximum(slope, widest)
            j, gap = best_position(best), largest(widest)
            work.brackets[0, group], work.brackets[1, group] = top - 2 * max(gap, target), top
        if not 0 <= j < len(beta) or gap <= target:
            settled, group = settled + 1, following
            i = _highest(gradient, vectors[RISE + group], work.brackets[0, group])
            continue
        if item(work.starts, j) < 0:
            _fetch(block, members, work, j, group, stride)
        row_j = item(work.starts, j)
        curvature_ij = np.float64(item(values, row_i + i)) - item(values, row_i + j)
        curvature_ij += np.float64(item(values, row_j + j)) - item(values, row_j + i) + (ridge[i] + ridge[j])
        step = min(high[i] - beta[i], beta[j] - low[j])
        if curvature_ij > 0:
            step = min(step, (item(gradient, i) - item(gradient, j)) / curvature_ij)
        beta[i], beta[j] = _moved(beta[i], step, high[i]), _moved(beta[j], -step, low[j])
        gradient[i] -= step * ridge[i]
        gradient[j] += step * ridge[j]
        _mark_room(variables, i, rise, fall)
        _mark_room(variables, j, rise, fall)
        steps, settled, group = steps + 1, 0, following
        rise, floor, best = vectors[RISE + group], work.brackets[0, group], full(values, 0)
        for k in range(0, stride, width):
            g = fma(load(values, row_j + k) - load(values, row_i + k), step, load(gradient, k))
            store(gradient, k, g)
            best = track_best(best, g + (load(rise, k) - floor), k)
        i = best_position(best)
    return steps


@jit_helper
def _update_gradient(
    block: Block, members: np.ndarray, work: Workspace, variables: Variables, stride: int
) -> int:
    """Apply the changes in β to the float64 gradient, and return how many there were."""
    beta, applied, change = variables.beta, work.doubles[0], work.doubles[1]
    count, moved = index(0), 0
    for k in range(len(beta)):
        if work.starts[k] < 0 and (beta[k] != applied[k] or len(beta) <= ALL_ROWS):
            count = _request(members, work, k, count)
    if count:
        _compute(block, members, work, count)
    for k in range(stride):
        change[k] = 0
    for k in range(len(beta)):
        if beta[k] != applied[k]:
            row, weight = work.starts[k], beta[k] - applied[k]
            for at in range(0, stride, lanes(change)):
                store(change, at, fma(load_wide(work.values, row + at), weight, load(change, at)))
            variables.gradient[k] -= weight * variables.ridge[k]
            applied[k] = beta[k]
            moved += 1
    for k in range(len(beta)):
        variables.gradient[k] -= change[k]
    return moved


@jit
def solve_blocks(
    block: Block,
    work: Workspace,
    batch: Variables,
    starts: np.ndarray,
    splits: np.ndarray,
    which: np.ndarray,
    diagonal: np.ndarray,
    rounding: np.ndarray,
    rule: StoppingRule,
    are_whole: bool,
    most_steps: np.ndarray,
    statuses: np.ndarray,
) -> None:
    """Solve the problems that `which` names in place, each until its status counts `most_steps` at most.

    Whole problems come with t as their gradient, and end at the rule's target. A working set comes with
    its true gradient, and ends at the rule's tolerance.
    """
    vectors, width = work.vectors, lanes(work.values)
    for problem in which:
        span = slice(starts[problem], starts[problem + 1])
        rows, beta, gradient, low, high, ridge = batch
        variables = Variables(rows[span], beta[span], gradient[span], low[span], high[span], ridge[span])
        members, split, status = block.members[span], splits[problem], statuses[problem]
        size = len(members)
        stride = (size + width - 1) // width * width
        keep_panels(block.rows, members, work.panels)
        work.computed[0] = 0
        for row in range(len(vectors)):
            for k in range(0, stride, width):
                store(vectors[row], k, full(vectors, 0.0 if row < RISE else -np.inf))
        for k in range(size):
            work.starts[k] = -1
            work.doubles[0, k] = 0.0 if are_whole else variables.beta[k]
            vectors[DIAGONAL, k] = diagonal[variables.rows[k]] + variables.ridge[k]
            _mark_room(variables, k, vectors[RISE + (k >= split)], vectors[FALL + (k >= split)])
        steps, has_run = status.steps, False
        while True:
            moved = _update_gradient(block, members, work, variables, stride)
            check_kkt(variables, split, rounding, rule, status)
            target = status.target if are_whole else rule.tolerance
            if status.gap <= target or steps >= most_steps[problem] or (has_run and moved == 0):
                break
            for k in range(size):
                vectors[GRADIENT, k] = variables.gradient[k] - status.bias[index(k >= split)]
            for group in range(2):
                work.brackets[0, group], work.brackets[1, group] = -2 * status.gap, status.gap
            # The target moves with β. Aiming a little under it saves a second run.
            aim = max(0.9 * target, _RUN * status.gap)
            steps += _run(
                block, members, work, variables, 1 + (split < size), aim, most_steps[problem] - steps
            )
            has_run = True
        status.steps, status.rows_computed = steps, work.computed[0]
