"""Reflectance = (raw - dark) / (white - dark), NaN where it cannot be known."""

from typing import NamedTuple

import numpy as np
from numba import types
from numpy.typing import ArrayLike

from acquisition.compiled import in_strips, kernel
from acquisition.cube import Cube, CubeInfo
from acquisition.errors import BadReferenceError
from acquisition.lazy import Array, CubeData, LazyArray, is_by_rows, tiles
from inference.reasons import Reason
from inference.references import References, recorded_references

NONE, GLARE, MISSING, UNLIT, SATURATED = (
    np.uint8(Reason[name]) for name in ("NONE", "GLARE", "MISSING", "UNLIT", "SATURATED")
)


def readonly(dtype: types.Type, ndim: int) -> types.Array:
    """Any layout, so that one compiled kernel serves every interleave."""
    return types.Array(dtype, ndim, "A", readonly=True)


def block_signatures(*others: types.Type) -> list[types.Type]:
    """Signatures for a kernel that takes a `Block`'s fields, then `others`."""
    return [
        types.void(*[readonly(counts, 3)] * 3, readonly(types.float32, 2), *others)
        for counts in (types.uint16, types.float32)
    ]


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


@kernel(inline="always")
def calibrate_row(
    raw: Array, white: Array, dark: Array, limits: Array, out: Array, reasons: Array
) -> None:
    floor, gain, plateau, saturation, ceiling = (
        limits[0],
        limits[1],
        limits[2],
        limits[3],
        limits[4],
    )
    # Free where a row is contiguous already; it lets the loop vectorize.
    raws, whites = np.ascontiguousarray(raw), np.ascontiguousarray(white)
    darks = np.ascontiguousarray(dark)
    for x in range(len(out)):
        r, w, d = np.float32(raws[x]), np.float32(whites[x]), np.float32(darks[x])
        value = (r - d) / (w - d) * gain
        reason = NONE if abs(value) <= ceiling else GLARE
        reason = reason if r == r else MISSING
        reason = reason if w - d > floor else UNLIT
        if (max(r, w) >= saturation) | (r == plateau) | (w == plateau):
            reason = SATURATED
        out[x] = value if reason == NONE else np.float32(np.nan)
        reasons[x] = max(reasons[x], reason)


@kernel(block_signatures(types.float32[:, :, :]))
def _calibrate_block(raw: Array, white: Array, dark: Array, limits: Array, out: Array) -> None:
    row = np.empty(raw.shape[2], np.float32)
    reasons = np.zeros(raw.shape[2], np.uint8)
    for y in range(raw.shape[1]):
        for band in range(len(raw)):
            calibrate_row(raw[band, y], white[band, y], dark[band, y], limits[band], row, reasons)
            target = np.ascontiguousarray(out[band, y])
            for x in range(len(row)):
                target[x] = row[x]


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
            parts = [raw, *(np.full(raw.shape[2], level, np.uint16) for level in (1, 0))]
        else:
            parts = [raw, self.references.white[bands, rows], self.references.dark[bands, rows]]
        are_counts = all(part.dtype in (np.uint8, np.uint16) for part in parts)
        raw, white, dark = (
            _cast(np.broadcast_to(part, raw.shape), np.uint16 if are_counts else np.float32)
            for part in parts
        )
        return Block(raw, white, dark, self._limits[bands])

    def reflectance(
        self, raw: CubeData, bands: slice, rows: slice, out: Array | None = None
    ) -> Array:
        block = self.block(raw[bands, rows], bands, rows)
        values = np.empty(block.raw.shape, np.float32) if out is None else out
        count, height, width = values.shape
        in_strips(
            lambda strip: _calibrate_block(*block.strip(strip), values[:, strip]),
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
        raise BadReferenceError("Calibration needs both references. Give --white and --dark.")
    references = References(white, dark, raw.wavelengths, raw.shape[1:], raw.info, line_scan)
    references.check_capture(raw)
    calibration = Calibration(references, len(raw.wavelengths))
    cubes = calibration.cubes(raw.data)
    data: CubeData
    if lazy:
        data = LazyArray(
            raw.shape,
            np.dtype(np.float32),
            lambda bands, rows: calibration.reflectance(raw.data, bands, rows),
            any(map(is_by_rows, cubes)),
        )
    else:
        data = np.empty(raw.shape, np.float32)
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
