"""The one pass for a band that moved: calibrate, resample and sum, a row at a time."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numba import types

from acquisition.arrays.kernels import kernel
from acquisition.arrays.lazy import Array
from acquisition.arrays.threads import share_out
from acquisition.motion.field import Warp
from acquisition.motion.poses import Pose
from acquisition.motion.warping import (
    AFTER,
    BEFORE,
    DOWN,
    RIGHT,
    between_nodes,
    is_outside,
    place_of,
    plan_row,
    scratch_for,
    warp_row,
)
from inference.calibration.corrections import Reader
from inference.calibration.formula import SATURATED, limits_of, why_invalid
from inference.calibration.kernel_types import readonly, samples_kernel
from inference.calibration.motion.moved_samples import (
    PLACEMENT,
    fill_ring,
    ring_for,
    with_margin,
)
from inference.calibration.samples import Samples
from inference.measuring.accumulator import Accumulator, block_means
from inference.measuring.blocks import BLOCK
from inference.reasons import Reason

MOTION = np.uint8(Reason.MOTION)
# Every band goes over this many rows before the next rows, so that their sums stay in the cache.
ROWS_AT_ONCE = 26 * BLOCK


class Posed(NamedTuple):
    """One band's samples from row `first` on, and its warp unless it is to be left alone."""

    band: int
    samples: Samples
    first: int
    warp: Warp | None


def posed(
    read: Reader, bands: slice, rows: slice, poses: Sequence[Pose], height: int
) -> list[Posed]:
    samples, first = with_margin(read, bands, rows, poses, height)
    warps = [pose.field.warp(samples.raw.shape[2]) if pose.field else None for pose in poses]
    return [Posed(bands.start + at, samples.band(at), first, warp) for at, warp in enumerate(warps)]


def add_posed(
    summed: Accumulator,
    bands: Sequence[Posed],
    rows: slice,
    meanwhile: Callable[[], object] | None = None,
) -> None:
    """`Accumulator.add` in the reference pose. One core does `meanwhile` before it joins in."""

    def add(top: int) -> None:
        end, height = min(top + ROWS_AT_ONCE, rows.stop), len(summed.reasons)
        for band, samples, first, warp in bands:
            if warp is None:
                own = samples.strip(slice(top - first, end - first))
                summed.add_strip(own, slice(band, band + 1), slice(top, end))
            else:
                outputs = summed.weights[band], summed.sums, summed.reasons, summed.blocks[band]
                _accumulate(*samples, first, height, *warp, top, end, *outputs)

    share_out(add, range(rows.start, rows.stop, ROWS_AT_ONCE), meanwhile)


@kernel()
def _worst_source(
    samples: Samples,
    first: int,
    height: int,
    piece: int,
    y: int,
    x: int,
    wholes: Array,
    ring: Array,
) -> np.uint8:
    """The highest reason among the samples that a pixel was made from."""
    raw, white, dark, limits = samples
    worst = np.uint8(0)
    for across in range(-BEFORE, AFTER + 1):
        col = min(max(x + wholes[RIGHT, x // piece] + across, 0), ring.shape[1] - 1)
        for down in range(-BEFORE, AFTER + 1):
            row = min(max(y + wholes[DOWN, col // piece] + down, 0), height - 1)
            if np.isnan(ring[place_of(row, height, len(ring)), col]):
                at = 0, row - first, col
                worst = max(worst, why_invalid(raw[at], white[at], dark[at], limits_of(limits, 0)))
    return worst


@kernel()
def _add_row(row: Array, weights: Array, sums: Array, columns: Array, reasons: Array) -> bool:
    """Gives whether it has a NaN that could raise a pixel's reason, other than by lying outside."""
    news = np.int32(0)
    for x in range(len(row)):
        columns[x] += row[x]
        news = np.int32(news | np.int32((row[x] != row[x]) & (reasons[x] < SATURATED)))
    for k in range(len(weights)):
        weight = weights[k]
        for x in range(len(row)):
            sums[k, x] += np.int32((row[x] if row[x] == row[x] else np.float32(0)) * weight)
    return bool(news)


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
    (wholes, line), (ring, holds), cols = scratch_for(warp), ring_for(warp), raw.shape[2]
    row, columns = np.empty(cols, np.float32), np.zeros(blocks.shape[1] * BLOCK, np.float32)
    for y in range(top, end):
        between = between_nodes(warp, y)
        least, most = plan_row(lines, piece, between, wholes)
        fill_ring(samples, first, height, y + least, y + most, ring, holds)
        warp_row(ring, height, warp, y, wholes, line, False, row)
        rim = min(reach, cols) if reach <= y < height - reach else cols
        for side in range(rim):
            for x in (side, cols - 1 - side):
                if row[x] != row[x] and is_outside(lines, between, y, x, height):
                    reasons[y, x] = MOTION
        for x in range(cols if _add_row(row, weights, sums[y], columns, reasons[y]) else 0):
            if row[x] != row[x] and reasons[y, x] < SATURATED:
                worst = _worst_source(samples, first, height, piece, y, x, wholes, ring)
                reasons[y, x] = max(reasons[y, x], worst)
        if y % BLOCK == BLOCK - 1 or y == end - 1:
            block_means(columns, y % BLOCK + 1, cols, blocks[y // BLOCK])
            columns[:] = 0
