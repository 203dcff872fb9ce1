"""Calibrating a band and resampling it in one go, through a ring of calibrated rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import types

from acquisition.arrays.kernels import kernel
from acquisition.arrays.lazy import Array, contiguous
from acquisition.arrays.threads import in_strips
from acquisition.motion.field import Warp
from acquisition.motion.poses import Pose
from acquisition.motion.warping import AFTER, BEFORE, RowPlan, new_plan, plan_row, warp_row
from inference.calibration.corrections import Reader
from inference.calibration.formula import calibrate_rows, calibrate_sample, limits_of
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


class Ring(NamedTuple):
    """Calibrated `rows`, and which row of the frame each one `holds`."""

    rows: Array
    holds: Array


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
def new_ring(warp: Warp) -> Ring:
    down = warp.lines[0]
    count = int(down.max() - down.min()) + BEFORE + AFTER + 3
    return Ring(np.empty((count, down.shape[1]), np.float32), np.full(count, -1))


@kernel()
def moved_row(
    samples: Samples,
    first: int,
    height: int,
    warp: Warp,
    y: int,
    plan: RowPlan,
    ring: Ring,
    out: Array,
) -> None:
    """Row `y` of the reference pose, from one band's samples that begin at row `first`."""
    low, high = plan_row(warp, y, plan)
    limits = limits_of(samples.limits, 0)
    for source in range(min(max(low, 0), height - 1), max(min(high, height - 1), 0) + 1):
        place = source % len(ring.holds)
        if ring.holds[place] != source:
            ring.holds[place], row = source, ring.rows[place]
            r = np.ascontiguousarray(samples.raw[0, source - first])
            w = np.ascontiguousarray(samples.white[0, source - first])
            d = np.ascontiguousarray(samples.dark[0, source - first])
            for x in range(len(row)):
                value, is_valid = calibrate_sample(r[x], w[x], d[x], limits)
                row[x] = value if is_valid else np.float32(np.nan)
    warp_row(ring.rows, height, warp, y, plan, False, out)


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
    plan, ring = new_plan(warp), new_ring(warp)
    for y in range(len(out)):
        moved_row(samples, first, height, warp, top + y, plan, ring, out[y])
