"""The column to predict: whether it holds classes or amounts, and its values."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from margrave.runtime.errors import InputError
from margrave.tables.cells.categories import NO_CODE, Levels, differ_by_case, label_text
from margrave.tables.cells.numbers import CLOCK
from margrave.tables.columns import reading
from margrave.tables.columns.inference import FEW_VALUES, find_levels, present_spellings
from margrave.tables.columns.schema import Column
from margrave.tables.columns.statistics import ColumnStats, Summary, Tally
from margrave.tables.table import Source, Table, listed, quoted, suggest

CLASSIFICATION, REGRESSION, OUTLIERS = "classification", "regression", "outliers"

FEW_CLASSES = 20  # Up to this many different whole numbers are classes.
MOST_CLASSES = 1000  # One-against-one then trains half a million models.


@dataclass
class Target:
    """For classification `values` index `classes`, with NO_CODE for a gap. Amounts are float64, with NaN."""

    task: str
    values: np.ndarray = field(default_factory=lambda: np.empty(0))
    classes: np.ndarray = field(default_factory=lambda: np.empty(0))

    def take(self, rows: np.ndarray) -> "Target":
        return replace(self, values=self.values[rows])

    @property
    def is_known(self) -> np.ndarray:
        return self.values != NO_CODE if self.task == CLASSIFICATION else ~np.isnan(self.values)


def infer_target(
    name: str, stats: ColumnStats, count_spellings: Callable[[float], Tally], task: str | None, source: Source
) -> tuple[Column, Target]:
    """Choose the task, unless `task` says, and find the classes. The result has no values yet."""
    column, numbers, where = Column(name, "target"), stats.numbers, f"{source.name}, column {name!r}"
    are_numbers = 2 * stats.misfits < stats.present and not (stats.cells["declared"] and task is None)
    are_numbers &= task == REGRESSION or not stats.are_dashed_labels
    is_plain, are_codes = (
        not (stats.misfits or stats.unit or stats.symbols[CLOCK]),
        stats.cells["long"] or 0 < stats.cells["code"] == stats.misfits,
    )
    if are_numbers and task != REGRESSION:
        is_whole = is_plain and numbers.is_whole and max(-numbers.low, numbers.high) < 2**53
        if is_whole and (task == CLASSIFICATION or _are_classes(numbers)):
            if not stats.cells["padded"]:  # Otherwise 007 must stay 007.
                return column, _checked(where, name, numbers.least.astype(np.int64), numbers.repeats, source)
        elif task and is_plain and len(numbers.least) > FEW_CLASSES and not numbers.is_whole:
            raise InputError(
                f"{where} holds amounts from {numbers.low:g} to {numbers.high:g}, not classes. "
                "Predict them with --model svr, or choose another --target."
            )
        elif task is None and len(numbers.least) > (2 if is_plain else FEW_VALUES):
            task = None if are_codes and numbers.is_whole else REGRESSION
    if task == REGRESSION and not are_numbers and stats.misfits:
        commonest = (count_spellings(MOST_CLASSES).counts or Counter()).most_common(1)
        example = quoted(commonest[0][0]) if commonest else "a typical cell"
        raise InputError(f"{where}: {example} is not a number. Give amounts, or use --task classification.")
    if task == REGRESSION:
        return replace(column, unit=stats.unit, symbol=stats.symbol), Target(REGRESSION)
    if (counts := present_spellings(name, tally := count_spellings(10 * MOST_CLASSES), source)) is None:
        raise _too_many_classes(where)
    levels = find_levels(column, counts, tally, source)
    classes, rows = np.array(list(levels), object), np.array(list(levels.values()))
    return column, _checked(where, name, classes, rows, source)


def _are_classes(numbers: Summary) -> bool:
    count, rows = len(numbers.least), numbers.repeats
    if count <= FEW_CLASSES:
        return count <= 2 or bool(rows.mean() >= 2)
    # Many numbered classes are all well filled, whereas amounts thin out at the ends.
    is_numbering = numbers.low in (0, 1) and numbers.high - numbers.low + 1 == count < 100
    return bool(is_numbering and rows.min() >= max(10, rows.max() / 3))


def _checked(where: str, name: str, classes: np.ndarray, rows: np.ndarray, source: Source) -> Target:
    if len(classes) < 2:
        held = f"only one class, {quoted(classes[0])}" if len(classes) else "no values"
        raise InputError(f"{where} holds {held}. Give rows of two or more classes, or use --model one-class.")
    # A row that is alone in its class cannot be held out, so a score would leave most rows out.
    alone = classes[rows == 1].tolist()
    if len(classes) > MOST_CLASSES or len(alone) > max(FEW_CLASSES, rows.sum() / 2):
        raise _too_many_classes(where)
    if alone and rows.sum() > FEW_CLASSES:
        source.note(f"In {name!r}, only one row has {listed(alone, 3)}. If that is a slip, correct it.")
    return Target(CLASSIFICATION, classes=classes)


def _too_many_classes(where: str) -> InputError:
    return InputError(
        f"{where} has too many different values to be classes: the limit is {MOST_CLASSES:,}, and they must "
        "repeat. Choose another --target, or --task regression for amounts."
    )


def read_target(table: Table, name: str, column: Column | None, like: Target) -> Target:
    """Read a column of answers for the task of `like`. Classes that it lacks are added after its own."""
    classes, column = like.classes, column or Column(name, "target")
    if like.task != CLASSIFICATION or classes.dtype.kind in "iuf":
        numbers = reading.numbers_in(table, name)
        if like.task != CLASSIFICATION:
            # A model from 0.2.0 does not know its target's unit, so any one unit is accepted.
            given = [] if numbers.units is None else numbers.units.drop_null()[:1].to_pylist()
            units = [column.unit] if column.unit else given or [""]
            reading.require_symbol(table, name, numbers, column.symbol)
            remedy = ", or --task classification if these are labels"
            return Target(REGRESSION, reading.require_numbers(table, name, numbers, units, remedy))
        # Numbered classes are matched by value, and by spelling only if some cell is none of them.
        codes = classes.searchsorted(numbers.values).clip(0, len(classes) - 1)
        is_gap = np.isnan(numbers.values) & ~numbers.is_stray
        if (is_gap | (classes[codes] == numbers.values)).all() and classes.max() < 2**53:
            return Target(CLASSIFICATION, np.where(is_gap, NO_CODE, codes), classes)
    if (labels := list(map(label_text, classes.tolist()))) != column.levels:
        column = replace(column, levels=labels, keeps_case=differ_by_case(labels))
    codes, unseen = column.match(table, name)
    return Target(CLASSIFICATION, codes, np.array([*classes.tolist(), *unseen], object))


def find_class(wanted: object, classes: np.ndarray) -> int:
    """The position of the class that a user means, however it is typed."""
    labels = list(map(label_text, classes.tolist()))
    codes, unseen = Levels(labels, differ_by_case(labels)).match(pa.array([label_text(wanted)]), ())
    if unseen or codes[0] == NO_CODE:
        raise InputError(f"{quoted(wanted)} is no class. {suggest(str(wanted), labels, 'The classes are')}")
    return int(codes[0])


def task_for(answers: Table) -> str:
    """The task that a table of one column suggests."""
    (name,) = answers.names
    reading.observe(answers, reading.DECIMAL, [name])
    stats, count_spellings = ColumnStats.of(answers, name)[0], partial(Tally.of, answers, name)
    return infer_target(name, stats, count_spellings, None, answers.source)[1].task
