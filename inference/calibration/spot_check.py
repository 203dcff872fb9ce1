"""A sparse sample of a cube, which is enough to check it before the long pass."""

import numpy as np

from acquisition.arrays.lazy import Array, CubeData, sample_grid

SAMPLE_GRID = (24, 32)


def spot_check(data: CubeData) -> Array:
    return sample_grid(data, *SAMPLE_GRID)


def band_levels(sample: Array, quantile: float = 0.5) -> Array:
    """A quantile per band that passes over NaN, which sorts last."""
    ordered = np.sort(sample.reshape(len(sample), -1), axis=1)
    count = np.maximum((~np.isnan(ordered)).sum(axis=1) - 1, 0)
    return np.asarray(ordered[np.arange(len(ordered)), (count * quantile).round().astype(int)])
