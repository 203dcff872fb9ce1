"""A specimen: a cube with its references and corrections. Every reflectance comes from here."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from acquisition.arrays.lazy import Array, take_bands
from acquisition.cube import Cube, CubeInfo, Wavelengths
from acquisition.errors import BadReferenceError, InputError
from acquisition.files.reading import read_cube
from acquisition.witness import Place, parse_witness
from inference.calibration.calibrated_frames import CalibratedFrames
from inference.calibration.corrections import Correction
from inference.calibration.lamp import lamp_gain
from inference.calibration.references import References
from inference.calibration.resampling import Resampling, resampling
from inference.calibration.scale import CEILINGS, Scale, require_scale, scale_of
from inference.calibration.spot_check import spot_check

NO_CEILING = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class Specimen:
    """A stored capture finds its own references. `dark` may be a single frame. `line_scan`
    averages each reference over its lines, for push-broom cameras. `witness` is where a gray
    patch lies in the frames, if the files do not record it.
    """

    cube: Cube
    white: Cube | None = None
    dark: Cube | Array | None = None
    line_scan: bool = False
    corrections: tuple[Correction, ...] = ()
    witness: Place | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.cube, Cube):
            raise InputError("Give a Cube: hs.read_cube(path) or hs.Cube(data, wavelengths).")

    @property
    def has_references(self) -> bool:
        return self.white is not None or self.dark is not None or bool(self.cube.references)

    def corrected(self, *corrections: Correction) -> "Specimen":
        return replace(self, corrections=self.corrections + corrections) if corrections else self

    def frames(self, wavelengths: Wavelengths, scale: Scale | None = None) -> CalibratedFrames:
        """As a model sees them: on its wavelengths, and free of glare. Its scale must fit."""
        found = "reflectance" if self.has_references else self._scale_at(wavelengths)
        frames = self.awaited_frames(wavelengths, found)
        require_scale(found, scale or found, self.cube.name or "The cube")
        return self._checked(frames)

    def awaited_frames(self, wavelengths: Wavelengths, scale: Scale) -> CalibratedFrames:
        """`frames` before any has arrived. They are to be `checked` when all have."""
        onto = resampling(self.cube.wavelengths, wavelengths)
        frames = self._assemble(onto, scale, CEILINGS[scale])
        if frames.references:
            frames.references.require_lit()
        return frames

    def reflectance(self, bands: NDArray[np.intp] | None = None, is_lazy: bool = False) -> Cube:
        """All bands or these, as a float32 cube. Glare is kept."""
        if any(reference is None for reference in self._references):
            raise BadReferenceError("Calibration needs both references. Give `white` and `dark`.")
        used = np.arange(self.cube.shape[0]) if bands is None else bands
        frames = self._checked(self._assemble(Resampling(used, None), "reflectance", NO_CEILING))
        kept = self.cube.info.model_dump(include={"pixel_size_mm", "region", "subject", "specimen"})
        if patch := frames.under_witness:
            kept["witness"] = patch.moved(*(self.cube.info.region or (0, 0))[:2])
        kept["verdict"] = frames.verdict
        info = CubeInfo(kind="reflectance", simulated=frames.simulated, **kept)
        return Cube(frames.reflectance(is_lazy), frames.cube.wavelengths, info, name=self.cube.name)

    def _assemble(self, onto: Resampling, scale: Scale, ceiling: float) -> CalibratedFrames:
        white, dark = self._references
        cube, references = self.cube.take(onto.used), None
        if white is not None and dark is not None:
            references = References(
                white, dark, cube.wavelengths, cube.shape[1:], cube.info, self.line_scan
            )
        elif self.has_references or cube.info.kind == "raw":
            raise BadReferenceError("Raw counts need both references. Give `white` and `dark`.")
        lamp = lamp_gain(cube, references, parse_witness(self.witness))
        return CalibratedFrames(cube, references, self.corrections, onto, scale, ceiling, lamp)

    def _checked(self, frames: CalibratedFrames) -> CalibratedFrames:
        frames = frames.checked(self._sample) if frames.wants_sample else frames
        frames.require_witness()
        return frames

    def _scale_at(self, wavelengths: Wavelengths) -> Scale:
        used = resampling(self.cube.wavelengths, wavelengths).used
        return scale_of(spot_check(take_bands(self.cube.data, used)))

    @cached_property
    def _sample(self) -> Cube:
        return Cube(spot_check(self.cube.data), self.cube.wavelengths, name=self.cube.name)

    @cached_property
    def _references(self) -> tuple[Cube | None, Cube | Array | None]:
        """Those that were given, or else those that a stored capture was taken with."""
        name, kind = self.cube.name or "The cube", self.cube.info.kind
        white, dark, recorded = self.white, self.dark, self.cube.references
        if kind in ("white", "dark"):
            raise BadReferenceError(
                f"{name} is a {kind} reference, not a specimen. The files may be swapped."
            )
        if kind == "reflectance" and self.has_references:
            raise InputError(
                f"{name} is calibrated already. Leave out the white and dark references."
            )
        if white is None and "white" in recorded:
            white = read_cube(recorded["white"])
        if dark is None and "dark" in recorded:
            dark = read_cube(recorded["dark"])
        return white, dark


def calibrate(
    raw: Cube,
    white: Cube | None = None,
    dark: Cube | Array | None = None,
    *,
    line_scan: bool = False,
    witness: Place | None = None,
    lazy: bool = False,
) -> Cube:
    """A float32 reflectance cube, NaN where the sensor saturated or the white is unlit.

    A stored capture finds its own references. `dark` may be a single frame. `line_scan`
    averages each reference over its lines, for push-broom cameras. With `lazy`, parts are
    computed as they are read, so that a cube of any size can be written out.

    `witness` is the top, left, rows and cols of a gray patch that is in the field for the white
    and for `raw`. Each band is corrected for how the lamp has changed on it.
    """
    return Specimen(raw, white, dark, line_scan, witness=witness).reflectance(is_lazy=lazy)
