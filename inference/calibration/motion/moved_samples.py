"""Calibrating a band and resampling it in one go, through a ring of calibrated rows."""

from collections.abc import Sequence

import numpy as np
from numba import types

from acquisition.arrays.kernels import kernel
from acquisition.arrays.lazy import Array, contiguous
from acquisition.arrays.threads import in_strips
from acquisition.motion.field import Warp
from acquisition.motion.poses import Pose
from acquisition.motion.warping import (
    AFTER,
    BEFORE,
    DOWN,
    between_nodes,
    place_of,
    plan_row,
    scratch_for,
    warp_row,
)
from inference.calibration.corrections import Reader
from inference.calibration.formula import BandLimits, calibrate_rows, calibrate_sample, limits_of
from inference.calibration.kernel_types import samples_kernel
from inference.calibration.samples import Samples

# The first row that the samples hold, the frame's height, and a `Warp`'s fields.
PLACEMENT = (
    types.intp,
    types.intp,
    types.float32[:, :, ::1],
    types.float64,
    types.intp,
    types.intp,
)


def with_margin(
    read: Reader, bands: slice, rows: slice, poses: Sequence[Pose], height: int
) -> tuple[Samples, int]:
    """The samples that these rows of the reference pose are made from, and their first row."""
    reach = max((int(pose.field.longest) + 1 + AFTER for pose in poses if pose.field), default=0)
    first = max(rows.start - reach, 0)
    samples = read(bands, slice(first, min(rows.stop + reach, height)))
    if samples.keep_bands_together():
        raw, white, dark = map(contiguous, samples[:3])
        samples = Samples(raw, white, dark, samples.limits)
    return samples, first


def moved_reflectance(
    read: Reader, bands: slice, rows: slice, poses: Sequence[Pose], height: int
) -> Array:
    """float32, NaN where it cannot be known. `poses` are those of the `bands`."""
    picked = np.arange(height)[rows]
    span = slice(int(picked[0]), int(picked[-1]) + 1)
    samples, first = with_margin(read, bands, span, poses, height)
    count, _, cols = samples.raw.shape
    values = np.empty((count, span.stop - span.start, cols), np.float32)

    def fill(chosen: slice) -> None:
        for band in range(chosen.start, chosen.stop):
            own, pose = samples.band(band), poses[band]
            if pose.field:
                _move(*own, first, height, *pose.field.warp(cols), span.start, values[band])
            else:
                own = own.strip(slice(span.start - first, span.stop - first))
                calibrate_rows(*own, values[band : band + 1])
            if pose.lost is not None:
                lost = pose.lost_pixels(np.arange(span.start, span.stop), np.arange(cols))
                values[band, lost] = np.nan

    in_strips(fill, count, values[0].size)
    return values[:, :: rows.step]


@kernel(inline="always")
def ring_for(warp: Warp) -> tuple[Array, Array]:
    """Room for the calibrated rows that one row is made from, and for which rows they are."""
    down = warp.lines[DOWN]
    count = int(down.max() - down.min()) + BEFORE + AFTER + 3
    return np.empty((count, down.shape[1]), np.float32), np.full(count, -1)


@kernel()
def _calibrate_row(raw: Array, white: Array, dark: Array, limits: BandLimits, out: Array) -> None:
    r, w, d = np.ascontiguousarray(raw), np.ascontiguousarray(white), np.ascontiguousarray(dark)
    for x in range(len(out)):
        value, is_valid = calibrate_sample(r[x], w[x], d[x], limits)
        out[x] = value if is_valid else np.float32(np.nan)


@kernel(inline="always")
def fill_ring(
    samples: Samples, first: int, height: int, low: int, high: int, ring: Array, holds: Array
) -> None:
    """With the rows around `low` to `high`, from one band's samples that begin at row `first`."""
    raw, white, dark, limits = samples
    for row in range(min(max(low - BEFORE, 0), height - 1), min(max(high + AFTER, 0) + 1, height)):
        place = place_of(row, height, len(holds))
        if holds[place] != row:
            holds[place], at = row, (0, row - first)
            _calibrate_row(raw[at], white[at], dark[at], limits_of(limits, 0), ring[place])


@samples_kernel(*PLACEMENT, types.intp, types.float32[:, ::1])
def _move(
    raw: Array,
    white: Array,
    dark: Array,
    limits: Array,
    first: int,
    height: int,
    lines: Array,
    spacing: float,
    piece: int,
    reach: int,
    top: int,
    out: Array,
) -> None:
    samples, warp = Samples(raw, white, dark, limits), Warp(lines, spacing, piece, reach)
    (wholes, line), (ring, holds) = scratch_for(warp), ring_for(warp)
    for y in range(top, top + len(out)):
        least, most = plan_row(lines, piece, between_nodes(warp, y), wholes)
        fill_ring(samples, first, height, y + least, y + most, ring, holds)
        warp_row(ring, height, warp, y, wholes, line, False, out[y - top])
