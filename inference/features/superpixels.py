"""Mean components of each superpixel; the superpixels follow the first component."""

from typing import Literal

import numpy as np
from pydantic import Field

from acquisition.annotations.ground_truth import Truth
from acquisition.arrays.kernels import kernel
from acquisition.arrays.lazy import Array
from inference.features.base import Classifier, Examples, Screening, drawn_examples, score_where
from inference.features.components import ComponentFeatures
from inference.limits import MOST_SUPERPIXELS
from inference.measuring.blocks import region_labels
from inference.measuring.one_pass import Measured
from inference.measuring.superpixels import Segments, slic


class Superpixels(ComponentFeatures):
    kind: Literal["superpixels"] = "superpixels"
    count: int = Field(1000, ge=1, le=MOST_SUPERPIXELS)

    def segment(self, measured: Measured, screening: Screening) -> tuple[Segments, Array, Array]:
        """The superpixels, their means over assessed pixels, and which of them have any."""
        images = self.images(measured, screening)
        valid = measured.reasons == 0
        segments = slic(images[0], valid, self.count)
        totals = _totals(
            images.reshape(len(images), -1),
            valid.ravel(),
            segments.starts,
            segments.labels,
            int(segments.labels.max()) + 1,
        )
        filled = totals[:, -1] > 0
        return segments, (totals[filled, :-1] / totals[filled, -1:]).astype(np.float32), filled

    def examples(
        self, measured: Measured, screening: Screening, truth: Truth, most: int
    ) -> Examples:
        segments, means, filled = self.segment(measured, screening)
        usable = truth.within(measured.reasons == 0)
        return drawn_examples(
            means, region_labels(usable, segments.image(), len(filled))[filled], most
        )

    def score(self, measured: Measured, screening: Screening, classify: Classifier) -> Array:
        segments, means, filled = self.segment(measured, screening)
        return segments.image(score_where(filled, means, classify))


@kernel()
def _totals(images: Array, valid: Array, starts: Array, labels: Array, regions: int) -> Array:
    """Per label: the sums of two flat images over valid pixels, and the count of those."""
    totals = np.zeros((regions, 3))
    for run in range(len(labels)):
        first = second = np.float32(0)
        count = 0
        for pixel in range(np.uint64(starts[run]), np.uint64(starts[run + 1])):
            if valid[pixel]:
                first += images[0, pixel]
                second += images[1, pixel]
                count += 1
        totals[labels[run], 0] += first
        totals[labels[run], 1] += second
        totals[labels[run], 2] += count
    return totals
