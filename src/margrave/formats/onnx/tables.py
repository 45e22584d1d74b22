"""A table model's encoding as ONNX operators, from a raw value in each column to the estimator's features.

A number is a float, with NaN for a gap. A category is a string. A date is an int64 of seconds since 1970
began, with the least int64 for a gap, which is how NumPy and pandas store one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from margrave.formats.onnx.estimators import Exportable, estimator_ports
from margrave.formats.onnx.graph import Graph, Port
from margrave.formats.svm_record import TOLERANCE
from margrave.runtime.errors import InputError
from margrave.tables.cells.categories import NO_CODE, UNSEEN, Levels
from margrave.tables.cells.text import MISSING, SECONDS_A_DAY
from margrave.tables.columns.schema import MATRIX, Column
from margrave.tables.encoding.parts import FAR, LevelsPart, NumberPart, RampsPart, SparsePart
from margrave.tables.model import TableModel

_NO_DATE = np.iinfo(np.int64).min
_DAYS_IN_400_YEARS = 146_097  # The calendar then repeats.
_ANSWERS = "yes", "no", "y", "n", "true", "false", "t", "f", "1", "0"


class _Scaled(NamedTuple):
    """A feature that is (value - shift) / scale, perhaps softened, and then held between two limits."""

    column: str
    fill: float
    shift: float
    scale: float
    is_softened: bool = False
    low: float = -np.inf
    high: float = np.inf
    is_flag: bool = False  # The feature is instead 1 for a gap, and otherwise 0.


class TableGraph:
    """The `inputs` of a table model, and the way from them to its `outputs`."""

    def __init__(self, model: TableModel, estimator: Exportable, dtype: np.dtype, by_column: bool) -> None:
        self._model, self._estimator, self._columns = model, estimator, model.schema_.used
        if texts := [column.name for column in self._columns if column.kind == "text"]:
            raise InputError(
                f"it reads {', '.join(map(repr, texts))} as text, and ONNX cannot split text into words "
                "as Margrave does. Keep it as .margrave, or train with such columns ignored or as categories"
            )
        kinds = {column.kind for column in self._columns}
        if kinds == {MATRIX} and by_column:
            raise InputError("it was trained on a sparse matrix, whose columns have no names")
        self._takes_matrix = kinds <= {"number", MATRIX} and not by_column
        types = {"number": dtype, "category": np.dtype(object), "date": np.dtype(np.int64)}
        if self._takes_matrix:
            self.inputs = [Port("X", dtype, (model.schema_.matrix_width or len(self._columns),))]
        else:
            self.inputs = [Port(column.name, types[column.kind]) for column in self._columns]
        self._scaled = [each for part in model.encoder_.parts for each in _scaled_features(part)]
        if dtype == np.float32:
            self._require_float32()

    def outputs(self, graph: Graph, *arrays: str) -> dict[str, Port]:
        model, parts = self._model, self._model.encoder_.parts
        if isinstance(parts[0], SparsePart):
            x, unseen = _sparse_features(graph, parts[0], arrays[0]), list[str]()
        else:
            x, unseen = self._features(graph, arrays)
        if model.encoder_.weights is not None:
            x = graph.Mul(x, model.encoder_.weights)
        ports = estimator_ports(graph, self._estimator, x, is_coded=True)
        if "prediction" in ports:
            ports["prediction"] = Port(self._amounts(graph, ports["prediction"].value), graph.dtype)
        elif model.rule_.weights is not None:
            ports |= _under_rule(graph, ports, model.rule_.weights * 1.0)
        if unseen:
            ports["unseen"] = Port(graph.total(graph.position(graph.Concat(*unseen, axis=1)), 1), np.int64)
        return ports

    def _amounts(self, graph: Graph, predictions: str) -> str:
        """`TargetScale.restore`."""
        target = self._model.target_scale_
        scale = float(target.scale if np.isfinite(target.scale) else 0)
        amounts = graph.Add(graph.Mul(predictions, scale), float(target.shift))
        amounts = _clipped(graph, amounts, -np.inf, float(target.ceiling))
        if target.offset is not None:
            amounts = graph.Sub(graph.Exp(amounts), float(target.offset))
        return _clipped(graph, amounts, float(target.floor), np.inf)

    def _features(self, graph: Graph, arrays: tuple[str, ...]) -> tuple[str, list[str]]:
        """The features, and for each category column whether its value is one that training never saw."""
        kinds = {column.name: column.kind for column in self._columns}
        numeric = {name: at for at, name in enumerate(name for name in kinds if kinds[name] != "category")}
        values: dict[str, str] = {}
        if self._takes_matrix:
            numbers = arrays[0]
        else:
            for column, array in zip(self._columns, arrays, strict=True):
                if column.kind == "category":
                    array = graph.look_up(array, self._spellings(column), UNSEEN)
                values[column.name] = graph.Unsqueeze(array, axes=[1])
            floats = [
                _days(graph, values[name]) if kinds[name] == "date" else values[name] for name in numeric
            ]
            numbers = graph.Concat(*floats, axis=1) if floats else ""

        encoder = self._model.encoder_
        blocks = [_scaled(graph, self._scaled, numbers, numeric)] if self._scaled else []
        for part in encoder.parts:
            if isinstance(part, LevelsPart):
                kind = kinds[part.column]
                own = (
                    graph.Gather(numbers, [numeric[part.column]], axis=1)
                    if kind == "number"
                    else values[part.column]
                )
                levels = _levels(graph, part, own, kind)
                blocks.append(_level_features(graph, part, levels, encoder.style in ("frame", "binned")))
        # The numbers were done together, so the features are now put back in the order of their parts.
        is_level = np.repeat(
            [isinstance(part, LevelsPart) for part in encoder.parts], list(map(encoder.width, encoder.parts))
        )
        x = graph.Gather(graph.Concat(*blocks, axis=1), is_level.argsort(kind="stable").argsort(), axis=1)
        return x, [graph.Equal(values[name], UNSEEN) for name in kinds if kinds[name] == "category"]

    def _spellings(self, column: Column) -> dict[str, int]:
        """The codes that the model itself gives to the usual spellings of a column's levels and gaps."""
        missing = self._model.as_table({"": [""]}).source.options.missing
        stems = {*column.levels, *MISSING, *missing, *_ANSWERS}
        stems |= {
            level.removesuffix(".0").lstrip("0") + ending
            for level in column.levels
            if level[-1:].isdigit()
            for ending in ("", ".0")
        }
        cased = {
            change(stem)
            for stem in stems
            for change in (str, str.lower, str.upper, str.title, str.capitalize)
        }
        spellings = sorted(cased | {form.format(each) for each in stems for form in (" {}", "{} ", "{}.")})
        codes, _ = Levels(column.levels, column.keeps_case).match(pa.array(spellings), missing)
        return {
            each: code
            for each, code in zip(spellings, codes.tolist(), strict=True)
            if code < len(column.levels)
        }

    def _require_float32(self) -> None:
        """Refuse a column whose values differ too little, for their size, to survive being rounded."""
        target = self._model.target_scale_
        spreads = {"the target": (target.shift, target.scale)}
        for part in self._model.encoder_.parts:
            if isinstance(part, NumberPart):
                spreads[f"column {part.column!r}"] = part.shift, part.scale
            elif isinstance(part, RampsPart):
                spreads[f"column {part.column!r}"] = part.knots.mean(), np.ptp(part.knots) / part.width
        for name, (centre, spread) in spreads.items():
            if np.spacing(np.float32(abs(centre))) > TOLERANCE * spread:
                raise InputError(
                    f"float32 cannot tell apart the values of {name}, which vary by {spread:.3g} around "
                    f"{centre:.10g}. Subtract a constant from them, or keep float64"
                )


