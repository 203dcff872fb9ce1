"""The options of training, spelled out once for Python, the command line and REST.

`--help` reads them, so nothing heavy is imported here.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any

from annotated_types import Interval

from inference.limits import MOST_SUPERPIXELS


def _option(default: Any, description: str) -> Any:
    return field(default=default, metadata={"description": description})


@dataclass(frozen=True)
class TrainingOptions:
    steps: Annotated[int | None, Interval(ge=1, le=10_000_000)] = _option(
        None, "Training steps, for the networks."
    )
    bands: Annotated[int | None, Interval(ge=3)] = _option(
        None, "Keep only the N wavelengths that matter most."
    )
    sensitivity: Annotated[float | None, Interval(gt=0, lt=1)] = _option(
        None, "Set the threshold for this, such as 0.95, on training patients left out in turn."
    )
    superpixels: Annotated[int, Interval(ge=1, le=MOST_SUPERPIXELS)] = _option(
        1000, "How many superpixels to divide a field into."
    )
    as_published: bool = _option(False, "Also run the studies' steps that can give wrong results.")
    seed: Annotated[int, Interval(ge=0, lt=2**32)] = _option(
        0, "The same seed gives the same model on the same machine."
    )
