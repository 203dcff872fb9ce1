"""The `live` network: each block is judged against its surroundings and the whole field."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from acquisition.annotations.classes import NO_CLASS
from acquisition.arrays.lazy import Array
from inference.training.networks import fitting
from inference.training.networks.augmentation import Augmenter
from inference.training.options import TrainingOptions
from inference.training.recipe import Run, Trained, TrainingSet

STEPS = 3000
BATCH = 24
WIDTH = 16
CONTEXT = 32
SPLIT_ROUNDS, SPLIT_SHARPNESS = 3, 12.0
# These bring each input to about unit size, and let the contrast lead.
CONTRAST_GAIN, COORDINATE_GAIN = 4.0, 0.5


class SpatialNetwork(nn.Module):
    """Fully convolutional, so it takes any image size.

    The convolutions see each block's difference from the field's mean, which neither a patient's
    own offset nor a change of the lamp can disturb, and its side of the field's best split in two.
    That says nothing about a field of one class, so the mean comes back through one linear term,
    and pooled features decide how far to trust each.
    """

    axis: Tensor

    def __init__(self, contrast_axis: Array) -> None:
        super().__init__()
        coordinates = len(contrast_axis)
        self.register_buffer("axis", torch.tensor(contrast_axis).float()[None, :, None, None])
        self.spectral = nn.Conv2d(coordinates + 3, WIDTH, 1)
        self.spatial = nn.Conv2d(WIDTH, WIDTH, 3, padding=1)
        self.level = nn.Linear(coordinates, 1)
        self.context = nn.Sequential(
            nn.Linear(WIDTH + 3, CONTEXT), nn.ReLU(), nn.Linear(CONTEXT, WIDTH + 1)
        )
        self.mix = nn.Conv2d(WIDTH, WIDTH, 1)
        self.head = nn.Conv2d(WIDTH, 1, 1)

    def logits(self, image: Tensor) -> Tensor:
        coordinates, familiar = image[:, :-1], image[:, -1:]
        share = familiar / _total(familiar).clamp(min=1)
        mean = _total(coordinates * share)
        centered = (coordinates - mean) * familiar
        contrast = functional.conv2d(centered, self.axis)
        middle, clearness = _split_in_two(contrast, share)
        sides = CONTRAST_GAIN * torch.cat([contrast, (contrast - middle) * familiar], 1)
        local = self.spectral(torch.cat([COORDINATE_GAIN * centered, familiar, sides], 1)).relu()
        local = local + self.spatial(local).relu()
        level = self.level(mean.flatten(1))
        pooled = torch.cat([_total(local * share).flatten(1), level, clearness], 1)
        context = self.context(pooled)[..., None, None]
        mixed = (self.mix(local) + context[:, 1:]).relu()
        logits: Tensor = self.head(mixed) + context[:, :1] + level[..., None, None]
        return logits[:, 0]

    def forward(self, image: Tensor) -> Tensor:
        return self.logits(image).sigmoid()


def _total(images: Tensor) -> Tensor:
    return images.sum((2, 3), keepdim=True)


def _split_in_two(contrast: Tensor, share: Tensor) -> tuple[Tensor, Tensor]:
    """Soft two-means of values whose mean is 0: the point midway between the two groups, and how
    clear the split is, by their gap and by the variance that it explains.
    """
    middle = torch.zeros_like(_total(share))
    for _ in range(SPLIT_ROUNDS):
        upper = ((contrast - middle) * SPLIT_SHARPNESS).sigmoid() * share
        part, moment = _total(upper).clamp(0.01, 0.99), _total(upper * contrast)
        high, low = moment / part, -moment / (1 - part)
        middle = (high + low) / 2
    explained = (part * high**2 + (1 - part) * low**2) / (_total(contrast**2 * share) + 1e-3)
    # Both are near 0 between a field of one class and a field of two.
    return middle, torch.cat([4 * (high - low) - 2, 8 * (explained - 0.65)], 1).flatten(1)


def train(training: TrainingSet, options: TrainingOptions, run: Run) -> Trained:
    channels, augmenter = training.examples[0].x.shape[1], Augmenter(training)
    # The network is too small to gain from more threads.
    network = fitting.prepared(
        lambda: SpatialNetwork(augmenter.contrast_axis), options.seed, threads=1
    )

    def loss(random: np.random.Generator) -> Tensor:
        images, labels = (
            fitting.on_device(network, part) for part in augmenter.batch(random, BATCH)
        )
        labelled = (labels != int(NO_CLASS)).float()
        losses = functional.binary_cross_entropy_with_logits(
            network.logits(images),
            (labels == training.classes.tumor).float(),
            labelled,
            reduction="sum",
        )
        return losses / labelled.sum().clamp(min=1)

    steps = run.share_of(options.steps or STEPS)
    optimizer = torch.optim.AdamW(network.parameters(), lr=1e-2, weight_decay=0.02, fused=True)
    data = [values for examples in training.examples for values in (examples.x, examples.y)]
    checkpoint = fitting.checkpoint_path(run.checkpoints, options, *data)
    fitting.optimize(network, optimizer, loss, steps, options.seed, checkpoint, run.progress)
    graph = partial(
        fitting.export, network, np.ones((1, channels, 9, 11), "f4"), {2: "rows", 3: "cols"}
    )
    return Trained(graph, fitting.predictor(network), (f"Trained for {steps:,} steps.",))
