import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from margrave.runtime import simd
from margrave.runtime.jit import jit
from margrave.runtime.simd import exp2, fma, lane_count, lanes, load, store, total, where_greater


@jit
def exp2_in_place(values):
    for at in range(0, len(values), lanes(values)):
        store(values, at, exp2(load(values, at), 1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exp2(dtype):
    values = np.linspace(-70, 100, 64_000).astype(dtype)
    expected = np.exp2(values.astype(np.longdouble))
    values[:4], expected[:4] = [-np.inf, np.nan, -1e5, -1e30], 0
    exp2_in_place(values)
    assert_allclose(values, expected, rtol=2 * np.finfo(dtype).eps)


@jit
def arithmetic(a, b, out):
    x, y = load(a, 0), load(b, 0)
    store(out, 0, where_greater(x, y, fma(x, y, 1.0), (2 * x - y) / 4 + x))
    best = simd.track_best(simd.full(a, 0), x, 0)
    return total(x), simd.largest(simd.maximum(x, y)), simd.best_position(best)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_arithmetic_and_reductions_match_numpy(dtype):
    random = np.random.default_rng(0)
    a, b, out = (random.permutation(lane_count(dtype)).astype(dtype) - 3 for _ in range(3))
    assert arithmetic(a, b, out) == (a.sum(), max(a.max(), b.max()), a.argmax())
    assert_array_equal(out, np.where(a > b, a * b + 1, (2 * a - b) / 4 + a))


def access(kind, values, offset):
    if kind == 0:
        return simd.item(values, offset)
    if kind == 1:
        return total(load(values, offset))
    if kind == 2:
        store(values, offset, simd.full(values, 1))
    elif kind == 3:
        simd.copy_transposed(values, None, 8, offset, values, 0, 8)
    elif kind == 4:
        simd.copy_transposed(values, None, 8, 0, values, offset, 8)
    else:
        simd.prefetch(values, offset)
    return 0.0


def test_numbas_bounds_checks_cover_vector_access(monkeypatch):
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    checked, values = numba.njit(access), np.zeros(300)[100:200]
    for kind, width in enumerate([1, lane_count(float), lane_count(float), 64, 64]):
        checked(kind, values, 0)
        checked(kind, values, 100 - width)
        for offset in -1, 101 - width:
            with pytest.raises(IndexError):
                checked(kind, values, offset)
    assert checked(5, values, 1000) == 0  # A prefetch may point anywhere.


def test_a_block_is_transposed():
    copy = numba.njit(lambda source, rows, out: simd.copy_transposed(source, rows, 10, 2, out, 0, 8))
    source, rows, out = (
        np.arange(200, dtype=np.float32).reshape(20, 10),
        np.arange(19, 3, -2),
        np.empty((8, 8)),
    )
    copy(source, rows, out)
    assert_array_equal(out, source[rows, 2:].T)
