"""The contract between a pass over a capture and a classifier."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict

from acquisition.annotations.masks import NORMAL, NOT_ASSESSED, TUMOR
from acquisition.arrays.lazy import Array
from inference.models.screening import Screening
from inference.specimen import Measured

Classifier = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Examples:
    """One specimen's classifier inputs and their labels, drawn from `available` labelled ones."""

    x: Array
    y: Array
    available: int


class Features(BaseModel, ABC):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    rows_per_batch: ClassVar[int] = 64
    # Whether its values depend on the training patients. If not, folds and methods share them.
    is_fitted: ClassVar[bool] = False

    @property
    def needs_frames(self) -> bool:
        """Whether it goes over the frames again at the end, so that a stream must keep them."""
        return False

    def weights(self, bands: int) -> Array:
        """The weighted sums over the bands that it wants for each pixel, as (sums, bands).
        The first is always the plain sum.
        """
        return np.ones((1, bands))

    @abstractmethod
    def examples(
        self, measured: Measured, screening: Screening, truth: Array, most: int
    ) -> Examples:
        """Training inputs, computed as `score` computes them."""

    @abstractmethod
    def score(self, measured: Measured, screening: Screening, classify: Classifier) -> Array:
        """A float32 score per pixel. It may add to `measured.reasons`."""

    @abstractmethod
    def score_blocks(self, spectra: Array, screening: Screening, classify: Classifier) -> Array:
        """A score per block from block spectra alone, for provisional masks."""


def majority(labels: Array, truth: Array, count: int) -> Array:
    """The commoner class in each region; none where under a quarter of it is labelled."""
    votes = np.bincount((labels * 3 + truth).ravel(), minlength=3 * count).reshape(count, 3)
    labelled = votes[:, NORMAL] + votes[:, TUMOR]
    enough = (labelled > 0) & (3 * labelled >= votes[:, NOT_ASSESSED])
    return np.where(enough, votes[:, TUMOR] > votes[:, NORMAL], NOT_ASSESSED).astype(np.uint8)


def draw(labels: Array, most: int, seed: int = 0) -> Array:
    """Ascending flat indices of up to `most` labelled items, half from each class if it can."""
    random = np.random.default_rng(seed)
    rare, common = sorted((np.flatnonzero(labels == label) for label in (NORMAL, TUMOR)), key=len)
    rare = random.choice(rare, min(len(rare), most // 2), replace=False)
    common = random.choice(common, min(len(common), most - len(rare)), replace=False)
    return np.sort(np.concatenate([rare, common]))


def drawn_examples(x: Array, labels: Array, most: int) -> Examples:
    chosen = draw(labels, most)
    return Examples(x[chosen], labels.ravel()[chosen], int((labels != NOT_ASSESSED).sum()))


def score_where(wanted: Array, x: Array, classify: Classifier) -> Array:
    """Scores shaped like `wanted`, from one row of `x` for each of its true entries."""
    scores = np.full(wanted.shape, np.nan, np.float32)
    scores[wanted] = classify(x)
    return scores
