"""Compiling and threading the loops that run over a cube's pixels.

Kernels are serial and release the GIL; threads come from one shared pool. numba's own parallel
loops abort the process when two requests enter them at once.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any, ParamSpec, TypeVar, cast

import joblib
import numba
from llvmlite import ir
from numba.extending import intrinsic

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

# Below this many values, handing work to another thread costs more than it saves.
WORTH_A_THREAD = 50_000


def kernel(
    signatures: Sequence[Any] | None = None, **options: Any
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    def compile_function(function: Callable[P, R]) -> Callable[P, R]:
        settings = {"nogil": True, "error_model": "numpy", **options}
        try:
            compiled = numba.njit(signatures, cache=True, **settings)(function)
        except RuntimeError:  # Neither the install nor a home folder can hold the cache.
            compiled = numba.njit(signatures, **settings)(function)
        return cast("Callable[P, R]", compiled)

    return compile_function


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(typing_context: Any, address: Any) -> Any:
    """In a kernel: ask for the cache line at an address. It is only a hint, and cannot fault."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        shape = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], shape)
        to_read, into_second_level, as_data = word(0), word(2), word(1)
        line = builder.inttoptr(arguments[0], pointer)
        builder.call(hint, [line, to_read, into_second_level, as_data])

    return numba.void(numba.intp), generate


@cache
def cores() -> int:
    """The CPUs that this process may use, within any container limit."""
    return int(joblib.cpu_count())


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`work` on each item. The caller's thread takes whatever the pool has not begun."""
    first, *rest = items
    queued = [(item, _pool(os.getpid()).submit(work, item)) for item in rest]
    results = [work(first)]
    return results + [work(item) if job.cancel() else job.result() for item, job in queued]


def in_strips(
    work: Callable[[slice], R], rows: int, values_per_row: int, multiple: int = 1
) -> list[R]:
    """`work` on slices that share out `rows` among the cores, each starting at a `multiple`."""
    groups = -(-rows // multiple)
    count = max(1, min(cores(), groups, rows * values_per_row // WORTH_A_THREAD))
    edges = [min(rows, groups * strip // count * multiple) for strip in range(count + 1)]
    return in_parallel(work, [slice(*edge) for edge in pairwise(edges)])


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool per process: a forked child does not inherit its parent's threads."""
    return ThreadPoolExecutor(max(1, cores() - 1), f"hypersweep-{process_id}")
