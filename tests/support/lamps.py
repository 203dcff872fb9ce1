"""Large changes of the lamp, and how far they leave a calibrated cube off."""

import numpy as np

from simulators.conditions import Conditions
from simulators.optics import reflectance

THE_REST = {"ripple": 0.04, "lamp_lines": 0.3, "room_light": 0.1}
LAMPS = {
    "300 K cooler": Conditions(lamp_kelvin=-300),
    "300 K hotter": Conditions(lamp_kelvin=300),
    "300 K cooler, and the rest": Conditions(lamp_kelvin=-300, **THE_REST),
    "300 K hotter, and the rest": Conditions(lamp_kelvin=300, **THE_REST),
}


def worst_band_error(cube, scene, covered):
    """Of the mean over the tissue that is not `covered` and has a value, as a share."""
    errors = []
    for nm, frame in zip(cube.wavelengths, cube.data, strict=True):
        tissue = (scene.material == 0) & np.isfinite(frame)
        tissue[covered.window] = False
        errors.append(frame[tissue].mean() / reflectance(scene, nm)[tissue].mean() - 1)
    return np.abs(errors).max()
