"""What a method is made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
from pydantic import BaseModel, ConfigDict, Field

from acquisition.arrays.lazy import Array
from acquisition.errors import InputError
from acquisition.progress import Progress
from inference.features import AnyFeatures
from inference.features.base import Classifier, Examples, draw
from inference.features.superpixels import MOST_SUPERPIXELS
from inference.models.decision import Decision

DEFAULT_METHOD = "live"


class TrainingOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    method: str = DEFAULT_METHOD
    as_published: bool = False
    steps: int | None = Field(None, ge=1, le=10_000_000)
    superpixels: int = Field(1000, ge=1, le=MOST_SUPERPIXELS)
    bands: int | None = Field(None, ge=3)
    sensitivity: float | None = Field(None, gt=0, lt=1)
    seed: int = Field(0, ge=0, lt=2**32)
    checkpoints: Path | None = None


@dataclass(frozen=True, eq=False)
class Trained:
    """`graph` maps "features" to "score". `predict` is the trained model itself, to check it."""

    graph: onnx.ModelProto
    predict: Classifier
    notes: tuple[str, ...] = ()


TrainingSet = Sequence[tuple[str, Examples]]


@dataclass(frozen=True)
class Recipe:
    """`features` is given sample spectra of the training tissue, (n, bands). `fit` is given each
    specimen's patient and examples, of which there are about `most_examples` in all.
    """

    features: Callable[[Array], AnyFeatures]
    fit: Callable[[TrainingSet, Progress], Trained]
    most_examples: int
    decision: Decision = Decision()  # noqa: RUF009 (frozen)
    # Whether `finish` may swap the graph for an 8-bit one that gives the same labels.
    quantize: bool = False


def pooled(training: TrainingSet, most: int, seed: int) -> tuple[Array, Array, tuple[str, ...]]:
    """Every specimen's rows together, at most `most`, with a note if some were left out."""
    x = np.concatenate([examples.x for _, examples in training])
    y = np.concatenate([examples.y for _, examples in training])
    chosen = draw(y, most, seed)
    available = sum(examples.available for _, examples in training)
    note = f"Trained on a sample of {len(chosen):,} of the {available:,} labelled examples."
    return x[chosen], y[chosen], (note,) * (len(chosen) < available)


def has_torch() -> bool:
    return all(find_spec(name) for name in ("torch", "onnxscript"))


def require_torch(method: str) -> None:
    if not has_torch():
        raise InputError(
            f"Training '{method}' needs PyTorch. Install the 'train' extra (in the project's "
            'folder: pip install ".[train]"), or choose `method` logistic or superpixel-svm.'
        )
