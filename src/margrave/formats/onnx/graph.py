"""Building an ONNX graph as one writes NumPy: `graph.Exp(graph.Mul(x, -gamma))`."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from margrave.kernels.rows import dense
from margrave.runtime.aliases import Matrix
from margrave.runtime.errors import InputError
from margrave.runtime.extras import require

if TYPE_CHECKING:
    import onnx
else:
    onnx = require("onnx", "onnx", "Writing an ONNX file")

OPSET, IR_VERSION = 17, 8  # Those of ONNX 1.12, which runtimes have read since 2022.
OLDEST_OPSET = 12
ML_DOMAIN, _ML_OPSET = "ai.onnx.ml", 2
# The opset from which each of these operators takes its axes as an input, and not as an attribute.
_AXES_AS_INPUT = {"ReduceSum": 13, "Squeeze": 13, "Unsqueeze": 13, "ReduceMax": 18}
_MOST_BYTES = 2**31 - 2**24  # Protocol Buffers' limit, less room for the nodes.
_BLOCK_VALUES = 2**18  # The numbers in one block's widest array. It then stays in the processor's cache.
_LEAST_BLOCK_ROWS = 32  # With fewer, a matrix product would wait on memory.
_NARROW = 256  # A graph that holds no more numbers than this for each row takes all rows at once.

# By name, each output's value and its shape after the first axis. "label" is a position among the classes.
Outputs = dict[str, tuple[str, tuple[int, ...]]]


class Port(NamedTuple):
    """A model's input or output: its value in the graph, its type, and its shape after the first axis."""

    value: str
    dtype: DTypeLike
    shape: tuple[int, ...] = ()


