"""A table model's encoding as ONNX operators, from a raw value in each column to the estimator's features.

A number is a float, with NaN for a gap. A category is a string. A date is an int64 of seconds since 1970
began, with the least int64 for a gap, which is how NumPy and pandas store one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from margrave.bayes.base import BayesClassifier
from margrave.bayes.gaussians import FullGaussians
from margrave.formats.onnx.estimators import Exportable, estimator_ports
from margrave.formats.onnx.graph import Graph, Port
from margrave.formats.onnx.precision import require_float32
from margrave.formats.svm_record import TOLERANCE
from margrave.runtime.errors import InputError
from margrave.tables.cells.categories import NO_CODE, UNSEEN, Levels
from margrave.tables.cells.dates import parse_dates
from margrave.tables.cells.numbers import PLAIN, parse_numbers
from margrave.tables.cells.text import MISSING, SECONDS_A_DAY, floats_where
from margrave.tables.columns.schema import MATRIX, Column
from margrave.tables.encoding.parts import FAR, LevelsPart, NumberPart, RampsPart, SparsePart
from margrave.tables.model import TableModel
from margrave.tables.table import listed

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
        self._numbers = {column.name for column in self._columns if column.kind == "number"}
        self._missing = model.as_table({"": [""]}).source.options.missing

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
            numbers = self._with_gaps(graph, arrays[0])
        else:
            for column, array in zip(self._columns, arrays, strict=True):
                if column.kind == "category":
                    array = graph.look_up(array, self._spellings(column), UNSEEN)
                elif column.kind == "number":
                    array = self._with_gaps(graph, array)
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
        """The model's own codes for the spellings that training saw, and for the usual others."""
        missing = self._missing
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
        padded = {form.format(each) for each in stems for form in (" {}", "{} ", "{}.")}
        spellings = sorted({*cased, *padded, *column.spellings})
        codes, _ = Levels(column.levels, column.keeps_case).match(pa.array(spellings), missing)
        return {
            each: code
            for each, code in zip(spellings, codes.tolist(), strict=True)
            if code < len(column.levels)
        }

    def require_float32(self) -> float:
        """Return the most that float32 moves an answer, in the encoding and the estimator together."""
        encoder, target = self._model.encoder_, self._model.target_scale_
        _rounding("the target", np.array([target.shift]), np.array([target.scale]))
        blur = np.zeros(sum(map(encoder.width, encoder.parts)))
        for part, span in encoder.spans():
            name = f"column {part.column!r}"
            if isinstance(part, NumberPart):
                shift, scale = np.array([[part.shift], [part.scale]])
                # A number that is passed on as it is gets rounded in the estimator's own check.
                blur[span.start] = 0 if np.isnan(part.fill) else _rounding(name, shift, scale)[0]
            elif isinstance(part, RampsPart):
                blur[span] = _rounding_between(name, part.knots)
            elif isinstance(part, LevelsPart) and part.edges is not None and part.column in self._numbers:
                _require_bins(name, part.edges)
        return require_float32(
            self._estimator, True, blur if encoder.weights is None else blur * encoder.weights
        )

    def caveats(self) -> Iterator[str]:
        """The gaps that the model takes and the graph cannot."""
        model, estimator = self._model, self._estimator
        unfilled = [each.column for each in self._scaled if np.isnan(each.fill)]
        scorers = estimator.export_scorers()[1] if isinstance(estimator, BayesClassifier) else []
        if unfilled and any(isinstance(scorer, FullGaussians) for _, scorer in scorers):
            yield (
                f"In ONNX, a gap in {listed(unfilled)} stops the run, because the graph cannot leave a "
                "column out of a full Gaussian. Fill the gaps first, or train a model such as NaiveBayes."
            )
        if not self._missing:
            return
        # The model knows these gaps only by their spelling, which a number or a date no longer has.
        cells = pa.array(self._missing)
        numbers, dates = parse_numbers(cells, model.decimal or ".", ()).values, parse_dates(cells, ())
        is_lost = {
            "number": ~np.isnan(numbers) & ~np.isin(numbers, self._gap_codes()),
            "date": ~np.isnan(np.fmin(dates.day_first, dates.month_first)),
        }
        for kind, mask in is_lost.items():
            if mask.any() and (names := [column.name for column in self._columns if column.kind == kind]):
                yield (
                    f"In ONNX, {listed(cells.filter(mask).to_pylist())} would count as a {kind} in "
                    f"{listed(names)}. Give it as a gap: NaN for a number, and NaT for a date."
                )

    def _gap_codes(self) -> list[float]:
        """The numbers, such as -999, that the model reads as a gap."""
        candidates = np.unique([*floats_where(pa.array([*self._missing, ""]), PLAIN), -np.inf, np.inf])
        read = parse_numbers(pa.array(candidates), ".", self._missing)
        return candidates[np.isnan(read.values) & ~read.is_stray & ~np.isnan(candidates)].tolist()

    def _with_gaps(self, graph: Graph, numbers: str) -> str:
        for code in self._gap_codes():
            numbers = graph.Where(graph.Equal(numbers, code), np.nan, numbers)
        return numbers


def _rounding(name: str, centres: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """float32's step at each centre, as a share of the spread there. Too large a share is refused."""
    with np.errstate(over="ignore", invalid="ignore"):
        shares = np.nan_to_num(np.spacing(np.abs(centres).astype(np.float32)) / spreads, nan=np.inf)
    if (shares > TOLERANCE).any():
        worst = shares.argmax()
        raise InputError(
            f"float32 cannot tell apart the values of {name}, which vary by {spreads[worst]:.3g} around "
            f"{centres[worst]:.10g}. Subtract a constant from them, or keep float64"
        )
    return shares


def _rounding_between(name: str, points: np.ndarray) -> np.ndarray:
    """`_rounding` in each interval between knots or bin edges."""
    return _rounding(name, np.where(-points[:-1] > points[1:], points[:-1], points[1:]), np.diff(points))


def _require_bins(name: str, edges: np.ndarray) -> None:
    """The lowest bin's width is not known, so there float32 must at least keep whole numbers apart."""
    _rounding_between(name, edges)
    if len(edges) == 1:
        _rounding(name, edges, np.ones(1))
    elif len(edges) and abs(edges[0]) > 2**24:
        raise InputError(
            f"float32 cannot tell apart whole values of {name} around {edges[0]:.10g}, where a bin ends. "
            "Use a larger unit, subtract a constant, or keep float64"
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
