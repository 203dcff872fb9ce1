"""A classification: the mask, the score behind it, and what was left out and why."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from acquisition.annotations.masks import NORMAL, NOT_ASSESSED, TUMOR
from acquisition.arrays.lazy import Array
from acquisition.cube import CubeInfo
from inference.measuring.regions import find_regions
from inference.reasons import EXPLANATIONS, Reason

SUMMARY_VERSION = 1
MOST_LISTED_REGIONS = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """`mask` is uint8: 0 normal, 1 tumor, 2 not assessed. `score` is float32 from 0 to 1, NaN
    where not assessed, and at least `threshold` exactly where the mask says tumor. `reasons`
    holds a `Reason` per pixel. `simulated` is true if the data or the model's training data is.
    """

    mask: Array
    score: Array
    reasons: Array
    threshold: float
    simulated: bool
    model: dict[str, Any]
    info: CubeInfo
    provisional: bool = False
    stage_ms: dict[str, float] = field(default_factory=dict)

    def not_assessed(self) -> dict[str, float]:
        """The share of the field left out, for each reason that applies."""
        counts = {reason: np.count_nonzero(self.reasons == reason.value) for reason in Reason}
        return {
            text: counts[reason] / self.mask.size
            for reason, text in EXPLANATIONS.items()
            if counts[reason]
        }

    def regions(self) -> list[dict[str, Any]]:
        """Connected tumor regions, largest first. Areas in mm² need a known pixel size."""
        runs = find_regions(self.mask == TUMOR)
        largest = np.argsort(-runs.size * runs.value, kind="stable")
        largest = largest[: min(int(runs.value.sum()), MOST_LISTED_REGIONS)]
        lengths = np.diff(runs.starts)
        rows, first_cols = np.divmod(runs.starts[:-1], self.mask.shape[1])
        row, col = (
            np.bincount(runs.region, lengths * position) / runs.size
            for position in (rows, first_cols + (lengths - 1) / 2)
        )
        return [
            {
                "area_px": int(runs.size[region]),
                "area_mm2": self._in_mm2(int(runs.size[region])),
                "center_row": round(float(row[region]), 1),
                "center_col": round(float(col[region]), 1),
            }
            for region in largest
        ]

    def summary(self) -> dict[str, Any]:
        """Everything but the images, ready for JSON."""
        normal, tumor, left_out = (
            int(np.count_nonzero(self.mask == label)) for label in (NORMAL, TUMOR, NOT_ASSESSED)
        )
        return {
            "format_version": SUMMARY_VERSION,
            "notice": "For research only; not a medical device.",
            "simulated": self.simulated,
            "provisional": self.provisional,
            "subject": self.info.subject,
            "specimen": self.info.specimen,
            "shape": list(self.mask.shape),
            "pixel_size_mm": self.info.pixel_size_mm,
            "threshold": self.threshold,
            "normal_share": normal / self.mask.size,
            "tumor_share": tumor / self.mask.size,
            "not_assessed_share": left_out / self.mask.size,
            "not_assessed_reasons": self.not_assessed(),
            "tumor_area_mm2": self._in_mm2(tumor),
            "regions": self.regions(),
            "model": self.model,
            "stage_ms": self.stage_ms,
        }

    def _in_mm2(self, pixels: int) -> float | None:
        return pixels * self.info.pixel_size_mm**2 if self.info.pixel_size_mm else None

    def __repr__(self) -> str:
        marks = ", provisional" * self.provisional + ", SIMULATED DATA" * self.simulated
        tumor, left_out = (np.mean(self.mask == label) for label in (TUMOR, NOT_ASSESSED))
        return f"<Result {self.mask.shape}: {tumor:.1%} tumor, {left_out:.1%} not assessed{marks}>"
