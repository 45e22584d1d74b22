"""What the training rows were like, and which columns of a later table are far from that."""

from dataclasses import dataclass

import numpy as np

from margrave.tables.columns.schema import Schema, Values
from margrave.tables.encoding.encoder import Encoder
from margrave.tables.encoding.parts import SparsePart

TAIL = 0.02  # Of a column's training values, this share is below its usual range, and as many are above.
FEWEST_ROWS, FEWEST_WORDS = 5, 10  # Fewer could be unusual by chance.
_FAR = 10  # Even one value counts if it is this many times the range, or the largest value, beyond the range.
_USUAL_GAPS = 0.1
_CHECKED_ROWS = 2000  # Of each batch, evenly spaced.


@dataclass
class Profile:
    """For each column of numbers: its usual range, and its share of gaps. A change of unit leaves zeros as
    they are, so they do not count. `reference` is the mean of the features, with which a row's reasons
    compare it. `unknown` is each text column's share of words that the encoder leaves out.
    """

    lows: np.ndarray
    highs: np.ndarray
    gaps: np.ndarray
    reference: np.ndarray | None = None
    unknown: np.ndarray | None = None

    @classmethod
    def of(cls, schema: Schema, encoder: Encoder, sample: Values) -> "Profile":
        reference = None
        if encoder.style == "scaled":
            reference = np.asarray(encoder.transform(sample)[0].mean(axis=0)).ravel()
            for part, span in encoder.spans():
                reference[span] *= not isinstance(part, SparsePart)
        numbers = _numbers(schema, sample)
        ordered = np.sort(np.where(numbers == 0, np.nan, numbers))
        last = np.count_nonzero(~np.isnan(ordered), axis=1) - 1
        outer, columns = (TAIL * last).astype(int), np.arange(len(ordered))
        lows, highs = ordered[columns, outer], ordered[columns, last - outer]
        unknown, words = _count_words(_texts(encoder), sample).T
        return cls(lows, highs, np.isnan(numbers).mean(axis=1), reference, unknown / np.maximum(words, 1))

    def suits(self, schema: Schema, encoder: Encoder, width: int) -> bool:
        return (
            (self.reference is None or len(self.reference) == width)
            and (self.unknown is None or len(self.unknown) == len(_texts(encoder)))
            and len(self.lows) == len(self.highs) == len(self.gaps) == len(_numeric(schema))
        )


def _texts(encoder: Encoder) -> list[SparsePart]:
    return [part for part in encoder.parts if isinstance(part, SparsePart) and part.words]


def _count_words(texts: list[SparsePart], values: Values) -> np.ndarray:
    """For each column of text, how many of its words are unknown, and how many there are."""
    counts = np.zeros((len(texts), 2))
    for at, part in enumerate(texts):
        words = values[part.column]
        uses = np.bincount(words.sequence.indices, minlength=words.shape[1])
        counts[at] = uses @ (part.positions(words.vocabulary.to_pylist()) < 0), uses.sum()
    return counts


def _numeric(schema: Schema) -> list[str]:
    return [column.name for column in schema.used if column.kind == "number"]


def _numbers(schema: Schema, values: Values, step: int = 1) -> np.ndarray:
    """A row for each column of numbers."""
    return np.array([values[name][::step] for name in _numeric(schema)] or np.empty((0, 1)))


class DriftWatch:
    """Counts the unusual values in a table's batches."""

    def __init__(self, schema: Schema, encoder: Encoder, profile: Profile | None) -> None:
        self._schema, self._profile = schema, profile
        self._texts = _texts(encoder)
        self._words = np.zeros((len(self._texts), 2))
        usual = None if profile is None else profile.unknown
        self._usually_unknown = np.zeros(len(self._texts)) if usual is None else usual
        self._counts, self._rows = np.zeros((5, len(_numeric(schema)))), 0

    def see(self, values: Values) -> None:
        self._words += _count_words(self._texts, values)
        if self._profile is not None and len(self._profile.lows):
            step = 1 + next(iter(values.values())).shape[0] // _CHECKED_ROWS
            numbers = _numbers(self._schema, values, step).T
            sizes, lows, highs = (
                np.where(numbers == 0, np.nan, numbers),
                self._profile.lows,
                self._profile.highs,
            )
            with np.errstate(over="ignore", invalid="ignore"):
                reach = _FAR * np.max([highs - lows, np.abs(lows), np.abs(highs)], axis=0)
                is_far = (sizes < lows - reach) | (sizes > highs + reach)
            marks = [sizes < lows, sizes > highs, is_far, ~np.isnan(sizes), np.isnan(numbers)]
            self._counts, self._rows = (
                self._counts + step * np.sum(marks, axis=1),
                self._rows + step * len(numbers),
            )

    def findings(self) -> dict[str, str]:
        """A sentence on each column in which most values are unusual."""
        found = {
            part.column: f"Column {part.column!r} is unlike the training text: the model does not know "
            f"{unknown / words:.0%} of its words."
            for part, (unknown, words), usual in zip(
                self._texts, self._words, self._usually_unknown, strict=True
            )
            if words * (1 - usual) >= FEWEST_WORDS and 2 * unknown > words * (1 + usual)
        }
        if (profile := self._profile) is None:
            return found
        for at, (name, (below, above, far, sized, gaps)) in enumerate(
            zip(_numeric(self._schema), self._counts.T, strict=True)
        ):
            if 2 * (far if sized < FEWEST_ROWS else max(below, above)) > sized:
                found[name] = (
                    f"Column {name!r} has moved far from training: {max(below, above) / sized:.0%} of its "
                    f"values are {'below' if below > above else 'above'} the usual range, "
                    f"{profile.lows[at]:.6g} to {profile.highs[at]:.6g}. Check its unit."
                )
            elif 2 * gaps > self._rows >= FEWEST_ROWS and profile.gaps[at] < _USUAL_GAPS:
                found[name] = (
                    f"Column {name!r} is empty in {gaps / self._rows:.0%} of the rows, and was in "
                    f"{profile.gaps[at]:.0%} of the training rows."
                )
        return found
