"""Our own method: a small network that sees the whole block image at once."""

from acquisition.progress import Progress
from inference.features.block_image import BlockImage
from inference.features.components import Basis
from inference.methods.base import Recipe, Trained, TrainingOptions, TrainingSet, require_torch
from inference.methods.mouse_study import SMALLEST_REGION
from inference.models.decision import Decision


def live(settings: TrainingOptions) -> Recipe:
    require_torch("live")

    def fit(training: TrainingSet, progress: Progress) -> Trained:
        from inference.training.networks import spatial

        return spatial.train(training, settings, progress)

    return Recipe(
        lambda spectra: BlockImage(guide=Basis.fit(spectra)),
        fit,
        most_examples=0,
        decision=Decision(smallest_region=SMALLEST_REGION),
    )
