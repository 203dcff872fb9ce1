"""Lamp, lens and CCD: from reflectance to noisy counts.

Sensor figures are those commonly quoted for a Sony ICX285; the lamp and lens are assumptions.
"""

from functools import cache

import numpy as np

from acquisition.arrays.kernels import kernel
from acquisition.arrays.lazy import Array
from acquisition.arrays.threads import in_strips
from simulators.optics import bandwidth_nm

FULL_WELL_ELECTRONS = 18_000
READ_NOISE_ELECTRONS = 6.0
DARK_ELECTRONS_PER_MS = 0.002
HOT_PIXEL_SHARE = 1e-4
OFFSET_COUNTS = 100
ELECTRONS_PER_MS = 1800.0
QUANTUM_EFFICIENCY = (
    np.arange(400, 1101, 50),
    (0.52, 0.68, 0.68, 0.58, 0.48, 0.36, 0.28, 0.20, 0.14, 0.09, 0.05, 0.03, 0.01, 0.004, 0.001),
)
XENON_LINES = {467: 0.2, 764: 0.25, 823: 0.9, 882: 1.0, 916: 0.6, 980: 0.5}
NOISE_POOL = 2**21


def throughput(nm: float, line_strength: float = 1.0) -> float:
    """Electrons per ms from a white tile at the center of the field."""
    width = bandwidth_nm(nm)
    continuum = (550 / nm) ** 4 * np.expm1(2.4e3 / 550) / np.expm1(2.4e3 / nm)  # 6000 K, photons
    lines = sum(
        height * np.exp(-4 * np.log(2) * (nm - center) ** 2 / (width**2 + 64))
        for center, height in XENON_LINES.items()
    )
    transmission = np.interp(nm, (400, 450, 550, 1100), (0.1, 0.45, 1, 1.1)) * width / 7
    efficiency = np.interp(nm, *QUANTUM_EFFICIENCY)
    return float(
        ELECTRONS_PER_MS * continuum * (1 + line_strength * lines) * transmission * efficiency
    )


class Instrument:
    """One sensor, with its own vignetting, pixel gains and hot pixels."""

    def __init__(self, shape: tuple[int, int] = (1040, 1392), bits: int = 12, seed: int = 0):
        self.shape = shape
        self.saturation = 2**bits - 1
        self._random = np.random.default_rng([seed, 3])
        y, x = np.meshgrid(*(np.linspace(-1, 1, size) for size in shape), indexing="ij")
        vignetting = 1 / (1 + 0.12 * (x**2 + y**2)) ** 2
        self._gain = (vignetting * self._random.normal(1, 0.008, shape)).astype(np.float32)
        hot = self._random.random(shape) < HOT_PIXEL_SHARE
        dark = np.where(hot, self._random.lognormal(3, 1.2, shape), DARK_ELECTRONS_PER_MS)
        self._dark = dark.astype(np.float32)

    def exposure_ms(self, nm: float) -> float:
        """The exposure that brings a white tile to four fifths of full scale."""
        return round(min(0.8 * FULL_WELL_ELECTRONS / throughput(nm), 1000.0), 2)

    def expose(self, light: Array | float, nm: float, exposure_ms: float) -> Array:
        """A uint16 frame. `light` is relative to a white tile: 0 with the shutter closed."""
        image = np.ascontiguousarray(np.broadcast_to(np.float32(light), self.shape))
        starts = self._random.integers(0, NOISE_POOL - self.shape[1], self.shape[0])
        frame = np.empty(self.shape, np.uint16)
        scales = np.array([throughput(nm) * exposure_ms, exposure_ms, self.saturation], np.float32)
        in_strips(
            lambda rows: _digitize(
                image[rows],
                self._gain[rows],
                self._dark[rows],
                scales,
                _noise_pool(),
                starts[rows],
                frame[rows],
            ),
            *self.shape,
        )
        return frame


@cache
def _noise_pool() -> Array:
    """Each row draws a random stretch of this, which is much faster than drawing anew."""
    return np.random.default_rng(0).standard_normal(NOISE_POOL, np.float32)


@kernel()
def _digitize(
    light: Array, gain: Array, dark: Array, scales: Array, pool: Array, starts: Array, frame: Array
) -> None:
    white_electrons, exposure_ms, saturation = scales[:3]
    counts_per_electron = (saturation - np.float32(OFFSET_COUNTS)) / np.float32(FULL_WELL_ELECTRONS)
    for y in range(len(frame)):
        noise = pool[starts[y] :]
        for x in range(frame.shape[1]):
            electrons = light[y, x] * gain[y, x] * white_electrons + dark[y, x] * exposure_ms
            electrons += noise[x] * np.sqrt(electrons + np.float32(READ_NOISE_ELECTRONS**2))
            counts = electrons * counts_per_electron + np.float32(OFFSET_COUNTS + 0.5)
            frame[y, x] = np.int32(min(max(counts, np.float32(0)), saturation))
