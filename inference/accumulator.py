"""The one pass over a capture: calibrate each sample, and keep only sums of the result.

Per pixel it keeps a few weighted sums over the bands; per band, the means of 5 x 5 blocks.
The weighted sums are integers, so the order of the frames cannot change a single bit.
"""

import numpy as np
from numba import types

from acquisition.compiled import in_strips, kernel
from acquisition.lazy import Array
from inference.calibration import Block, block_signatures, calibrate_row, readonly

BLOCK = 5
SUM_RANGE = 2.0**30


def block_shape(frame_shape: tuple[int, ...]) -> tuple[int, int]:
    return -(-frame_shape[0] // BLOCK), -(-frame_shape[1] // BLOCK)


def expand_blocks(blocks: Array, frame_shape: tuple[int, ...]) -> Array:
    rows, cols = frame_shape
    return blocks.repeat(BLOCK, axis=1)[:, :cols].repeat(BLOCK, axis=0)[:rows]


class Accumulator:
    """`blocks` is (bands, block rows, block cols), NaN where a block has an invalid sample.
    `sums[:, k] / scales[k]` is reflectance weighted by `weights[k]`. `reasons` is per pixel.
    """

    def __init__(self, weights: Array, frame_shape: tuple[int, int], ceiling: float) -> None:
        rows, cols = frame_shape
        self.scales = SUM_RANGE / (ceiling * np.maximum(np.abs(weights).sum(axis=1), 1e-30))
        self._weights = (weights * self.scales[:, None]).T.astype(np.float32)
        self.sums = np.zeros((rows, len(weights), cols), np.int32)
        self.reasons = np.zeros(frame_shape, np.uint8)
        self.blocks = np.empty((weights.shape[1], *block_shape(frame_shape)), np.float32)

    def add(self, block: Block, bands: slice, rows: slice) -> None:
        """`rows` starts at a multiple of `BLOCK`."""
        sums, reasons = self.sums[rows], self.reasons[rows]
        blocks = self.blocks[bands, rows.start // BLOCK :]
        in_strips(
            lambda strip: _accumulate(
                *block.strip(strip),
                self._weights[bands],
                sums[strip],
                reasons[strip],
                blocks[:, strip.start // BLOCK :],
            ),
            len(reasons),
            block.raw[:, 0].size,
            BLOCK,
        )


@kernel(inline="always")
def add_weighted(row: Array, weight: np.float32, total: Array) -> None:
    for x in range(len(row)):
        term = row[x] * weight
        total[x] += np.int32(term if term == term else np.float32(0))


@kernel(inline="always")
def sum_blocks(columns: Array, out: Array) -> None:
    """Sums of each five columns. `columns` is padded with zeros to whole blocks."""
    for block in range(len(out)):
        x = block * BLOCK
        out[block] = columns[x] + columns[x + 1] + columns[x + 2] + columns[x + 3] + columns[x + 4]


@kernel(
    block_signatures(
        readonly(types.float32, 2),
        types.int32[:, :, ::1],
        types.uint8[:, ::1],
        types.float32[:, :, :],
    )
)
def _accumulate(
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
    row = np.empty(cols, np.float32)
    columns = np.empty(blocks.shape[2] * BLOCK, np.float32)
    for top in range(0, rows, BLOCK):
        bottom = min(top + BLOCK, rows)
        for band in range(bands):
            columns[:] = 0
            for y in range(top, bottom):
                calibrate_row(
                    raw[band, y], white[band, y], dark[band, y], limits[band], row, reasons[y]
                )
                for k in range(weights.shape[1]):
                    add_weighted(row, weights[band, k], sums[y, k])
                for x in range(cols):
                    columns[x] += row[x]
            means = np.ascontiguousarray(blocks[band, top // BLOCK])
            sum_blocks(columns, means)
            means[-1] *= np.float32(BLOCK / (cols - (len(means) - 1) * BLOCK))
            share = np.float32(1 / (BLOCK * (bottom - top)))
            for x in range(len(means)):
                means[x] *= share
