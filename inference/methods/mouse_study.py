"""The mouse study: superpixel means of two principal components, and its two comparators."""

from collections.abc import Callable

from acquisition.arrays.lazy import Array
from inference.features import AnyFeatures
from inference.features.components import Basis
from inference.features.pixels import PixelComponents, PixelSpectra
from inference.features.superpixels import Superpixels
from inference.methods import classifiers
from inference.methods.base import Recipe, TrainingOptions
from inference.models.decision import Decision

SMALLEST_REGION = 0.0002


def superpixel_svm(settings: TrainingOptions) -> Recipe:
    return _recipe(
        settings,
        lambda spectra: Superpixels(
            basis=Basis.fit(spectra), per_cube=settings.as_published, count=settings.superpixels
        ),
        most_examples=100_000,
    )


def pca_svm(settings: TrainingOptions) -> Recipe:
    return _recipe(
        settings,
        lambda spectra: PixelComponents(basis=Basis.fit(spectra), per_cube=settings.as_published),
        most_examples=20_000,
    )


def pixel_svm(settings: TrainingOptions) -> Recipe:
    return _recipe(settings, lambda spectra: PixelSpectra(), most_examples=5_000)


def _recipe(
    settings: TrainingOptions, features: Callable[[Array], AnyFeatures], most_examples: int
) -> Recipe:
    decision = Decision(
        fill_holes=True, smallest_region=SMALLEST_REGION, largest_only=settings.as_published
    )
    fit = classifiers.on_rows(classifiers.rbf_svm, most_examples, settings.seed)
    return Recipe(features, fit, most_examples, decision)
