"""The sweep loop: settle, expose, and tune to the next band while the sensor reads out."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

from acquisition.arrays.lazy import Array
from acquisition.cube import Region
from acquisition.devices.contracts import Camera, TunableFilter, Tuning
from acquisition.errors import DeviceError, LinkError, SweepCancelledError

ATTEMPTS = 3


class Shot(NamedTuple):
    """With no wavelength it is a dark frame: the shutter closes, and the filter stays put."""

    nm: float | None
    exposure_ms: float


@dataclass(frozen=True, eq=False)
class Exposure:
    """Times are `time.perf_counter` values."""

    pixels: Array
    reported_nm: float | None
    exposure_ms: float
    settled_at: float
    began_at: float


class Runner:
    def __init__(
        self,
        tunable: TunableFilter,
        camera: Camera,
        set_light: Callable[[bool], None],
        region: Region,
        cancel: threading.Event,
    ) -> None:
        self._filter, self._camera, self._set_light = tunable, camera, set_light
        self._region, self._cancel = region, cancel
        self._target: float | None = None
        self._tuning = Tuning(0.0, 0.0)

    def run(self, shots: Iterable[Shot]) -> Iterator[Exposure]:
        for shot, following in pairwise(chain(shots, [Shot(None, 0)])):
            yield self.take(shot, following)

    def take(self, shot: Shot, following: Shot | None = None) -> Exposure:
        """A frame counts only if its exposure began after this trigger, and so after settling."""
        problem = ""
        for _ in range(ATTEMPTS):
            tuning = self.prepare(shot)
            self.wait_until(tuning.settled_at)
            triggered_at = time.perf_counter()
            try:
                self._camera.expose(shot.exposure_ms)
                if following and self._camera.profile.tells_exposure_end:
                    self.prepare(following)
                frame = self._camera.read()
            except LinkError as error:
                problem = str(error)
                continue
            if frame.pixels.shape != self._camera.profile.shape:
                problem = f"The camera sent a frame of shape {frame.pixels.shape}."
            elif frame.began_at < triggered_at:
                problem = (
                    "The camera sent a frame from an earlier exposure. Check its trigger mode."
                )
            else:
                return Exposure(
                    frame.pixels[self._region.window],
                    shot.nm and tuning.nm,
                    frame.exposure_ms,
                    tuning.settled_at or triggered_at,
                    frame.began_at,
                )
        where = f" at {shot.nm:g} nm" if shot.nm else ""
        raise DeviceError(f"No good frame came{where} in {ATTEMPTS} tries. {problem}")

    def prepare(self, shot: Shot) -> Tuning:
        """The shutter moves while the filter settles."""
        if shot.nm is not None and shot.nm != self._target:
            self._target = None  # A failed move leaves the wavelength unknown.
            self._tuning = self._filter.tune(shot.nm)
            self._target = shot.nm
        self._set_light(shot.nm is not None)
        return self._tuning

    def wait_until(self, moment: float) -> None:
        while not self._cancel.wait(max(0.0, moment - time.perf_counter())):
            if time.perf_counter() >= moment:
                return
        raise SweepCancelledError("The sweep was cancelled.")
