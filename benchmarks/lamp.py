"""How well a witness follows the lamp."""

import numpy as np

import hypersweep as hs
from acquisition.cube import Region
from benchmarks.common import table
from tests.support.lamps import LAMPS, worst_band_error
from tests.support.studio import GRIDS, Studio

PATIENTS = range(7000, 7020)
SIDES = (20, 30, 40)


def lamp():
    patches = [Region(10, 10, side, side) for side in SIDES]
    rows = []
    studio = Studio((260, 348), GRIDS[91], patches[-1])
    for name, conditions in LAMPS.items():
        errors = []
        for seed in PATIENTS:
            *cubes, scene = studio.capture(seed, conditions=conditions)
            calibrated = [hs.calibrate(*cubes, witness=patch) for patch in (None, *patches)]
            covered = calibrated[-1].info.witness
            errors.append([worst_band_error(cube, scene, covered) for cube in calibrated])
        rows.append([name, *(f"{100 * error:.2f} %" for error in np.max(errors, axis=0))])
    return table(["The lamp is", "No witness", *(f"{n} x {n} pixels" for n in SIDES)], rows)
