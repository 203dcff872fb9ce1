"""A rig as its users see it: capture a white, a dark or a specimen, and keep it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
from pydantic import ValidationError

from acquisition.arrays.lazy import Array
from acquisition.cube import Cube, CubeInfo, Region, Role, Wavelengths, find_bands
from acquisition.devices.connections import Devices
from acquisition.errors import (
    DeviceError,
    HypersweepError,
    InputError,
    RigBusyError,
    explain,
)
from acquisition.files import read_cube
from acquisition.progress import Progress, quietly
from acquisition.rig.rig_file import RigFile, read_rig_file
from acquisition.store.captures import CaptureRecord, Recording, Store, new_id
from acquisition.sweeps import matching
from acquisition.sweeps.exposure import automatic_exposures
from acquisition.sweeps.plan import Plan
from acquisition.sweeps.preparation import PreparedSweep, prepare
from acquisition.sweeps.quality import Inspector
from acquisition.sweeps.recorder import OnFrame, record
from acquisition.sweeps.request import SweepRequest
from acquisition.sweeps.runner import Runner, Shot


class StreamingModel(Protocol):
    """What a rig needs of a model, which lives in a package that this one does not know."""

    @property
    def sweep_order(self) -> Wavelengths: ...

    def stream(
        self, white: Cube, dark: Cube, *, wavelengths: Wavelengths, info: CubeInfo
    ) -> Any: ...


@dataclass(frozen=True, eq=False)
class Captured:
    """A completed capture. `result` is its classification, if a model was given."""

    path: Path
    record: CaptureRecord
    result: Any = None

    @property
    def cube(self) -> Cube:
        """The raw frames. They know their references, for `calibrate` and `classify`."""
        return read_cube(self.path)


class Rig:
    def __init__(self, rig_file: RigFile, data: Path | None = None) -> None:
        self.settings = rig_file.settings
        self.devices = Devices(rig_file)
        try:
            self.store = Store(data or self.settings.data)
        except BaseException:
            self.devices.close()
            raise
        self._busy = threading.Lock()
        self._loaded = lru_cache(2)(_load_reference)

    @property
    def simulated(self) -> bool:
        return self.devices.simulated

    def capture(
        self,
        role: Role = "raw",
        *,
        model: StreamingModel | None = None,
        progress: Progress = quietly,
        cancel: threading.Event | None = None,
        **request: Any,
    ) -> Captured:
        """Sweep, store and judge. With a `model`, a raw sweep is classified as it arrives.

        `request` takes `range_nm`, `step_nm`, `region`, `exposure_ms`, `subject`, `specimen`
        and, for a dark on a rig with no shutter, `lens_capped=True`.
        """
        try:
            asked = SweepRequest(role=role, **request)
        except ValidationError as error:
            raise InputError(f"The sweep is not valid: {explain(error)}.") from None
        sweep = self.prepare(asked, model)
        stream = self.open_stream(sweep, model)
        captured = self.run(sweep, stream and stream.push, progress, cancel)
        return Captured(captured.path, captured.record, stream and stream.finish())

    def describe(self) -> CubeInfo:
        """What every capture of this rig has in common."""
        camera, identities = self.devices.camera.profile, self.devices.identities
        # References are no good once any of these has changed.
        settings = {kind: str(identities[kind]) for kind in ("filter", "camera")} | camera.settings
        settings["sensor"] = f"{camera.shape[0]} x {camera.shape[1]}"
        settings["pixel size"] = f"{self.settings.pixel_size_mm or 'unknown'} mm"
        return CubeInfo(
            simulated=self.simulated,
            pixel_size_mm=self.settings.pixel_size_mm,
            saturation=camera.saturation,
            settings=settings,
        )

    def prepare(self, request: SweepRequest, model: StreamingModel | None = None) -> PreparedSweep:
        """Check a request and find its references. Nothing moves."""
        order = model.sweep_order if model else None
        return prepare(request, order, self.describe(), self.devices, self.store, self.settings)

    def open_stream(self, sweep: PreparedSweep, model: StreamingModel | None) -> Any:
        if model is None or sweep.request.role != "raw":
            return None
        wavelengths = np.sort(sweep.plan.wavelengths)
        return model.stream(*self._references(sweep), wavelengths=wavelengths, info=sweep.info)

    def run(
        self,
        sweep: PreparedSweep,
        on_frame: OnFrame | None = None,
        progress: Progress = quietly,
        cancel: threading.Event | None = None,
        on_start: Callable[[str], object] = str,
    ) -> Captured:
        """It ends completed, or raises; frames that were taken are kept either way."""
        request, camera = sweep.request, self.devices.camera.profile
        references = self._references(sweep) if sweep.references else (None, None)
        with self._operating(request, sweep.plan.window(camera), cancel, progress) as runner:
            plan, info, tile = sweep.plan, sweep.info, None
            wavelengths = np.sort(plan.wavelengths)
            if request.role == "white" and self.settings.tile:
                curve, tile = matching.read_tile(self.settings.tile, wavelengths)
                info = info.model_copy(update={"tile_reflectance": curve})
            offset = self._offset(runner, references[1])
            if not plan.exposure_ms:
                longest = self.settings.max_exposure_ms
                found = automatic_exposures(runner, plan.wavelengths, camera, longest, progress)
                plan = plan.model_copy(update={"exposure_ms": found})
                ascending = np.take(found, np.argsort(plan.wavelengths)).tolist()
                info = info.model_copy(update={"exposure_ms": tuple(ascending)})
            now = datetime.now(UTC)
            begun = CaptureRecord(
                id=new_id(request.role, now),
                role=request.role,
                started_at=now,
                plan=plan,
                info=info,
                devices={kind: str(name) for kind, name in self.devices.identities.items()},
                references={role: path.name for role, path in sweep.references.items()},
                tile=tile,
            )
            inspector = Inspector(
                request.role, wavelengths, camera.saturation, self.settings, *references
            )
            recording = Recording(self.store, begun, plan.window(camera)[2:])
            with recording.ending():
                on_start(begun.id)
                verdict, failure = record(runner, recording, inspector, offset, on_frame, progress)
                recording.end("completed", verdict=verdict)
        if failure:
            raise HypersweepError(
                f"The capture is stored as {recording.path}, but was not classified: {failure}"
            ) from failure
        return Captured(recording.path, recording.record)

    def preview(
        self, nm: float, exposure_ms: float | None = None, keep_lit: bool = False
    ) -> tuple[Array, float]:
        """One frame that is not stored, and its exposure: by default the newest white's.

        `keep_lit` spares the shutter during live view; call `rest` when that ends.
        """
        camera, white = self.devices.camera.profile, self.store.newest("white")
        if exposure_ms is None and white and white.info.exposure_ms:
            exposure_ms = float(
                np.interp(nm, np.sort(white.plan.wavelengths), white.info.exposure_ms)
            )
        plan = Plan(wavelengths=(round(nm, 2),), exposure_ms=(exposure_ms or 20.0,))
        plan.check(self.devices.filter.range_nm, camera)
        with self._operating(None, plan.window(camera), None, quietly, keep_lit) as runner:
            taken = runner.take(Shot(plan.wavelengths[0], exposure_ms or 20.0))
        return taken.pixels, taken.exposure_ms

    def rest(self) -> None:
        """Close the shutter that a preview left open."""
        with self._busy:
            self.devices.close_shutter()

    def close(self) -> None:
        self.rest()
        self._loaded.cache_clear()
        self.devices.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @contextmanager
    def _operating(
        self,
        request: SweepRequest | None,
        region: Region,
        cancel: threading.Event | None,
        progress: Progress,
        keep_lit: bool = False,
    ) -> Iterator[Runner]:
        """Own the devices, ready to use; afterward the shutter is closed, whatever happened."""
        if not self._busy.acquire(blocking=False):
            raise RigBusyError("The rig is in the middle of a sweep. Wait for it, or cancel it.")
        devices = self.devices
        try:
            if not (keep_lit and devices.is_connected):
                devices.ensure_connected()
            runner = Runner(
                devices.filter,
                devices.camera,
                devices.set_light,
                region,
                cancel or threading.Event(),
            )
            deadline = time.perf_counter() + self.settings.warm_up_s
            while reason := devices.filter.not_ready():
                if time.perf_counter() > deadline:
                    raise DeviceError(f"The filter is still {reason}. Try again when it is ready.")
                progress(f"Waiting: the filter is {reason}", 0, 1)
                runner.wait_until(time.perf_counter() + 0.1)
            if request and request.role == "white":
                devices.filter.recalibrate()
            if devices.stage and request:
                devices.stage.present(request.role, request.subject, request.specimen)
            yield runner
        except BaseException as error:
            keep_lit = False
            # A fault or Ctrl-C can strike mid-exchange, so the next use starts afresh.
            if not isinstance(error, HypersweepError) or isinstance(error, DeviceError):
                devices.disconnect()
            raise
        finally:
            try:
                if not keep_lit:
                    devices.close_shutter()
            finally:
                self._busy.release()

    def _offset(self, runner: Runner, dark: Cube | None) -> float:
        """The sensor's level with no light: from the dark, or else from the shortest exposure."""
        if dark is not None:
            return float(np.median(dark.data[0][::8, ::8]))
        shortest = self.devices.camera.profile.exposure_range_ms[0]
        return float(np.median(runner.take(Shot(None, shortest)).pixels[::8, ::8]))

    def _references(self, sweep: PreparedSweep) -> tuple[Cube, Cube]:
        wavelengths = tuple(sorted(sweep.plan.wavelengths))
        white, dark = (
            self._loaded(path, wavelengths, sweep.info.region) for path in sweep.references.values()
        )
        return white, dark


def open_rig(path: str | PathLike[str], data: str | PathLike[str] | None = None) -> Rig:
    """Connect to the rig that a TOML file describes. `data` overrides where captures are kept."""
    return Rig(read_rig_file(Path(path)), None if data is None else Path(data))


def _load_reference(path: Path, wavelengths: tuple[float, ...], region: Region | None) -> Cube:
    cube = read_cube(path)
    return cube.take(find_bands(cube.wavelengths, wavelengths)).crop(region).load()
