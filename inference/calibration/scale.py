"""Whether calibrated values are reflectance, or in some other unit."""

from typing import Literal

import numpy as np

from acquisition.arrays.lazy import Array
from acquisition.errors import InputError

Scale = Literal["reflectance", "arbitrary"]

# Tissue that outshines the white tile by half is glare. Data in other units gets 16 bits.
CEILINGS: dict[Scale, float] = {"reflectance": 1.5, "arbitrary": 65535.0}


def scale_of(sample: Array) -> Scale:
    values = sample[np.isfinite(sample)]
    is_reflectance = not values.size or np.quantile(values, 0.75) <= CEILINGS["reflectance"]
    return "reflectance" if is_reflectance else "arbitrary"


def require_scale(found: Scale, expected: Scale, name: str) -> None:
    if (found, expected) == ("arbitrary", "reflectance"):
        raise InputError(
            f"{name} has values far above 1, so it is not reflectance. For raw counts give "
            "`white` and `dark`; divide scaled reflectance by its factor."
        )
    if found != expected:
        raise InputError(
            f"{name} is reflectance, but the model was trained on values in other units. "
            "Give it data in the units of its training cubes."
        )
