"""What to capture: steps, as a frozen value that knows its duration and its size on disk."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from acquisition.cube import Region
from acquisition.devices.named import Devices
from acquisition.errors import InputError, name_bands
from acquisition.store.record import PlanRecord
from acquisition.sweeps.steps import Channel, Light, Step, step_for

GUESSED_EXPOSURE_MS = 50.0


@dataclass(frozen=True)
class Plan:
    """The `steps` are taken in order, each `frames_per_step` times, and each gives one band.

    Until it `has_exposures`, those of its steps are guesses, good only for estimating its time.
    """

    steps: tuple[Step, ...]
    region: Region | None
    frames_per_step: int
    has_exposures: bool

    @property
    def wavelengths(self) -> tuple[float, ...]:
        return tuple(step.channel.nm for step in self.steps)

    @property
    def exposure_ms(self) -> tuple[float, ...] | None:
        return tuple(step.exposure_ms for step in self.steps) if self.has_exposures else None

    def with_exposures(self, exposure_ms: Sequence[float]) -> Self:
        pairs = zip(self.steps, exposure_ms, strict=True)
        steps = tuple(replace(step, exposure_ms=ms) for step, ms in pairs)
        return replace(self, steps=steps, has_exposures=True)

    def window(self, devices: Devices) -> Region:
        return self.region or Region(0, 0, *devices.camera.profile.shape)

    def seconds(self, devices: Devices) -> float:
        """The rig's limit: per step, the exposure and then the longer of settling and readout."""
        camera, total_ms = devices.camera.profile, 0.0
        for step in self.steps:
            settle_ms = max((devices.positioners[n].settle_ms for n in step.states), default=0.0)
            if camera.tells_exposure_end:  # Then devices settle during the last readout.
                settle_ms = max(settle_ms - camera.readout_ms, 0.0)
            total_ms += self.frames_per_step * (step.exposure_ms + camera.readout_ms) + settle_ms
        return total_ms / 1e3

    def disk_bytes(self, devices: Devices) -> int:
        window = self.window(devices)
        return 2 * len(self.steps) * window.rows * window.cols

    def to_record(self) -> PlanRecord:
        return PlanRecord(
            wavelengths=self.wavelengths,
            exposure_ms=self.exposure_ms,
            region=self.region,
            frames_per_band=self.frames_per_step,
        )


def plan_bands(
    devices: Devices,
    light: Light,
    wavelengths: Sequence[float],
    exposure_ms: float | None,
    region: Region | None = None,
    frames_per_step: int = 1,
) -> Plan:
    """One step per wavelength. It refuses what this rig cannot do, before anything moves."""
    camera = devices.camera.profile
    if outside := [nm for nm in wavelengths if not devices.filter_for(nm)]:
        low, high = devices.range_nm
        raise InputError(
            f"The filter covers {low:g}-{high:g} nm, so it cannot reach "
            f"{name_bands(outside)}. Choose a `range_nm`, or a model, inside that."
        )
    if region and not Region(0, 0, *camera.shape).contains(region):
        raise InputError(
            f"The region {tuple(region)} (top, left, rows, cols) is not inside "
            f"the sensor's {camera.shape[0]} rows and {camera.shape[1]} columns."
        )
    shortest, longest = camera.exposure_range_ms
    if exposure_ms is not None and not shortest <= exposure_ms <= longest:
        raise InputError(f"The camera exposes for {shortest:g} to {longest:g} ms. Stay inside.")
    ms = exposure_ms or GUESSED_EXPOSURE_MS
    steps = tuple(step_for(Channel(light, nm), ms, devices) for nm in wavelengths)
    return Plan(steps, region, frames_per_step, has_exposures=exposure_ms is not None)
