"""Costs, in rough nanoseconds of one core. They size tasks and choose between methods, never answers."""

from margrave.kernels import functions
from margrave.kernels.functions import Formula
from margrave.kernels.rows import Features, SparseRows, terms_per_row, values_of
from margrave.runtime.threads import Team, spans
from margrave.runtime.vector_type import VECTOR_BYTES

_BYTES_A_NANOSECOND = 500 if VECTOR_BYTES == 256 else 250  # Of terms, with AVX-512 and without.
WORTH_SPLITTING = 250e3  # A helper takes about a third of this to join in.
_SHORTEST_TASK = 100e3
_LONGEST_TASK = 50e6  # Ctrl-C waits for a task to end.
_TASKS_PER_THREAD = 4
WHOLE_PANELS = 64  # A multiple of every lane count.
PACKING = 16  # Putting a row in a panel costs as much as this many of its kernel values.


def split_work(
    team: Team, count: int, cost_each: float, most: int = 2**62, unit: int = WHOLE_PANELS
) -> list[slice]:
    """Cut `count` targets into tasks of whole units, of about `most` targets at most."""
    cost = _LONGEST_TASK
    if team.size > 1 and count * cost_each > WORTH_SPLITTING:
        cost = min(max(count * cost_each / (_TASKS_PER_THREAD * team.size), _SHORTEST_TASK), cost)
    step = (min(int(cost / max(cost_each, 1e-3)), most) // unit + 1) * unit
    return spans(count, step if most >= unit else max(1, most))


def entry_cost(formula: Formula, rows: Features) -> float:
    """Nanoseconds for one kernel value."""
    terms, divides = terms_per_row(rows), formula.metric in (functions.CHI2, functions.CHI2_EXPANDED)
    if isinstance(rows, SparseRows):
        visits_own_entries = formula.metric not in (functions.SQUARED, functions.CHI2)
        terms = 2 * terms if visits_own_entries else 2 * min(rows.width, 32 * terms)
    elif formula.metric == functions.SQUARED:
        terms *= 1.5
    return (16 + terms * (6 if divides else 1)) * values_of(rows).itemsize / _BYTES_A_NANOSECOND
