"""What to capture: a frozen value that knows how long it takes and how much disk it needs."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, model_validator

from acquisition.cube import MAX_BANDS, Region, checked_wavelengths
from acquisition.devices.contracts import CameraProfile
from acquisition.errors import InputError, name_bands

USUAL_RANGE_NM = (450.0, 950.0)
USUAL_STEP_NM = 5.0
GUESSED_EXPOSURE_MS = 50.0


class Plan(BaseModel):
    """`wavelengths` are visited in the order given. With no `exposure_ms`, a white is exposed
    automatically, and a dark or raw sweep repeats its white's exposures.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    wavelengths: tuple[PositiveFloat, ...] = Field(min_length=1, max_length=MAX_BANDS)
    exposure_ms: tuple[PositiveFloat, ...] | None = None
    region: Region | None = None
    frames_per_band: int = Field(1, ge=1, le=64)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        checked_wavelengths(self.wavelengths)
        if self.exposure_ms and len(self.exposure_ms) != len(self.wavelengths):
            raise ValueError("give one exposure per wavelength")
        return self

    def window(self, camera: CameraProfile) -> Region:
        return self.region or Region(0, 0, *camera.shape)

    def seconds(self, camera: CameraProfile, settle_ms: float) -> float:
        """The rig's limit: per band, the exposure and then the longer of settling and readout."""
        between = max if camera.tells_exposure_end else sum
        exposures = self.exposure_ms or (GUESSED_EXPOSURE_MS,) * len(self.wavelengths)
        per_band = between((settle_ms, camera.readout_ms))
        per_band += (self.frames_per_band - 1) * camera.readout_ms
        return (self.frames_per_band * sum(exposures) + len(exposures) * per_band) / 1e3

    def disk_bytes(self, camera: CameraProfile) -> int:
        window = self.window(camera)
        return 2 * len(self.wavelengths) * window.rows * window.cols

    def check(self, range_nm: tuple[float, float], camera: CameraProfile) -> None:
        """Refuse what this rig cannot do, before anything moves."""
        low, high = range_nm
        if outside := [nm for nm in self.wavelengths if not low <= nm <= high]:
            raise InputError(
                f"The filter covers {low:g}-{high:g} nm, so it cannot reach "
                f"{name_bands(outside)}. Choose a `range_nm`, or a model, inside that."
            )
        if not Region(0, 0, *camera.shape).contains(self.window(camera)):
            raise InputError(
                f"The region {tuple(self.window(camera))} (top, left, rows, cols) is not inside "
                f"the sensor's {camera.shape[0]} rows and {camera.shape[1]} columns."
            )
        shortest, longest = camera.exposure_range_ms
        if not all(shortest <= ms <= longest for ms in self.exposure_ms or ()):
            raise InputError(f"The camera exposes for {shortest:g} to {longest:g} ms. Stay inside.")
