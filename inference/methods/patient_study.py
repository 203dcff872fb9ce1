"""The patient study: a CNN on 5 x 5 block spectra, and its five comparators."""

from collections.abc import Callable
from functools import partial

from acquisition.arrays.lazy import Array
from acquisition.progress import Progress
from inference.features.median_blocks import MedianBlocks
from inference.methods import classifiers
from inference.methods.base import (
    Recipe,
    Trained,
    TrainingOptions,
    TrainingSet,
    pooled,
    require_torch,
)

KERNEL_SCALE = 3.5
MOST_BLOCKS = 60_000


def patch_cnn(settings: TrainingOptions) -> Recipe:
    require_torch("patch-cnn")

    def fit(training: TrainingSet, progress: Progress) -> Trained:
        from inference.training.networks import patch

        x, y, notes = pooled(training, MOST_BLOCKS, settings.seed)
        return patch.train(x, y, notes, settings, progress)

    return Recipe(lambda spectra: MedianBlocks(), fit, MOST_BLOCKS, quantize=True)


def block_svm(settings: TrainingOptions) -> Recipe:
    return _comparator(settings, partial(classifiers.rbf_svm, gamma=KERNEL_SCALE**-2), 8_000)


def knn(settings: TrainingOptions) -> Recipe:
    return _comparator(settings, partial(classifiers.nearest_neighbors, k=10), 10_000)


def logistic(settings: TrainingOptions) -> Recipe:
    return _comparator(settings, classifiers.logistic_regression, MOST_BLOCKS)


def tree(settings: TrainingOptions) -> Recipe:
    return _comparator(settings, partial(classifiers.gini_tree, splits=100), 30_000)


def lda(settings: TrainingOptions) -> Recipe:
    return _comparator(settings, classifiers.diagonal_lda, MOST_BLOCKS)


def _comparator(
    settings: TrainingOptions, fit: Callable[[Array, Array], Trained], most: int
) -> Recipe:
    fit_rows = classifiers.on_rows(fit, most, settings.seed)
    return Recipe(lambda spectra: MedianBlocks(), fit_rows, MOST_BLOCKS)
