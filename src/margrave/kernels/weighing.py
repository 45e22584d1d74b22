"""Sums over kernel values that are at hand, rounded exactly as `products.multiply` rounds them.

So a query's result does not depend on the route, nor therefore on the other queries that come with it.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from margrave.kernels.rows import SparseRows
from margrave.runtime.jit import jit, jit_inline
from margrave.runtime.simd import item


@intrinsic
def _fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`simd.fma` for single numbers, in the precision of `c`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        kind = values[0].type
        function = builder.module.declare_intrinsic("llvm.fmuladd", [kind], ir.FunctionType(kind, [kind] * 3))
        return builder.call(function, values)

    return c(c, c, c), emit


@jit
def weigh(by_output: SparseRows, values: np.ndarray) -> np.ndarray:
    """Outputs × queries, from sparse outputs × vectors weights and queries × vectors kernel values."""
    out = np.empty((len(by_output.squares), len(values)))
    for query in range(len(values)):
        for output in range(len(out)):
            out[output, query] = weigh_one(by_output, output, values[query])
    return out


@jit_inline
def weigh_one(by_output: SparseRows, output: int, values: np.ndarray) -> float:
    """One output for one query. A lone output is four interleaved sums, which do not wait for one another."""
    weights, sources = by_output.data, by_output.indices
    first, last = item(by_output.indptr, output), item(by_output.indptr, output + 1)
    a = b = c = d = 0.0
    if len(by_output.squares) == 1:
        for at in range(first, last):
            a, b, c, d = b, c, d, _fma(item(weights, at), item(values, item(sources, at)), a)
        return (a + c) + (b + d)  # This sum is the same for every rotation of the four.
    for at in range(first, last):
        a = _fma(item(weights, at), item(values, item(sources, at)), a)
    return a


@jit
def add_sparse_product(left: SparseRows, right: SparseRows, out: np.ndarray) -> None:
    """out += left · right. Columns of `left` past the last row of `right` count for nothing."""
    for row in range(len(out)):
        totals = out[row]
        for entry in range(left.indptr[row], left.indptr[row + 1]):
            column, value = left.indices[entry], left.data[entry]
            if column >= len(right.squares):
                continue
            first, last = right.indptr[column], right.indptr[column + 1]
            if last - first == right.width:  # A full row needs no indices, so this loop vectorises.
                for output in range(right.width):
                    totals[output] = _fma(value, item(right.data, first + output), totals[output])
            else:
                for at in range(first, last):
                    place = np.uintp(item(right.indices, at))
                    totals[place] = _fma(value, item(right.data, at), totals[place])
