"""From the tumor's score to a mask. Clean-ups move the score too, so the two always agree."""

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from acquisition.annotations.classes import NOT_ASSESSED, TUMOR
from acquisition.arrays.kernels import kernel
from acquisition.arrays.lazy import Array
from acquisition.arrays.threads import in_strips
from inference.measuring.regions import Runs, find_regions
from inference.reasons import Reason

UNFAMILIAR = np.uint8(Reason.UNFAMILIAR)


class Decision(BaseModel):
    """`smallest_region` is a share of the field."""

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
        if self.largest_only or self.smallest_region:
            runs = find_regions(mask == TUMOR)
            sizes = runs.size * runs.value
            dropped = sizes < self.smallest_region * mask.size
            if self.largest_only:
                dropped = np.arange(len(sizes)) != sizes.argmax()
            below = np.nextafter(threshold, np.float32(0))
            _relabel(runs, dropped & (runs.value == 1), below, threshold, score, mask)
        return mask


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
