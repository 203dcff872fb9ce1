"""Our own method: a small network that sees the whole block image at once."""

from inference.features.block_image import BlockImage
from inference.features.components import Basis
from inference.methods.mouse_study import SMALLEST_REGION
from inference.models.decision import Decision
from inference.training.options import TrainingOptions
from inference.training.recipe import Recipe, Run, Trained, TrainingSet


def live(options: TrainingOptions) -> Recipe:
    def fit(training: TrainingSet, run: Run) -> Trained:
        from inference.training.networks import spatial

        return spatial.train(training, options, run)

    return Recipe(
        lambda spectra: BlockImage(guide=Basis.fit(spectra)),
        fit,
        most_examples=0,
        decision=Decision(smallest_region=SMALLEST_REGION),
        needs_torch=True,
    )
