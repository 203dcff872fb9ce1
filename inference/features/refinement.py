"""Block scores to pixel scores, by joint bilateral upsampling.

Each pixel averages the four nearest blocks, weighted by distance and by how alike they look in
a guide image, so that the score's edges fall on the image's edges.
"""

import numpy as np

from acquisition.arrays.kernels import kernel
from acquisition.arrays.lazy import Array
from acquisition.arrays.threads import in_strips
from inference.features.components import divide_sums
from inference.measuring.accumulator import sum_blocks
from inference.measuring.blocks import BLOCK

# The guide difference at which a block's weight halves, as a share of the guide's spread.
LIKENESS = 0.3


def refine(scores: Array, familiar: Array, sums: Array, scales: Array, reasons: Array) -> Array:
    """`scores` has a leading class axis. `sums` and `scales` are a pixel's total and its guide
    projection. Unfamiliar blocks count only where no familiar one is near.
    """
    guide = np.empty((1, *reasons.shape), np.float32)
    block_guide = np.empty(familiar.shape, np.float32)
    factors = (scales[0] / scales[1:]).astype(np.float32)

    def prepare(rows: slice) -> None:
        divide_sums(sums, factors, rows.start, rows.stop, guide)
        _block_means(guide[0], reasons, rows.start, rows.stop, block_guide)

    in_strips(prepare, len(reasons), reasons.shape[1], BLOCK)
    spread = float(block_guide[familiar].std()) if familiar.any() else 0.0
    sharpness = np.float32(1 / (LIKENESS * spread) if spread > 1e-12 else 0)
    trust = np.where(familiar, np.float32(1), np.float32(1e-6))
    refined = np.empty((len(scores), *reasons.shape), np.float32)

    def upsample(own: Array, out: Array) -> None:
        blocks = np.pad(np.stack([own, block_guide, trust]), ((0, 0), (1, 1), (1, 1)), "edge")
        in_strips(
            lambda rows: _upsample(blocks, guide[0], sharpness, rows.start, rows.stop, out),
            *reasons.shape,
        )

    for own, out in zip(scores, refined, strict=True):
        upsample(own, out)
    return refined


@kernel()
def _block_means(guide: Array, reasons: Array, top: int, end: int, means: Array) -> None:
    """Over assessed pixels; 0 where a block has none."""
    columns = np.empty((2, means.shape[1] * BLOCK), np.float32)
    totals = np.empty((2, means.shape[1]), np.float32)
    for first in range(top, end, BLOCK):
        columns[:] = 0
        for y in range(first, min(first + BLOCK, end)):
            for x in range(guide.shape[1]):
                assessed = np.float32(reasons[y, x] == 0)
                columns[0, x] += assessed * guide[y, x]
                columns[1, x] += assessed
        for k in range(2):
            sum_blocks(columns[k], totals[k])
        for x in range(means.shape[1]):
            means[first // BLOCK, x] = totals[0, x] / max(totals[1, x], np.float32(1))


@kernel()
def _upsample(
    blocks: Array, guide: Array, sharpness: np.float32, top: int, end: int, out: Array
) -> None:
    """`blocks` is (score, guide, trust), padded by one block on each side."""
    cols, one, reach = out.shape[1], np.float32(1), BLOCK - BLOCK // 2
    # For each of a pixel's four blocks: its score, its guide, and its weight across the row.
    corners = np.empty((4, 3, cols), np.float32)
    totals = np.empty((2, cols), np.float32)
    for y in range(top, end):
        above, down = divmod(y + reach, BLOCK)
        if down == 0 or y == top:
            for corner in range(4):
                row, right = above + corner // 2, corner % 2
                for x in range(cols):
                    left, across = divmod(np.uint32(x + reach), np.uint32(BLOCK))
                    nearness = np.float32(across if right else BLOCK - across) + np.float32(0.01)
                    corners[corner, 0, x] = blocks[0, row, left + right]
                    corners[corner, 1, x] = blocks[1, row, left + right]
                    corners[corner, 2, x] = blocks[2, row, left + right] * nearness
        totals[:] = 0
        for corner in range(4):
            nearness = np.float32(down if corner // 2 else BLOCK - down) + np.float32(0.01)
            for x in range(cols):
                unlike = (guide[y, x] - corners[corner, 1, x]) * sharpness
                weight = nearness * corners[corner, 2, x] / (one + unlike * unlike)
                totals[0, x] += weight * corners[corner, 0, x]
                totals[1, x] += weight
        for x in range(cols):
            out[y, x] = min(totals[0, x] / totals[1, x], one)
