"""How far the specimen moved between two frames, by cross-correlating their fine detail."""

import numpy as np
from scipy import fft, ndimage

from acquisition.arrays.lazy import Array

CROP = 384
SMALLEST_SIDE = 24
LEAST_CORRELATION = 0.5


class Detail:
    """The band-passed middle of a frame, binned by two, as a unit-norm spectrum."""

    def __init__(self, pixels: Array) -> None:
        top, left = (max(0, (size - CROP) // 2) for size in pixels.shape)
        crop = pixels[top : top + CROP, left : left + CROP]
        self._crop = crop[: len(crop) // 2 * 2, : crop.shape[1] // 2 * 2].astype(np.float32)
        self._spectrum = self._transform((0, 0), (0, 1), (1, 0), (1, 1))

    def has_structure(self) -> bool:
        """Two interleaved halves of the pixels share detail only where it is not noise."""
        if min(self._crop.shape) < SMALLEST_SIDE:
            return False
        halves = self._transform((0, 0), (1, 1)), self._transform((0, 1), (1, 0))
        return float(self._correlation(*halves)[0, 0]) > 0.7

    def shift_from(self, earlier: "Detail") -> float | None:
        """In pixels; None if the two frames do not look alike at any shift."""
        if min(self._crop.shape) < SMALLEST_SIDE:
            return None
        correlation = self._correlation(self._spectrum, earlier._spectrum)
        if correlation.max() < LEAST_CORRELATION:
            return None
        place = np.unravel_index(correlation.argmax(), correlation.shape)
        offsets = []
        for axis, line in enumerate((correlation[:, place[1]], correlation[place[0]])):
            before, at, after = line.take(np.add(place[axis], (-1, 0, 1)), mode="wrap")
            between = (before - after) / (2 * min(before - 2 * at + after, -1e-9))
            offsets.append((place[axis] + len(line) // 2) % len(line) - len(line) // 2 + between)
        return 2 * float(np.hypot(*offsets))

    def _correlation(self, one: Array, other: Array) -> Array:
        return np.asarray(fft.irfft2(one * other.conj(), np.floor_divide(self._crop.shape, 2)))

    def _transform(self, *phases: tuple[int, int]) -> Array:
        if min(self._crop.shape) < SMALLEST_SIDE:
            return np.zeros(1)
        binned = np.log1p(sum(self._crop[y::2, x::2] for y, x in phases))
        detail = ndimage.gaussian_filter(binned, 0.7) - ndimage.uniform_filter(binned, 7)
        # Hot pixels stay put while the specimen moves, so no pixel may weigh much.
        limit = np.quantile(np.abs(detail[::2, ::2]), 0.9)
        detail = np.clip(detail, -limit, limit)
        detail *= np.outer(*(np.hanning(size) ** 0.5 for size in detail.shape))
        return np.asarray(fft.rfft2(detail / max(float(np.sqrt((detail**2).sum())), 1e-9)))
