"""Checking a rig device by device, so that one fault does not hide the others."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any

from acquisition.cube import Region
from acquisition.devices.connections import connect_device, owning
from acquisition.devices.contracts import Camera, Shutter, TunableFilter
from acquisition.errors import HypersweepError
from acquisition.rig.rig_file import RigFile
from acquisition.store.captures import Store
from acquisition.sweeps.exposure import peak
from acquisition.sweeps.matching import age
from acquisition.sweeps.plan import USUAL_RANGE_NM
from acquisition.sweeps.runner import Runner, Shot
from acquisition.verdict import Finding, finding

PROBE_MS = 20.0


def examine(rig_file: RigFile) -> Iterator[Finding]:
    """The level "retake" marks what stops the rig from capturing."""
    devices: dict[str, Any] = {}
    with ExitStack() as held:
        for kind, spec in rig_file.devices.items():
            try:
                held.enter_context(owning(spec))
                device = held.enter_context(closing(connect_device(kind, rig_file)))
                yield from _describe(kind, device)
                devices[kind] = device
            except HypersweepError as error:
                yield finding(kind, "retake", str(error))
        if "shutter" not in rig_file.devices:
            yield finding("shutter", "good", "None: dark references will ask for the lens cap.")
        if devices.keys() == rig_file.devices.keys():
            try:
                yield _light(devices["filter"], devices["camera"], devices.get("shutter"))
            except HypersweepError as error:
                yield finding("light", "retake", str(error))
    try:
        yield from _storage(rig_file)
    except HypersweepError as error:
        yield finding("storage", "retake", str(error))


def _describe(kind: str, device: Any) -> Iterator[Finding]:
    facts = [f"{device.identity}" + " (SIMULATED)" * device.identity.simulated]
    if isinstance(device, TunableFilter):
        low, high = device.range_nm
        facts += [f"{low:g}-{high:g} nm", f"{device.settle_ms:g} ms to settle"]
    elif isinstance(device, Camera):
        rows, cols = device.profile.shape
        facts += [f"{rows} x {cols} pixels", f"saturates at {device.profile.saturation}"]
    elif isinstance(device, Shutter):
        device.set_open(False)
        facts.append("closed")
    yield finding(kind, "good", ", ".join(facts))
    if isinstance(device, TunableFilter):
        if low > USUAL_RANGE_NM[0] or high < USUAL_RANGE_NM[1]:
            yield finding(kind, "warning", "It covers only part of 450-950 nm; so will sweeps.")
        if reason := device.not_ready():
            yield finding(kind, "warning", f"It is {reason}; captures will wait for it.")


def _light(tunable: TunableFilter, camera: Camera, shutter: Shutter | None) -> Finding:
    if tunable.not_ready():
        return finding("light", "not assessed", "The filter is not ready.")
    set_light = shutter.set_open if shutter else lambda wanted: None
    whole = Region(0, 0, *camera.profile.shape)
    runner = Runner(tunable, camera, set_light, whole, threading.Event())
    nm = float(round(sum(tunable.range_nm) / 2))
    unlit = peak(runner.take(Shot(None, camera.profile.exposure_range_ms[0])).pixels)
    try:
        lit = peak(runner.take(Shot(nm, PROBE_MS)).pixels)
    finally:
        set_light(False)
    share = (lit - unlit) / camera.profile.saturation
    message = f"{PROBE_MS:g} ms at {nm:g} nm fills {share:.0%} of the range."
    if share < 0.005:
        return finding("light", "warning", f"{message} Check the lamp and the lens cap.")
    return finding("light", "good", message)


def _storage(rig_file: RigFile) -> Iterator[Finding]:
    store = Store(rig_file.settings.data)
    free_gb = shutil.disk_usage(store.folder).free / 1e9
    yield finding(
        "storage", "good" if free_gb > 5 else "warning", f"{free_gb:.0f} GB free in {store.folder}"
    )
    for role in ("white", "dark"):
        newest = store.newest(role)
        hours = age(newest).total_seconds() / 3600 if newest else None
        if hours is not None and hours <= rig_file.settings.reference_hours:
            yield finding(role, "good", f"Taken {hours * 60:.0f} min ago.")
        else:
            yield finding(role, "warning", f"None is fresh. Run `hypersweep capture {role}`.")
