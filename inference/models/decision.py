"""From the tumor's score to a mask. Where it is assessed, the two always agree."""

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from acquisition.annotations.classes import NOT_ASSESSED, TUMOR
from acquisition.arrays.kernels import kernel
from acquisition.arrays.lazy import Array
from acquisition.arrays.threads import in_strips
from inference.measuring.regions import Runs, find_regions
from inference.reasons import Reason

UNFAMILIAR, UNCERTAIN = np.uint8(Reason.UNFAMILIAR), np.uint8(Reason.UNCERTAIN)


class Decision(BaseModel):
    """A tumor under `smallest_region`, a share of the field, is uncertain. Only `largest_only`,
    which is as published, calls anything normal that was scored as tumor.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    threshold: float = Field(0.5, gt=0, le=1)
    fill_holes: bool = False
    smallest_region: float = Field(0.0, ge=0, lt=1)
    largest_only: bool = False

    def mask(self, score: Array, reasons: Array) -> Array:
        """Changes the tumor's `score` and `reasons` in place, to NaN where not assessed."""
        threshold = np.float32(self.threshold)
        mask = np.empty(score.shape, np.uint8)
        in_strips(
            lambda rows: _threshold(
                score[rows].ravel(), reasons[rows].ravel(), threshold, mask[rows].ravel()
            ),
            *score.shape,
        )
        if self.fill_holes:
            runs = find_regions(mask == TUMOR)
            _relabel(runs, (runs.value == 0) & ~runs.at_border, threshold, threshold, score, mask)
        if self.largest_only:
            runs = find_regions(mask == TUMOR)
            others = np.arange(len(runs.size)) != (runs.size * runs.value).argmax()
            below = np.nextafter(threshold, np.float32(0))
            _relabel(runs, others & (runs.value == 1), below, threshold, score, mask)
        elif self.smallest_region:
            runs = find_regions(mask == TUMOR)
            is_small = (runs.value == 1) & (runs.size < self.smallest_region * mask.size)
            picked = np.flatnonzero(is_small[runs.region])
            starts, ends = runs.starts[picked], runs.starts[picked + 1]
            _doubt_runs(starts, ends, reasons.ravel(), mask.ravel())
        return mask


def doubt(band: tuple[float, float], score: Array, reasons: Array, mask: Array) -> None:
    """Mark the assessed pixels whose score lies in the band as uncertain, in place."""
    low, high = np.float32(band[0]), np.float32(band[1])
    if low < high:
        in_strips(
            lambda rows: _doubt(
                score[rows].ravel(), low, high, reasons[rows].ravel(), mask[rows].ravel()
            ),
            *score.shape,
        )


def _relabel(
    runs: Runs, chosen: Array, level: np.float32, threshold: np.float32, score: Array, mask: Array
) -> None:
    picked = np.flatnonzero(chosen[runs.region])
    label = np.uint8(level >= threshold)
    _set_runs(
        runs.starts[picked], runs.starts[picked + 1], level, label, score.ravel(), mask.ravel()
    )


@kernel()
def _set_runs(
    starts: Array, ends: Array, level: np.float32, label: np.uint8, score: Array, mask: Array
) -> None:
    for run in range(len(starts)):
        for pixel in range(starts[run], ends[run]):
            if mask[pixel] != NOT_ASSESSED:
                score[pixel], mask[pixel] = level, label


@kernel()
def _threshold(score: Array, reasons: Array, threshold: np.float32, mask: Array) -> None:
    for pixel in range(len(score)):
        value = score[pixel]
        is_score = (value >= np.float32(0)) & (value <= np.float32(1))
        reason = max(reasons[pixel], np.uint8(0) if is_score else UNFAMILIAR)
        reasons[pixel] = reason
        score[pixel] = np.float32(np.nan) if reason else value
        mask[pixel] = np.uint8(NOT_ASSESSED) if reason else np.uint8(value >= threshold)


@kernel()
def _doubt_runs(starts: Array, ends: Array, reasons: Array, mask: Array) -> None:
    for run in range(len(starts)):
        for pixel in range(starts[run], ends[run]):
            reasons[pixel], mask[pixel] = UNCERTAIN, NOT_ASSESSED


@kernel()
def _doubt(score: Array, low: np.float32, high: np.float32, reasons: Array, mask: Array) -> None:
    for pixel in range(len(score)):
        is_doubted = (score[pixel] >= low) & (score[pixel] < high)  # Never where it is NaN.
        reasons[pixel] = UNCERTAIN if is_doubted else reasons[pixel]
        mask[pixel] = np.uint8(NOT_ASSESSED) if is_doubted else mask[pixel]
