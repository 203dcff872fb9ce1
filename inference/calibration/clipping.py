"""Where the sensor clips: as the files state it, or else as the values show."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from acquisition.arrays.lazy import Array
from inference.calibration.sampling import band_levels


@dataclass(frozen=True)
class Clipping:
    """A count is clipped from `level` up, or when it equals `plateau`.

    What is not stated is inferred from every band of the white and the specimen, so that it does
    not depend on which bands are in use. A level must be above `white_level` to be believed.
    """

    level: float
    plateau: float = np.nan
    white_level: float | None = None

    @classmethod
    def inferred(cls, white_sample: Array, dtype: np.dtype[Any]) -> Self:
        full_scale = float(np.iinfo(dtype).max) if dtype.kind in "ui" else np.inf
        return cls(full_scale, _top(white_sample), float(band_levels(white_sample, 0.75).max()))

    @property
    def is_stated(self) -> bool:
        return self.white_level is None

    def shown_by(self, raw_sample: Array) -> Self:
        """Glare can show a limit that the white, which is exposed to stay below it, does not."""
        if self.white_level is None or not (top := _top(raw_sample)) > self.white_level:
            return self
        return replace(self, level=min(self.level, top))

    def covers(self, counts: Array) -> Array:
        return np.asarray((counts >= self.level) | (counts == self.plateau))


def _top(sample: Array) -> float:
    """Where a sensor of unknown depth clips: a pile-up at the top, else the next full scale."""
    values = sample[np.isfinite(sample)]
    if not values.size or (top := float(values.max())) <= 2 or top != round(top):
        return np.nan
    _, counts = np.unique(values, return_counts=True)
    is_noisy = len(counts) >= 64
    if is_noisy and counts[-1] >= max(16, 10 * counts[-6:-1].max()):
        return top
    return next((2.0**bits - 1 for bits in (8, 10, 12, 14, 16) if 2**bits > top), np.nan)