def _under_rule(graph: Graph, ports: dict[str, Port], weights: np.ndarray) -> dict[str, Port]:
    """The label and the scores when each class's probability counts `weights` times."""
    label, scores, shifts = ports["label"], ports["scores"], np.log(weights)
    winner = graph.winner(graph.Mul(ports["probabilities"].value, weights))
    has_no_answer = graph.Equal(label.value, len(weights))
    return {
        "label": label._replace(value=graph.Where(has_no_answer, label.value, winner)),
        "scores": scores._replace(value=graph.Add(scores.value, shifts if scores.shape else np.diff(shifts))),
    }


def _days(graph: Graph, seconds: str) -> str:
    return graph.Where(
        graph.Equal(seconds, _NO_DATE), np.nan, graph.Div(graph.number(seconds), float(SECONDS_A_DAY))
    )


def _scaled_features(part: object) -> Iterator[_Scaled]:
    if isinstance(part, RampsPart):
        for start, length in zip(part.knots, np.diff(part.knots), strict=False):
            yield _Scaled(part.column, part.fill, start, length, low=0.0, high=1.0)
    elif isinstance(part, NumberPart):
        low = 0.0 if part.stays_positive else -np.inf
        yield (value := _Scaled(part.column, part.fill, part.shift, part.scale, part.softened, low))
        if part.flags_gaps:
            yield value._replace(is_flag=True)


