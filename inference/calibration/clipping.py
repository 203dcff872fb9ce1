"""Where the sensor clips: as the files state it, or else as the values show."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from acquisition.arrays.lazy import Array
from inference.calibration.spot_check import band_levels


@dataclass(frozen=True)
class Clipping:
    """A count is clipped from `level` up, or when it equals `plateau`.

    What is not stated is inferred from every band of the white and the specimen, so that it does
    not depend on which bands are in use. That takes the white's usual and highest counts.
    """

    level: float
    plateau: float = np.nan
    white_counts: tuple[float, float] | None = None

    @classmethod
    def inferred(cls, white_sample: Array, dtype: np.dtype[Any]) -> Self:
        type_limit = float(np.iinfo(dtype).max) if dtype.kind in "ui" else np.inf
        counts = _counts(white_sample)
        plateau = _pile_up(counts) or _full_scale(counts) or np.nan
        usual, highest = (float(band_levels(white_sample, share).max()) for share in (0.75, 1))
        return cls(type_limit, plateau, (usual, highest))

    @property
    def is_stated(self) -> bool:
        return self.white_counts is None

    def shown_by(self, raw_sample: Array) -> Self:
        """Glare can show a limit that the white, which is exposed to stay below it, does not."""
        if self.white_counts is None:
            return self
        (usual, highest), counts = self.white_counts, _counts(raw_sample)
        if (level := _pile_up(counts)) and level > usual:
            return replace(self, level=min(self.level, level))
        # Dim tissue may stay below a full scale that the white goes past.
        if (level := _full_scale(counts)) and level >= highest:
            return replace(self, level=min(self.level, level))
        return self

    def covers(self, counts: Array) -> Array:
        return np.asarray((counts >= self.level) | (counts == self.plateau))


def _counts(sample: Array) -> Array:
    """Its values, or none if they are not a sensor's counts."""
    values = sample[np.isfinite(sample)]
    top = float(values.max(initial=0))
    return values if top > 2 and top == round(top) else values[:0]


def _pile_up(counts: Array) -> float | None:
    levels, tallies = np.unique(counts, return_counts=True)
    is_noisy = len(levels) >= 64
    if is_noisy and tallies[-1] >= max(16, 10 * tallies[-6:-1].max()):
        return float(levels[-1])
    return None


def _full_scale(counts: Array) -> float | None:
    top = counts.max() if counts.size else np.inf
    return next((2.0**bits - 1 for bits in (8, 10, 12, 14, 16) if 2**bits > top), None)
