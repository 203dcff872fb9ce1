"""The mouse study: superpixel means of two principal components, and its two comparators."""

from collections.abc import Callable
from dataclasses import replace

from acquisition.arrays.lazy import Array
from inference.features import AnyFeatures
from inference.features.components import Basis
from inference.features.pixels import PixelComponents, PixelSpectra
from inference.features.superpixels import Superpixels
from inference.models.decision import Decision
from inference.training import classifiers
from inference.training.options import TrainingOptions
from inference.training.recipe import Recipe

SMALLEST_REGION = 0.0002


def superpixel_svm(options: TrainingOptions) -> Recipe:
    recipe = _recipe(
        options,
        lambda spectra: Superpixels(
            basis=Basis.fit(spectra), per_cube=options.as_published, count=options.superpixels
        ),
        most_examples=100_000,
    )
    return replace(recipe, has_superpixels=True)


def pca_svm(options: TrainingOptions) -> Recipe:
    return _recipe(
        options,
        lambda spectra: PixelComponents(basis=Basis.fit(spectra), per_cube=options.as_published),
        most_examples=20_000,
    )


def pixel_svm(options: TrainingOptions) -> Recipe:
    return _recipe(options, lambda spectra: PixelSpectra(), most_examples=5_000)


def _recipe(
    options: TrainingOptions, features: Callable[[Array], AnyFeatures], most_examples: int
) -> Recipe:
    decision = Decision(
        fill_holes=True, smallest_region=SMALLEST_REGION, largest_only=options.as_published
    )
    fit = classifiers.on_rows(classifiers.rbf_svm, most_examples, options.seed)
    return Recipe(features, fit, most_examples, decision)
