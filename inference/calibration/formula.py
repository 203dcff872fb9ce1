"""Reflectance = (raw - dark) / (white - dark), NaN where it cannot be known."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import from_dtype, types
from numpy.typing import ArrayLike

from acquisition.arrays.kernels import kernel
from acquisition.arrays.lazy import (
    Array,
    CubeData,
    LazyArray,
    contiguous,
    empty_like,
    interleave,
    is_by_rows,
    tiles,
)
from acquisition.arrays.threads import in_strips
from acquisition.cube import Cube, CubeInfo
from acquisition.errors import BadReferenceError
from inference.calibration.references import References, recorded_references
from inference.reasons import Reason

Limits = tuple[np.float32, np.float32, np.float32, np.float32, np.float32]
GLARE, MISSING, UNLIT, SATURATED = (
    np.uint8(Reason[name]) for name in ("GLARE", "MISSING", "UNLIT", "SATURATED")
)


_BLOCK_KERNELS: list[Callable[[np.dtype[Any]], object]] = []


def readonly(dtype: types.Type, ndim: int) -> types.Array:
    """Any layout, so that one compiled kernel serves every interleave."""
    return types.Array(dtype, ndim, "A", readonly=True)


def block_kernel(*others: types.Type) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """A kernel that takes a `Block`'s fields, then `others`. It loads when it is first called."""

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        @cache
        def for_counts(dtype: np.dtype[Any]) -> Callable[..., None]:
            cubes = [readonly(from_dtype(dtype), 3)] * 3
            return kernel(types.void(*cubes, readonly(types.float32, 2), *others))(function)

        _BLOCK_KERNELS.append(for_counts)
        return lambda raw, *rest: for_counts(raw.dtype)(raw, *rest)

    return decorate


def load_block_kernels() -> None:
    for for_counts in _BLOCK_KERNELS:
        for dtype in (np.uint16, np.float32):
            for_counts(np.dtype(dtype))


class Block(NamedTuple):
    """Matching parts of a capture and its references. `limits` has a row per band: the least
    white - dark that counts as lit, a gain, two saturation levels, and the highest reflectance.
    """

    raw: Array
    white: Array
    dark: Array
    limits: Array

    def strip(self, rows: slice) -> "Block":
        return Block(self.raw[:, rows], self.white[:, rows], self.dark[:, rows], self.limits)

    def keeps_bands_together(self) -> bool:
        return all(interleave(part) == "bip" for part in self[:3])


@kernel(inline="always")
def calibrate_sample(raw: Any, white: Any, dark: Any, limits: Limits) -> tuple[np.float32, Any]:
    """The reflectance, and whether it is valid. Branch-free, so that loops over it vectorize."""
    floor, gain, plateau, saturation, ceiling = limits
    r, w, d = np.float32(raw), np.float32(white), np.float32(dark)
    value = (r - d) / (w - d) * gain
    is_clipped = is_saturated(r, w, plateau, saturation)
    return value, (abs(value) <= ceiling) & (w - d > floor) & (not is_clipped)


@kernel(inline="always")
def is_saturated(raw: Any, white: Any, plateau: np.float32, saturation: np.float32) -> Any:
    return (raw >= saturation) | (white >= saturation) | (raw == plateau) | (white == plateau)


@kernel(inline="always")
def why_invalid(raw: Any, white: Any, dark: Any, limits: Limits) -> np.uint8:
    r, w, d = np.float32(raw), np.float32(white), np.float32(dark)
    if is_saturated(r, w, limits[2], limits[3]):
        return SATURATED
    if not w - d > limits[0]:
        return UNLIT
    return GLARE if r == r else MISSING


@kernel(inline="always")
def limits_of(limits: Array, band: int) -> Limits:
    """As a tuple, which stays in registers."""
    return limits[band, 0], limits[band, 1], limits[band, 2], limits[band, 3], limits[band, 4]


@block_kernel(types.float32[:, :, :])
def _calibrate_rows(raw: Array, white: Array, dark: Array, limits: Array, out: Array) -> None:
    for y in range(raw.shape[1]):
        for band in range(len(raw)):
            # Free where a row is contiguous already; it lets the loop vectorize.
            r, w = np.ascontiguousarray(raw[band, y]), np.ascontiguousarray(white[band, y])
            d, row = np.ascontiguousarray(dark[band, y]), np.ascontiguousarray(out[band, y])
            own = limits_of(limits, band)
            for x in range(len(row)):
                value, is_valid = calibrate_sample(r[x], w[x], d[x], own)
                row[x] = value if is_valid else np.float32(np.nan)


