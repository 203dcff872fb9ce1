"""The patient study's features: a 3 x 3 median, a glare cut, then means of 5 x 5 blocks."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from acquisition.annotations.classes import NO_CLASS
from acquisition.annotations.ground_truth import Truth
from acquisition.arrays.kernels import kernel
from acquisition.arrays.lazy import Array, contiguous
from acquisition.arrays.threads import in_strips
from inference.calibration.calibrated_frames import CalibratedFrames
from inference.features.base import (
    Classifier,
    Examples,
    Features,
    Screening,
    TissueAxes,
    drawn_examples,
    score_where,
)
from inference.measuring.accumulator import SUM_RANGE, add_weighted, sum_blocks
from inference.measuring.blocks import BLOCK, block_counts, block_labels, block_shape, expand_blocks
from inference.measuring.one_pass import Measured
from inference.reasons import Reason


class MedianBlocks(Features):
    kind: Literal["median-blocks"] = "median-blocks"
    glare_share: float = Field(0.001, ge=0.0005, le=0.002)

    rows_per_batch: ClassVar[int] = 128

    @property
    def needs_frames(self) -> bool:
        return True

    def blocks(self, measured: Measured) -> Array:
        """Means over the pixels that are valid and not glare; NaN where a block has none.

        The glare cut needs every band, so blocks that it touches take a second pass.
        """
        kept = measured.reasons <= Reason.UNFAMILIAR
        sums, intensity = _filtered_sums(measured.frames, kept)
        glare = kept & (intensity > glare_cut(intensity[kept], self.glare_share))
        if glare.any():
            measured.reasons[glare] = Reason.GLARE
            kept &= ~glare
            sums, _ = _filtered_sums(measured.frames, kept)
        counts = block_counts(kept).astype(np.float32)
        sums /= np.where(counts > 0, counts, np.float32(np.nan))
        return measured.frames.resampling.apply(sums)

    def examples(
        self, measured: Measured, screening: Screening, truth: Truth, most: int
    ) -> Examples:
        blocks = self.blocks(measured)
        labels = np.where(np.isnan(blocks[0]), NO_CLASS, block_labels(truth))
        return drawn_examples(blocks.reshape(len(blocks), -1).T, labels, most)

    def regained(self, x: Array, log_gains: Array, axes: TissueAxes) -> Array:
        return np.asarray(x * np.exp(log_gains, dtype=np.float32))

    def score(self, measured: Measured, screening: Screening, classify: Classifier) -> Array:
        blocks = self.blocks(measured)
        wanted = block_counts(measured.reasons == 0) > 0
        scores = score_where(wanted, blocks[:, wanted].T, classify)
        return expand_blocks(scores, measured.reasons.shape)

    def score_blocks(self, spectra: Array, screening: Screening, classify: Classifier) -> Array:
        return score_where(screening.familiar, spectra[:, screening.familiar].T, classify)


def glare_cut(intensity: Array, share: float) -> float:
    """The level above which a maximum-likelihood gamma fit has this share of its mass."""
    from scipy import special

    values = intensity[intensity > 0].astype(np.float64)
    skew = np.log(values.mean()) - np.log(values).mean() if values.size else 0.0
    if skew < 1e-9:
        return np.inf
    shape = (3 - skew + np.sqrt((skew - 3) ** 2 + 24 * skew)) / (12 * skew)
    for _ in range(4):
        slope = 1 / shape - special.polygamma(1, shape)
        shape -= (np.log(shape) - special.digamma(shape) - skew) / slope
    return float(special.gammainccinv(shape, share) * values.mean() / shape)


def _filtered_sums(frames: CalibratedFrames, kept: Array) -> tuple[Array, Array]:
    """Block sums of the median-filtered `kept` pixels, and each pixel's sum over the bands."""
    count, height, width = frames.cube.shape
    sums = np.empty((count, *block_shape(kept.shape)), np.float32)
    intensity = np.zeros(kept.shape, np.int32)
    weight = np.float32(SUM_RANGE / (count * frames.ceiling))

    def add(bands: slice, rows: slice) -> None:
        first = max(rows.start - 1, 0)
        values = contiguous(frames.values(bands, slice(first, min(rows.stop + 1, height))))
        in_strips(
            lambda strip: _median_sums(
                values,
                first,
                rows.start + strip.start,
                rows.start + strip.stop,
                kept,
                weight,
                intensity,
                sums[bands],
            ),
            rows.stop - rows.start,
            len(values) * width,
            BLOCK,
        )

    for tile in frames.tiles(BLOCK):
        add(*tile)
    return sums, intensity


@kernel(inline="always")
def _middle(a: np.float32, b: np.float32, c: np.float32) -> np.float32:
    return max(min(a, b), min(max(a, b), c))


@kernel()
def _median_sums(
    values: Array,
    first: int,
    top: int,
    end: int,
    kept: Array,
    weight: np.float32,
    intensity: Array,
    sums: Array,
) -> None:
    """`values` starts at image row `first`. Invalid samples count as 0; edges repeat."""
    height, cols = kept.shape
    zero = np.float32(0)
    low, mid, high = np.empty((3, cols + 2), np.float32)
    row = np.empty(cols, np.float32)
    columns = np.empty(sums.shape[2] * BLOCK, np.float32)
    for band in range(len(values)):
        for y in range(top, end):
            above, here = values[band, max(y - 1, 0) - first], values[band, y - first]
            below = values[band, min(y + 1, height - 1) - first]
            for x in range(cols):
                a, b, c = above[x], here[x], below[x]
                a, b, c = a if a == a else zero, b if b == b else zero, c if c == c else zero
                low[x + 1], high[x + 1] = min(a, b, c), max(a, b, c)
                mid[x + 1] = _middle(a, b, c)
            for side in (low, mid, high):
                side[0], side[-1] = side[1], side[-2]
            for x in range(cols):
                row[x] = _middle(
                    max(low[x], low[x + 1], low[x + 2]),
                    _middle(mid[x], mid[x + 1], mid[x + 2]),
                    min(high[x], high[x + 1], high[x + 2]),
                )
            add_weighted(row, weight, intensity[y])
            if y % BLOCK == 0:
                columns[:] = 0
            for x in range(cols):
                columns[x] += row[x] if kept[y, x] else zero
            if y % BLOCK == BLOCK - 1 or y == end - 1:
                sum_blocks(columns, sums[band, y // BLOCK])
