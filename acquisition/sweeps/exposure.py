"""Automatic exposure: per band, the time that brings the white tile to 80 % of full scale."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from acquisition.arrays.lazy import Array, thinning
from acquisition.devices.contracts import CameraProfile
from acquisition.errors import BadReferenceError
from acquisition.progress import Progress
from acquisition.sweeps.runner import Runner
from acquisition.sweeps.steps import Step

TARGET = 0.8
# A probe in this range is scaled to the target; the sensor's offset then hardly matters.
TRUSTED = (0.35, 0.95)
FIRST_GUESS_MS = 10.0
MOST_PROBES = 12


def peak(pixels: Array) -> float:
    """The brightest part of a frame, hot pixels aside."""
    step = thinning(pixels.size, 10_000)
    return float(np.quantile(pixels[::step, ::step], 0.995))


def automatic_exposures(
    runner: Runner,
    steps: Sequence[Step],
    camera: CameraProfile,
    longest_ms: float,
    progress: Progress,
) -> tuple[float, ...]:
    shortest, longest = camera.exposure_range_ms[0], min(camera.exposure_range_ms[1], longest_ms)
    exposures: list[float] = []
    ms = min(max(FIRST_GUESS_MS, shortest), longest)
    for done, step in enumerate(steps):
        progress("Finding exposures", done, len(steps))
        for _ in range(MOST_PROBES):
            probe = runner.take(replace(step, exposure_ms=ms))
            probed, level = ms, peak(probe.pixels) / camera.saturation
            factor = 0.25 if level >= 1 else TARGET / max(level, 0.01)
            ms = min(max(round(ms * factor, 2), shortest), longest)
            if TRUSTED[0] <= level <= TRUSTED[1] or ms == probed:
                break
        if level >= 1:
            raise BadReferenceError(
                f"The white saturates at {step.channel.nm:g} nm even in {probed:g} ms. Dim the "
                "lamp or close the aperture."
            )
        exposures.append(ms)
    progress("Finding exposures", len(steps), len(steps))
    return tuple(exposures)
