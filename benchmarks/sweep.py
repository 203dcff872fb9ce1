"""A sweep on the simulated rig, with real device timing, against the rig's own limit."""

import os
import tempfile
import time
from pathlib import Path

import tifffile

import hypersweep as hs
from acquisition.sweeps.request import SweepRequest
from benchmarks.common import model, table, times
from tests.support.processes import simulated_rig


def plain_loop(rig, plan, folder):
    tunable, shutter = rig.devices.filters["filter"], rig.devices.shutters["shutter"]
    camera = rig.devices.camera
    shutter.set_open(True)
    for nm, exposure_ms in zip(plan.wavelengths, plan.exposure_ms, strict=True):
        tunable.tune(nm)
        time.sleep(tunable.settle_ms / 1e3)
        camera.expose(exposure_ms)
        tifffile.imwrite(Path(folder, f"{nm}.tif"), camera.read().pixels)
    shutter.set_open(False)


def seconds_of(work, *arguments, **options):
    os.sync()
    started = time.perf_counter()
    outcome = work(*arguments, **options)
    return time.perf_counter() - started, outcome


def sweeps():
    rows, seconds = [], {}
    with tempfile.TemporaryDirectory() as folder, simulated_rig(folder) as path:
        path.write_text("reference_frames = 1\n" + path.read_text())
        with hs.open_rig(path) as rig:
            for role in ("white", "dark"):
                rig.capture(role, range_nm=(450, 900))
            for bands, trained in ((91, model("live")), (16, model("live", bands=16))):
                trained.warm_up()
                rig.capture(model=trained)  # Loads the references, as a day's first capture does.
                seconds[bands], captured = seconds_of(rig.capture, model=trained)
                plan = captured.record.plan
                limit = rig.prepare(SweepRequest(), trained).seconds
                plain, _ = seconds_of(plain_loop, rig, plan, folder)
                figures = [f"{value:.2f} s" for value in (limit, seconds[bands], plain)]
                rows.append(
                    [bands, *figures, f"**{seconds[bands] / limit:.3f}x**", f"{plain / limit:.2f}x"]
                )
    header = [
        "Bands",
        "Rig's limit",
        "Ours, trigger to mask",
        "Plain loop",
        "Ours / limit",
        "Plain / limit",
    ]
    return f"{table(header, rows)}\n\nWith 16 bands, trigger to mask is {times(seconds[91] / seconds[16])} shorter."