class Graph:
    """A graph under construction, with a method for each ONNX operator.

    An operator returns the name of its result. Arguments that are not names become constants, which are
    int64 or have the graph's `dtype`. Every name starts with `prefix`.
    """

    def __init__(self, dtype: DTypeLike = np.float64, opset: int = OPSET, prefix: str = "margrave/") -> None:
        self.dtype, self.opset = np.dtype(dtype), opset
        self.largest = float(np.finfo(self.dtype.name).max)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._root = self  # It holds the constants of all the graphs inside it.
        self._bytes = self._widest = 0
        self._domains = {"": opset}
        self._names: Iterator[str] = (f"{prefix}{number}" for number in itertools.count())

    def _inner(self) -> "Graph":
        body = Graph(self.dtype, self.opset)
        body._root, body._names = self._root, self._names
        return body

    def __getattr__(self, operator: str) -> Callable[..., str]:
        if not operator[0].isupper():
            raise AttributeError(operator)
        return partial(self._node, operator)

    def _node(self, operator: str, *inputs: "str | Matrix | float", **attributes: Any) -> str:
        return self._node_with_outputs(operator, 1, *inputs, **attributes)[0]

    def _node_with_outputs(
        self, operator: str, count: int, *inputs: "str | Matrix | float", **attributes: Any
    ) -> list[str]:
        if "axes" in attributes and self.opset >= _AXES_AS_INPUT[operator]:
            inputs = *inputs, attributes.pop("axes")
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        outputs = [next(self._names) for _ in range(count)]
        self.nodes.append(onnx.helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def constant(self, value: "Matrix | float") -> str:
        root = self._root
        root._bytes += self.require_room(np.shape(value))
        array = dense(value)
        with np.errstate(over="ignore"):
            array = array.astype(
                {"i": np.int64, "u": np.int64, "f": self.dtype}.get(array.dtype.kind, array.dtype)
            )
        # A row's values are about as many as the positions in an index, or the longest side of a table.
        root._widest = max(
            root._widest, array.size if array.dtype.kind == "i" else max(array.shape, default=0)
        )
        root.constants.append(onnx.numpy_helper.from_array(array, name := next(self._names)))
        return name

    def require_room(self, shape: tuple[int, ...]) -> int:
        """Return the bytes that a constant of this shape takes, unless the file has no room for them."""
        if self._root._bytes + (size := self.dtype.itemsize * math.prod(shape)) > _MOST_BYTES:
            raise InputError(
                "as dense arrays it is over the 2 GB that an ONNX file can hold. Keep it as .margrave"
            )
        return size

    def row_count(self, x: str) -> str:
        """The length of x's first axis, as a list of one number."""
        return self.Gather(self.Shape(x), [0])

    def zeros_by_row(self, x: str) -> str:
        """A column of zeros, with one for each row of x."""
        shape = self.Concat(self.row_count(x), [1], axis=0)
        return self.ConstantOfShape(shape, value=onnx.numpy_helper.from_array(np.zeros(1, self.dtype)))

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.Cast(value, to=_kind(dtype))

    def position(self, value: str) -> str:
        return self.cast(value, np.int64)

    def number(self, value: str) -> str:
        """The value in the graph's precision. A condition gives 1.0 where true, and 0.0 elsewhere."""
        return self.cast(value, self.dtype)

    def total(self, value: str, axis: int, keep: bool = False) -> str:
        return self.ReduceSum(value, axes=[axis], keepdims=int(keep))

    def winner(self, scores: str) -> str:
        """The column of each row's highest score, the first on a tie."""
        return self.ArgMax(scores, axis=1, keepdims=0)

    def look_up(self, text: str, table: Mapping[str, int], default: int) -> str:
        self._root._domains[ML_DOMAIN] = _ML_OPSET
        keys, values = list(table), list(table.values())
        return self.LabelEncoder(
            text, keys_strings=keys, values_int64s=values, default_int64=default, domain=ML_DOMAIN
        )

    def each(self, step: Callable[..., str], *arrays: np.ndarray | str) -> str:
        """Stack the vectors `step(graph, *items)` over the arrays' first axis, one item in memory at a time.

        ONNX Runtime must know the result's rank, and cannot infer it after some of skl2onnx's operators.
        """
        body, items = self._inner(), [next(self._names) for _ in arrays]
        result = body.Identity(step(body, *items))
        inner = body._finish(
            [_described(item, self.dtype) for item in items], [_described(result, self.dtype, [None])]
        )
        return self.Scan(*arrays, body=inner, num_scan_inputs=len(arrays))

    def repeat(self, step: Callable[["Graph", str], tuple[str, str]], start: str, most: int) -> str:
        """Apply `step(graph, value) -> (whether to go on, next value)` up to `most` times."""
        body = self._inner()
        count, going, value = (next(self._names) for _ in range(3))
        goes_on, following = step(body, value)
        inputs = [_described(count, np.int64, []), _described(going, bool, []), _described(value, self.dtype)]
        inner = body._finish(inputs, [_described(goes_on, bool, []), _described(following, self.dtype)])
        return self.Loop(most, np.True_, start, body=inner)

    def in_blocks(self, step: Callable[..., dict[str, Port]], *arrays: str) -> dict[str, Port]:
        """`step(graph, *arrays)`, on a few rows at a time, so that the working memory stays fixed."""
        body, blocks = self._inner(), [next(self._names) for _ in arrays]
        ports = step(body, *blocks)
        if self._root._widest <= _NARROW:
            for array, block in zip(arrays, blocks, strict=True):
                self.nodes.append(onnx.helper.make_node("Identity", [array], [block]))
            self.nodes += body.nodes
            return ports
        # A loop's results must all have one size, so the last block repeats the last row to fill up.
        rows, most = self.row_count(arrays[0]), max(_BLOCK_VALUES // self._root._widest, _LEAST_BLOCK_ROWS)
        count = self.Max(self.Div(self.Add(rows, most - 1), most), 1)
        size = self.Div(self.Add(rows, self.Sub(count, 1)), count)
        places, last = self.Range(0, self.Squeeze(size, axes=[0]), 1), self.Sub(rows, 1)
        head, number, going = self._inner(), next(self._names), next(self._names)
        chosen = head.Min(head.Add(places, head.Mul(number, size)), last)
        for array, block in zip(arrays, blocks, strict=True):
            head.nodes.append(onnx.helper.make_node("Gather", [array, chosen], [block]))
        body.nodes[:0] = head.nodes
        results = [_described(body.Reshape(port.value, [-1]), port.dtype, [None]) for port in ports.values()]
        inputs = [_described(number, np.int64, []), _described(going, bool, [])]
        inner = body._finish(inputs, [_described(body.Identity(going), bool, []), *results])
        stacks = self._node_with_outputs(
            "Loop", len(ports), self.Squeeze(count, axes=[0]), np.True_, body=inner
        )
        return {
            name: port._replace(value=self.Slice(self.Reshape(stack, [-1, *port.shape]), [0], rows, [0]))
            for (name, port), stack in zip(ports.items(), stacks, strict=True)
        }

    def _finish(
        self, inputs: list[onnx.ValueInfoProto], outputs: list[onnx.ValueInfoProto]
    ) -> onnx.GraphProto:
        return onnx.helper.make_graph(self.nodes, next(self._names), inputs, outputs, self.constants)

    def model(self, inputs: Sequence[Port], outputs: Mapping[str, Port]) -> onnx.ModelProto:
        """The whole model. An input's value is its name, and an output's name gives way to an input's."""
        taken, named = {port.value for port in inputs}, []
        for name, port in outputs.items():
            while name in taken:
                name += "_"
            self.nodes.append(onnx.helper.make_node("Identity", [port.value], [name]))
            named.append(port._replace(value=name))
        graph = self._finish(
            *(
                [_described(name, dtype, ["rows", *shape]) for name, dtype, shape in each]
                for each in (inputs, named)
            )
        )
        opsets = [onnx.helper.make_opsetid(*pair) for pair in self._domains.items()]
        return onnx.helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="margrave"
        )


def _kind(dtype: DTypeLike) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _described(
    name: str, dtype: DTypeLike, shape: Sequence[int | str | None] | None = None
) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(name, _kind(dtype), shape)
