"""Cube data that stays where it is (a file, another array) until a part is asked for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Shape = tuple[int, int, int]

TILE_VALUES = 24_000_000


@dataclass(frozen=True, eq=False)
class LazyArray:
    """A read-only (bands, rows, cols) array. `np.asarray` loads it; indexing loads a part.

    `read(bands, rows)` takes two slices. `by_rows` says that the source keeps the bands of a
    row together, so that it is cheapest to read in strips and not in frames.
    """

    shape: Shape
    dtype: np.dtype[Any]
    read: Callable[[slice, slice], Array]
    by_rows: bool = False
    ndim = 3

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[band] for band in range(len(self)))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        whole = np.empty(self.shape, self.dtype if dtype is None else dtype)
        for bands, rows in tiles(self):
            whole[bands, rows] = self.read(bands, rows)
        return whole

    def __getitem__(self, key: Any) -> Array:
        keys = key if isinstance(key, tuple) else (key,)
        leading = (*keys, slice(None), slice(None))[:2]
        if not all(isinstance(part, int | np.integer | slice) for part in leading):
            return np.asarray(np.asarray(self)[key])
        wanted = [range(size)[part] for size, part in zip(self.shape[:2], leading, strict=True)]
        if any(isinstance(span, range) and (span.step < 0 or not span) for span in wanted):
            return np.asarray(np.asarray(self)[key])
        bands, rows = (
            slice(span.start, span.stop, span.step)
            if isinstance(span, range)
            else slice(span, span + 1)
            for span in wanted
        )
        kept = tuple(slice(None) if isinstance(span, range) else 0 for span in wanted)
        part: Array = self.read(bands, rows)[kept + keys[2:]]
        return part

    def converted(self, dtype: DTypeLike, convert: Callable[[Array, slice], Array]) -> "LazyArray":
        """The same data passed through `convert(values, bands)` whenever it is read."""
        return replace(
            self,
            dtype=np.dtype(dtype),
            read=lambda bands, rows: convert(self.read(bands, rows), bands),
        )


CubeData = Array | LazyArray


def is_by_rows(data: CubeData) -> bool:
    return data.by_rows if isinstance(data, LazyArray) else False


def tiles(
    *cubes: CubeData, frames: bool = False, row_multiple: int = 1
) -> Iterator[tuple[slice, slice]]:
    """(bands, rows) slices that cover equally shaped cubes in bounded memory.

    They follow the cheapest way to read, unless whole `frames` are asked for.
    """
    bands, rows, cols = cubes[0].shape
    if not frames and any(is_by_rows(data) for data in cubes):
        step = max(1, TILE_VALUES // (bands * cols * row_multiple)) * row_multiple
        for row in range(0, rows, step):
            yield slice(0, bands), slice(row, min(row + step, rows))
    else:
        step = max(1, TILE_VALUES // (rows * cols))
        for band in range(0, bands, step):
            yield slice(band, min(band + step, bands)), slice(0, rows)


def take_bands(data: CubeData, chosen: NDArray[np.intp]) -> CubeData:
    """`data[chosen]` without a copy."""
    if np.array_equal(chosen, np.arange(len(data))):
        return data
    run = _as_slice(chosen)
    if run is not None and isinstance(data, np.ndarray):
        return data[run]

    def read(bands: slice, rows: slice) -> Array:
        wanted = chosen[bands]
        if is_by_rows(data):
            # A few bands of a row cost as much memory as all of them, so go strip by strip.
            span, step = (
                range(data.shape[1])[rows],
                max(1, TILE_VALUES // (len(data) * data.shape[2])),
            )
            strips = (span[at : at + step] for at in range(0, len(span), step))
            return np.hstack([data[:, s.start : s.stop : s.step][wanted] for s in strips])
        run = _as_slice(wanted)
        if run is not None:
            return data[run, rows]
        return np.stack([data[band, rows] for band in wanted])

    shape = (len(chosen), data.shape[1], data.shape[2])
    return LazyArray(shape, data.dtype, read, is_by_rows(data))


def crop(data: CubeData, rows: slice, cols: slice) -> CubeData:
    """`data[:, rows, cols]` without reading anything."""
    if isinstance(data, np.ndarray):
        return data[:, rows, cols]

    def read(bands: slice, wanted: slice) -> Array:
        span = range(rows.start, rows.stop)[wanted]
        return data[bands, span.start : span.stop : span.step, cols]

    return replace(
        data, shape=(len(data), rows.stop - rows.start, cols.stop - cols.start), read=read
    )


def sample_grid(data: CubeData, most_rows: int, most_cols: int) -> Array:
    """Every band at an evenly spread grid of pixels, the same grid for equally shaped cubes."""
    _, height, width = data.shape
    row_step, col_step = -(-height // most_rows), -(-width // most_cols)
    picked = np.arange(row_step // 2, height, row_step)
    cols = slice(col_step // 2, None, col_step)
    sample = np.empty((len(data), len(picked), len(range(width)[cols])), data.dtype)
    for bands, rows in tiles(data):
        inside = np.flatnonzero((picked >= rows.start) & (picked < rows.stop))
        if len(inside):
            grid = slice(picked[inside[0]], rows.stop, row_step)
            sample[bands, inside] = data[bands, grid, cols]
    return sample


def _as_slice(indices: NDArray[np.intp]) -> slice | None:
    steps = np.diff(indices)
    step = int(steps[0]) if len(steps) else 1
    if step > 0 and (steps == step).all():
        return slice(int(indices[0]), int(indices[-1]) + 1, step)
    return None
