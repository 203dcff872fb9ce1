"""Fitting the Gaussian that screens tissue."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from acquisition.arrays.lazy import Array
from inference.measuring.spectra import log_spectra, principal_axes
from inference.models.screening import TissueModel
from inference.training.bench import BenchChanges

MOST_COMPONENTS = 9
# Beside those, for the changes of the bench.
BENCH_COMPONENTS = 3
DISTANCE_MARGIN = 1.3
LEAST_DISTANCE_LIMIT = 5.0
BRIGHTNESS_MARGIN = float(np.log(2.5))
FOLDS = 5


@dataclass(frozen=True, eq=False)
class Moments:
    """Each patient's mean log spectrum and covariance, and the covariance that the bench adds."""

    means: Array
    within: Array
    bench: Array | None

    @classmethod
    def of(cls, by_patient: Sequence[Array], bench: BenchChanges | None) -> Self:
        means, within = [], []
        for logs in map(log_spectra, by_patient):
            means.append(logs.mean(axis=0, dtype=np.float64))
            logs -= means[-1].astype(np.float32)
            within.append(logs.T @ logs / len(logs))
        return cls(
            np.array(means), np.array(within, np.float64), bench.covariance if bench else None
        )

    def gaussian(self, patients: Array | slice = slice(None)) -> TissueModel:
        """With no limits yet. Every patient weighs the same, however large their specimens."""
        means, count = self.means[patients], MOST_COMPONENTS
        bands, center = means.shape[1], means.mean(axis=0)
        covariance = self.within[patients].mean(axis=0)
        covariance += (means - center).T @ (means - center) / len(means)
        if self.bench is not None:
            covariance, count = covariance + self.bench, count + BENCH_COMPONENTS
        flat = np.full(bands, bands**-0.5)
        unflatten = np.eye(bands) - np.outer(flat, flat)
        # The added identity keeps the axes orthogonal to brightness even in noise-free data.
        shape_covariance = unflatten @ (covariance + 1e-9 * np.eye(bands)) @ unflatten
        variances, axes = principal_axes(shape_covariance, min(count, bands * 3 // 5))
        left = (np.trace(shape_covariance) - variances.sum()) / max(1, bands - 1 - len(axes))
        return TissueModel(
            center=center.tolist(),
            basis=[flat.tolist(), *axes.tolist()],
            spreads=np.sqrt(np.maximum([flat @ covariance @ flat, *variances], 1e-6)).tolist(),
            noise=float(np.sqrt(max(left, 1e-6))),
            distance_limit=LEAST_DISTANCE_LIMIT,
            brightness_range=(0, 0),
            normal=[],
        )


def fit_tissue(moments: Moments, by_patient: Sequence[Array], normal: Array) -> TissueModel:
    """From (blocks, bands) reflectance of each patient's labelled tissue."""
    model, everyone = moments.gaussian(), np.arange(len(by_patient))
    folds, distances = min(len(everyone), FOLDS), []
    for fold in range(folds):
        fitted = moments.gaussian(everyone % folds != fold) if folds > 2 else model
        for left_out in everyone[fold::folds]:
            distances.append(np.quantile(fitted.distances(by_patient[left_out].T), 0.95))
    brightness = np.concatenate([log_spectra(part).mean(axis=1) for part in by_patient])
    low, high = np.quantile(brightness - np.mean(model.center), (0.01, 0.99)).tolist()
    limit = DISTANCE_MARGIN * float(np.quantile(distances, 0.9))
    return model.model_copy(
        update={
            "distance_limit": max(LEAST_DISTANCE_LIMIT, limit),
            "brightness_range": (low - BRIGHTNESS_MARGIN, high + BRIGHTNESS_MARGIN),
            "normal": normal.tolist(),
        }
    )
