"""Adapting a model to a patient from files, as the command line and the service are given them."""

from pathlib import Path

from acquisition.files.masks import read_region
from acquisition.lazy import sample_grid
from inference.capture import scale_of
from inference.inputs import Inputs, Opening
from inference.model import Model
from inference.references import SAMPLE_GRID


def open_normal(normal: Path, white: Path | None, dark: Path | None, opening: Opening) -> Inputs:
    """It borrows the specimen's references, unless it has its own or is calibrated."""
    cube = opening.read(normal)
    if cube.references or scale_of(sample_grid(cube.data, *SAMPLE_GRID)) == "reflectance":
        return Inputs(cube, None, None)
    return opening.open(cube, white, dark)


def adapted(model: Model, normal: Inputs, mask: Path | None, line_scan: bool = False) -> Model:
    region = read_region(mask, normal.cube.shape[1:]) if mask else None
    return model.for_patient(*normal, region=region, line_scan=line_scan)
