"""What a run of rows shows of one column. Merging two runs gives exactly what the two together would show."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from margrave.tables.cells import text as strings
from margrave.tables.cells.categories import distinct_cells, spell
from margrave.tables.cells.dates import compact_dates, parse_dates, parse_iso
from margrave.tables.cells.numbers import PER_CENT, Numbers, singular
from margrave.tables.cells.words import word_lengths
from margrave.tables.columns.reading import parse_column
from margrave.tables.partitions import merged
from margrave.tables.table import MIXED, Table

KEPT_VALUES = 1001  # One more than the most classes that a target may have.
_CODE = r"^\s*[A-HJ-NP-Z][A-Z]{0,2}[-_/ ]?\d\d+\s*$"  # It starts with neither I nor O, which are slips.
_MAY_BE_DATE = r"^.{0,24}([\d０-９]([-/.,年 ／]|st|nd|rd|th).{0,12}[\d０-９]|"
_MAY_BE_DATE += r"[-, ]\d{4}\s*$|\d{4}[- ]\w|\d[Qq]\d|^[A-Za-z]{3,9}-\d\d$)"
_MOST_GRADES = 24
QUOTED_NA = '"NA"'  # A tally's name for the cells that were written so.


@dataclass
class Summary:
    """The moments of some numbers, their greatest, and their least KEPT_VALUES values with counts."""

    least: np.ndarray = field(default_factory=lambda: np.empty(0))
    repeats: np.ndarray = field(default_factory=lambda: np.empty(0))
    count: int = 0
    gaps: int = 0
    high: float = -math.inf
    mean: float = 0.0
    deviation: float = 0.0
    is_whole: bool = True

    @classmethod
    def of(cls, values: np.ndarray) -> "Summary":
        ordered = np.sort(values)
        if not (count := int(ordered.searchsorted(np.nan))):
            return cls(gaps=len(values))
        ordered = ordered[:count]
        ends = np.append(np.flatnonzero(ordered[1:] != ordered[:-1])[:KEPT_VALUES], count - 1)[:KEPT_VALUES]
        summary = cls(
            ordered[ends], np.diff(ends, prepend=-1), count, len(values) - count, float(ordered[-1])
        )
        summary.is_whole = all((np.floor(each) == each).all() for each in (summary.least, ordered))
        size = max(-summary.low, summary.high) or 1.0  # Dividing by it keeps the squares finite.
        ordered /= size
        ordered -= (mean := ordered.mean())
        summary.mean = float(mean) * size
        summary.deviation = math.sqrt(np.einsum("i,i", ordered, ordered) / count) * size
        return summary

    @property
    def low(self) -> float:
        return float(self.least[0]) if self.count else math.inf

    def merge(self, other: "Summary") -> "Summary":
        """With shares p and q of the values, σ² = p σ₁² + q σ₂² + p q (μ₂ − μ₁)²."""
        count, step = self.count + other.count, other.mean - self.mean
        p, q = (each.count / (count or 1) for each in (self, other))
        deviation = math.hypot(p**0.5 * self.deviation, q**0.5 * other.deviation, (p * q) ** 0.5 * step)
        least, index = np.unique(np.concatenate([self.least, other.least]), return_inverse=True)
        repeats = np.bincount(index, np.concatenate([self.repeats, other.repeats]))[:KEPT_VALUES]
        extent = count, self.gaps + other.gaps, max(self.high, other.high)
        is_whole = self.is_whole and other.is_whole
        return Summary(least[:KEPT_VALUES], repeats, *extent, self.mean + q * step, deviation, is_whole)


def _counts(texts: pa.Array | None) -> Counter[str]:
    if texts is None:
        return Counter()
    distinct, counts = pc.value_counts(texts.drop_null()).flatten()
    return Counter(dict(zip(distinct.to_pylist(), counts.to_pylist(), strict=True)))


@dataclass
class ColumnStats:
    """`cells` counts the cells that are:

    stray: neither a finite number nor missing;  month: a date without its day;
    ordered: a date that reads differently with the month first;  compact: a number such as 20240131;
    code: like C537893 or 207a;  padded: like 007;  long: a whole number that float64 would round;
    dashed: like 50-;  over 100%: such a percentage;  listed: like [0.1, 0.2];
    declared: of a type that says "category". Its entry "half words" measures the strays' total length.
    """

    numbers: Summary
    dates: Summary  # Of the strays that are dates.
    units: Counter[str]
    cells: Counter[str]
    symbols: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, table: Table, name: str) -> tuple["ColumnStats", np.ndarray | None]:
        """Measure a column. If it holds only gaps and numbers without a unit, return their values too."""
        cells, missing = table.cells(name), table.source.options.missing
        if cells.type == pa.string() and (days := parse_iso(cells, missing)) is not None:
            dates = Summary.of(days)
            return cls(Summary(gaps=len(cells)), dates, Counter(), Counter(stray=dates.count)), None
        numbers = parse_column(table, name)
        stats = cls(Summary.of(numbers.values), Summary(), Counter(), Counter())
        stats.cells["declared"] = len(cells) * (
            pa.types.is_dictionary(cells.type) or cells.type == pa.bool_()
        )
        stats.units, stats.symbols = _counts(numbers.units), _counts(numbers.symbols)
        if stats.symbols[PER_CENT]:
            is_share = strings.as_mask(pc.equal(numbers.symbols, PER_CENT))
            stats.cells["over 100%"] = int((np.abs(numbers.values[is_share]) > 1).sum())
        stats.cells["code"] = sum(stats.units[letter] for letter in "abcdeABDE")
        if stats.numbers.count and stats.numbers.is_whole:
            stats._count_whole_numbers(cells, numbers)
        if numbers.is_stray.any():
            stats._count_strays(cells if numbers.is_stray.all() else cells.filter(numbers.is_stray))
        is_plain = not (
            stats.cells["stray"] or stats.units or stats.symbols or numbers.is_unclear is not None
        )
        return stats, numbers.values if is_plain else None

    def _count_whole_numbers(self, cells: pa.Array, numbers: Numbers) -> None:
        if self.numbers.low > 19e6 and self.numbers.high < 21e6:
            self.cells["compact"] = int(np.isfinite(compact_dates(numbers.values)).sum())
        text = strings.split_by_type(cells)[2]
        if text is not None:
            zeros = text.filter(pc.and_(pc.starts_with(text, "0"), numbers.values > 0))
            self.cells["padded"] = int(strings.matching(zeros, r"^\d+$").sum()) if len(zeros) else 0
        if text is not None and self.numbers.low < 0:
            self.cells["dashed"] = int(
                strings.as_mask(pc.ends_with(text.filter(numbers.values < 0), "-")).sum()
            )
        if self.numbers.high >= 2**53 and (text is not None or cells.type == pa.int64()):
            digits = (cells if text is None else text).filter(numbers.values >= 2**53).cast(pa.string())
            self.cells["long"] = int(strings.matching(digits, r"^\s*\d+[1-9]0{0,2}\s*$").sum())

    def _count_strays(self, strays: pa.Array) -> None:
        self.cells["stray"], index = len(strays), np.arange(len(strays))
        if strays.type != MIXED:
            strays, index = strings.factorise(strays)
        repeats, (_, days, text) = np.bincount(index), strings.split_by_type(strays)
        if text is not None:
            self.cells["half words"] = int(2 * (repeats * word_lengths(text)).sum())
            self.cells["code"] += int(repeats[strings.matching(text, _CODE)].sum())
            self.cells["listed"] = int(repeats[strings.matching(text, r"^\[[-\d][^\]]*,.*\]$")].sum())
        if days is not None or (text is not None and strings.any_match(text, _MAY_BE_DATE)):
            dates = parse_dates(strays, ())
            self.dates = Summary.of((days := np.fmin(dates.day_first, dates.month_first))[index])
            self.cells["month"] = int(repeats[~np.isnan(days) & dates.is_month].sum())
            self.cells["ordered"] = int(
                repeats[~np.isnan(days) & (dates.day_first != dates.month_first)].sum()
            )

    def merge(self, other: "ColumnStats") -> "ColumnStats":
        return ColumnStats(**merged(vars(self), vars(other)))

    @property
    def present(self) -> int:
        """The number of cells that are not missing."""
        return self.numbers.count + self.cells["stray"]

    @property
    def unit(self) -> str:
        """The unit on most cells. A rarer one is not a unit, but part of a word such as 5k or 3a."""
        commonest = max(sorted(self.units), key=self.units.__getitem__, default="")
        return commonest if 2 * self._count_of(commonest) > self.present else ""

    def _count_of(self, unit: str) -> int:
        return sum(count for each, count in self.units.items() if singular(each) == singular(unit))

    @property
    def symbol(self) -> str:
        """The commonest symbol. Percentages over 100 have none, as a bare 1.5 could be one of them."""
        commonest = max(sorted(self.symbols), key=self.symbols.__getitem__, default="")
        return "" if self.cells["over 100%"] else commonest

    @property
    def misfits(self) -> int:
        """The number of cells that a column of numbers could not hold."""
        return self.cells["stray"] + self.units.total() - self._count_of(self.unit)

    @property
    def are_dashed_labels(self) -> bool:
        """Whether the dashes make grades such as 2- or bands such as 50-, and not negative amounts."""
        dashed = self.cells["dashed"] * self.numbers.is_whole
        return dashed > 0 and (len(self.numbers.least) <= _MOST_GRADES or dashed == self.numbers.count)


class Tally(NamedTuple):
    """How many cells have each spelling. `counts` is None once there are more than `limit` spellings."""

    counts: Counter[Any] | None
    limit: float

    @classmethod
    def of(cls, table: Table, name: str, limit: float) -> "Tally":
        distinct, index = distinct_cells(table.cells(name))
        if len(distinct) - distinct.null_count > limit:
            return cls(None, limit)
        spellings = distinct.to_pylist() if distinct.type == pa.string() else spell(distinct)
        counts = Counter(dict(zip(spellings, np.bincount(index).tolist(), strict=True)))
        del counts[None]
        if name in table.quoted_na:
            counts.update({QUOTED_NA: (count := int(table.quoted_na[name].sum())), "NA": -count})
        return cls(counts, limit)

    def merge(self, other: "Tally") -> "Tally":
        counts = None if self.counts is None or other.counts is None else self.counts + other.counts
        return Tally(counts if counts is not None and len(counts) <= self.limit else None, self.limit)
