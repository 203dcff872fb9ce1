"""Reflectance = (raw - dark) / (white - dark), NaN where it cannot be known."""

from typing import Any

import numpy as np
from numba import types

from acquisition.arrays.kernels import kernel
from acquisition.arrays.lazy import (
    Array,
)
from inference.calibration.kernel_types import samples_kernel
from inference.reasons import Reason

BandLimits = tuple[np.float32, np.float32, np.float32, np.float32, np.float32]
GLARE, MISSING, UNLIT, SATURATED = (
    np.uint8(Reason[name]) for name in ("GLARE", "MISSING", "UNLIT", "SATURATED")
)


@kernel(inline="always")
def calibrate_sample(raw: Any, white: Any, dark: Any, limits: BandLimits) -> tuple[np.float32, Any]:
    """The reflectance, and whether it is valid. Branch-free, so that loops over it vectorize."""
    # The least white - dark that counts as lit, a factor, where counts clip, and glare's level.
    floor, gain, plateau, saturation, ceiling = limits
    r, w, d = np.float32(raw), np.float32(white), np.float32(dark)
    value = (r - d) / (w - d) * gain
    is_clipped = is_saturated(r, w, plateau, saturation)
    return value, (abs(value) <= ceiling) & (w - d > floor) & (not is_clipped)


@kernel(inline="always")
def is_saturated(raw: Any, white: Any, plateau: np.float32, saturation: np.float32) -> Any:
    return (raw >= saturation) | (white >= saturation) | (raw == plateau) | (white == plateau)


@kernel(inline="always")
def why_invalid(raw: Any, white: Any, dark: Any, limits: BandLimits) -> np.uint8:
    r, w, d = np.float32(raw), np.float32(white), np.float32(dark)
    if is_saturated(r, w, limits[2], limits[3]):
        return SATURATED
    if not w - d > limits[0]:
        return UNLIT
    return GLARE if r == r else MISSING


@kernel(inline="always")
def limits_of(limits: Array, band: int) -> BandLimits:
    """As a tuple, which stays in registers."""
    return limits[band, 0], limits[band, 1], limits[band, 2], limits[band, 3], limits[band, 4]


@samples_kernel(types.float32[:, :, :])
def calibrate_rows(raw: Array, white: Array, dark: Array, limits: Array, out: Array) -> None:
    for y in range(raw.shape[1]):
        for band in range(len(raw)):
            # Free where a row is contiguous already; it lets the loop vectorize.
            r, w = np.ascontiguousarray(raw[band, y]), np.ascontiguousarray(white[band, y])
            d, row = np.ascontiguousarray(dark[band, y]), np.ascontiguousarray(out[band, y])
            own = limits_of(limits, band)
            for x in range(len(row)):
                value, is_valid = calibrate_sample(r[x], w[x], d[x], own)
                row[x] = value if is_valid else np.float32(np.nan)


@samples_kernel(types.float32[:, :, :])
def calibrate_pixels(raw: Array, white: Array, dark: Array, limits: Array, out: Array) -> None:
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
