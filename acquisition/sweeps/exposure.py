"""Automatic exposure: per band, the time that brings the white tile to 80 % of full scale."""

from collections.abc import Sequence

import numpy as np

from acquisition.arrays.lazy import Array, thinning
from acquisition.devices.contracts import CameraProfile
from acquisition.errors import BadReferenceError
from acquisition.progress import Progress
from acquisition.sweeps.runner import Runner, Shot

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
    wavelengths: Sequence[float],
    camera: CameraProfile,
    longest_ms: float,
    progress: Progress,
) -> tuple[float, ...]:
    shortest, longest = camera.exposure_range_ms[0], min(camera.exposure_range_ms[1], longest_ms)
    exposures: list[float] = []
    ms = min(max(FIRST_GUESS_MS, shortest), longest)
    for done, nm in enumerate(wavelengths):
        progress("Finding exposures", done, len(wavelengths))
        for _ in range(MOST_PROBES):
            probed, level = ms, peak(runner.take(Shot(nm, ms)).pixels) / camera.saturation
            factor = 0.25 if level >= 1 else TARGET / max(level, 0.01)
            ms = min(max(round(ms * factor, 2), shortest), longest)
            if TRUSTED[0] <= level <= TRUSTED[1] or ms == probed:
                break
        if level >= 1:
            raise BadReferenceError(
                f"The white saturates at {nm:g} nm even in {probed:g} ms. Dim the lamp or close "
                "the aperture."
            )
        exposures.append(ms)
    progress("Finding exposures", len(wavelengths), len(wavelengths))
    return tuple(exposures)
