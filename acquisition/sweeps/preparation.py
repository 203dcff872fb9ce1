"""From a request to a sweep that can begin: its plan, its references and room on the disk."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from acquisition.cube import CubeInfo, Role, Wavelengths, find_bands
from acquisition.devices.connections import Devices
from acquisition.disk import require_space
from acquisition.errors import InputError
from acquisition.rig.rig_file import RigSettings
from acquisition.store.captures import Store
from acquisition.sweeps import matching
from acquisition.sweeps.plan import Plan
from acquisition.sweeps.request import SweepRequest

CAP_THE_LENS = "This rig has no shutter. Put the lens cap on for the dark reference."


@dataclass(frozen=True, eq=False)
class PreparedSweep:
    """A sweep that was checked and matched to its references, but has not begun."""

    request: SweepRequest
    plan: Plan
    info: CubeInfo
    references: dict[str, Path]
    seconds: float


def prepare(
    request: SweepRequest,
    model_order: Wavelengths | None,
    common: CubeInfo,
    devices: Devices,
    store: Store,
    settings: RigSettings,
) -> PreparedSweep:
    """`common` is what every capture of the rig shares."""
    tunable, camera = devices.filter, devices.camera.profile
    white = store.newest("white")
    plan = request.plan(
        tunable.range_nm,
        white.plan if white else None,
        model_order,
        settings.reference_frames,
    )
    plan.check(tunable.range_nm, camera)
    if request.role == "dark" and not (devices.shutter or request.lens_capped):
        raise InputError(f"{CAP_THE_LENS} Then ask again with lens_capped set.")
    wavelengths = np.sort(plan.wavelengths)
    own = {"kind": request.role, "region": plan.window(camera), "exposure_ms": plan.exposure_ms}
    info = common.model_copy(update=own | request.model_dump(include={"subject", "specimen"}))
    references: dict[str, Path] = {}
    needed: list[Role] = ["white", "dark"] if request.role == "raw" else []
    if request.role == "dark" and not plan.exposure_ms:
        needed = ["white"]
    for role in needed:
        hours = settings.reference_hours
        found = matching.find_reference(store, role, wavelengths, info, hours)
        references[role] = store.path(found.id)
        exposures = matching.for_sweep(found, wavelengths).exposure_ms
        info = info.model_copy(update={"exposure_ms": exposures})
    if info.exposure_ms:
        in_order = np.take(info.exposure_ms, find_bands(wavelengths, plan.wavelengths))
        plan = plan.model_copy(update={"exposure_ms": tuple(in_order.tolist())})
    require_space(store.folder, plan.disk_bytes(camera))
    seconds = plan.seconds(camera, 0 if request.role == "dark" else tunable.settle_ms)
    references = references if request.role == "raw" else {}
    return PreparedSweep(request, plan, info, references, seconds)