@block_kernel(types.float32[:, :, :])
def _calibrate_pixels(raw: Array, white: Array, dark: Array, limits: Array, out: Array) -> None:
    """The same, for data that keeps each pixel's bands together."""
    by_band = np.ascontiguousarray(limits.T).T
    for y in range(raw.shape[1]):
        for x in range(raw.shape[2]):
            r, w = np.ascontiguousarray(raw[:, y, x]), np.ascontiguousarray(white[:, y, x])
            d, pixel = np.ascontiguousarray(dark[:, y, x]), np.ascontiguousarray(out[:, y, x])
            for band in range(len(pixel)):
                value, is_valid = calibrate_sample(
                    r[band], w[band], d[band], limits_of(by_band, band)
                )
                pixel[band] = value if is_valid else np.float32(np.nan)


class Calibration:
    """Pairs parts of a capture with its references. With none, it is reflectance already."""

    def __init__(
        self,
        references: References | None,
        bands: int,
        ceiling: float = float(np.finfo(np.float32).max),
        gain: ArrayLike = 1.0,
    ) -> None:
        self.references = references
        self._limits = np.empty((bands, 5), np.float32)
        self._limits[:] = (0, 1, np.nan, np.nan, ceiling)
        if references is not None:
            self._limits[:, 0] = references.floor
            self._limits[:, 1] = references.tile_reflectance
            self._limits[:, 2:4] = references.plateau, references.saturation
        self._limits[:, 1] *= np.asarray(gain)

    def cubes(self, raw: CubeData) -> list[CubeData]:
        return [raw, self.references.white, self.references.dark] if self.references else [raw]

    def block(self, raw: Array, bands: slice, rows: slice) -> Block:
        if self.references is None:
            # Laid out as the data is, so that the same loop suits all three.
            shape = (len(raw), 1, raw.shape[2])
            parts = [raw, *(empty_like(raw, shape, np.uint16) for _ in range(2))]
            parts[1][:], parts[2][:] = 1, 0
        else:
            parts = [raw, self.references.white[bands, rows], self.references.dark[bands, rows]]
        are_counts = all(part.dtype in (np.uint8, np.uint16) for part in parts)
        raw, white, dark = (
            _cast(np.broadcast_to(part, raw.shape), np.uint16 if are_counts else np.float32)
            for part in parts
        )
        block = Block(raw, white, dark, self._limits[bands])
        if block.keeps_bands_together():
            return block
        raw, white, dark = (contiguous(p) if interleave(p) == "bip" else p for p in block[:3])
        return Block(raw, white, dark, block.limits)

    def reflectance(
        self, raw: CubeData, bands: slice, rows: slice, out: Array | None = None
    ) -> Array:
        block = self.block(raw[bands, rows], bands, rows)
        values = empty_like(block.raw, block.raw.shape, np.float32) if out is None else out
        count, height, width = values.shape
        compute = _calibrate_pixels if interleave(values) == "bip" else _calibrate_rows
        in_strips(
            lambda strip: compute(*block.strip(strip), values[:, strip]),
            height,
            count * width,
        )
        return values


def calibrate(
    raw: Cube,
    white: Cube | None = None,
    dark: Cube | Array | None = None,
    *,
    line_scan: bool = False,
    lazy: bool = False,
) -> Cube:
    """A float32 reflectance cube, NaN where the sensor saturated or the white is unlit.

    A stored capture finds its own references. `dark` may be a single frame. `line_scan`
    averages each reference over its lines, for push-broom cameras. With `lazy`, parts are
    computed as they are read, so that a cube of any size can be written out.
    """
    white, dark = recorded_references(raw, white, dark)
    if white is None or dark is None:
        raise BadReferenceError("Calibration needs both references. Give `white` and `dark`.")
    references = References(white, dark, raw.wavelengths, raw.shape[1:], raw.info, line_scan)
    references.check_capture(raw)
    calibration = Calibration(references, len(raw.wavelengths))
    cubes = calibration.cubes(raw.data)
    parts = LazyArray(
        raw.shape,
        np.dtype(np.float32),
        lambda bands, rows: calibration.reflectance(raw.data, bands, rows),
        any(map(is_by_rows, cubes)),
    )
    data: CubeData = parts
    if not lazy:
        # Interleaved as the calibrated parts come out, which spares a transposition.
        data = empty_like(parts, raw.shape, np.float32)
        for bands, rows in tiles(*cubes):
            calibration.reflectance(raw.data, bands, rows, data[bands, rows])
    info = CubeInfo(
        kind="reflectance",
        simulated=raw.simulated or references.simulated,
        **raw.info.model_dump(include={"pixel_size_mm", "region", "subject", "specimen"}),
    )
    return Cube(data, raw.wavelengths, info, name=raw.name)


def _cast(values: Array, dtype: type[np.generic]) -> Array:
    """`astype` that leaves a repeated frame or line unexpanded."""
    if values.dtype == dtype and values.flags.aligned:
        return values
    distinct = tuple(slice(None) if stride else slice(1) for stride in values.strides[:2])
    with np.errstate(over="ignore"):
        return np.broadcast_to(values[distinct].astype(dtype), values.shape)
