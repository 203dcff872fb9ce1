"""Simulated cubes, rendered directly: for cohorts, tests and benchmarks, with no device timing."""

from collections.abc import Callable
from itertools import count

import numpy as np

from acquisition.arrays.lazy import Array
from acquisition.cube import Cube, Region, Role, Wavelengths
from simulators.conditions import STEADY, Conditions, with_witness
from simulators.instrument import Instrument
from simulators.scene import FIELD_WIDTH_MM, Scene


def raw(
    scene: Scene,
    instrument: Instrument,
    wavelengths: Wavelengths,
    conditions: Conditions = STEADY,
    witness: Region | None = None,
) -> Cube:
    """The bands are taken in the order given."""
    frames = count()

    def light(nm: float) -> Array:
        return conditions.view(scene, nm, next(frames), witness) * conditions.illumination(nm)

    return _sweep("raw", instrument, wavelengths, light)


def white(instrument: Instrument, wavelengths: Wavelengths, witness: Region | None = None) -> Cube:
    tile = with_witness(np.ones(instrument.shape, np.float32), witness)
    return _sweep("white", instrument, wavelengths, lambda nm: tile)


def dark(instrument: Instrument, wavelengths: Wavelengths) -> Cube:
    return _sweep("dark", instrument, wavelengths, lambda nm: 0.0)


def fluorescence(scene: Scene, instrument: Instrument) -> Array:
    """A GFP image: tumor cells glow over the tissue's faint autofluorescence."""
    shading = scene.maps[:, 6]
    glow = (0.05 + 0.6 * scene.tumor_fraction) * shading * (scene.material == 0)
    return instrument.expose(glow, 510, instrument.exposure_ms(510))


def _sweep(
    role: Role,
    instrument: Instrument,
    wavelengths: Wavelengths,
    light: Callable[[float], Array | float],
) -> Cube:
    exposures = [instrument.exposure_ms(nm) for nm in wavelengths]
    data = np.empty((len(wavelengths), *instrument.shape), np.uint16)
    for band, (nm, exposure_ms) in enumerate(zip(wavelengths, exposures, strict=True)):
        data[band] = instrument.expose(light(nm), nm, exposure_ms)
    return Cube(
        data,
        wavelengths,
        kind=role,
        simulated=True,
        exposure_ms=exposures,
        saturation=instrument.saturation,
        pixel_size_mm=FIELD_WIDTH_MM / instrument.shape[1],
    )
