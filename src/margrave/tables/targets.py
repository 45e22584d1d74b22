"""The column to predict: whether it holds classes or amounts, and its values."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from margrave.tables.categories import NO_CODE, Levels, differ_by_case, find_categories
from margrave.tables.columns import FEW_VALUES, mostly, probe
from margrave.tables.numbers import has_fractions, parse_numbers, read_numbers, require_numbers
from margrave.tables.table import Table, counted, listed, quoted

CLASSIFICATION, REGRESSION, OUTLIERS = "classification", "regression", "outliers"

FEW_CLASSES = 20  # Up to this many different whole numbers are classes.
MOST_CLASSES = 1000  # One-against-one then trains half a million models.


@dataclass
class Target:
    """For classification `values` index `classes`, with NO_CODE for a gap. Amounts are float64, with NaN."""

    task: str
    values: np.ndarray
    classes: Any = None

    def take(self, rows: np.ndarray) -> "Target":
        return replace(self, values=self.values[rows])

    @property
    def is_known(self) -> np.ndarray:
        return self.values != NO_CODE if self.task == CLASSIFICATION else ~np.isnan(self.values)

    def known(self, table: Table, name: str) -> np.ndarray:
        """Mark the rows that have a target, and tell the user of the others."""
        if not (known := self.is_known).all():
            first = table.row_number(int(known.argmin()))
            table.source.note(
                f"Left out {counted(int((~known).sum()), 'row')} with no {name!r}, first row {first}."
            )
        return known


def understand_target(table: Table, name: str, task: str | None = None) -> Target:
    """Read a target, choosing the task from its values unless `task` says."""
    if task == REGRESSION:
        return Target(task, read_numbers(table, name, ", or classify with --task classification").values)
    sample = probe(table, name)
    if mostly(*parse_numbers(sample, name, guess=True)[:2]):
        numbers = parse_numbers(table, name)
        distinct = pl.Series(numbers.values).drop_nans().unique().sort().to_numpy()
        is_whole = (np.abs(distinct) < 2**53).all() and not has_fractions(distinct)
        is_plain = not len(numbers.strays) and not numbers.unit
        is_padded = sample.cells(name).cast(pl.String).str.contains(r"^0\d+$").any()  # 007 must stay 007.
        if is_whole and is_plain:
            codes = distinct.searchsorted(numbers.values)
            codes[np.isnan(numbers.values)] = NO_CODE
            if task == CLASSIFICATION or _are_classes(distinct, codes):
                classes = _spelt(distinct, sample.cells(name)) if is_padded else distinct.astype(np.int64)
                return _checked(table, name, Target(CLASSIFICATION, codes, classes))
        if task == CLASSIFICATION and is_plain and len(distinct) > FEW_CLASSES and has_fractions(distinct):
            example = distinct[np.floor(distinct) < distinct][0]
            raise ValueError(
                f"{table.source.name}, column {name!r} holds amounts such as {example:g}, "
                "not classes. Predict them with --model svr, or choose another --target."
            )
        is_scale = len(distinct) <= (2 if is_plain else FEW_VALUES)
        if task is None and not is_scale:
            remedy = ", or --task classification if these are labels"
            return Target(REGRESSION, require_numbers(table, name, numbers, remedy).values)
    if table.has_more_values(name, 10 * MOST_CLASSES):
        raise _too_many_classes(table, name)
    levels, codes, _ = find_categories(table, name)
    return _checked(table, name, Target(CLASSIFICATION, codes, np.array(levels, object)))


def _spelt(distinct: np.ndarray, cells: pl.Series) -> np.ndarray:
    """Numbered classes as text, with the leading zeros that the cells give them."""
    spellings = {cell.lstrip("0") or "0": cell for cell in sorted(cells.unique(), key=len)}
    return np.array([spellings.get(text, text) for text in map(label_text, distinct.tolist())], object)


def _are_classes(distinct: np.ndarray, codes: np.ndarray) -> bool:
    counts = np.bincount(codes[codes != NO_CODE])
    if len(distinct) <= FEW_CLASSES:
        return len(distinct) <= 2 or counts.mean() >= 2
    # Many numbered classes are all well filled, whereas amounts thin out at the ends.
    is_numbering = distinct[0] in (0, 1) and distinct[-1] - distinct[0] + 1 == len(distinct) < 100
    return bool(is_numbering and counts.min() >= max(10, counts.max() / 3))


def _checked(table: Table, name: str, target: Target) -> Target:
    count = len(target.classes)
    if count < 2:
        held = f"only one class, {quoted(target.classes[0])}" if count else "no values"
        raise ValueError(
            f"{table.source.name}, column {name!r} holds {held}. "
            "Give rows of two or more classes, or find outliers with --model one-class."
        )
    # A row that is alone in its class cannot be held out, so a score would leave most rows out.
    is_alone = np.bincount(target.values + 1, minlength=count + 1)[1:] == 1
    if count > MOST_CLASSES or is_alone.sum() > max(FEW_CLASSES, len(table) / 2):
        raise _too_many_classes(table, name)
    if len(table) > FEW_CLASSES and (alone := target.classes[is_alone].tolist()):
        table.source.note(f"In {name!r}, only one row has {listed(alone, 3)}. If that is a slip, correct it.")
    return target


def _too_many_classes(table: Table, name: str) -> ValueError:
    return ValueError(
        f"{table.source.name}, column {name!r} has too many different values to be classes: the limit is "
        f"{MOST_CLASSES:,}, and they must repeat. Choose another --target, or --task regression for amounts."
    )


def label_text(label: Any) -> str:
    """A label as a table would hold it: 1 and not 1.0."""
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)


def match_target(table: Table, name: str, classes: np.ndarray | None) -> Target:
    """Read a later table's target. Classes that the model lacks are added after its own."""
    if classes is None:
        return Target(REGRESSION, read_numbers(table, name).values)
    labels = list(map(label_text, classes.tolist()))
    codes, unseen = Levels(labels, differ_by_case(labels)).match(table, name)
    return Target(CLASSIFICATION, codes, np.array([*classes.tolist(), *unseen], object))
