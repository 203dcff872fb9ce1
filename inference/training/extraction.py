"""Turning each labelled specimen into a classifier's examples."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from acquisition.annotations.ground_truth import Truth
from inference.cohorts.case import Case
from inference.features.base import Examples
from inference.measuring.one_pass import Measured, measure_each
from inference.models.model_file import ModelCard
from inference.training.bench import through_a_poor_lens
from inference.training.method import Method

POOR_LENSES = 2


def examples_per_case(method: Method, cases: int) -> int:
    """Twice an even share, so that there is room to balance the classes afterward."""
    return max(50, 2 * method.recipe.most_examples // cases)


def extract(case: Case, wanted: Sequence[tuple[ModelCard, int]]) -> list[Examples]:
    """A specimen's examples for each card, at most so many.

    Cards on the same wavelengths share passes over the cube, and features that depend on
    nothing fitted are computed once.
    """
    found: dict[int, Examples] = {}
    specimen = case.open()
    for grid in dict.fromkeys(tuple(card.wavelengths) for card, _ in wanted):
        numbers = [n for n, (card, _) in enumerate(wanted) if tuple(card.wavelengths) == grid]
        frames = specimen.frames(np.array(grid), wanted[0][0].scale)
        truth = case.truth(frames.shape)
        weights = [wanted[number][0].features.weights(len(grid)) for number in numbers]
        shared: dict[tuple[str, int], Examples] = {}
        for number, measured in zip(numbers, measure_each(frames, weights), strict=True):
            card, most = wanted[number]
            key = (card.features.kind, most)
            if key not in shared or card.features.is_fitted:
                marked, screening = card.tissue.apply(measured)
                if not card.features.is_fitted:  # Shared, so no fold's screening may shape it.
                    marked = replace(measured, reasons=measured.reasons.copy())
                shared[key] = card.features.examples(marked, screening, truth, most)
                if card.features.is_image and not card.as_published:
                    shared[key] = _with_poor_lenses(shared[key], card, measured, truth)
            found[number] = shared[key]
    return [found[number] for number in range(len(wanted))]


def _with_poor_lenses(
    sharp: Examples, card: ModelCard, measured: Measured, truth: Truth
) -> Examples:
    """A classifier that sees a block's neighbors is the one that blur and fringes can mislead."""
    random = np.random.default_rng(zlib.crc32(sharp.y.tobytes()))
    images = [sharp]
    for _ in range(POOR_LENSES):
        spectra = through_a_poor_lens(measured.spectra, random)
        images.append(card.features.examples(measured, card.tissue.screen(spectra), truth, 0))
    x, y = (
        np.concatenate(parts) for parts in zip(*((one.x, one.y) for one in images), strict=True)
    )
    return replace(sharp, x=x, y=y)
