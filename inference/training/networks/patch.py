"""The patient study's CNN: a spectrum folded into a square, then nine layers."""

import math
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from acquisition.arrays.lazy import Array
from inference.training.networks import fitting
from inference.training.options import TrainingOptions
from inference.training.recipe import Run, Trained

FILTERS = (1, 16, 16, 32, 32, 64, 64)
UNITS = (256, 64, 2)
PUBLISHED = {"steps": 25_000, "batch": 250}
DEFAULT = {"steps": 500, "batch": 64}


class PatchNetwork(nn.Module):
    """Gives the tumor probability of (n, bands) spectra."""

    mean: Tensor
    spread: Tensor

    def __init__(self, mean: Array, spread: Array, as_published: bool) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean))
        self.register_buffer("spread", torch.tensor(spread))
        self.side = math.ceil(math.sqrt(len(mean)))
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise(FILTERS):
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU()]
        layers.append(nn.Flatten())
        for inputs, outputs in pairwise((FILTERS[-1] * self.side**2, *UNITS)):
            layers += [nn.Linear(inputs, outputs), nn.ReLU()]
        self.layers = nn.Sequential(*layers[:-1])
        for name, values in self.named_parameters():
            if name.endswith("bias"):
                nn.init.zeros_(values)
            elif as_published:
                nn.init.trunc_normal_(values, std=0.05, a=-0.1, b=0.1)
            else:
                nn.init.kaiming_normal_(values)

    def logits(self, spectra: Tensor) -> Tensor:
        padding = (0, self.side**2 - len(self.mean))
        padded = functional.pad((spectra - self.mean) / self.spread, padding)
        logits: Tensor = self.layers(padded.reshape(-1, 1, self.side, self.side))
        return logits

    def forward(self, spectra: Tensor) -> Tensor:
        return self.logits(spectra).softmax(dim=1)[:, 1]


def train(
    x: Array, y: Array, notes: tuple[str, ...], options: TrainingOptions, run: Run
) -> Trained:
    published = options.as_published
    mean, spread = x.mean(axis=0), x.std(axis=0) + np.float32(1e-6)
    if published:
        mean, spread = np.zeros_like(mean), np.ones_like(spread)
    network = fitting.prepared(
        lambda: PatchNetwork(mean, spread, published), options.seed, run.threads
    )
    optimizer = (
        torch.optim.Adagrad(network.parameters(), lr=0.01, initial_accumulator_value=0.1)
        if published
        else torch.optim.Adam(network.parameters(), lr=1e-3, fused=True)
    )
    plan = PUBLISHED if published else DEFAULT
    spectra, labels = (fitting.on_device(network, values) for values in (x, y.astype(np.int64)))
    by_class = [np.flatnonzero(y == label) for label in (0, 1)]

    def loss(random: np.random.Generator) -> Tensor:
        rows = np.concatenate([random.choice(own, plan["batch"] // 2) for own in by_class])
        return functional.cross_entropy(network.logits(spectra[rows]), labels[rows])

    steps = run.share_of(options.steps or plan["steps"])
    checkpoint = fitting.checkpoint_path(run.checkpoints, options, x, y)
    fitting.optimize(
        network, optimizer, loss, steps, options.seed, checkpoint, run.progress, not published
    )
    graph = partial(fitting.export, network, x[[0, 1, 0]], {0: "rows"})
    return Trained(graph, fitting.predictor(network), (*notes, f"Trained for {steps:,} steps."))
