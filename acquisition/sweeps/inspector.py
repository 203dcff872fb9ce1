"""What the checks need to know of a sweep, gathered frame by frame as it runs."""

import numpy as np

from acquisition.arrays.lazy import Array, thinning
from acquisition.cube import Cube, Wavelengths
from acquisition.sweeps.motion import Detail
from acquisition.sweeps.settings import SweepSettings

SAMPLED_PIXELS = 20_000


class Inspector:
    """Sees each band as it is stored. `offset` is the sensor's level with no light.

    `levels` are reflectances where there is a white and a dark, and counts where there is not.
    """

    # The first band's pixels, thinned.
    first_sample: Array
    # The first band taken again at the end, for a role that asks for it.
    check_frame: Array

    def __init__(
        self,
        wavelengths: Wavelengths,
        saturation: int,
        offset: float,
        limits: SweepSettings,
        white: Cube | None,
        dark: Cube | None,
    ) -> None:
        self.wavelengths, self.saturation, self.offset = wavelengths, saturation, offset
        self.limits, self._white, self._dark = limits, white, dark
        self.levels = np.zeros(len(wavelengths))
        self.saturated_shares = np.zeros(len(wavelengths))
        self.saturated: Array = np.zeros((), bool)
        self.glare: Array = np.zeros((), bool)
        # Of the first frame and of the latest.
        self.details: list[Detail] = []
        self.shifts: list[float] = []
        self._bands_seen = 0

    def see(self, band: int, pixels: Array) -> None:
        sample = sampled(pixels)
        saturated = sample >= self.saturation
        self.saturated = self.saturated | saturated
        self.saturated_shares[band] = saturated.mean()
        if self._white and self._dark:
            white, dark = (sampled(cube.data[band]) for cube in (self._white, self._dark))
            self.glare = self.glare | (sample > white)
            self.levels[band] = np.quantile((sample - dark) / np.maximum(white - dark, 1), 0.95)
            self._follow(Detail(pixels))
        else:
            self.levels[band] = np.median(sample)
        if not self._bands_seen:
            self.first_sample = sample
        self._bands_seen += 1

    def _follow(self, detail: Detail) -> None:
        if self.details and (shift := detail.shift_from(self.details[-1])) is not None:
            self.shifts.append(shift)
        self.details = [*self.details[:1], detail]


def sampled(pixels: Array) -> Array:
    step = thinning(pixels.size, SAMPLED_PIXELS)
    return pixels[::step, ::step].astype(np.float32)
