"""Measuring a specimen in one pass over its frames."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from acquisition.arrays.lazy import Array
from inference.calibration.calibrated_frames import CalibratedFrames
from inference.measuring.accumulator import Accumulator
from inference.measuring.blocks import BLOCK
from inference.measuring.following import followed
from inference.measuring.moved_bands import add_in_pose
from inference.reasons import Reason

MOST_SUM_BYTES = 400 * 2**20


@dataclass(frozen=True, eq=False)
class Measured:
    """`spectra` are block means, (bands, block rows, block cols). See also `Accumulator`."""

    frames: CalibratedFrames
    spectra: Array
    reasons: Array
    sums: Array
    scales: Array

    @classmethod
    def of(cls, frames: CalibratedFrames, summed: Accumulator) -> Self:
        if frames.motion and any(pose.lost is not None for pose in frames.poses):
            summed.void(frames.motion.lost_pixels(), Reason.MOTION)
        if patch := frames.under_witness:
            summed.void_rectangle(patch, Reason.WITNESS)
        spectra = frames.resampling.apply(summed.blocks)
        return cls(frames, spectra, summed.reasons, summed.sums, summed.scales)


def accumulator_for(frames: CalibratedFrames, weights: Array) -> Accumulator:
    """`weights` is (sums, bands), on the wavelengths that the frames were asked for."""
    return Accumulator(frames.resampling.pull_back(weights), frames.shape, frames.ceiling)


def measure(frames: CalibratedFrames, weights: Array) -> Measured:
    """The first pass takes the bands as they lay. A still specimen needs no second."""
    if frames.awaits_motion or not frames.poses:
        summed = accumulator_for(frames, weights)
        for bands, rows in frames.parts(BLOCK):
            summed.add(frames.as_taken(bands, rows), bands, rows)
        frames = followed(frames, summed.blocks)
    if poses := frames.poses:
        summed = accumulator_for(frames, weights)
        for bands, rows in frames.parts(BLOCK):
            add_in_pose(summed, frames.as_taken, bands, rows, poses[bands])
    return Measured.of(frames, summed)


def block_spectra(frames: CalibratedFrames) -> Array:
    """(bands, block rows, block cols), NaN where a block has an invalid sample."""
    return measure(frames, np.empty((0, frames.resampling.bands))).spectra


def measure_each(frames: CalibratedFrames, weights: Sequence[Array]) -> Iterator[Measured]:
    """`measure` for several sets of weights, in as few passes as memory allows."""
    bytes_per_set = 4 * max(map(len, weights)) * frames.shape[0] * frames.shape[1]
    per_pass = max(1, MOST_SUM_BYTES // bytes_per_set)
    for first in range(0, len(weights), per_pass):
        batch = weights[first : first + per_pass]
        together = measure(frames, np.vstack(batch))
        frames = together.frames
        for start, end in pairwise(accumulate(map(len, batch), initial=0)):
            sums, scales = together.sums[:, start:end], together.scales[start:end]
            yield replace(together, sums=sums, scales=scales)