def _scaled(graph: Graph, features: list[_Scaled], numbers: str, place: dict[str, int]) -> str:
    """All these features at once, from a matrix that has each column at its `place`."""
    names, *settings = zip(*features, strict=True)
    fill, shift, scale, is_softened, low, high, is_flag = np.array(settings, float)
    x = graph.Gather(numbers, [place[name] for name in names], axis=1)
    is_gap = graph.IsNaN(x)
    z = graph.Div(graph.Sub(graph.Where(is_gap, fill, x), shift), scale)
    if is_softened.any():
        z = graph.Where(is_softened > 0, _arcsinh(graph, z), z)
    z = _clipped(graph, z, low, high)
    return graph.Where(is_flag > 0, graph.number(is_gap), z) if is_flag.any() else z


def _arcsinh(graph: Graph, z: str) -> str:
    """ONNX Runtime has no Asinh for float64. Past 1e9, √(z² + 1) rounds to |z|, and z² might overflow."""
    size = graph.Abs(z)
    root = graph.Where(graph.Greater(size, 1e9), size, graph.Sqrt(graph.Add(graph.Mul(z, z), 1.0)))
    return graph.Mul(graph.Sign(z), graph.Log(graph.Add(size, root)))


def _clipped(graph: Graph, z: str, low: np.ndarray | float, high: np.ndarray | float) -> str:
    """Unlike ONNX's Min and Max, this keeps a NaN in every runtime."""
    z = graph.Where(graph.Less(z, low), low, z) if np.isfinite(low).any() else z
    return graph.Where(graph.Greater(z, high), high, z) if np.isfinite(high).any() else z


def _levels(graph: Graph, part: LevelsPart, values: str, kind: str) -> str:
    """`LevelsPart.levels`. A date is worked on in whole seconds, so that no precision can move it."""
    if kind == "category":
        return values
    is_gap = graph.IsNaN(values) if kind == "number" else graph.Equal(values, _NO_DATE)
    if part.aspect == "bin":
        edges = np.asarray(part.edges, float)
        edges = edges if kind == "number" else np.ceil((edges * SECONDS_A_DAY).round(3)).astype(np.int64)
        levels = graph.total(graph.position(graph.GreaterOrEqual(values, edges)), 1, keep=True)
        return graph.Where(is_gap, NO_CODE, levels)

    def wrapped(period: int, unit: int) -> str:
        """How many whole units into its period each moment is. ONNX's Mod is never negative."""
        return graph.Div(graph.Mod(values, period), unit)

    if part.aspect == "hour":
        levels = wrapped(SECONDS_A_DAY, 3600)
    elif part.aspect == "weekday":
        levels = graph.Gather(part.levels(np.arange(7.0)), wrapped(7 * SECONDS_A_DAY, SECONDS_A_DAY))
    else:
        levels = _month(graph, wrapped(_DAYS_IN_400_YEARS * SECONDS_A_DAY, SECONDS_A_DAY))
    return graph.Where(is_gap, NO_CODE, levels)


def _month(graph: Graph, days: str) -> str:
    """The month from 0, of days since 1970 began. In a year that starts in March, a leap day comes last."""
    day = graph.Mod(graph.Add(days, 719_468), _DAYS_IN_400_YEARS)  # Counted from 1 March of the year 0.
    # A century has 36,524¼ days on average, and a year within it 365¼. Counting in quarters keeps them whole.
    for quarters in _DAYS_IN_400_YEARS, 1461:
        day = graph.Div(graph.Mod(graph.Add(graph.Mul(day, 4), 3), quarters), 4)
    # From March on, five months take 153 days.
    return graph.Mod(graph.Add(graph.Div(graph.Add(graph.Mul(day, 5), 2), 153), 2), 12)


def _level_features(graph: Graph, part: LevelsPart, levels: str, as_code: bool) -> str:
    """A feature for each level, or `as_code` the level's own number, which a Bayes model looks up."""
    if as_code:
        return graph.number(levels)
    matches = graph.number(graph.Equal(levels, part.seen))
    if not part.flags_unseen:
        return matches
    is_unseen = graph.And(
        graph.Less(graph.total(matches, 1, keep=True), 0.5), graph.Not(graph.Equal(levels, NO_CODE))
    )
    return graph.Concat(matches, graph.Mul(graph.number(is_unseen), FAR), axis=1)


def _sparse_features(graph: Graph, part: SparsePart, matrix: str) -> str:
    x = graph.Gather(matrix, np.asarray(part.kept), axis=1)
    if part.tf_idf:
        x = graph.Where(graph.GreaterOrEqual(x, 1.0), graph.Add(graph.Log(graph.Max(x, 1.0)), 1.0), x)
    if part.weights is not None:
        x = graph.Mul(x, part.weights)
    if part.tf_idf:
        lengths = graph.Sqrt(graph.total(graph.Mul(x, x), 1, keep=True))
        x = graph.Div(x, graph.Where(graph.Greater(lengths, 0.0), lengths, 1.0))
    return x
