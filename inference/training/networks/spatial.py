"""The `live` network: each block is judged against its surroundings and the whole field."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from acquisition.annotations.classes import NO_CLASS
from inference.training.networks import fitting
from inference.training.networks.augmentation import Augmenter
from inference.training.options import TrainingOptions
from inference.training.recipe import Run, Trained, TrainingSet

STEPS = 5000
BATCH = 24
WIDTH = 16
CONTEXT = 32
UNIFORMITY_POWER = 8


class SpatialNetwork(nn.Module):
    """Fully convolutional, so it takes any image size.

    The convolutions see each block's difference from the field's mean, which no patient's own
    offset can disturb. That contrast says nothing about a field of one class, so the mean comes
    back through one linear term, and pooled features decide how far to trust each.
    """

    def __init__(self, coordinates: int, one_class_error: float) -> None:
        super().__init__()
        self.one_class_error = one_class_error
        self.spectral = nn.Conv2d(coordinates + 1, WIDTH, 1)
        self.spatial = nn.Conv2d(WIDTH, WIDTH, 3, padding=1)
        self.level = nn.Linear(coordinates, 1)
        self.context = nn.Sequential(
            nn.Linear(WIDTH + 1, CONTEXT), nn.ReLU(), nn.Linear(CONTEXT, WIDTH + 1)
        )
        self.mix = nn.Conv2d(WIDTH, WIDTH, 1)
        self.head = nn.Conv2d(WIDTH, 1, 1)

    def logits(self, image: Tensor) -> Tensor:
        coordinates, familiar = image[:, :-1], image[:, -1:]
        share = familiar / familiar.sum((2, 3), keepdim=True).clamp(min=1)
        mean = (coordinates * share).sum((2, 3), keepdim=True)
        local = self.spectral(torch.cat([(coordinates - mean) * familiar, familiar], 1)).relu()
        local = local + self.spatial(local).relu()
        level = self.level(mean.flatten(1))
        context = self.context(torch.cat([(local * share).sum((2, 3)), level], 1))[..., None, None]
        mixed = (self.mix(local) + context[:, 1:]).relu()
        logits: Tensor = self.head(mixed) + context[:, :1] + level[..., None, None]
        return logits[:, 0]

    def forward(self, image: Tensor) -> Tensor:
        """A field that seems all one class is right or wrong as a whole, which a few patients
        cannot teach. Its scores are drawn toward one half by how often that goes wrong.
        """
        scores, familiar = self.logits(image).sigmoid(), image[:, -1]
        lean = ((2 * scores - 1) * familiar).sum((1, 2), keepdim=True)
        uniformity = (lean / familiar.sum((1, 2), keepdim=True).clamp(min=1)) ** UNIFORMITY_POWER
        return scores + self.one_class_error * uniformity * (1 - 2 * scores)


def train(training: TrainingSet, options: TrainingOptions, run: Run) -> Trained:
    channels, augmenter = training.examples[0].x.shape[1], Augmenter(training)
    # The network is too small to gain from more threads.
    network = fitting.prepared(
        lambda: SpatialNetwork(channels - 1, augmenter.one_class_error), options.seed, threads=1
    )

    def loss(random: np.random.Generator) -> Tensor:
        images, labels = (
            fitting.on_device(network, part) for part in augmenter.batch(random, BATCH)
        )
        labelled = (labels != int(NO_CLASS)).float()
        losses = functional.binary_cross_entropy_with_logits(
            network.logits(images.permute(0, 3, 1, 2)),
            (labels == training.classes.tumor).float(),
            labelled,
            reduction="sum",
        )
        return losses / labelled.sum().clamp(min=1)

    steps = options.steps or STEPS
    optimizer = torch.optim.AdamW(network.parameters(), lr=1e-2, weight_decay=0.02, fused=True)
    data = [values for examples in training.examples for values in (examples.x, examples.y)]
    checkpoint = fitting.checkpoint_path(run.checkpoints, options, *data)
    fitting.optimize(network, optimizer, loss, steps, options.seed, checkpoint, run.progress)
    graph = fitting.export(network, np.ones((1, channels, 9, 11), "f4"), {2: "rows", 3: "cols"})
    return Trained(graph, fitting.predictor(network), (f"Trained for {steps:,} steps.",))
