"""The patient study: a CNN on 5 x 5 block spectra, and its five comparators."""

from collections.abc import Callable
from functools import partial

from acquisition.arrays.lazy import Array
from inference.features.median_blocks import MedianBlocks
from inference.training import classifiers
from inference.training.options import TrainingOptions
from inference.training.recipe import Recipe, Run, Trained, TrainingSet, pooled

KERNEL_SCALE = 3.5
MOST_BLOCKS = 60_000


def patch_cnn(options: TrainingOptions) -> Recipe:
    def fit(training: TrainingSet, run: Run) -> Trained:
        from inference.training.networks import patch

        x, y, notes = pooled(training, MOST_BLOCKS, options.seed)
        return patch.train(x, y, notes, options, run)

    return Recipe(lambda spectra: MedianBlocks(), fit, MOST_BLOCKS, quantize=True, needs_torch=True)


def block_svm(options: TrainingOptions) -> Recipe:
    return _comparator(options, partial(classifiers.rbf_svm, gamma=KERNEL_SCALE**-2), 8_000)


def knn(options: TrainingOptions) -> Recipe:
    return _comparator(options, partial(classifiers.nearest_neighbors, k=10), 10_000)


def logistic(options: TrainingOptions) -> Recipe:
    return _comparator(options, classifiers.logistic_regression, MOST_BLOCKS)


def tree(options: TrainingOptions) -> Recipe:
    return _comparator(options, partial(classifiers.gini_tree, splits=100), 30_000)


def lda(options: TrainingOptions) -> Recipe:
    return _comparator(options, classifiers.diagonal_lda, MOST_BLOCKS)


def _comparator(
    options: TrainingOptions, fit: Callable[[Array, Array], Trained], most: int
) -> Recipe:
    fit_rows = classifiers.on_rows(fit, most, options.seed)
    return Recipe(lambda spectra: MedianBlocks(), fit_rows, MOST_BLOCKS)
