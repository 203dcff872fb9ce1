"""The one pass for a band that moved: calibrate, resample and sum, a row at a time."""

from collections.abc import Sequence

import numpy as np
from numba import types

from acquisition.arrays.kernels import kernel
from acquisition.arrays.lazy import Array
from acquisition.arrays.threads import in_strips
from acquisition.motion.field import Warp
from acquisition.motion.poses import Pose
from acquisition.motion.warping import AFTER, BEFORE, RowPlan, is_outside, new_plan
from inference.calibration.corrections import Reader
from inference.calibration.formula import limits_of, why_invalid
from inference.calibration.kernel_types import readonly, samples_kernel
from inference.calibration.motion.moved_samples import (
    PLACEMENT,
    Ring,
    moved_row,
    new_ring,
    with_margin,
)
from inference.calibration.samples import Samples
from inference.measuring.accumulator import Accumulator, add_weighted, block_means
from inference.measuring.blocks import BLOCK
from inference.reasons import Reason

MOTION = np.uint8(Reason.MOTION)


def add_in_pose(
    summed: Accumulator, read: Reader, bands: slice, rows: slice, poses: Sequence[Pose]
) -> None:
    """`Accumulator.add`, for bands that lie in these poses."""
    height, cols = summed.reasons.shape
    samples, first = with_margin(read, bands, rows, poses, height)
    warps = [pose.field.warp(cols) if pose.field else None for pose in poses]

    def add(strip: slice) -> None:
        top, end = rows.start + strip.start, rows.start + strip.stop
        for place, warp in enumerate(warps):
            own, band = samples.band(place), bands.start + place
            if warp is None:
                own = own.strip(slice(top - first, end - first))
                summed.add_strip(own, slice(band, band + 1), slice(top, end))
            else:
                outputs = summed.sums, summed.reasons, summed.blocks[band]
                _accumulate(*own, first, height, *warp, top, end, summed.weights[band], *outputs)

    in_strips(add, rows.stop - rows.start, len(poses) * cols, BLOCK)


@kernel()
def _explain(
    samples: Samples,
    first: int,
    height: int,
    piece: int,
    y: int,
    plan: RowPlan,
    ring: Ring,
    row: Array,
    start: int,
    end: int,
    reasons: Array,
) -> None:
    """Each NaN from `start` to `end` takes the highest reason of the samples it was made from."""
    limits, (raw, white, dark) = limits_of(samples.limits, 0), samples[:3]
    for x in range(start, end):
        if row[x] == row[x] or reasons[x] == MOTION:
            continue
        if is_outside(plan, y, x, height):
            reasons[x] = MOTION
            continue
        for across in range(-BEFORE, AFTER + 1):
            col = min(max(x + plan.whole[1, x // piece] + across, 0), len(row) - 1)
            for down in range(-BEFORE, AFTER + 1):
                source = min(max(y + plan.whole[0, col // piece] + down, 0), height - 1)
                if np.isnan(ring.rows[source % len(ring.holds), col]):
                    at = 0, source - first, col
                    reasons[x] = max(reasons[x], why_invalid(raw[at], white[at], dark[at], limits))


@samples_kernel(
    *PLACEMENT,
    types.intp,
    types.intp,
    readonly(types.float32, 1),
    types.int32[:, :, ::1],
    types.uint8[:, ::1],
    types.float32[:, ::1],
)
def _accumulate(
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
    end: int,
    weights: Array,
    sums: Array,
    reasons: Array,
    blocks: Array,
) -> None:
    samples, warp = Samples(raw, white, dark, limits), Warp(lines, spacing, piece, reach)
    plan, ring, cols = new_plan(warp), new_ring(warp), raw.shape[2]
    row, known = np.empty(cols, np.float32), np.empty(cols, np.float32)
    columns, rim = np.zeros(blocks.shape[1] * BLOCK, np.float32), min(reach, cols // 2)
    for y in range(top, end):
        moved_row(samples, first, height, warp, y, plan, ring, row)
        for x in range(cols):
            columns[x] += row[x]
            known[x] = row[x] if row[x] == row[x] else np.float32(0)
        for k in range(len(weights)):
            add_weighted(known, weights[k], sums[y, k])
        # NaN is usual at the ends of a row, and rare between them.
        inner, spoiled = row[rim : cols - rim], np.int32(0)
        for x in range(len(inner)):
            spoiled = np.int32(spoiled | np.int32(inner[x] != inner[x]))
        for start, stop in ((0, cols - rim if spoiled else rim), (cols - rim, cols)):
            _explain(samples, first, height, piece, y, plan, ring, row, start, stop, reasons[y])
        if y % BLOCK == BLOCK - 1 or y == end - 1:
            block_means(columns, y % BLOCK + 1, cols, blocks[y // BLOCK])
            columns[:] = 0
