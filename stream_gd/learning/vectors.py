"""The vector arithmetic that takes most of the time. Lengths are multiples of `LANES`.

The plain definitions come first, and are what runs uncompiled. LLVM will not vectorise loops as
short as a model's rows, nor sums without `fastmath`, whose results differ between processors. So
compiled code takes four doubles at a time by hand, which also fixes the order of every sum.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload
from numpy.typing import DTypeLike, NDArray

from stream_gd.learning.compiled import OPTIONS
from stream_gd.learning.events import Floats
from stream_gd.learning.intrinsics import CACHE_LINE, LANES, load, multiply_add, store, total


def padded(count: int) -> int:
    return -(-count // LANES) * LANES


def zeros(shape: tuple[int, ...], dtype: DTypeLike = float) -> NDArray[Any]:
    """Starting on a cache line. Lanes that straddle two are slow to store and load again."""
    memory = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory.data, -memory.ctypes.data % CACHE_LINE)


def copy(source: Floats, target: Floats) -> None:
    target[: len(source)] = source


def dot(a: Floats, b: Floats) -> float:
    return float(a @ b)


def add_scaled(target: Floats, factor: float, vector: Floats) -> None:
    target += factor * vector


def multiply(symmetric: Floats, vector: Floats, product: Floats) -> None:
    product[:] = vector @ symmetric


def add_outer_products(matrix: Floats, ka: float, a: Floats, kb: float, b: Floats) -> None:
    matrix += np.outer(ka * a, a) + np.outer(kb * b, b)


def _compiled_as(plain: Any) -> Callable[[Any], None]:
    def register(by_lanes: Any) -> None:
        options: Any = {"forceinline": True, **OPTIONS}
        overload(plain, jit_options=options, strict=False)(lambda *_: by_lanes)

    return register


@_compiled_as(copy)
def _copy(source: Floats, target: Floats) -> None:
    for j in range(0, len(source), LANES):
        store(target, j, load(source, j))


@_compiled_as(dot)
def _dot(a: Floats, b: Floats) -> Any:
    sums = multiply_add(0.0, 0.0, 0.0)
    for j in range(0, len(a), LANES):
        sums = multiply_add(load(a, j), load(b, j), sums)
    return total(sums)


@_compiled_as(add_scaled)
def _add_scaled(target: Floats, factor: float, vector: Floats) -> None:
    for j in range(0, len(target), LANES):
        store(target, j, multiply_add(factor, load(vector, j), load(target, j)))


@_compiled_as(multiply)
def _multiply(symmetric: Floats, vector: Floats, product: Floats) -> None:
    width = len(vector)
    for i in range(0, width, LANES):
        v0, v1, v2, v3 = vector[i], vector[i + 1], vector[i + 2], vector[i + 3]
        for j in range(0, width, LANES):
            k = i * width + j
            sums = multiply_add(v0, load(symmetric, k), 0.0)
            sums = multiply_add(v1, load(symmetric, k + width), sums)
            sums = multiply_add(v2, load(symmetric, k + 2 * width), sums)
            sums = multiply_add(v3, load(symmetric, k + 3 * width), sums)
            store(product, j, multiply_add(1.0, load(product, j), sums) if i else sums)


@_compiled_as(add_outer_products)
def _add_outer_products(matrix: Floats, ka: float, a: Floats, kb: float, b: Floats) -> None:
    width = len(a)
    for i in range(0, width, 2):
        a0, a1, b0, b1 = ka * a[i], ka * a[i + 1], kb * b[i], kb * b[i + 1]
        for j in range(0, width, LANES):
            aj, bj, k = load(a, j), load(b, j), i * width + j
            store(matrix, k, multiply_add(b0, bj, multiply_add(a0, aj, load(matrix, k))))
            k += width
            store(matrix, k, multiply_add(b1, bj, multiply_add(a1, aj, load(matrix, k))))
