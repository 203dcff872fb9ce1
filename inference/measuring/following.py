"""Finding a specimen's motion from its calibrated frames."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from acquisition.arrays.lazy import Array
from acquisition.cube import find_bands
from acquisition.motion.poses import Pose
from acquisition.motion.tracker import BRIGHTEST_FOLLOWED, Tracker, binning_for
from inference.calibration.calibrated_frames import CalibratedFrames
from inference.measuring.accumulator import Accumulator
from inference.measuring.blocks import BLOCK


def thumbnails(frames: CalibratedFrames, bands: slice | None = None) -> Array:
    """What a `Tracker` is shown of these bands, or of all, as they lay."""
    count, height = frames.cube.shape[:2]
    if binning_for(frames.shape) != BLOCK:
        values = frames.as_taken(bands or slice(0, count), slice(0, height)).reflectance()
        if frames.scale == "reflectance":
            values[values > BRIGHTEST_FOLLOWED] = np.nan
        return values
    parts = [(bands, slice(0, height))] if bands else frames.parts(BLOCK)
    start, stop = (bands.start, bands.stop) if bands else (0, count)
    summed = Accumulator(np.empty((0, stop - start)), frames.shape, frames.ceiling)
    for some, rows in parts:
        summed.add(frames.as_taken(some, rows), slice(some.start - start, some.stop - start), rows)
    return summed.blocks


def tracker_for(frames: CalibratedFrames) -> Tracker:
    return Tracker(frames.shape, frames.cube.wavelengths, frames.under_witness)


def following(
    frames: CalibratedFrames, tracker: Tracker, blocks: Array | None = None
) -> Iterator[tuple[int, Pose]]:
    """Each band and its pose, in the order taken. `blocks` are the bands' means as they lay."""
    assert frames.alignment is not None
    if blocks is None or frames.unchecked or tracker.binning != BLOCK:
        blocks = thumbnails(frames.unchecked or frames)
    if frames.alignment.anchor is not None:
        tracker.anchor(frames.alignment.taken[0], frames.alignment.anchor)
    order = find_bands(frames.cube.wavelengths, frames.alignment.taken)
    for band in dict.fromkeys(order[order >= 0].tolist()):
        yield band, tracker.follow(band, blocks[band])


def followed(frames: CalibratedFrames, blocks: Array | None = None) -> CalibratedFrames:
    """The frames with their motion, if it is wanted."""
    if not frames.awaits_motion:
        return frames
    tracker = tracker_for(frames)
    list(following(frames, tracker, blocks))
    return replace(frames, motion=tracker.motion)
