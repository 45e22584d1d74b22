"""Building an ONNX graph as one writes NumPy: `graph.Exp(graph.Mul(x, -gamma))`."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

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
_MOST_BYTES = 2**31 - 2**24  # Protocol Buffers' limit, less room for the nodes.

# By name, each output's value and its shape after the first axis. "label" is a position among the classes.
Outputs = dict[str, tuple[str, tuple[int, ...]]]


class Graph:
    """A graph under construction, with a method for each ONNX operator.

    An operator returns the name of its result. Arguments that are not names become constants, which are
    float64 or int64.
    """

    def __init__(self, outer: "Graph | None" = None) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._bytes = 0
        self._root: Graph = self if outer is None else outer._root
        self._names: Iterator[str] = map("v{}".format, itertools.count())

    def __getattr__(self, operator: str) -> Callable[..., str]:
        if not operator[0].isupper():
            raise AttributeError(operator)
        return partial(self._node, operator)

    def _node(self, operator: str, *inputs: "str | Matrix | float", **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        output = next(self._root._names)
        self._nodes.append(onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def constant(self, value: "Matrix | float") -> str:
        root = self._root
        root._bytes += self.require_room(np.shape(value))
        array = dense(value)
        if array.dtype.kind in "iu":
            array = array.astype(np.int64)
        root._constants.append(onnx.numpy_helper.from_array(array, name := next(root._names)))
        return name

    def require_room(self, shape: tuple[int, ...]) -> int:
        """Return the bytes that a constant of this shape takes, unless the file has no room for them."""
        if self._root._bytes + (size := 8 * math.prod(shape)) > _MOST_BYTES:
            raise InputError(
                "as dense arrays it is over the 2 GB that an ONNX file can hold. Keep it as .margrave"
            )
        return size

    def zeros_by_row(self, x: str) -> str:
        """A column of zeros, with one for each row of x."""
        shape = self.Concat(self.Shape(x, end=1), [1], axis=0)
        return self.ConstantOfShape(shape, value=onnx.numpy_helper.from_array(np.zeros(1)))

    def position(self, value: str) -> str:
        return self.Cast(value, to=onnx.TensorProto.INT64)

    def number(self, condition: str) -> str:
        """1.0 where true, and 0.0 elsewhere."""
        return self.Cast(condition, to=onnx.TensorProto.DOUBLE)

    def total(self, value: str, axis: int, keep: bool = False) -> str:
        return self.ReduceSum(value, [axis], keepdims=int(keep))

    def winner(self, scores: str) -> str:
        """The column of each row's highest score, the first on a tie."""
        return self.ArgMax(scores, axis=1, keepdims=0)

    def each(self, step: Callable[..., str], *arrays: np.ndarray | str) -> str:
        """Stack `step(graph, *items)` over the arrays' first axis, with one item in memory at a time."""
        body = Graph(self)
        items = [next(self._root._names) for _ in arrays]
        inner = body._finish(
            [_described(item) for item in items], [_described(body.Identity(step(body, *items)))]
        )
        return self.Scan(*arrays, body=inner, num_scan_inputs=len(arrays))

    def repeat(self, step: Callable[["Graph", str], tuple[str, str]], start: str, most: int) -> str:
        """Apply `step(graph, value) -> (whether to go on, next value)` up to `most` times."""
        body, kinds = Graph(self), onnx.TensorProto
        count, going, value = (next(self._root._names) for _ in range(3))
        goes_on, following = step(body, value)
        inputs = [_described(count, kinds.INT64, []), _described(going, kinds.BOOL, []), _described(value)]
        inner = body._finish(inputs, [_described(goes_on, kinds.BOOL, []), _described(following)])
        return self.Loop(most, np.True_, start, body=inner)

    def _finish(
        self, inputs: list[onnx.ValueInfoProto], outputs: list[onnx.ValueInfoProto]
    ) -> onnx.GraphProto:
        return onnx.helper.make_graph(self._nodes, next(self._root._names), inputs, outputs, self._constants)

    def model(
        self, width: int, outputs: dict[str, tuple[str, DTypeLike, tuple[int, ...]]]
    ) -> onnx.ModelProto:
        """The model that takes `X`. Each output is a value, its dtype and its shape after the first axis."""
        described = []
        for name, (value, dtype, shape) in outputs.items():
            self._nodes.append(onnx.helper.make_node("Identity", [value], [name]))
            kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
            described.append(_described(name, kind, ["rows", *shape]))
        graph = self._finish([_described("X", shape=["rows", width])], described)
        opsets = [onnx.helper.make_opsetid("", OPSET)]
        return onnx.helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="margrave"
        )


def _described(
    name: str, kind: int = onnx.TensorProto.DOUBLE, shape: Sequence[int | str] | None = None
) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(name, kind, shape)
