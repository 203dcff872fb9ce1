"""What a method is made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from acquisition.annotations.classes import Classes
from acquisition.arrays.lazy import Array
from acquisition.progress import Progress, quietly
from inference.features import AnyFeatures
from inference.features.base import Classifier, Examples, draw
from inference.models.decision import Decision

if TYPE_CHECKING:
    from onnx import ModelProto


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Each specimen's patient and examples, whose labels index `classes`."""

    classes: Classes
    entries: Sequence[tuple[str, Examples]]

    @property
    def examples(self) -> list[Examples]:
        return [examples for _, examples in self.entries]

    @property
    def labels(self) -> Array:
        return np.concatenate([examples.y.ravel() for examples in self.examples])


@dataclass(frozen=True)
class Run:
    """How one fit goes, which has no bearing on its outcome."""

    progress: Progress = quietly
    checkpoints: Path | None = None
    threads: int = 1


@dataclass(frozen=True, eq=False)
class Trained:
    """`graph` maps "features" to "score". `predict` is the trained model itself, to check it."""

    graph: "ModelProto"
    predict: Classifier
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Recipe:
    """`features` is given sample spectra of the training tissue, (n, bands). `fit` is given
    about `most_examples` examples in all.
    """

    features: Callable[[Array], AnyFeatures]
    fit: Callable[[TrainingSet, Run], Trained]
    most_examples: int
    decision: Decision = Decision()  # noqa: RUF009 (frozen)
    # Whether `finish` may swap the graph for an 8-bit one that gives the same labels.
    quantize: bool = False
    needs_torch: bool = False
    # Whether the option `superpixels` matters, so that `evaluate` can compare counts.
    has_superpixels: bool = False


def pooled(training: TrainingSet, most: int, seed: int) -> tuple[Array, Array, tuple[str, ...]]:
    """Every specimen's rows together, at most `most`, with a note if some were left out."""
    x = np.concatenate([examples.x for examples in training.examples])
    y = training.labels
    chosen = draw(y, most, seed)
    available = sum(examples.available for examples in training.examples)
    note = f"Trained on a sample of {len(chosen):,} of the {available:,} labelled examples."
    return x[chosen], y[chosen], (note,) * (len(chosen) < available)
