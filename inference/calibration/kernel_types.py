"""Compiling a kernel over `Samples` once for each type of count, whatever its layout."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import from_dtype, types

from acquisition.arrays.kernels import kernel

_SAMPLES_KERNELS: list[Callable[[np.dtype[Any]], object]] = []


def readonly(dtype: types.Type, ndim: int) -> types.Array:
    """Any layout, so that one compiled kernel serves every interleave."""
    return types.Array(dtype, ndim, "A", readonly=True)


def samples_kernel(*others: types.Type) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """A kernel that takes the fields of `Samples`, then `others`. It loads on first use."""

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        @cache
        def for_counts(dtype: np.dtype[Any]) -> Callable[..., None]:
            cubes = [readonly(from_dtype(dtype), 3)] * 3
            return kernel(types.void(*cubes, readonly(types.float32, 2), *others))(function)

        _SAMPLES_KERNELS.append(for_counts)
        return lambda raw, *rest: for_counts(raw.dtype)(raw, *rest)

    return decorate


def load_samples_kernels() -> None:
    for for_counts in _SAMPLES_KERNELS:
        for dtype in (np.uint16, np.float32):
            for_counts(np.dtype(dtype))
