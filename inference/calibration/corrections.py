"""What may come between calibrating and summing.

A correction is given the way to read a specimen's samples, and returns a better one. If it only
changes their limits, as a gain does, the one pass stays fused and it costs nothing. It may also
calibrate the samples and hand on `Samples.of_reflectance`. It may read any rows, but only of the
bands that it was asked for: a stream has no others. Corrections see each band as it was taken;
aligning comes after them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from acquisition.arrays.lazy import Array
from acquisition.cube import Wavelengths
from inference.calibration.samples import Samples

# Takes slices of the bands and the rows.
Reader = Callable[[slice, slice], Samples]
# Also takes the wavelengths of the bands.
Correction = Callable[[Reader, Wavelengths], Reader]


@dataclass(frozen=True, eq=False)
class BandGain:
    """Multiplies reflectance by `factors`, which are interpolated between `wavelengths`."""

    wavelengths: Wavelengths
    factors: Array

    def __call__(self, read: Reader, wavelengths: Wavelengths) -> Reader:
        factors = np.interp(wavelengths, self.wavelengths, self.factors)
        return lambda bands, rows: read(bands, rows).times(factors[bands])
