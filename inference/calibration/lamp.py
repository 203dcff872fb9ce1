"""Following the lamp: a gain per band, from the witness in that band's own frame."""

from dataclasses import dataclass

import numpy as np

from acquisition.arrays.lazy import Array, CubeData
from acquisition.cube import Cube, Region, Wavelengths
from acquisition.errors import BadReferenceError
from acquisition.verdict import Finding
from acquisition.witness import Witness
from inference.calibration.clipping import Clipping
from inference.calibration.corrections import Reader
from inference.calibration.references import References


@dataclass(frozen=True, eq=False)
class LampGain:
    """A correction. It reads the patch in `raw`, which nothing has moved. Only the `lit` bands
    get a gain; the others become NaN.
    """

    witness: Witness
    raw: CubeData
    lit: Array

    def __call__(self, read: Reader, wavelengths: Wavelengths) -> Reader:
        return lambda bands, rows: read(bands, rows).times(self.factors(bands))

    def factors(self, bands: slice) -> Array:
        if not self.witness.is_read[bands].all():
            self.witness.read(bands, self.witness.cut(self.raw, bands))
        light = self.witness.light[bands]
        return np.asarray(1 / np.where(self.lit[bands] & (light > 0), light, np.nan))

    def finding(self, clipping: Clipping) -> Finding:
        """Of the bands so far. It raises where the gain cannot be known."""
        found = self.witness.judge(clipping.covers, self.lit)
        if found.level == "retake":
            raise BadReferenceError(found.message)
        return found


def lamp_gain(cube: Cube, references: References | None, given: Region | None) -> LampGain | None:
    """From the witness that is `given`, or else the one that the files record."""
    if references is None:
        if given and not cube.info.witness:
            raise BadReferenceError(
                f"{cube.name or 'The cube'} has no white to hold the witness against. Give raw "
                "counts with `white` and `dark`, or leave out `witness`."
            )
        return None
    if (patch := given or references.witness) is None:
        return None
    witness = Witness(patch, cube.wavelengths, references.white, references.dark)
    return LampGain(witness, cube.data, references.lit)
