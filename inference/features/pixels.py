"""The mouse study's two comparators, which classify every pixel alone."""

from typing import Literal

import numpy as np

from acquisition.annotations.classes import NO_CLASS
from acquisition.annotations.ground_truth import Truth
from acquisition.arrays.lazy import Array
from inference.features.base import (
    Classifier,
    Examples,
    Features,
    Screening,
    TissueAxes,
    draw,
    drawn_examples,
    score_where,
)
from inference.features.components import ComponentFeatures, correct_curvature
from inference.measuring.one_pass import Measured


class PixelComponents(ComponentFeatures):
    kind: Literal["pixel-components"] = "pixel-components"

    def examples(
        self, measured: Measured, screening: Screening, truth: Truth, most: int
    ) -> Examples:
        valid = measured.reasons == 0
        return drawn_examples(
            self.images(measured, screening)[:, valid].T, truth.class_map[valid], most
        )

    def score(self, measured: Measured, screening: Screening, classify: Classifier) -> Array:
        valid = measured.reasons == 0
        return score_where(valid, self.images(measured, screening)[:, valid].T, classify)


class PixelSpectra(Features):
    kind: Literal["pixel-spectra"] = "pixel-spectra"

    @property
    def needs_frames(self) -> bool:
        return True

    def examples(
        self, measured: Measured, screening: Screening, truth: Truth, most: int
    ) -> Examples:
        labels = np.where(measured.reasons == 0, truth.class_map, NO_CLASS)
        chosen = np.zeros(labels.shape, bool)
        chosen.flat[draw(labels, most)] = True
        spectra = [strip[:, chosen[rows]].T for rows, strip in measured.frames.strips()]
        available = int((labels != NO_CLASS).sum())
        return Examples(correct_curvature(np.concatenate(spectra)), labels[chosen], available)

    def score(self, measured: Measured, screening: Screening, classify: Classifier) -> Array:
        valid = measured.reasons == 0
        return np.concatenate(
            [self._score(strip, valid[rows], classify) for rows, strip in measured.frames.strips()],
            axis=1,
        )

    def regained(self, x: Array, log_gains: Array, axes: TissueAxes) -> Array:
        return correct_curvature(x * np.exp(log_gains, dtype=np.float32))

    def score_blocks(self, spectra: Array, screening: Screening, classify: Classifier) -> Array:
        return self._score(spectra, screening.familiar, classify)

    def _score(self, spectra: Array, wanted: Array, classify: Classifier) -> Array:
        return score_where(wanted, correct_curvature(spectra[:, wanted].T), classify)
