"""The kernels of the one pass: calibrate each sample, and keep only sums of the result.

Per pixel it keeps a few weighted sums over the bands; per band, the means of 5 x 5 blocks.
The weighted sums are integers, so the order in which bands are added cannot change a bit.
"""

import numpy as np
from numba import types

from acquisition.arrays.kernels import kernel, prefetch
from acquisition.arrays.lazy import Array
from acquisition.arrays.threads import in_strips
from acquisition.cube import Region
from inference.calibration.formula import BandLimits, calibrate_sample, limits_of, why_invalid
from inference.calibration.kernel_types import readonly, samples_kernel
from inference.calibration.samples import Samples
from inference.measuring.blocks import BLOCK, block_counts, block_shape
from inference.reasons import Reason

SUM_RANGE = 2.0**30
PIECE, CACHE_LINE = 256, 64


class Accumulator:
    """`blocks` is (bands, block rows, block cols), NaN where a block has an invalid sample.
    `sums[:, k] / scales[k]` is reflectance weighted by `weights[k]`. `reasons` is per pixel.
    """

    def __init__(self, weights: Array, frame_shape: tuple[int, int], ceiling: float) -> None:
        rows, cols = frame_shape
        self.scales = SUM_RANGE / (ceiling * np.maximum(np.abs(weights).sum(axis=1), 1e-30))
        self.weights = (weights * self.scales[:, None]).T.astype(np.float32)
        self.sums = np.zeros((rows, len(weights), cols), np.int32)
        self.reasons = np.zeros(frame_shape, np.uint8)
        self.blocks = np.empty((weights.shape[1], *block_shape(frame_shape)), np.float32)

    def add(self, samples: Samples, bands: slice, rows: slice) -> None:
        """`rows` starts at a multiple of `BLOCK`."""

        def add(strip: slice) -> None:
            own = slice(rows.start + strip.start, rows.start + strip.stop)
            self.add_strip(samples.strip(strip), bands, own)

        in_strips(add, samples.raw.shape[1], samples.raw[:, 0].size, BLOCK)

    def add_strip(self, samples: Samples, bands: slice, rows: slice) -> None:
        """The same, in the caller's thread."""
        accumulate = _accumulate_pixels if samples.keep_bands_together() else _accumulate_rows
        blocks = self.blocks[bands, rows.start // BLOCK :]
        accumulate(*samples, self.weights[bands], self.sums[rows], self.reasons[rows], blocks)

    def void(self, pixels: Array, reason: Reason) -> None:
        """Take back pixels that proved invalid after they were summed."""
        self.reasons[pixels] = np.maximum(self.reasons[pixels], reason)
        self.blocks[:, block_counts(pixels) > 0] = np.nan

    def void_rectangle(self, part: Region, reason: Reason) -> None:
        rows, cols = (slice(max(0, side.start), max(0, side.stop)) for side in part.window)
        self.reasons[rows, cols] = reason
        bottom, right = block_shape((rows.stop, cols.stop))
        self.blocks[:, rows.start // BLOCK : bottom, cols.start // BLOCK : right] = np.nan


@kernel(inline="always")
def add_weighted(row: Array, weight: np.float32, total: Array) -> None:
    for x in range(len(row)):
        total[x] += np.int32(row[x] * weight)


@kernel(inline="always")
def sum_blocks(columns: Array, out: Array) -> None:
    """Sums of each five columns. `columns` is padded with zeros to whole blocks."""
    for block in range(np.uint64(len(out))):  # Unsigned indices spare a slow gather.
        total = np.float32(0)
        for offset in range(BLOCK):
            total += columns[block * np.uint64(BLOCK) + np.uint64(offset)]
        out[block] = total


@kernel(inline="always")
def block_means(columns: Array, rows: int, cols: int, means: Array) -> int:
    """From the sums of `rows` rows. Gives how many of the means are NaN."""
    sum_blocks(columns, means)
    means[-1] *= np.float32(BLOCK / (cols - (len(means) - 1) * BLOCK))
    share, spoiled = np.float32(1 / (BLOCK * rows)), 0
    for block in range(len(means)):
        means[block] *= share
        spoiled += means[block] != means[block]
    return spoiled


@kernel(inline="always")
def _close_blocks(
    raw: Array,
    white: Array,
    dark: Array,
    limits: BandLimits,
    columns: Array,
    means: Array,
    reasons: Array,
) -> None:
    """One band's means for a row of blocks, from the sums of its columns.

    Invalid samples are rare, so they are sought only in blocks whose mean shows one.
    """
    rows, cols = raw.shape
    spoiled = block_means(columns, rows, cols, means)
    for block in range(len(means) if spoiled else 0):
        if means[block] != means[block]:
            for y in range(rows):
                for x in range(block * BLOCK, min((block + 1) * BLOCK, cols)):
                    if not calibrate_sample(raw[y, x], white[y, x], dark[y, x], limits)[1]:
                        reason = why_invalid(raw[y, x], white[y, x], dark[y, x], limits)
                        reasons[y, x] = max(reasons[y, x], reason)


_accumulating = samples_kernel(
    readonly(types.float32, 2), types.int32[:, :, ::1], types.uint8[:, ::1], types.float32[:, :, :]
)


@_accumulating
def _accumulate_rows(
    raw: Array,
    white: Array,
    dark: Array,
    limits: Array,
    weights: Array,
    sums: Array,
    reasons: Array,
    blocks: Array,
) -> None:
    bands, rows, cols = raw.shape
    zero, invalid = np.float32(0), np.float32(np.nan)
    row = np.empty(cols, np.float32)
    columns = np.empty(blocks.shape[2] * BLOCK, np.float32)
    for top in range(0, rows, BLOCK):
        bottom = min(top + BLOCK, rows)
        for band in range(bands):
            own = limits_of(limits, band)
            columns[:] = 0
            for y in range(top, bottom):
                r, w = np.ascontiguousarray(raw[band, y]), np.ascontiguousarray(white[band, y])
                d = np.ascontiguousarray(dark[band, y])
                ahead = (band, y + 1) if y + 1 < bottom else (min(band + 1, bands - 1), top)
                coming = (
                    np.intp(raw[ahead].ctypes.data),
                    np.intp(white[ahead].ctypes.data),
                    np.intp(dark[ahead].ctypes.data),
                )
                # Fetching the next row a piece at a time overlaps memory with arithmetic,
                # which the processor does not manage alone.
                for start in range(0, cols, PIECE):
                    end = min(start + PIECE, cols)
                    for offset in range(start * raw.itemsize, end * raw.itemsize, CACHE_LINE):
                        prefetch(coming[0] + offset)
                        prefetch(coming[1] + offset)
                        prefetch(coming[2] + offset)
                    for at in range(np.uint64(start), np.uint64(end)):
                        value, is_valid = calibrate_sample(r[at], w[at], d[at], own)
                        row[at] = value if is_valid else zero
                        columns[at] += value if is_valid else invalid
                for k in range(weights.shape[1]):
                    add_weighted(row, weights[band, k], sums[y, k])
            part, means = (band, slice(top, bottom)), blocks[band, top // BLOCK]
            means = np.ascontiguousarray(means)
            _close_blocks(raw[part], white[part], dark[part], own, columns, means, reasons[part[1]])


@_accumulating
def _accumulate_pixels(
    raw: Array,
    white: Array,
    dark: Array,
    limits: Array,
    weights: Array,
    sums: Array,
    reasons: Array,
    blocks: Array,
) -> None:
    """The same to the bit, for data that keeps each pixel's bands together."""
    bands, rows, cols = raw.shape
    zero, invalid = np.float32(0), np.float32(np.nan)
    by_band, by_sum = np.ascontiguousarray(limits.T).T, np.ascontiguousarray(weights.T)
    pixel = np.empty(bands, np.float32)
    columns = np.empty((blocks.shape[2] * BLOCK, bands), np.float32)
    for top in range(0, rows, BLOCK):
        bottom = min(top + BLOCK, rows)
        columns[:] = 0
        for y in range(top, bottom):
            for x in range(cols):
                r, w = np.ascontiguousarray(raw[:, y, x]), np.ascontiguousarray(white[:, y, x])
                d = np.ascontiguousarray(dark[:, y, x])
                for band in range(bands):
                    own = limits_of(by_band, band)
                    value, is_valid = calibrate_sample(r[band], w[band], d[band], own)
                    pixel[band] = value if is_valid else zero
                    columns[x, band] += value if is_valid else invalid
                for k in range(len(by_sum)):
                    total = np.int32(0)
                    for band in range(bands):
                        total = np.int32(total + np.int32(pixel[band] * by_sum[k, band]))
                    sums[y, k, x] += total
        for band in range(bands):
            part, own = (band, slice(top, bottom)), limits_of(limits, band)
            means, totals = np.ascontiguousarray(blocks[band, top // BLOCK]), columns[:, band]
            _close_blocks(raw[part], white[part], dark[part], own, totals, means, reasons[part[1]])
