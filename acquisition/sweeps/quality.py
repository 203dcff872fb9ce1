"""The verdict on a capture, given while a retake is still possible."""

import numpy as np

from acquisition.arrays.lazy import Array, thinning
from acquisition.cube import Cube, Role, Wavelengths
from acquisition.errors import name_bands
from acquisition.rig.rig_file import RigSettings
from acquisition.sweeps.motion import Detail
from acquisition.verdict import Finding, finding

SAMPLED_PIXELS = 20_000
MOST_SATURATED_WHITE = 0.01
MOST_SATURATED_TISSUE = 0.05
MOST_GLARE = 0.02
MOST_STRAY_LIGHT = 0.03
# As shares of full scale: a white below the first is weak, and below the second it is absent.
WEAK_WHITE, ABSENT_WHITE = 0.2, 0.02
LEAST_REFLECTANCE = 0.02


class Inspector:
    """Sees each band as it is stored, and one check frame besides.

    For a white or raw sweep the check frame repeats the first band at the end, which shows
    drift and slow motion. For a dark sweep it is the shortest exposure, which shows stray light.
    """

    def __init__(
        self,
        role: Role,
        wavelengths: Wavelengths,
        saturation: int,
        limits: RigSettings,
        white: Cube | None,
        dark: Cube | None,
    ) -> None:
        self._role, self._wavelengths, self._saturation = role, wavelengths, saturation
        self._limits, self._white, self._dark = limits, white, dark
        self._levels = np.zeros(len(wavelengths))
        self._saturated_shares = np.zeros(len(wavelengths))
        self._saturated: Array = np.zeros((), bool)
        self._glare: Array = np.zeros((), bool)
        self._first: tuple[int, Array] | None = None
        self._details: list[Detail] = []
        self._shifts: list[float] = []

    def see(self, band: int, pixels: Array) -> None:
        sample = _sample(pixels)
        saturated = sample >= self._saturation
        self._saturated = self._saturated | saturated
        self._saturated_shares[band] = saturated.mean()
        if self._white and self._dark:
            white, dark = (_sample(cube.data[band]) for cube in (self._white, self._dark))
            self._glare = self._glare | (sample > white)
            self._levels[band] = np.quantile((sample - dark) / np.maximum(white - dark, 1), 0.95)
            detail = Detail(pixels)
            if self._details and (shift := detail.shift_from(self._details[-1])) is not None:
                self._shifts.append(shift)
            self._details = [*self._details[:1], detail]
        else:
            self._levels[band] = np.median(sample)
        self._first = self._first or (band, sample)

    def verdict(self, check_frame: Array, offset: float) -> list[Finding]:
        """`offset` is the sensor's level with no light."""
        if self._role == "dark":
            return [self._stray_light(offset)]
        if self._role == "white":
            return [
                self._white_saturation(),
                self._white_signal(offset),
                self._drift(check_frame, offset),
            ]
        return [
            _share(
                "saturation", self._saturated, MOST_SATURATED_TISSUE, "saturated", "Dim the lamp."
            ),
            self._tissue_signal(),
            _share("glare", self._glare, MOST_GLARE, "glare", "Blot the surface, or tilt it."),
            self._motion(check_frame),
            self._drift(check_frame, offset),
        ]

    def _stray_light(self, offset: float) -> Finding:
        share = (self._levels.max() - offset) / self._saturation
        if share > MOST_STRAY_LIGHT or offset > 0.25 * self._saturation:
            return finding(
                "stray light",
                "retake",
                "Light reached the dark frames. Close the shutter or cap the lens.",
            )
        return finding("stray light", "good", "The dark frames are dark.")

    def _white_saturation(self) -> Finding:
        if (bad := self._saturated_shares > MOST_SATURATED_WHITE).any():
            bands = name_bands(self._wavelengths[bad])
            return finding(
                "saturation", "retake", f"The white is saturated at {bands}. Shorten the exposure."
            )
        return finding("saturation", "good", "No band is saturated.")

    def _white_signal(self, offset: float) -> Finding:
        shares = (self._levels - offset) / self._saturation
        if np.median(shares) < ABSENT_WHITE:
            return finding(
                "signal", "retake", "There is almost no light. Check the lamp, lens cap and tile."
            )
        if (weak := shares < WEAK_WHITE).any():
            message = f"The white is weak at {name_bands(self._wavelengths[weak])}; expect noise."
            return finding("signal", "warning", message)
        return finding("signal", "good", "Every band is well lit.")

    def _tissue_signal(self) -> Finding:
        level = float(np.median(self._levels))
        if level < LEAST_REFLECTANCE:
            return finding(
                "signal", "retake", "There is almost no light. Check the lamp and the lens cap."
            )
        message = f"The brighter parts reflect {level:.0%}."
        return finding("signal", "good", message)

    def _motion(self, check_frame: Array) -> Finding:
        first = self._details[0]
        if not first.has_structure():
            message = "The field has too little detail to follow."
            return finding("motion", "not assessed", message)
        overall = Detail(check_frame).shift_from(first)
        if overall is None:
            return finding(
                "motion", "retake", "The field changed during the sweep. Hold the specimen still."
            )
        shift = max([overall, *self._shifts])
        if shift > self._limits.max_motion_px:
            return finding(
                "motion",
                "retake",
                f"The specimen moved {shift:.1f} pixels during the sweep. Hold it still, or raise "
                "max_motion_px in the rig file.",
            )
        return finding("motion", "good", f"It moved {shift:.1f} pixels at most.")

    def _drift(self, check_frame: Array, offset: float) -> Finding:
        assert self._first is not None
        before, after = (frame.mean() - offset for frame in (self._first[1], _sample(check_frame)))
        # Below this much light a change of a few percent is lost in the noise.
        if max(before, after) < 0.005 * self._saturation:
            return finding("drift", "not assessed", "The first band is dark.")
        change = after / max(before, 1) - 1
        message = f"The light changed by {change:+.1%} during the sweep."
        if abs(change) > self._limits.max_drift:
            return finding(
                "drift", "retake", f"{message} Let the lamp warm up, and retake the white too."
            )
        return finding("drift", "good", message)


def _sample(pixels: Array) -> Array:
    step = thinning(pixels.size, SAMPLED_PIXELS)
    return pixels[::step, ::step].astype(np.float32)


def _share(check: str, flagged: Array, limit: float, what: str, cure: str) -> Finding:
    message = f"{flagged.mean():.1%} of the field is {what}."
    if flagged.mean() > limit:
        return finding(check, "warning", f"{message} {cure}")
    return finding(check, "good", message)
